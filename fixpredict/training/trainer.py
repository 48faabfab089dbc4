"""The public training function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fixpredict.core.parallel import get_thread_count
from fixpredict.inference.model import Model, load_model
from fixpredict.training.plan import TrainingRequest, check_checkpoint_output
from fixpredict.training.sources import DatasetSources, load_sources
from fixpredict.training.splits import split_train_validation


def train_model(
    datasets: DatasetSources,
    output_path: str | Path = "model.safetensors",
    *,
    model: str | None = None,
    initial_model: str | Path | None = None,
    teacher: str | Path | None = None,
    recipe: str | Path = "default",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    force: bool = False,
    reader_options: Mapping[str, Any] | None = None,
) -> Model:
    """Train or fine-tune a model on the `train` splits, and keep the weights with the best `val` score.

    An interrupted run resumes when it is called again with the same arguments.

    Args:
        datasets: One or more datasets, or their directories.
        output_path: The .safetensors checkpoint to write.
        model: The model to train from its pretrained backbone; by default gaze, or gaze-video for videos.
        initial_model: A model name or checkpoint to fine-tune instead.
        teacher: A gaze model whose densities are distilled into this one.
        recipe: "default", "paper", "release" (on the public datasets), or the path of a TOML recipe.
        settings: Overrides of the recipe by name, such as {"epochs": 2}.
        seed: Seeds the initialization, the data order and the augmentation.
        device: "auto", "cpu", "cuda" or "mps".
        threads: The number of CPU cores to use; all by default.
        force: Replace another run's checkpoint, or a file that fixpredict did not write.
        reader_options: Keywords of `load_dataset`, for datasets given as directories.

    Returns:
        The trained model.
    """
    request, output_path = TrainingRequest(model, initial_model, teacher, recipe, settings, seed), Path(output_path)
    request, datasets = load_sources(datasets, request, reader_options or {})
    plan = request.create_plan(*split_train_validation(datasets, seed))
    check_checkpoint_output(plan, datasets, output_path, force)
    from fixpredict.training.execution import execute_plan  # imports torch

    execute_plan(plan, output_path, device, get_thread_count(threads))
    return load_model(output_path, device, threads)
