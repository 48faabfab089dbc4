"""Resolves and validates the arguments of a training run. This does not import torch, so errors are immediate."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict import __version__
from fixpredict.core.viewing import DEFAULT_SECONDS
from fixpredict.datasets.loading import Dataset
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.io.files import check_output, compute_file_sha256, compute_fingerprint
from fixpredict.models.checkpoint import Checkpoint, find_checkpoint
from fixpredict.models.config import DatasetSettings
from fixpredict.models.registry import DEFAULT_MODEL
from fixpredict.training.recipes import RecipeFile, apply_settings, get_config_class, load_recipe


@dataclass(frozen=True)
class TrainingPlan:
    """Everything that determines a run's weights."""

    recipe_file: RecipeFile
    datasets: Mapping[str, DatasetSettings]
    train: list[Stimulus]
    val: list[Stimulus]
    seed: int
    initial: Checkpoint | None
    teacher: Checkpoint | RecipeFile | None
    data_digest: str

    @property
    def signature(self) -> str:
        sources = [getattr(source, "digest", source) for source in (self.initial, self.teacher)]
        recipe_file = self.recipe_file
        return compute_fingerprint(
            __version__, recipe_file.config, recipe_file.recipe, self.datasets, self.seed, sources, self.data_digest
        )

    @property
    def parents(self) -> list[Checkpoint]:
        """The checkpoints whose training images this run inherits."""
        return [source for source in (self.initial, self.teacher) if isinstance(source, Checkpoint)]


def _hash_stimuli(stimuli: Iterable[Stimulus]) -> str:
    digest = hashlib.sha256()
    for stimulus in stimuli:
        paths = (path for path in (stimulus.path, stimulus.density_path) if path)
        digest.update(repr([stimulus.dataset, *map(compute_file_sha256, paths)]).encode())
        for scanpath in stimulus.scanpaths:
            for values in (scanpath.xy, scanpath.duration_ms, scanpath.onset_ms):
                digest.update(np.asarray(values, float).tobytes())
    return digest.hexdigest()


def _get_dataset_settings(
    recipe_file: RecipeFile, train: list[Stimulus], is_fine_tuning: bool
) -> Mapping[str, DatasetSettings]:
    seconds = {stimulus.dataset: stimulus.viewing_seconds for stimulus in train}
    datasets = recipe_file.datasets or dict.fromkeys(seconds, DatasetSettings())
    if seconds.keys() != datasets.keys():
        raise UsageError(
            f"recipe {recipe_file.name} needs the datasets {', '.join(datasets)}, "
            f"got {', '.join(seconds)}; pass directories with exactly those names, or edit its [datasets]"
        )
    datasets = {
        name: replace(settings, seconds=settings.seconds or seconds[name] or DEFAULT_SECONDS)
        for name, settings in datasets.items()
    }
    # From the pretrained backbone, nothing else would define the neutral recording conditions.
    if not (is_fine_tuning or any(settings.reference for settings in datasets.values())):
        first_name = next(iter(datasets))
        datasets[first_name] = replace(datasets[first_name], reference=True)
    return datasets


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `train_model` that determine the weights, other than the data."""

    model: str | None = None
    initial_model: str | Path | None = None
    teacher: str | Path | None = None
    recipe: str | Path = "default"
    settings: Mapping[str, Any] | None = None
    seed: int = 0

    @cached_property
    def initial(self) -> Checkpoint | None:
        initial = find_checkpoint(str(self.initial_model)) if self.initial_model else None
        if initial and self.model and get_config_class(self.model) is not type(initial.config):
            raise UsageError(
                f"`initial_model={self.initial_model}` is a {initial.architecture} model; omit `model={self.model}`"
            )
        return initial

    def resolve_recipe(self, image_count: int = 0) -> RecipeFile:
        """Return the recipe for `image_count` training images, with `settings` applied."""
        initial = self.initial
        name = initial.architecture if initial else self.model or DEFAULT_MODEL
        recipe_file = load_recipe(name, str(self.recipe), initial.config if initial else None, image_count)
        try:
            return apply_settings(recipe_file, self.settings or {}, is_fine_tuning=bool(initial))
        except ValueError as error:
            raise UsageError(f"`settings` is invalid: {error}") from None

    def create_plan(self, train: list[Stimulus], val: list[Stimulus]) -> TrainingPlan:
        recipe_file, is_fine_tuning = self.resolve_recipe(len(train)), bool(self.initial)
        source = self.teacher or recipe_file.teacher
        teacher = source if source is None or isinstance(source, RecipeFile) else find_checkpoint(str(source))
        if teacher and not all(hasattr(item.config.recipe_class, "teacher_share") for item in (teacher, recipe_file)):
            raise UsageError("`teacher` needs gaze or gaze-fast as both the teacher and the student")
        datasets = _get_dataset_settings(recipe_file, train, is_fine_tuning)
        calibrated_names = [name for name, settings in datasets.items() if not settings.reference]
        recipe_file = replace(recipe_file, config=recipe_file.config.add_calibrations(calibrated_names, is_fine_tuning))
        if isinstance(teacher, RecipeFile):
            teacher = replace(teacher, config=teacher.config.add_calibrations(calibrated_names, False))
        data_digest = _hash_stimuli(train) + _hash_stimuli(val)
        return TrainingPlan(recipe_file, datasets, train, val, self.seed, self.initial, teacher, data_digest)


def check_checkpoint_output(plan: TrainingPlan, datasets: Sequence[Dataset], output_path: Path, force: bool) -> None:
    """Refuse to replace an input, or without `force` any file other than this run's own checkpoint."""
    existing = None
    with suppress(InputError):
        existing = Checkpoint.from_file(output_path)
    inputs = [*(parent.path for parent in plan.parents), *(path for dataset in datasets for path in dataset.files)]
    check_output(output_path, ["safetensors"], inputs, force or existing is not None)
    if existing and not force and existing.run_signature != plan.signature:
        raise UsageError(
            f"{output_path}: is the checkpoint of another training run; choose another `output_path`, or pass `force`"
        )
