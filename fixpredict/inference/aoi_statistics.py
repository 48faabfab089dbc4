"""AOI statistics and hotspots from densities and scanpaths, whether predicted or recorded."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.density import Size, scale_to_cell_count
from fixpredict.core.scanpath import Scanpath
from fixpredict.metrics.aoi import compute_aoi_statistics
from fixpredict.models.predictor import ModelOutput

type AoiMetrics = dict[str, Any]  # numbers, and [low, high] under keys that end in _interval

MAX_STANDARD_ERROR = 0.015
AOI_OBSERVER_COUNT = math.ceil(0.25 / MAX_STANDARD_ERROR**2)  # A proportion's variance is at most 0.25 / n.
Z_95 = 1.96
HOTSPOT_COUNT = 5
HOTSPOT_RADIUS = 0.06  # in units of the square root of the image's area
HOTSPOT_CELL_COUNT = 160 * 120


def _describe_share(share: float, mask: np.ndarray, size: Size) -> AoiMetrics:
    area = int(mask.sum()) / (size[0] * size[1])
    return {"share": round(share, 6), "area": round(area, 6), "lift": round(share / area, 4)}


def compute_aoi_probabilities(
    density: np.ndarray, aois: Sequence[Aoi], image_name: str | Path
) -> dict[str, AoiMetrics]:
    """Return each AOI's probability mass (`share`), its fraction of the image (`area`) and their ratio (`lift`)."""
    metrics, size = {}, (density.shape[1], density.shape[0])
    for aoi in aois:
        window, mask = aoi.compute_mask(size, image_name)
        metrics[aoi.name] = _describe_share(float(density[window].sum(where=mask, dtype=float)), mask, size)
    return metrics


def compute_aoi_fixation_shares(
    positions: np.ndarray, aois: Sequence[Aoi], size: Size, image_name: str | Path
) -> dict[str, AoiMetrics]:
    """Return the metrics of `compute_aoi_probabilities`, counted from fixation `positions` (fixations, 2)."""
    x, y = positions.T
    return {
        aoi.name: _describe_share(
            float(aoi.contains_points(x, y, size).mean()), aoi.compute_mask(size, image_name)[1], size
        )
        for aoi in aois
    }


def _compute_wilson_interval(hit_count: int, total_count: int) -> list[float]:
    margin = Z_95 * math.sqrt(hit_count * (1 - hit_count / total_count) + Z_95**2 / 4)
    return [round(abs(hit_count + Z_95**2 / 2 + sign * margin) / (total_count + Z_95**2), 3) for sign in (-1, 1)]


def _summarize_times(first_onsets: np.ndarray, dwell_times: np.ndarray) -> AoiMetrics:
    """Return the median onset with its order-statistic interval, and the mean dwell time with its t interval."""
    count, mean = len(first_onsets), float(dwell_times.mean())
    metrics: AoiMetrics = {"first_look_ms": round(float(np.median(first_onsets))), "dwell_ms": round(mean)}
    if count >= 6:  # With fewer values, even their range covers the median with less than 95% probability.
        rank = max(0, round((count - Z_95 * math.sqrt(count)) / 2) - 1)
        metrics["first_look_ms_interval"] = [round(value) for value in np.sort(first_onsets)[[rank, -1 - rank]]]
        t_quantile = Z_95 + (Z_95**3 + Z_95) / (4 * (count - 2))  # first-order expansion, which avoids importing SciPy
        margin = t_quantile * float(dwell_times.std(ddof=1)) / math.sqrt(count)
        metrics["dwell_ms_interval"] = [max(0, round(mean - margin)), round(mean + margin)]
    return metrics


def compute_aoi_metrics(
    scanpaths: Sequence[Scanpath], aois: Sequence[Aoi], size: Size, image_name: str | Path
) -> dict[str, AoiMetrics]:
    """Return each AOI's hit ratio, median time to first fixation and mean dwell time, with 95% intervals.

    The times are among the observers who fixate the AOI, and are absent if there are none or durations are unknown.
    """
    for aoi in aois:
        aoi.compute_mask(size, image_name)  # Rejects an AOI that lies outside the image.
    return accumulate_aoi_metrics([scanpaths], aois, size)


def accumulate_aoi_metrics(
    chunks: Iterable[Sequence[Scanpath]], aois: Sequence[Aoi], size: Size
) -> dict[str, AoiMetrics]:
    """Return the result of `compute_aoi_metrics` for trials that are given in consecutive parts."""
    totals: dict[str, tuple[Any, Any, Any]] = {aoi.name: (0, np.nan, 0) for aoi in aois}
    for scanpaths in chunks:
        for aoi in aois:
            trials, (hits, first_onsets, dwell_times) = compute_aoi_statistics(scanpaths, aoi, size), totals[aoi.name]
            first_onsets = np.fmin(first_onsets, trials["first_look_ms"])
            totals[aoi.name] = hits + trials["hit"], first_onsets, dwell_times + trials["dwell_ms"]
    metrics = {}
    for name, (hits, first_onsets, dwell_times) in totals.items():
        indices = np.flatnonzero(hits)
        metrics[name] = {
            "seen_by": round(len(indices) / len(hits), 3),
            "seen_by_interval": _compute_wilson_interval(len(indices), len(hits)),
        }
        if len(indices) and np.isfinite(dwell_times).all():
            metrics[name] |= _summarize_times(first_onsets[indices], dwell_times[indices])
    return metrics


def find_hotspots(output: ModelOutput, is_calibrated: bool) -> list[AoiMetrics]:
    """Return the highest local maxima as disjoint discs, with each disc's `share` if the map is calibrated."""
    grid = scale_to_cell_count(output.size, HOTSPOT_CELL_COUNT)
    density, radius = output.compute_density(grid), HOTSPOT_RADIUS * math.sqrt(math.prod(output.size))
    x, y = ((np.arange(count) + 0.5) * side / count for count, side in zip(grid, output.size, strict=True))
    padded = np.pad(density, 1)
    neighbors = [padded[dy : dy + grid[1], dx : dx + grid[0]] for dy in range(3) for dx in range(3)]
    peaks, hotspots = density * (density >= np.max(neighbors, axis=0)), list[AoiMetrics]()
    while len(hotspots) < HOTSPOT_COUNT and peaks.max() > 0:
        row, column = np.unravel_index(peaks.argmax(), peaks.shape)
        squared_distances = (x - x[column]) ** 2 + (y[:, None] - y[row]) ** 2
        peaks[squared_distances < (2 * radius) ** 2] = 0
        hotspots.append({"x": round(float(x[column]), 1), "y": round(float(y[row]), 1), "radius": round(radius, 1)})
        if is_calibrated:
            hotspots[-1]["share"] = round(float(density[squared_distances <= radius**2].sum()), 4)
    return sorted(hotspots, key=lambda hotspot: -hotspot.get("share", 0))
