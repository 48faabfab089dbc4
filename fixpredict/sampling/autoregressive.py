"""Autoregressive sampling of timed scanpaths, for any model of the next fixation."""

from collections.abc import Callable

import numpy as np

from fixpredict.core.scanpath import Scanpath
from fixpredict.core.viewing import SACCADE_MS, ViewingCondition

# Maps states (observers, ...) to positions in pixels (observers, 2), durations in ms (observers,) and the next states.
type SampleStep = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def sample_categorical(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample one column index for each row independently, with probability proportional to exp(log_weights)."""
    cumulative = np.exp(log_weights - log_weights.max(1, keepdims=True)).cumsum(1)
    return (cumulative < (1 - rng.random((len(cumulative), 1))) * cumulative[:, -1:]).sum(1)


def sample_timed_scanpaths(sample_step: SampleStep, states: np.ndarray, condition: ViewingCondition) -> list[Scanpath]:
    """Sample one scanpath for each row of `states`.

    A fixation that outlasts the viewing time is omitted, which matches the fixation counts of recorded trials better
    than truncating it. Only the first sampled fixation is truncated, so that a short trial still has one.
    """
    observer_count = len(states)
    observers, onsets = np.arange(observer_count), np.full(observer_count, condition.first_onset_ms)
    steps: list[np.ndarray] = []
    while (is_active := onsets < condition.end_ms).any() and len(steps) != condition.fixations:
        observers, onsets = observers[is_active], onsets[is_active]
        xy, durations, states = sample_step(states[is_active])
        remaining_ms = condition.end_ms - onsets
        rows = np.column_stack([observers, xy, onsets, np.minimum(durations, remaining_ms)])
        steps.append(rows[durations <= remaining_ms] if steps else rows)
        onsets = onsets + durations + SACCADE_MS
    return split_observers(np.concatenate([np.empty((0, 5)), *steps]), observer_count)


def split_observers(table: np.ndarray, observer_count: int) -> list[Scanpath]:
    """Return each observer's scanpath from rows of observer index, x, y, onset and duration, in temporal order."""
    table = table[np.argsort(table[:, 0], kind="stable")]
    parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, observer_count)))
    return [Scanpath(part[:, 1:3], part[:, 4], onset_ms=part[:, 3]) for part in parts]
