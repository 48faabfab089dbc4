"""An AOI's share of the gaze over the course of a video, from densities or from recorded fixations."""

from dataclasses import dataclass

import cv2
import numpy as np

from fixpredict.core.aoi import find_inside_points
from fixpredict.core.density import Size
from fixpredict.core.density_sequence import DensitySequence, split_interval
from fixpredict.core.timed_aoi import TimedAoi
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.inference.aoi_statistics import AoiMetrics

SAMPLES_PER_CELL, MIN_SAMPLE_COUNT = 2, 24  # on each axis of an AOI's bounding box


@dataclass(frozen=True)
class AoiTimeline:
    """An AOI's values in consecutive intervals of its time span. Each attribute has shape (intervals,).

    Attributes:
        time_ms: The middle of each interval.
        share: The fraction of the gaze that is on the AOI.
        area: The AOI's fraction of the frame.
        weight: The interval's weight in means: its length, or its recorded fixation time.
    """

    time_ms: np.ndarray
    share: np.ndarray
    area: np.ndarray
    weight: np.ndarray

    def summarize_shares(self) -> AoiMetrics:
        total = self.weight.sum() or 1
        share, area = float(self.share @ self.weight / total), float(self.area @ self.weight / total)
        metrics = {"share": round(share, 6), "area": round(area, 6), "lift": round(share / area, 4) if area else 0}
        peak = self.share.argmax()
        return metrics | {"peak_share": round(float(self.share[peak]), 6), "peak_ms": round(self.time_ms[peak])}

    def to_record(self) -> dict[str, list[float]]:
        return {"time_ms": self.time_ms.round(1).tolist(), "share": self.share.round(5).tolist()}


def _sample_polygon(vertices: np.ndarray, grid: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return regular points (rows, columns, 2) over a polygon in frame fractions, and the area that each stands for."""
    low, high = vertices.min(0).clip(0, 1), vertices.max(0).clip(0, 1)
    counts = np.maximum(np.ceil(SAMPLES_PER_CELL * (high - low) * grid), MIN_SAMPLE_COUNT)
    x, y = np.meshgrid(*((np.arange(count) + 0.5) / count for count in counts))
    points = low + np.stack([x, y], -1) * (high - low)
    return points, find_inside_points(vertices, points[..., 0], points[..., 1]) * ((high - low) / counts).prod()


def compute_density_timeline(densities: DensitySequence, aoi: TimedAoi, size: Size) -> AoiTimeline:
    """Integrate the bilinearly interpolated densities over `aoi`."""
    (times_ms, lengths_ms), grid, values = split_interval(aoi.start_ms, aoi.end_ms), densities.grid, []
    previous = None
    for time_ms, vertices in zip(times_ms, aoi.interpolate_vertices(times_ms, size).transpose(2, 0, 1), strict=True):
        if previous is None or (vertices != previous).any():
            (points, areas), previous = _sample_polygon(vertices / size, grid), vertices
            cells = (points * grid - 0.5).astype(np.float32)
        density = cv2.remap(densities.get_density(time_ms), cells, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        values.append((min(1, np.vdot(density, areas) * np.prod(grid)), areas.sum()))
    shares, fractions = np.transpose(values)
    return AoiTimeline(times_ms, shares, fractions, lengths_ms)


def compute_fixation_timeline(fixations: TimedFixations, aoi: TimedAoi, size: Size) -> AoiTimeline:
    """Return the fraction of the recorded fixation time on `aoi`. It is 0 in an interval without fixations."""
    (times_ms, lengths_ms), values = split_interval(aoi.start_ms, aoi.end_ms), []
    inside, _ = aoi.match_fixations(fixations.xy, np.array([fixations.onset_ms, fixations.end_ms]), size)
    shapes = aoi.interpolate_vertices(times_ms, size).transpose(2, 0, 1) / size
    for time_ms, length_ms, vertices in zip(times_ms, lengths_ms, shapes, strict=True):
        bounds = time_ms - length_ms / 2, time_ms + length_ms / 2
        overlaps = fixations.end_ms.clip(*bounds) - fixations.onset_ms.clip(*bounds)
        total = overlaps.sum()
        values.append((overlaps @ inside / (total or 1), _sample_polygon(vertices, (1, 1))[1].sum(), total))
    return AoiTimeline(times_ms, *np.transpose(values))
