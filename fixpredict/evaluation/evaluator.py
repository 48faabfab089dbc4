"""Evaluation of models, saved maps and saved scanpaths against recorded fixations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.aoi import AoiSet
from fixpredict.core.parallel import get_thread_count, map_in_threads
from fixpredict.datasets.hashing import match_image_hashes
from fixpredict.datasets.loading import Dataset
from fixpredict.datasets.media import has_only_videos, select_media
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.evaluation.aoi_scoring import resolve_aois
from fixpredict.evaluation.outputs import OutputPaths
from fixpredict.evaluation.results import TABLE_NAMES, Evaluation
from fixpredict.evaluation.scores import CENTER, HUMAN
from fixpredict.evaluation.settings import EvaluationSettings
from fixpredict.evaluation.sources import FoldSource, MapSource, ModelSource, ScanpathSource, Source
from fixpredict.evaluation.stimulus_scoring import StimulusScorer
from fixpredict.evaluation.video_scoring import VideoScorer
from fixpredict.evaluation.windows import parse_window
from fixpredict.inference.model import Model, load_model
from fixpredict.inference.recordings import load_dataset
from fixpredict.io.aois import AoiArguments, load_aois
from fixpredict.messages import log_info
from fixpredict.metrics.groups import assign_groups
from fixpredict.models.checkpoint import Checkpoint
from fixpredict.models.registry import DEFAULT_MODEL, VIDEO_MODEL

__all__ = ["Evaluation", "evaluate_folds", "evaluate_models"]

type PathLike = str | Path
type SavedMaps = PathLike | Mapping[str, np.ndarray]


def evaluate_models(
    dataset: Dataset | PathLike,
    models: Model | PathLike | Iterable[Model | PathLike] | None = None,
    *,
    maps: PathLike | Iterable[PathLike] | Mapping[str, SavedMaps] | None = None,
    scanpaths: PathLike | Iterable[PathLike] | None = None,
    split: str | None = None,
    calibrated: bool = False,
    keep_trained: bool = False,
    only: str | None = None,
    sigma: float = 24.0,
    convention: str = "plain",
    blur_sweep: bool = False,
    viewport: str = "none",
    aois: AoiArguments = None,
    group_by: str | None = None,
    window: str | Sequence[float] | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    tables: PathLike | None = None,
    force: bool = False,
    reader_options: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Score predictions against a dataset's fixations, beside the gold standard and the center bias.

    Args:
        dataset: A loaded dataset, or the directory of one.
        models: Models, model names or checkpoint paths. Without `maps` or `scanpaths`, the default is `gaze`, or
            `gaze-video` for a dataset of videos. Of a dataset with both kinds, only `gaze-video` scores the videos.
        maps: Directories of saved maps; or a mapping from a row name to a directory or to arrays, shape
            (height, width), by image name. A video's maps are an .npz file, as `predict_files` writes it.
        scanpaths: Fixation tables of predicted scanpaths.
        split: The split to score; None for all images. "val" includes images that selected a checkpoint.
        calibrated: Whether `maps` are probabilities, which `ig` requires.
        keep_trained: Whether to include images that trained or selected a checkpoint.
        only: "maps" or "scanpaths" to compute one family of metrics.
        sigma: The standard deviation of the empirical density's Gaussian kernel, in pixels.
        convention: "plain", or "mit-tuebingen" to derive a map for each metric from a calibrated density.
        blur_sweep: Whether to compute shuffled AUC over a range of blurs.
        viewport: The viewport of the models' predictions; "none" is the whole image.
        aois: Areas of interest, whose recorded and predicted statistics are computed: `Aoi` objects, a mapping such
            as {"logo": [x, y, width, height]}, "NAME=X,Y,W,H" strings, or a JSON file.
        group_by: A key of `Scanpath.attributes`, or "category". Its groups' scores and AOI statistics are compared.
        window: The start and end, in seconds after stimulus onset, of the fixation onsets to score.
        limit: Score only this many images, drawn at random.
        seed: The seed of sampled scanpaths, the bootstrap, the permutations and `limit`.
        device: The device of models that are given by name.
        threads: The CPU thread count; None for all available.
        out: A CSV file for the per-image scores, or an HTML file for the report.
        plot: A PNG, SVG or PDF file for the blur sweep and the sequence scores. Implies `blur_sweep`.
        tables: A directory for a CSV file of each table of `Evaluation.to_table`.
        force: Whether the outputs may replace files that fixpredict did not write.
        reader_options: Keyword arguments of `load_dataset`, if `dataset` is a directory.

    Returns:
        The scores. An image whose prediction fails is logged, skipped and counted in `failure_count`.

    Raises:
        InputError: If an argument or input file is invalid, or no image remains to be scored.
    """
    settings = EvaluationSettings(
        sigma, convention, blur_sweep or plot is not None, only, viewport, seed, calibrated, keep_trained
    )
    settings = replace(settings, window=parse_window(window), group_by=group_by, limit=limit)
    aoi_set, aoi_files = load_aois(aois)
    loaded_models = _load_models(_to_list(models), device, threads)
    for model in loaded_models:
        model.check_request(viewport=viewport)
    if not isinstance(dataset, Dataset):
        reader_options = dict(reader_options or {})
        dataset = load_dataset(dataset, **reader_options)
    elif reader_options:
        raise UsageError("`reader_options` has no effect on a loaded dataset; pass the options to load_dataset")
    is_video = has_only_videos(dataset.select_split(split)) or (
        any(model.is_temporal for model in loaded_models) and any(item.is_video for item in dataset.select_split(split))
    )
    if models is None and not maps and not scanpaths:
        loaded_models = _load_models([VIDEO_MODEL if is_video else DEFAULT_MODEL], device, threads)
        loaded_models[0].check_request(viewport=viewport)
    loaded_models = [model.video_model if is_video else model for model in loaded_models]
    dataset = replace(dataset, stimuli=select_media(dataset.stimuli, is_video))
    selected, all_stimuli = dataset.select_split(split), dataset.select_split(None)

    sources: dict[str, Source] = {}
    for model in loaded_models:
        _add_source(sources, model.name, ModelSource(model))
    named_maps = maps.items() if isinstance(maps, Mapping) else [(Path(path), path) for path in _to_list(maps)]
    for name, saved in named_maps:
        _add_source(sources, name, MapSource(saved, dataset.stimuli, calibrated))
    for path in map(Path, _to_list(scanpaths)):
        _add_source(sources, path, ScanpathSource(path, dataset.stimuli))
    inputs = [*dataset.files, *aoi_files, *(path for source in sources.values() for path in source.files)]
    inputs += [path for stimulus in dataset.stimuli for path in (stimulus.path, stimulus.density_path) if path]
    table_names = [name for name in TABLE_NAMES if {"regions": aoi_set, "groups": group_by}.get(name, True)]
    outputs = OutputPaths.from_arguments(out, plot, tables, table_names)
    outputs.check_paths(inputs, force)

    candidates = [
        (model.name, model.temporal_checkpoint if is_video else model.image_checkpoint) for model in loaded_models
    ]
    checkpoints = [(name, checkpoint) for name, checkpoint in candidates if checkpoint]
    keep_validation = keep_trained or (split is not None and selected[0].split == "val")
    stimuli, excluded, included = _filter_stimuli(selected, checkpoints, keep_trained, keep_validation)
    if limit and limit < len(stimuli):
        excluded["limit"] = len(stimuli) - limit
        stimuli = [stimuli[index] for index in np.sort(np.random.default_rng(seed).permutation(len(stimuli))[:limit])]
        included = _filter_stimuli(stimuli, checkpoints, keep_trained, keep_validation, is_logged=False)[2]
    worker_counts = [model.prepare_batch(len(stimuli)) for model in loaded_models if not is_video]
    worker_count = max([get_thread_count(threads), *worker_counts])
    evaluation = _score_stimuli(dataset.name, all_stimuli, stimuli, sources, settings, worker_count, aoi_set)
    evaluation = replace(
        evaluation,
        split=split,
        excluded_counts=excluded,
        overlap_counts=included,
        reader_options=reader_options,
        dataset=dataset,
    )
    outputs.write_files(evaluation)
    return evaluation


