"""Builds the shapes that show scanpaths."""

from itertools import cycle

import numpy as np

from fixpredict.core.density import Size
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.core.viewing import ASSUMED_DURATION_MS
from fixpredict.plotting.shapes import NEAR_BLACK, WHITE, Color, Disc, Label, Line, Shape, compute_overlay_scale

# Adapted from the color-blind-safe palette of Okabe and Ito, and light enough for dark labels.
PALETTE: list[Color] = [
    *((255, 205, 60), (86, 180, 233), (80, 210, 160), (240, 150, 200)),
    *((255, 140, 80), (185, 165, 255), (200, 230, 90), (225, 225, 225)),
]
FIRST_FIXATION_COLOR = (120, 230, 160)
MAX_NUMBERED_SCANPATHS = 4  # With more, numbers are unreadable, so fixations are dots with faint saccades.
MAX_CONNECTED_SCANPATHS = 20  # With more, lines would cover the image.
MAX_GAZE_MARKERS = 200
MARKER_HOLD_MS = 100  # bridges a saccade, so that a marker does not flicker
FIXATION_RADIUS = 18  # pixels, for ASSUMED_DURATION_MS on a 1024 × 768 image
OVERLAP_TOLERANCE = 0.4  # as a fraction of a label's radius


def create_outlined_line(points: np.ndarray, width: float, color: Color, opacity: float = 1.0) -> list[Shape]:
    """Return a light line over a wider dark one, which is visible on any background."""
    return [Line(points, width * 1.5 + 1.5, NEAR_BLACK, 0.55 * opacity), Line(points, width, color, opacity)]


def _compute_radii(scanpath: Scanpath, scale: float) -> np.ndarray:
    """Return radii that make each circle's area proportional to its duration, clipped for legibility."""
    durations = np.full(len(scanpath), ASSUMED_DURATION_MS) if scanpath.duration_ms is None else scanpath.duration_ms
    return FIXATION_RADIUS * scale * np.clip(np.sqrt(durations / ASSUMED_DURATION_MS), 0.6, 2.2)


def _compute_label_positions(xy: np.ndarray, radii: np.ndarray, label_radii: np.ndarray, size: Size) -> np.ndarray:
    """Center each label on its circle or, if earlier ones cover that, on the nearest free candidate position."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    offsets = np.concatenate([step * np.column_stack([np.cos(angles), np.sin(angles)]) for step in (0.4, 0.7, 1, 1.4)])
    label_xy = xy.astype(float)
    for index in range(1, len(xy)):
        candidates = np.vstack([xy[index], xy[index] + offsets * (radii[index] + label_radii[index])])
        obstacles, clearance = (
            np.vstack([xy[:index], label_xy[:index]]),
            np.concatenate([radii[:index], label_radii[:index]]) + label_radii[index],
        )
        overlap = np.maximum(clearance - np.linalg.norm(candidates[:, None] - obstacles, axis=2), 0).sum(1)
        overlap[1:][((candidates[1:] < label_radii[index]) | (candidates[1:] > size - label_radii[index])).any(1)] = (
            np.inf
        )
        label_xy[index] = candidates[np.argmin(np.maximum(overlap, OVERLAP_TOLERANCE * label_radii[index]))]
    return label_xy


def _create_numbered_circles(
    scanpath: Scanpath, scale: float, first_color: Color, color: Color, size: Size
) -> list[Shape]:
    radii, texts = _compute_radii(scanpath, scale), [str(index + 1) for index in range(len(scanpath))]
    digits = np.array([max(2, len(text)) for text in texts])
    text_sizes = np.minimum(19 * scale, 2.3 * radii / digits)
    label_radii = 0.31 * digits * text_sizes
    label_xy = _compute_label_positions(scanpath.xy, radii, label_radii, size)
    circles: list[Shape] = []
    labels: list[Shape] = []
    for index in reversed(range(len(scanpath))):  # Earlier fixations are drawn on top.
        point, radius = scanpath.xy[index], radii[index]
        circles += [
            Disc(point, radius, color if index else first_color, 0.8),
            Disc(point, radius + 2.6 * scale + 0.5, NEAR_BLACK, 0.75, inner_radius=radius),
            Disc(point, radius + 1.2 * scale, WHITE, inner_radius=radius - 0.8 * scale),
        ]
        if (label_xy[index] != point).any():
            labels += [
                Disc(label_xy[index], label_radii[index] + scale, NEAR_BLACK, 0.75),
                Disc(label_xy[index], label_radii[index], color),
            ]
        labels.append(Label(label_xy[index], texts[index], text_sizes[index], NEAR_BLACK))
    return circles + labels


def create_gaze_shapes(recent: TimedFixations, time_ms: float, trial_count: int, size: Size) -> list[Shape]:
    """Return a marker at each trial's latest fixation. With few trials it is larger, and trails the `recent` ones."""
    scale, has_trails, shapes = compute_overlay_scale(size), trial_count <= MAX_NUMBERED_SCANPATHS, list[Shape]()
    radius = (FIXATION_RADIUS if has_trails else 8) * scale
    for trial in np.unique(recent.trial_indices)[:MAX_GAZE_MARKERS]:
        indices, color = np.flatnonzero(recent.trial_indices == trial), PALETTE[trial % len(PALETTE)]
        if has_trails and len(indices) > 1:
            shapes += create_outlined_line(recent.xy[indices], 3 * scale, color, 0.7)
        if time_ms < recent.end_ms[indices[-1]] + MARKER_HOLD_MS:
            point = recent.xy[indices[-1]]
            shapes.append(Disc(point, radius + 1.5 * scale + 0.5, NEAR_BLACK, 0.75, inner_radius=radius))
            shapes.append(Disc(point, radius, color, 0.6 if has_trails else 0.85))
    return shapes


def create_scanpath_shapes(scanpaths: list[Scanpath], size: Size, ordered: bool = True) -> list[Shape]:
    scale = compute_overlay_scale(size)
    lines: list[Shape] = []
    circles: list[Shape] = []
    if not ordered or len(scanpaths) > MAX_CONNECTED_SCANPATHS:
        for point in (point for scanpath in scanpaths for point in scanpath.xy):
            circles += [Disc(point, 4.5 * scale + 1, NEAR_BLACK, 0.5), Disc(point, 4.5 * scale, PALETTE[0], 0.75)]
        return circles
    if len(scanpaths) > MAX_NUMBERED_SCANPATHS:
        for scanpath, color in zip(scanpaths, cycle(PALETTE)):
            lines += [Line(scanpath.xy, scale, color, 0.45)] * (len(scanpath) > 1)
            for point, radius in zip(scanpath.xy, _compute_radii(scanpath, 0.3 * scale), strict=True):
                circles += [Disc(point, radius + 1, NEAR_BLACK, 0.5), Disc(point, radius, color, 0.85)]
        return lines + circles
    scale *= len(scanpaths) ** -0.3
    for index, scanpath in enumerate(scanpaths):
        color = PALETTE[index % len(PALETTE)]
        for start, end in zip(scanpath.xy[:-1], scanpath.xy[1:], strict=True):
            lines += create_outlined_line(np.array([start, end]), 4 * scale, color, 1.0 if len(scanpaths) == 1 else 0.6)
        circles += _create_numbered_circles(
            scanpath, scale, FIRST_FIXATION_COLOR if len(scanpaths) == 1 else color, color, size
        )
    return lines + circles
