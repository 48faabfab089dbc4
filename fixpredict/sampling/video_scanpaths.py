"""Scanpaths on a video, whose fixations follow a density that changes over time.

A saccade is one sweep of a Gibbs sampler: an auxiliary point is drawn from a Gaussian around the current fixation, and
the next fixation from the density times the same Gaussian around that point. This favors short saccades and leaves the
density invariant. Between saccades, a maximal coupling moves as few observers as the change of the density requires.
The fixations at any time therefore follow the density at that time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import numpy as np

from fixpredict.core.density import Size, blur_map, normalize_map
from fixpredict.core.density_sequence import STEP_MS, DensitySequence
from fixpredict.core.scanpath import Scanpath
from fixpredict.sampling.autoregressive import sample_categorical, split_observers

# Fitted to the HEVC train clips; `python -m benchmarks.video_accuracy` compares the result with recordings.
MEDIAN_DURATION_MS, DURATION_LOG_STD, DURATION_LIMITS_MS = 281.0, 0.66, (60.0, 3000.0)
GAP_MS = 44.0
MEDIAN_SIGMA, SIGMA_LOG_STD = 0.1, 1.2  # The median is in square roots of the frame's area.
CONSENSUS_DURATION_MS = 350.0  # the mean
CONSENSUS_SIGMA_CELLS = 1.5
ONSET_RATIO = 3.0  # A rise of the density by this factor in one step marks something that has just appeared.
CHUNK_STEP_COUNT = 240


def _sample_cells(density: np.ndarray, cells: np.ndarray, sigmas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the position after each of `cells` (observers, 2), in cells of `density`."""
    centers = cells + sigmas[:, None] * rng.standard_normal(cells.shape)
    column_logits, row_logits = (
        -0.5 * ((np.arange(side) + 0.5 - centers[:, axis, None]) / sigmas[:, None]) ** 2
        for axis, side in enumerate(density.shape[::-1])
    )
    row_sums = np.exp(column_logits - column_logits.max(1, keepdims=True), dtype=np.float32) @ density.T
    rows = sample_categorical(row_logits + np.log(row_sums + 1e-30), rng)
    columns = sample_categorical(column_logits + np.log(density[rows] + 1e-30), rng)
    return np.column_stack([columns, rows]) + rng.uniform(0, 0.999, cells.shape)


def _follow_density(cells: np.ndarray, previous: np.ndarray, density: np.ndarray, rng: np.random.Generator) -> None:
    """Move some of `cells`, which are distributed as `previous`, so that they are distributed as `density`."""
    indices, gains = tuple(cells.astype(int).T[::-1]), np.maximum(density - previous, 0).cumsum(dtype=float)
    is_moved = rng.random(len(cells)) * previous[indices] > density[indices]
    targets = np.searchsorted(gains, gains[-1] * rng.random(is_moved.sum()))
    cells[is_moved] = np.column_stack(np.unravel_index(targets, density.shape)[::-1]) + 0.5


def _sample_durations(count: int, rng: np.random.Generator) -> np.ndarray:
    return (MEDIAN_DURATION_MS * rng.lognormal(0, DURATION_LOG_STD, count)).clip(*DURATION_LIMITS_MS)


def iterate_scanpath_chunks(
    densities: DensitySequence,
    size: Size,
    end_ms: float,
    observer_count: int,
    temperature: float,
    rng: np.random.Generator,
) -> Iterator[list[Scanpath]]:
    """Yield the scanpaths of independent observers in consecutive parts, which bounds the memory of a long video.

    A fixation's position is drawn from the density in the middle of its duration. It is delayed if it would begin
    before its target appeared. The last one ends at `end_ms`.
    """
    grid = np.array(densities.grid)
    onsets, durations = np.zeros(observer_count), _sample_durations(observer_count, rng)
    cells, density = rng.random((observer_count, 2)) * grid, normalize_map(np.ones(grid[::-1]))
    appearance_ms = np.zeros(density.shape)
    for times_ms in batched(np.arange(0, end_ms + STEP_MS / 2, STEP_MS), CHUNK_STEP_COUNT, strict=False):
        rows = [np.empty((0, 5))]
        for time_ms in times_ms:
            previous, density = density, densities.get_density(time_ms)
            density = normalize_map((density / density.max()) ** (1 / temperature))
            _follow_density(cells, previous, density, rng)
            appearance_ms[density > ONSET_RATIO * previous] = min(time_ms, end_ms - 1)
            while True:
                durations = np.minimum(durations, end_ms - onsets)
                due = np.flatnonzero((durations > 0) & (onsets + durations / 2 < time_ms + STEP_MS / 2))
                if not len(due):
                    break
                sigmas = np.sqrt(grid.prod()) * MEDIAN_SIGMA * rng.lognormal(0, SIGMA_LOG_STD, len(due))
                cells[due] = _sample_cells(density, cells[due], sigmas, rng)
                onsets[due] = np.maximum(onsets[due], appearance_ms[tuple(cells[due].astype(int).T[::-1])])
                durations[due] = np.minimum(durations[due], end_ms - onsets[due])
                rows.append(np.column_stack([due, cells[due] * size / grid, onsets[due], durations[due]]))
                onsets[due] += durations[due] + GAP_MS
                durations[due] = _sample_durations(len(due), rng)
        yield split_observers(np.concatenate(rows), observer_count)


def join_scanpath_chunks(chunks: Iterator[list[Scanpath]]) -> list[Scanpath]:
    names = "xy", "duration_ms", "onset_ms"
    return [
        replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
        for parts in zip(*chunks, strict=True)
    ]


def compute_modal_scanpath(densities: DensitySequence, size: Size, end_ms: float) -> Scanpath:
    """Return fixations of a typical duration, each at the mode of the density during it."""
    onsets = np.arange(0, end_ms, CONSENSUS_DURATION_MS + GAP_MS)
    durations, cells = np.minimum(CONSENSUS_DURATION_MS, end_ms - onsets), []
    for onset_ms, duration_ms in zip(onsets, durations, strict=True):
        density = blur_map(densities.compute_mean(onset_ms, onset_ms + duration_ms), CONSENSUS_SIGMA_CELLS)
        cells.append(np.unravel_index(density.argmax(), density.shape)[::-1])
    return Scanpath((np.array(cells) + 0.5) * size / densities.grid, durations, onset_ms=onsets)