def evaluate_folds(
    held_out: Mapping[Path, Sequence[Stimulus]],
    *,
    name: str = "model",
    dataset_name: str = "",
    initial_model: PathLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Score a cross-validation: each stimulus is predicted by the checkpoint that held it out.

    One fold is loaded at a time. A stimulus that trained or selected its fold's checkpoint, for example through
    the checkpoint that it was fine-tuned from, is excluded.

    Args:
        held_out: The test stimuli of each checkpoint path.
        name: The name of the row.
        dataset_name: The title of the table.
        initial_model: The model that the folds were fine-tuned from. It gets a row, and so a paired difference.
        device: The device of the models.
        threads: The CPU thread count; None for all available.
        seed: The seed of sampled scanpaths and of the bootstrap.
    """
    source = FoldSource(held_out, device, threads)
    stimuli, excluded = list[Stimulus](), dict[str, int]()
    for path, fold in held_out.items():
        retained, counts, _ = _filter_stimuli(fold, [(path.name, source.checkpoints[path])], False, False)
        stimuli += retained
        excluded = {reason: excluded.get(reason, 0) + count for reason, count in counts.items()}
    sources: dict[str, Source] = {}
    _add_source(sources, name, source)
    if initial_model:
        initial = load_model(initial_model, device, threads)
        _add_source(sources, initial.name, ModelSource(initial))
    all_stimuli = [stimulus for fold in held_out.values() for stimulus in fold]
    settings = EvaluationSettings(blur_sweep=True, seed=seed)
    evaluation = _score_stimuli(dataset_name, all_stimuli, stimuli, sources, settings, 1, AoiSet())
    return replace(evaluation, excluded_counts=excluded)


def _to_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path | Model) else list(value or ())


def _load_models(models: list[Model | PathLike], device: str, threads: int | None) -> list[Model]:
    """Load each distinct model, except `center`, which is a row of every evaluation."""
    distinct = {id(model) if isinstance(model, Model) else str(model): model for model in models}.values()
    loaded = [model if isinstance(model, Model) else load_model(model, device, threads) for model in distinct]
    return [model for model in loaded if model.name != CENTER]


def _add_source(sources: dict[str, Source], label: str | Path, source: Source) -> None:
    """Add `source` under the first name that no other row has."""
    names = [label.resolve().name, str(label.absolute())] if isinstance(label, Path) else [label]
    names += [f"{names[0]} ({number})" for number in range(2, len(sources) + 3)]
    sources[next(name for name in names if name not in (*sources, HUMAN, CENTER))] = source


def _filter_stimuli(
    stimuli: Sequence[Stimulus],
    checkpoints: list[tuple[str, Checkpoint]],
    keep_trained: bool,
    keep_validation: bool,
    is_logged: bool = True,
) -> tuple[list[Stimulus], dict[str, int], dict[str, int]]:
    """Return the stimuli to score, and by reason the counts of those excluded and of those kept despite an overlap."""
    remaining = [stimulus for stimulus in stimuli if stimulus.has_recording]
    excluded, included, dropped = {"no_fixations": len(stimuli) - len(remaining)}, {}, set()
    training = [(name, checkpoint.image_hashes) for name, checkpoint in checkpoints]
    validation = [(name, checkpoint.validation_hashes) for name, checkpoint in checkpoints]
    for reason, models, keep in (("trained_on", training, keep_trained), ("validated_on", validation, keep_validation)):
        matched = set[Stimulus]()
        for name, hashes in models:
            overlap = [*compress(remaining, match_image_hashes([stimulus.path for stimulus in remaining], hashes))]
            matched.update(overlap)
            if overlap and is_logged:
                effect = "so these are not test scores" if keep else "which are left out (`keep_trained` keeps them)"
                log_info(
                    f"{name} was {reason.replace('_', ' ')} {len(overlap):,} of these {remaining[0].noun}s, {effect}"
                )
        remaining = [stimulus for stimulus in remaining if stimulus not in matched]
        excluded[reason], included[reason] = (0, len(matched)) if keep else (len(matched), 0)
        if not keep:
            dropped |= matched
    return [stimulus for stimulus in stimuli if stimulus.has_recording and stimulus not in dropped], excluded, included


def _score_stimuli(
    dataset_name: str,
    all_stimuli: list[Stimulus],
    stimuli: list[Stimulus],
    sources: Mapping[str, Source],
    settings: EvaluationSettings,
    worker_count: int,
    aoi_set: AoiSet,
) -> Evaluation:
    """Score `stimuli`. The center bias and the negatives of shuffled AUC come from `all_stimuli`."""
    if not stimuli:
        raise InputError(
            f"{dataset_name}: every selected image has no fixations or was used to train or select a model; "
            "score other images, or pass `keep_trained`"
        )
    aois = resolve_aois(aoi_set, stimuli)
    trial_groups = assign_groups(stimuli, settings.group_by) if settings.group_by else {}
    scorer = (VideoScorer if stimuli[0].is_video else StimulusScorer)(all_stimuli, stimuli, sources, settings, aois)
    scores = list(map_in_threads(scorer.score_stimulus, stimuli, worker_count, "scoring"))
    return Evaluation(
        dataset_name,
        settings,
        stimuli,
        per_image={name: [rows[name] for rows in scores] for name in scores[0]},
        provenance={name: source.provenance for name, source in sources.items()},
        center_bias_sigma=scorer.center_bias.sigma,
        gold_standard_sigma=scorer.gold_standard.sigma if scorer.gold_standard and not stimuli[0].is_video else None,
        viewing_seconds=sorted({seconds for seconds in scorer.viewing_seconds.values() if seconds}),
        failure_count=len(scorer.failed_images),
        aois=aois,
        trial_groups=trial_groups,
    )
