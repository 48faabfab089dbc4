"""Builds the HTML report from predictions. `render_images` and `predict_files` both write it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.scanpath import Scanpath
from fixpredict.inference.aoi_statistics import AoiMetrics
from fixpredict.inference.focus import rank_focus
from fixpredict.inference.prediction import Prediction
from fixpredict.inference.tiling import Tile, TiledOutput
from fixpredict.inference.verdicts import compare_aois, compute_predicted_margins
from fixpredict.io.pages import MAX_VARIANT_COUNT
from fixpredict.plotting.formatting import describe_metadata
from fixpredict.plotting.html_report.page import read_summary, render_frame
from fixpredict.plotting.html_report.section import DensityTile, Section, render_section
from fixpredict.plotting.panels import Panel


def create_prediction_section(
    prediction: Prediction, panel: Panel, key: str, focus: dict[str, Any] | None = None
) -> Section:
    """Return the section that shows `panel` with the densities of `prediction`."""
    output = prediction.output
    section = Section(panel, key, f"predicted by {prediction.model_name}", focus=focus)
    if not panel.aois:
        section.hotspots = prediction.find_hotspots()
    if output.map is None or not prediction.is_calibrated:
        return section
    tiles = output.tiles if isinstance(output, TiledOutput) else [Tile(0, output, is_blank=False)]
    section.is_density = True
    section.tiles = [
        DensityTile(tile.top, tile.bottom, np.asarray(tile.output.map) * (not tile.is_blank)) for tile in tiles
    ]
    screen, seconds = tiles[0].output, prediction.screen_seconds
    if seconds > 1 and prediction.has_durations:
        early, whole = (np.asarray(screen.select_interval(time).map) for time in (1, seconds))
        section.time_maps = {"First second": early, f"Whole viewing ({seconds:.3g} s)": whole}
    return section


def create_report_section(
    prediction: Prediction,
    name: str,
    aois: Sequence[Aoi],
    metrics: Mapping[str, AoiMetrics],
    scanpaths: Sequence[Scanpath],
    category: str | None = None,
    checkpoint_hash: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Return the HTML of one predicted image. `checkpoint_hash` selects the constants of verdicts and focus scores."""
    panel = Panel(
        prediction.source,
        prediction.size,
        name,
        prediction.output.map,
        list(scanpaths),
        list(aois),
        metrics,
        prediction.background,
        describe_metadata(prediction.metadata),
        share_margins=compute_predicted_margins(metrics, checkpoint_hash),
    )
    focus = rank_focus(prediction.output, checkpoint_hash, category)
    return render_section(replace(create_prediction_section(prediction, panel, name, focus), labels=labels or {}))


def create_report_frame(sections: Iterable[bytes], title: str | None = None) -> tuple[bytes, bytes]:
    """Return the page before and after `sections`, with each AOI's difference from the first section."""
    all_summaries, differences = list(map(read_summary, sections)), []
    summaries = [summary for summary in all_summaries if not summary["is_video"]]
    # The pages of one document are not variants of each other.
    document_count = len({summary["name"].partition("#page=")[0] for summary in summaries})
    are_variants = document_count == len(summaries) <= MAX_VARIANT_COUNT
    for summary in summaries[1:] if are_variants else ():
        baseline = summaries[0]
        changes = compare_aois(baseline["regions"], baseline["margins"], summary["regions"], summary["margins"])
        differences += [
            {"variant": summary["name"], "region": name, "share": summary["regions"][name]["share"]}
            | {"baseline": baseline["name"], "baseline_share": baseline["regions"][name]["share"]}
            | change
            for name, change in changes.items()
        ]
    return render_frame(all_summaries, differences, title, are_variants)
