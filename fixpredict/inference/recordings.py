"""The public loaders of recordings, which supply a model's prediction as the reference of their checks."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fixpredict.core.density import limit_image_size
from fixpredict.datasets import loading, quality
from fixpredict.datasets.drift import GRID_CELLS
from fixpredict.datasets.loading import Dataset, FixationSources
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError
from fixpredict.io.files import compute_fingerprint, get_cache_directory, get_file_identity, write_bytes
from fixpredict.models.predictor import ModelOutput

if TYPE_CHECKING:
    from pandas import DataFrame

    from fixpredict.inference.model import Model

REFERENCE_MODEL = "gaze-fast"


class CachedReference:
    """Returns the reference model's density for a stimulus, cached on disk by checkpoint and image file."""

    @cached_property
    def model(self) -> Model:
        from fixpredict.inference.model import load_model

        return load_model(REFERENCE_MODEL, "cpu")

    @cached_property
    def directory(self) -> Path:
        assert self.model.checkpoint
        return get_cache_directory("drift-references", compute_fingerprint(self.model.checkpoint.digest, GRID_CELLS))

    def __call__(self, stimulus: Stimulus) -> np.ndarray:
        path = self.directory / f"{compute_fingerprint(get_file_identity(stimulus.path))}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        if stimulus.is_video:
            prediction = self.model.predict_video(stimulus.path)
            output = ModelOutput(stimulus.size, prediction.densities.compute_mean(0, prediction.duration_ms))
        else:
            output = self.model.predict_image(stimulus.path, viewport="none").output
        density = output.compute_density(limit_image_size(stimulus.size, GRID_CELLS**2))
        np.save(stream := io.BytesIO(), density)
        with suppress(InputError):  # A read-only cache only costs time.
            write_bytes(path, stream.getbuffer())
        return density


def load_dataset(
    directory: str | Path,
    fixations: FixationSources = None,
    *,
    first_fixation: str = "auto",
    drift_correction: bool = False,
    skip_geometry_check: bool = False,
    **reader_options: Any,
) -> Dataset:
    """Load a dataset's stimuli, recorded fixations and splits.

    Synthetic rows, tracking losses at (0, 0) and fixations off the image are left out, and logged with their counts.

    Args:
        directory: Holds images/, fixations.csv and optionally splits.csv, or a published dataset.
        fixations: Replaces the directory's own recordings: a pandas DataFrame with the columns of the fixation table,
            a file, a directory of files, or a list of these.
        first_fixation: `auto` leaves out a forced first fixation that all trials share, `skip` leaves out every
            trial's first fixation, and `keep` none.
        drift_correction: Whether to estimate and remove the calibration offset of each observer in each file.
            The offsets are returned in `Dataset.drift_offsets`.
        skip_geometry_check: Whether to accept fixations that fit the images far better at another scale, origin or
            placement.
        **reader_options: `screen` ("1920x1080", in pixels) and `placement` (center, fit, stretch or "X,Y,W,H") for
            screen coordinates; `columns`, a dict from role to column name; `coordinates` (image-px, image-fraction,
            screen-px or screen-fraction); `encoding`, a Python codec name; `eye` (left or right); `px_per_degree`,
            in screen pixels for screen coordinates and otherwise in image pixels; and, for raw samples, `detector`,
            `detector_threshold` and `min_fixation_ms`, as in `detect_fixations`.

    Returns:
        The dataset, with positions in pixels of each upright image from its top left corner.

    Raises:
        InputError: A file is missing, malformed or ambiguous, or the geometry is wrong.
    """
    reference = CachedReference()
    return loading.load_dataset(
        directory,
        fixations,
        first_fixation=first_fixation,
        drift_reference=reference if drift_correction else None,
        geometry_reference=None if skip_geometry_check else reference,
        **reader_options,
    )


def assess_data_quality(dataset: Dataset, stimuli: Sequence[Stimulus] | None = None) -> DataFrame:
    """Return a pandas table of each observer's data quality.

    Args:
        dataset: From `load_dataset`.
        stimuli: The stimuli to assess; by default all but the test split of a published dataset.

    Returns:
        One row for each observer, and none for pooled fixations. Unknown values are NaN. The columns are `observer`,
        `trial_count`, `fixation_count`; `lost_sample_share`, of all the observer's raw samples; `off_image_share`,
        of the fixations; `offset_x_px` and `offset_y_px`, the calibration offset (recorded minus true position) in
        screen pixels, or image pixels if the screen is unknown; and `agreement_nss`, the mean NSS of the observer's
        fixations under the density of the other observers.
    """
    selected = [stimulus for stimulus in dataset.stimuli if not stimulus.held_out] if stimuli is None else stimuli
    return quality.assess_observers(dataset, selected, CachedReference())


def load_recorded_stimuli(
    images: Sequence[Path], fixations: FixationSources, *, drift_correction: bool = False, **options: Any
) -> list[Stimulus]:
    """Return a stimulus for each of `images`, with its recorded scanpaths from `fixations`, which may cover others.

    `options` are the other keywords of `load_dataset`. A stimulus without recorded fixations has no scanpaths.
    """
    options.pop("skip_geometry_check", None)  # A picture shows a wrong geometry, so there is no check to skip.
    paths = [Path(os.path.normpath(image.absolute())) for image in images]
    # Unlike os.path.commonpath, this accepts paths on different Windows drives.
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    stimuli = {path: Stimulus("/".join(path.parts[depth:]), image) for path, image in zip(paths, images, strict=True)}
    reference = CachedReference() if drift_correction else None
    loading.attach_fixations(list(stimuli.values()), fixations, drift_reference=reference, **options)
    return [stimuli[path] for path in paths]
