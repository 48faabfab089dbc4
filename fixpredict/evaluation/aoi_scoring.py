"""The AOI statistics of one stimulus's scanpaths, whether recorded or predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fixpredict.core.aoi import Aoi, AoiSet
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_aoi import resolve_timed_aois
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError
from fixpredict.inference.aoi_statistics import AoiMetrics, compute_aoi_metrics
from fixpredict.io.video import probe_video
from fixpredict.metrics.aoi import compute_aoi_statistics, count_aoi_transitions

TRANSITION_PREFIX = "transitions_to_"

type TrialValues = dict[str, np.ndarray]  # each of shape (trials,)


@dataclass(frozen=True)
class AoiSummary:
    metrics: AoiMetrics  # as in a prediction's result
    means: dict[str, tuple[float, float]]  # by measure: the mean, and the fraction of the trials that define it


def _resolve_stimulus_aois(aoi_set: AoiSet, stimulus: Stimulus) -> list[Aoi]:
    if stimulus.is_video:
        return [*resolve_timed_aois(aoi_set, stimulus.path, stimulus.size, probe_video(stimulus.path).duration_ms)]
    return aoi_set.resolve_aois(stimulus.path)


def resolve_aois(aoi_set: AoiSet, stimuli: Sequence[Stimulus]) -> dict[Stimulus, list[Aoi]]:
    """Return each stimulus's AOIs, after checking that they are on the image and that it has separate trials."""
    if not aoi_set:
        return {}
    aois = {stimulus: _resolve_stimulus_aois(aoi_set, stimulus) for stimulus in stimuli}
    aoi_set.check_sizes((stimulus.name, stimulus.size) for stimulus in stimuli)
    for stimulus in stimuli:
        if not stimulus.sequences:
            raise InputError(f"{stimulus.name}: its fixations are pooled over observers; `aois` needs separate trials")
        for aoi in aois[stimulus]:
            aoi.compute_mask(stimulus.size, stimulus.name)
    return {stimulus: items for stimulus, items in aois.items() if items}


def measure_trials(scanpaths: Sequence[Scanpath], aois: Sequence[Aoi], stimulus: Stimulus) -> dict[str, TrialValues]:
    """Return, by AOI name, the values of `compute_aoi_statistics` and the transition counts to each other AOI."""
    transitions = count_aoi_transitions(scanpaths, aois, stimulus.size)
    return {
        aoi.name: compute_aoi_statistics(scanpaths, aoi, stimulus.size)
        | {TRANSITION_PREFIX + other.name: counts[:, index] for index, other in enumerate(aois) if other is not aoi}
        for aoi, counts in zip(aois, transitions.swapaxes(0, 1), strict=True)
    }


def derive_measures(values: TrialValues) -> TrialValues:
    """Key the `values` of `measure_trials` by the names of their means, which agree with those of a prediction."""
    return {
        "seen_by": values["hit"],
        "mean_first_look_ms": values["first_look_ms"],
        "dwell_ms": np.where(values["hit"] > 0, values["dwell_ms"], np.nan),
        "dwell_per_trial_ms": values["dwell_ms"],
    } | {key: array for key, array in values.items() if key not in ("hit", "first_look_ms", "dwell_ms")}


def summarize_aois(scanpaths: Sequence[Scanpath], aois: Sequence[Aoi], stimulus: Stimulus) -> dict[str, AoiSummary]:
    metrics = compute_aoi_metrics(scanpaths, aois, stimulus.size, stimulus.name)
    summaries = {}
    for name, values in measure_trials(scanpaths, aois, stimulus).items():
        defined = {key: array[np.isfinite(array)] for key, array in derive_measures(values).items()}
        means = {
            key: (float(array.mean()), len(array) / len(scanpaths)) for key, array in defined.items() if len(array)
        }
        summaries[name] = AoiSummary(metrics[name], means)
    return summaries
