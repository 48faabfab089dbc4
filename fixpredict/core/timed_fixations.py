"""The fixations of several trials on one clock, for looking up those that are in progress at a given time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fixpredict.core.scanpath import Scanpath, concatenate_positions
from fixpredict.core.viewing import compute_timeline

RECENT_MS = 600


@dataclass(frozen=True)
class TimedFixations:
    """The concatenated fixations of some scanpaths. Each attribute has one row for each fixation."""

    xy: np.ndarray
    onset_ms: np.ndarray
    end_ms: np.ndarray
    trial_indices: np.ndarray

    @classmethod
    def from_scanpaths(cls, scanpaths: Sequence[Scanpath]) -> TimedFixations:
        onsets, ends = np.concatenate([np.empty((2, 0)), *map(compute_timeline, scanpaths)], axis=1)
        trial_indices = np.repeat(np.arange(len(scanpaths)), [len(scanpath) for scanpath in scanpaths])
        return cls(concatenate_positions(scanpaths), onsets, ends, trial_indices)

    def select_recent(self, time_ms: float) -> TimedFixations:
        """Return the fixations that began by `time_ms`, and did not end more than RECENT_MS before it."""
        mask = (self.onset_ms <= time_ms) & (time_ms < self.end_ms + RECENT_MS)
        return TimedFixations(self.xy[mask], self.onset_ms[mask], self.end_ms[mask], self.trial_indices[mask])

    def find_active(self, time_ms: float) -> np.ndarray:
        """Return the indices of the fixations that are in progress at `time_ms`."""
        return np.flatnonzero((self.onset_ms <= time_ms) & (time_ms < self.end_ms))
