"""Loads the datasets of a training run as its recipe requires."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fixpredict.datasets.loading import Dataset
from fixpredict.datasets.media import has_only_videos, select_media
from fixpredict.errors import UsageError
from fixpredict.inference.recordings import load_dataset
from fixpredict.messages import logger
from fixpredict.models.registry import VIDEO_MODEL
from fixpredict.training.plan import TrainingRequest
from fixpredict.training.recipes import RecipeFile

type DatasetSources = Dataset | str | Path | Sequence[Dataset | str | Path]


def _filter_record_by_rank(record: logging.LogRecord) -> bool:
    """Under torchrun, every process reads and trains alike, so only rank 0 logs anything but errors."""
    return record.levelno >= logging.ERROR or "LOCAL_RANK" not in os.environ or os.environ.get("RANK") == "0"


def _correct_drift(
    source: Dataset | str | Path, dataset: Dataset, recipe_file: RecipeFile, reader_options: Mapping[str, Any]
) -> Dataset:
    """Load `source` again with drift correction, if the recipe requires that and `dataset` lacks it."""
    settings = recipe_file.datasets.get(dataset.name)
    if not (settings and settings.drift_correction) or dataset.drift_offsets:
        return dataset
    if isinstance(source, Dataset):
        raise UsageError(f"recipe {recipe_file.name} needs {dataset.name} to be loaded with `drift_correction`")
    return load_dataset(source, **{**reader_options, "drift_correction": True})


def load_sources(
    sources: DatasetSources, request: TrainingRequest, reader_options: Mapping[str, Any]
) -> tuple[TrainingRequest, list[Dataset]]:
    """Return the request with its model chosen, and the datasets with only the stimuli that suit that model.

    Directories are loaded by `load_dataset(directory, **reader_options)`.
    """
    logger.addFilter(_filter_record_by_rank)
    sources = [sources] if isinstance(sources, Dataset | str | Path) else sources
    if not sources:
        raise UsageError("no dataset to train on; pass at least one")
    fixations = reader_options.get("fixations")
    if len(sources) > 1 and fixations is not None and len(fixations):
        raise UsageError("`fixations` applies to one dataset; put each dataset's recordings in its own directory")
    if request.model or request.initial_model:
        request.resolve_recipe()  # Invalid settings are reported before the data is read.
    datasets = [item if isinstance(item, Dataset) else load_dataset(item, **reader_options) for item in sources]
    if not (request.model or request.initial_model) and all(has_only_videos(item.stimuli) for item in datasets):
        request = replace(request, model=VIDEO_MODEL)
    recipe_file = request.resolve_recipe()
    datasets = [_correct_drift(*pair, recipe_file, reader_options) for pair in zip(sources, datasets, strict=True)]
    is_video = recipe_file.config.architecture == VIDEO_MODEL
    return request, [replace(dataset, stimuli=select_media(dataset.stimuli, is_video)) for dataset in datasets]
