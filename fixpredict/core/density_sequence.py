"""Fixation densities over time."""

import math
import threading
import weakref
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from fixpredict.core.density import Size

STEP_MS = 125.0
MAX_MEMORY_BYTES = 4 * 2**20


class DensitySequence:
    """Densities at multiples of STEP_MS, with linear interpolation between them and a constant value after the last.

    A long sequence is stored in a temporary file, so that memory use does not grow with its length.

    Attributes:
        grid: The number of columns and rows of a density.
        maximum: The largest value of any density.
    """

    def __init__(self, grid: Size, densities: Iterable[np.ndarray] = ()) -> None:
        self.grid, self.maximum, self._count = grid, 0.0, 0
        self._file, self._lock = SpooledTemporaryFile(MAX_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for density in densities:
            self._file.write(density.astype(np.float32).tobytes())
            self.maximum, self._count = max(self.maximum, float(density.max())), self._count + 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grid, [self._read_step(index) for index in range(self._count)])

    def _read_step(self, index: int) -> np.ndarray:
        byte_count = 4 * math.prod(self.grid)
        with self._lock:
            self._file.seek(min(index, self._count - 1) * byte_count)
            return np.frombuffer(self._file.read(byte_count), np.float32).reshape(self.grid[::-1])

    def get_density(self, time_ms: float) -> np.ndarray:
        """Return the float32 density at `time_ms`, shape (rows, columns), which sums to 1."""
        index, fraction = divmod(max(0.0, float(time_ms)) / STEP_MS, 1)
        return (1 - fraction) * self._read_step(int(index)) + fraction * self._read_step(int(index) + 1)

    def compute_mean(self, start_ms: float, end_ms: float) -> np.ndarray:
        """Return the mean density from `start_ms` to `end_ms`."""
        total = np.zeros(self.grid[::-1])
        for time_ms, duration_ms in zip(*split_interval(start_ms, end_ms), strict=True):
            total += duration_ms * self.get_density(time_ms)
        return (total / total.sum()).astype(np.float32)


def split_interval(start_ms: float, end_ms: float) -> tuple[np.ndarray, np.ndarray]:
    """Split an interval at the multiples of STEP_MS, and return the midpoint and the length of each part."""
    inner = STEP_MS * np.arange(math.floor(start_ms / STEP_MS) + 1, math.ceil(end_ms / STEP_MS))
    edges = np.array([start_ms, *inner, end_ms])
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)
