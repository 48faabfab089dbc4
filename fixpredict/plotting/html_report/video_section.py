"""Renders one video's section of the HTML report: its overlay, a storyboard, and the timeline of its AOIs."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fixpredict.plotting.aoi_key import get_aoi_style
from fixpredict.plotting.formatting import format_time
from fixpredict.plotting.html_report.section import encode_data_url, format_points
from fixpredict.plotting.html_report.templates import get_environment
from fixpredict.plotting.video_panels import VideoPanel

MAX_EMBEDDED_MS = 120_000
EMBEDDED_PIXELS = 768 * 432
CHART_WIDTH, CHART_HEIGHT = 1000, 100  # in the units of the SVG's view box
MAX_POINT_COUNT = 1000
MAX_LISTED_CUT_COUNT = 30


def _select_tick_step(extent: float, max_count: int) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that divides `extent` into at most `max_count` parts."""
    power = 10 ** math.floor(math.log10(extent / max_count))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power * max_count >= extent)


def _encode_overlay(panel: VideoPanel, thread_count: int) -> str | None:
    if panel.end_ms > MAX_EMBEDDED_MS:
        return None
    panel.write_video(stream := io.BytesIO(), "mp4", thread_count, EMBEDDED_PIXELS)
    return f"data:video/mp4;base64,{base64.b64encode(stream.getbuffer()).decode()}"


def render_video_section(
    panel: VideoPanel,
    source: str,
    timelines: Mapping[str, tuple[np.ndarray, np.ndarray]],
    cuts_ms: Sequence[float],
    thread_count: int,
) -> str:
    """Return the section's HTML. `timelines` holds each AOI's times in ms and its shares at them."""
    largest_share = max([0.01, *(float(shares.max()) for _, shares in timelines.values())])
    top_share = math.ceil(largest_share / (step := _select_tick_step(largest_share, 5))) * step
    x_scale, rows = CHART_WIDTH / panel.end_ms, list[dict[str, Any]]()
    for index, aoi in enumerate(panel.aois):
        series = np.column_stack(timelines[aoi.name])
        series = np.array([part.mean(0) for part in np.array_split(series, min(len(series), MAX_POINT_COUNT))])
        edges = [[aoi.start_ms, 0], [aoi.start_ms, series[0, 1]], [aoi.end_ms, series[-1, 1]], [aoi.end_ms, 0]]
        outline = np.vstack([edges[:2], series, edges[2:]]) * (x_scale, -CHART_HEIGHT / top_share) + (0, CHART_HEIGHT)
        row = {"aoi": aoi, "points": format_points(outline), "color": get_aoi_style(index)[0]}
        rows.append(row | {"metrics": panel.aoi_metrics[aoi.name]})
    summary = {
        "name": panel.title,
        "source": source,
        "is_video": True,
        "duration": format_time(panel.end_ms),
        "cut_count": len(cuts_ms),
        "regions": list(panel.aoi_metrics.items()),
        "starts_ms": {aoi.name: aoi.start_ms for aoi in panel.aois},
    }
    return (
        get_environment()
        .get_template("video_section.html")
        .render(
            summary=summary,
            panel=panel,
            overlay=_encode_overlay(panel, thread_count),
            frames={time_ms: encode_data_url(frame) for time_ms, frame in panel.draw_storyboard_frames().items()},
            rows=rows,
            top_share=top_share,
            x_scale=x_scale,
            ticks_ms=np.arange(0, panel.end_ms, _select_tick_step(panel.end_ms, 8)).tolist(),
            cuts_ms=cuts_ms,
            listed_cuts_ms=cuts_ms[:MAX_LISTED_CUT_COUNT],
        )
    )
