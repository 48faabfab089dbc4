"""Per-trial statistics of areas of interest (AOIs), for recorded and sampled scanpaths alike."""

from collections.abc import Sequence

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.density import Size
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_fixations import TimedFixations


def _match_fixations(fixations: TimedFixations, aoi: Aoi, size: Size) -> tuple[np.ndarray, np.ndarray]:
    return aoi.match_fixations(fixations.xy, np.array([fixations.onset_ms, fixations.end_ms]), size)


def _find_saccades(scanpaths: Sequence[Scanpath]) -> np.ndarray:
    """Return which consecutive pairs of the concatenated fixations are the two ends of one saccade."""
    return np.concatenate([scanpath.follows_saccade for scanpath in scanpaths])[1:]


def has_timing(scanpath: Scanpath) -> bool:
    """Return whether the fixations' onsets are known, or can be estimated from their durations."""
    return scanpath.onset_ms is not None or scanpath.duration_ms is not None


def compute_aoi_statistics(scanpaths: Sequence[Scanpath], aoi: Aoi, size: Size) -> dict[str, np.ndarray]:
    """Return the statistics of `aoi` in each trial.

    Args:
        scanpaths: One or more trials, in pixels.
        aoi: The area of interest.
        size: The image's width and height in pixels.

    Returns:
        Float arrays of shape (trials,), with NaN for an undefined value: `hit` (1 if the AOI is fixated, else 0),
        `first_look_ms` (the onset of its first fixation), `dwell_ms` (the sum of its fixations' durations),
        `fixation_count`, `share` (of the trial's fixations) and `revisit_count` (entries after the first). For an
        AOI of a video, times are limited to its span, and `share` is of the trial's fixation time within that span.
    """
    fixations = TimedFixations.from_scanpaths(scanpaths)
    trials, trial_count = fixations.trial_indices, len(scanpaths)
    inside, (onsets, ends) = _match_fixations(fixations, aoi, size)
    is_entry = inside.copy()
    is_entry[1:] &= ~inside[:-1] | ~_find_saccades(scanpaths)
    counts = np.bincount(trials, inside, trial_count).astype(float)
    first_onsets = np.full(trial_count, np.nan)
    np.fmin.at(first_onsets, trials[inside], onsets[inside])
    dwell_times = np.bincount(trials, (ends - onsets) * inside, trial_count)
    weights = ends - onsets if aoi.is_timed else np.ones(len(trials))
    totals = np.bincount(trials, weights, trial_count)
    return {
        "hit": (counts > 0).astype(float),
        "first_look_ms": np.where(list(map(has_timing, scanpaths)), first_onsets, np.nan),
        "dwell_ms": np.where([scanpath.duration_ms is not None for scanpath in scanpaths], dwell_times, np.nan),
        "fixation_count": counts,
        "share": np.bincount(trials, weights * inside, trial_count) / np.where(totals, totals, np.nan),
        "revisit_count": np.maximum(np.bincount(trials, is_entry, trial_count) - 1.0, 0),
    }


def count_aoi_transitions(scanpaths: Sequence[Scanpath], aois: Sequence[Aoi], size: Size) -> np.ndarray:
    """Count the saccades that leave one AOI and enter another. The arguments are as in `compute_aoi_statistics`.

    Returns:
        Integer counts, shape (trials, source AOIs, target AOIs). The diagonal is 0.
    """
    fixations = TimedFixations.from_scanpaths(scanpaths)
    inside = np.column_stack([_match_fixations(fixations, aoi, size)[0] for aoi in aois])
    exits = inside[:-1] & ~inside[1:] & _find_saccades(scanpaths)[:, None]
    saccades, sources, targets = np.nonzero(exits[:, :, None] & (inside[1:] & ~inside[:-1])[:, None])
    counts = np.zeros((len(scanpaths), len(aois), len(aois)), int)
    np.add.at(counts, (fixations.trial_indices[saccades], sources, targets), 1)
    return counts
