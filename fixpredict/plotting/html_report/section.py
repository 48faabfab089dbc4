"""Renders one image's section of the HTML report."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from fixpredict.core.aoi import Aoi
from fixpredict.core.density import Size, limit_image_size, resize_map
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.viewing import compute_timeline
from fixpredict.plotting.aoi_key import get_aoi_style
from fixpredict.plotting.heatmaps import REFERENCE_PEAK, create_map_layer, draw_map
from fixpredict.plotting.html_report.templates import get_environment
from fixpredict.plotting.image_encoding import encode_image
from fixpredict.plotting.overlays import MAX_CONNECTED_SCANPATHS, create_scanpath_shapes
from fixpredict.plotting.panels import Panel
from fixpredict.plotting.shapes import compute_overlay_scale

MAX_SCREEN_PIXELS = 1_500_000
MAX_PAGE_PIXELS = 8_000_000
MAX_SIDE_PX = 16_000  # below the limit of WebP
LAYER_PIXELS = 120_000
THUMBNAIL_PIXELS = 300_000
GRID_CELL_COUNT = 200 * 125
MAX_SCANPATH_COUNT = 100


@dataclass(frozen=True)
class DensityTile:
    """The density from which the page computes the share of a box between rows `top` and `bottom`."""

    top: int
    bottom: int
    density: np.ndarray


@dataclass
class Section:
    """One image's content in the report.

    Attributes:
        key: The image's name in a saved regions.json.
        source: What the panel shows, such as "predicted by gaze".
        tiles: One tile for a whole image, or those of a tiled page, where even indices are the screens. Without
            tiles, no box can be drawn.
        is_density: Whether the map is a fixation density, which is drawn on the fixed color scale.
        time_maps: The first screen's maps by caption, such as "First second".
        hotspots: Shown as AOIs if the panel has none.
        focus: The result of `rank_focus`.
        labels: The text of each automatic AOI, by name.
    """

    panel: Panel
    key: str
    source: str
    tiles: Sequence[DensityTile] = ()
    is_density: bool = False
    time_maps: dict[str, np.ndarray] = field(default_factory=dict)
    hotspots: Sequence[dict[str, Any]] = ()
    focus: dict[str, Any] | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


def encode_data_url(image: Image.Image) -> str:
    return f"data:image/webp;base64,{base64.b64encode(encode_image(image, 'webp')).decode()}"


def _limit_size(size: Size, pixel_count: int) -> Size:
    return limit_image_size(size, min(pixel_count, MAX_SIDE_PX**2 * min(size) // max(size)))


def _encode_tile(tile: DensityTile, width: int) -> dict[str, Any]:
    """Encode the density as little-endian uint16 values, which are 0 for a blank tile."""
    grid = limit_image_size((width, tile.bottom - tile.top), GRID_CELL_COUNT)
    values = resize_map(tile.density, grid)
    cells = (values * (65535 / (float(values.max()) or 1))).round().astype("<u2").tobytes()
    return {"top": tile.top, "bottom": tile.bottom, "columns": grid[0], "cells": base64.b64encode(cells).decode()}


def _get_shape_name(size: Size, is_tiled: bool) -> str:
    ratio = size[1] / size[0]
    return "long" if is_tiled else "wide" if ratio < 0.3 else "tall" if ratio > 1.2 else "regular"


def format_points(xy: np.ndarray, separator: str = " ") -> str:
    return separator.join(f"{x:.1f},{y:.1f}" for x, y in xy)


def _describe_replay(scanpath: Scanpath, end_ms: float) -> dict[str, str]:
    """Return the attributes of an SVG animation that moves a cursor along `scanpath` in real time."""
    times = np.clip([0, *compute_timeline(scanpath)[0][1:] / end_ms], 0, 1)
    key_times = ";".join(f"{time:.4f}" for time in np.maximum.accumulate(times))
    return {"values": format_points(scanpath.xy, ";"), "keyTimes": key_times, "dur": f"{end_ms:.0f}ms"}


def _get_saved_shape(aoi: Aoi, size: Size) -> list[Any]:
    """Return `aoi` as in a regions file: a box if it is one, or else its vertices."""
    vertices = aoi.get_vertices(size).round(2)
    (left, top), (right, bottom) = vertices.min(0).tolist(), vertices.max(0).tolist()
    is_box = vertices.tolist() == [[left, top], [right, top], [right, bottom], [left, bottom]]
    return [left, top, round(right - left, 2), round(bottom - top, 2)] if is_box else vertices.tolist()


def _convert_hotspots(section: Section) -> Panel:
    """Return the panel with each hotspot as a circular AOI."""
    angles = np.linspace(0, 2 * math.pi, 48, endpoint=False)
    circle, aois, metrics = np.column_stack([np.cos(angles), np.sin(angles)]), [], {}
    for rank, hotspot in enumerate(section.hotspots, 1):
        vertices = circle * hotspot["radius"] + (hotspot["x"], hotspot["y"])
        aois.append(Aoi.from_polygon(f"hotspot {rank}", vertices.tolist()))
        metrics[aois[-1].name] = {key: round(hotspot[key]) for key in "xy"}
        metrics[aois[-1].name] |= {"share": hotspot["share"]} if "share" in hotspot else {}
    return replace(section.panel, aois=aois, aoi_metrics=metrics)


def render_section(section: Section) -> str:
    """Return the section's HTML. Its `data-summary` attribute holds what `page.read_summary` returns."""
    panel = section.panel if section.panel.aois else _convert_hotspots(section)
    size, screen_count = panel.size, len(section.tiles[::2]) or 1
    image = panel.resize_panel(_limit_size(size, min(MAX_PAGE_PIXELS, screen_count * MAX_SCREEN_PIXELS))).load_image()
    layers = {}
    if (values := panel.saliency_map) is not None:
        layer_size = _limit_size(size, LAYER_PIXELS * min(screen_count, 8))
        peak = REFERENCE_PEAK if section.is_density else None  # Fixed, so that all sections share one legend.
        layers["heat"] = create_map_layer(values, layer_size, "heat", peak)
        layers["focus"] = create_map_layer(values, layer_size, "focus")
    thumbnails = {}
    for caption, values in section.time_maps.items():
        screen = image.crop((0, 0, image.width, max(1, round(image.height * section.tiles[0].bottom / size[1]))))
        screen = screen.resize(_limit_size(screen.size, THUMBNAIL_PIXELS), Image.Resampling.LANCZOS)
        thumbnails[caption] = encode_data_url(draw_map(screen, values, "heat", REFERENCE_PEAK))
    scanpaths = list(filter(len, panel.scanpaths))[:MAX_SCANPATH_COUNT]
    replayed = scanpaths if panel.is_ordered and len(scanpaths) <= MAX_CONNECTED_SCANPATHS else []
    end_ms = max((float(compute_timeline(scanpath)[1].max()) for scanpath in replayed), default=0) or 1
    summary = {
        "name": panel.title,
        "is_video": False,
        "key": section.key,
        "source": section.source,
        "size": size,
        "shape": _get_shape_name(size, screen_count > 1),
        "layers": [*layers, *["scanpath"] * bool(scanpaths)],
        "is_density": section.is_density,
        "has_tiles": bool(section.tiles),
        "shapes": [(aoi.name, _get_saved_shape(aoi, size)) for aoi in section.panel.aois],
        "regions": list(panel.aoi_metrics.items()),  # Pairs, because the `tojson` filter sorts keys.
        "margins": panel.share_margins,
        "focus": section.focus,
    }
    outlines = [
        (aoi.name, format_points(np.clip(aoi.get_vertices(size), 0, size)), *get_aoi_style(index))
        for index, aoi in enumerate(panel.aois)
    ]
    return (
        get_environment()
        .get_template("section.html")
        .render(
            summary=summary,
            panel=panel,
            labels=section.labels,
            design=encode_data_url(image),
            layers={name: encode_data_url(layer) for name, layer in layers.items()},
            thumbnails=thumbnails,
            tiles=[_encode_tile(tile, size[0]) for tile in section.tiles],
            outlines=outlines,
            shapes=create_scanpath_shapes(scanpaths, size, panel.is_ordered) if scanpaths else [],
            replays=[_describe_replay(scanpath, end_ms) for scanpath in replayed],
            scale=compute_overlay_scale(size),
            format_points=format_points,
        )
    )
