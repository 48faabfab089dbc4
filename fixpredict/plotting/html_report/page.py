"""Renders the report's page around its sections: the conclusion, the controls, the differences and the method."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from fixpredict import __version__
from fixpredict.plotting.heatmaps import GAMMA, REFERENCE_PEAK, apply_colormap
from fixpredict.plotting.html_report.section import encode_data_url
from fixpredict.plotting.html_report.templates import DIRECTORY, get_environment

SECTIONS_MARKER = "<!-- sections -->"


def read_summary(section: bytes) -> dict[str, Any]:
    """Return the data that `render_section` embedded in `section`. Its JSON encoding escapes single quotes."""
    summary = json.loads(section.split(b"'", 2)[1])
    return summary | {"regions": dict(summary["regions"])}


def _describe_unmatched_regions(baseline: dict[str, Any], variant: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for each named region whose shares in the two sections cannot be compared."""
    if not (baseline["shapes"] and variant["shapes"]):  # Without named regions, the entries are hotspots.
        return
    for name in baseline["regions"] | variant["regions"]:
        first, second = (summary["regions"].get(name) for summary in (baseline, variant))
        if first is None or second is None:
            present, absent = (variant, baseline) if first is None else (baseline, variant)
            yield f"{name} is in {present['name']} and missing from {absent['name']}."
        elif first.get("screen") != second.get("screen"):
            screens = [f"screen {item['screen']}" if "screen" in item else "the whole" for item in (first, second)]
            yield f"{name} has a share of {screens[0]} of {baseline['name']} and of {screens[1]} of {variant['name']}."


def _get_relative_change(row: dict[str, Any]) -> float:
    """Return the size of a difference in widths of its interval."""
    low, high = row["share_change_interval"]
    return abs(row["share_change"]) / ((high - low) or 1)


def render_frame(
    summaries: Sequence[dict[str, Any]],
    differences: Sequence[dict[str, Any]],
    title: str | None,
    are_variants: bool = True,
) -> tuple[bytes, bytes]:
    """Return the page before and after its sections.

    Args:
        summaries: The result of `read_summary` for each section.
        differences: For each compared AOI, its `variant`, `region`, `share`, `baseline`, `baseline_share`,
            `share_change`, `share_change_interval` and `verdict`.
        title: The heading, or None for the default.
        are_variants: Whether the conclusion names the regions that are missing or on another screen.
    """
    videos = [summary for summary in summaries if summary["is_video"]]
    sources = list({summary["source"]: None for summary in summaries})
    summaries = [summary for summary in summaries if not summary["is_video"]]
    assets = {name: Markup((DIRECTORY / f"report.{name}").read_text("utf-8")) for name in ("css", "js")}
    hashes = {name: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for name, text in assets.items()}
    page = (
        get_environment()
        .get_template("page.html")
        .render(
            title=title,
            summaries=summaries,
            videos=videos,
            sources=sources,
            differences=differences,
            by_size=sorted(differences, key=_get_relative_change, reverse=True),
            unmatched=[
                text
                for item in summaries[1:]
                if are_variants
                for text in _describe_unmatched_regions(summaries[0], item)
            ],
            extent=max((abs(bound) for row in differences for bound in row["share_change_interval"]), default=0) or 1,
            layers={layer for summary in summaries for layer in summary["layers"]},
            legend=encode_data_url(apply_colormap(np.arange(256, dtype=np.uint8)[None])),
            ticks=[REFERENCE_PEAK * tick ** (1 / GAMMA) for tick in (0, 0.25, 0.5, 0.75, 1)],
            assets=assets,
            hashes=hashes,
            version=__version__,
        )
    )
    before, after = page.split(SECTIONS_MARKER)
    return before.encode(), after.encode()
