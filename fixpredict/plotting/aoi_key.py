"""Outlines of areas of interest (AOIs), and the key outside the image that names them and gives their metrics."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image

from fixpredict.core.aoi import Aoi
from fixpredict.core.density import Size
from fixpredict.plotting.formatting import format_cell, format_interval, format_value
from fixpredict.plotting.overlays import create_outlined_line
from fixpredict.plotting.raster import measure_text, truncate_text
from fixpredict.plotting.shapes import NEAR_BLACK, WHITE, Color, Figure, Label, Line, Shape, compute_overlay_scale

AOI_COLORS: list[Color] = [
    *((0, 200, 130), (255, 190, 0), (0, 190, 255), (255, 70, 60)),
    *((255, 150, 220), (170, 120, 60), (180, 235, 40), (150, 150, 160)),
]
# The lengths of a dash and a gap in line widths. Each pattern is combined with each color, which gives 24 styles.
DASH_PATTERNS = (None, (5, 3), (0.5, 2.5))
MAX_NAME_WIDTH = 16  # in font sizes
LINE_HEIGHT = 1.6  # in font sizes
SIDE_KEY_RATIO = 1.5  # The key of a taller image (height over width) is at its right, not below it.
MIN_TIMED_HIT_RATIO = 0.01  # Below it, the time to first fixation rests on too few observers to show.
CAPTION_COLOR = (90, 95, 105)


def get_aoi_style(index: int) -> tuple[Color, tuple[float, float] | None]:
    """Return the color and the dash pattern of the AOI at `index`."""
    return AOI_COLORS[index % len(AOI_COLORS)], DASH_PATTERNS[index // len(AOI_COLORS) % len(DASH_PATTERNS)]


def _create_styled_line(points: np.ndarray, width: float, index: int) -> list[Shape]:
    color, pattern = get_aoi_style(index)
    border, solid = create_outlined_line(points, width, color)
    if pattern is None:
        return [border, solid]
    shapes = [border]
    for start, end in pairwise(points):
        length = float(np.linalg.norm(end - start))
        for offset in np.arange(0, length, sum(pattern) * width):
            fractions = np.minimum(np.array([[offset], [offset + pattern[0] * width]]) / length, 1)
            shapes.append(Line(start + fractions * (end - start), width, color))
    return shapes


def create_aoi_outline(vertices: np.ndarray, size: Size, index: int) -> list[Shape]:
    outline = np.clip(vertices, 1, np.array(size) - 1)
    return _create_styled_line(np.vstack([outline, outline[:1]]), max(2.0, 2.5 * compute_overlay_scale(size)), index)


def create_aoi_outlines(aois: Sequence[Aoi], size: Size) -> list[Shape]:
    return [
        shape for index, aoi in enumerate(aois) for shape in create_aoi_outline(aoi.get_vertices(size), size, index)
    ]


def _format_key_cells(metrics: Mapping[str, Any]) -> list[str]:
    """Return the two cells after an AOI's name: its main metric, and its change or first fixation."""
    if "share" in metrics:
        share = format_cell("share", metrics) + (f" of screen {metrics['screen']}" if "screen" in metrics else "")
        if "share_change" not in metrics:
            return [share, ""]
        change, interval = (
            format_value("share_change", metrics["share_change"]),
            format_interval("share_change", metrics),
        )
        return [share, f"{change} points {interval}, {metrics['verdict']}"]
    if "seen_by" not in metrics:
        return ["", ""]
    has_time = "first_look_ms" in metrics and metrics["seen_by"] >= MIN_TIMED_HIT_RATIO
    first_fixation = f"first look after {format_cell('first_look_ms', metrics)}" if has_time else ""
    return [f"seen by {format_cell('seen_by', metrics)}", first_fixation]


def append_key(
    figure: Figure,
    aois: Sequence[Aoi],
    metrics: Mapping[str, Mapping[str, Any]],
    caption: str,
    font_size: float,
    padding: float = 0,
) -> Figure:
    """Return `figure` on a larger canvas, with a line for each AOI and for `caption` below it or at its right."""
    if not aois and not caption:
        return figure
    width, height = figure.image.size
    is_beside = height > SIDE_KEY_RATIO * width
    left, top = (width + font_size, padding) if is_beside else (padding, height + 0.5 * font_size)
    rows = [
        [truncate_text(aoi.name, font_size, MAX_NAME_WIDTH * font_size), *_format_key_cells(metrics.get(aoi.name, {}))]
        for aoi in aois
    ]
    line_y = top + (np.arange(len(rows) + bool(caption)) + 0.5) * LINE_HEIGHT * font_size
    shapes, x = list(figure.shapes), left + 2.8 * font_size
    for index, y in enumerate(line_y[: len(rows)]):
        shapes += _create_styled_line(np.array([[left + 3, y], [left + 2.1 * font_size, y]]), font_size / 5, index)
    for column_index, column in enumerate(zip(*rows, strict=True)):
        is_bold = column_index == 0
        for text, y in zip(column, line_y, strict=False):
            shapes += [Label(np.array([x, y]), text, font_size, NEAR_BLACK, None, False, is_bold)] * bool(text)
        x += max(measure_text(text, font_size, is_bold) for text in column) + font_size * any(column)
    if caption:
        shapes.append(Label(np.array([left, line_y[-1]]), caption, 0.85 * font_size, CAPTION_COLOR, None, False, False))
        x = max(x, left + measure_text(caption, 0.85 * font_size, is_bold=False) + font_size)
    canvas = Image.new("RGB", (max(width, round(x)), max(height, round(line_y[-1] + font_size + padding / 2))), WHITE)
    canvas.paste(figure.image)
    return Figure(canvas, shapes)
