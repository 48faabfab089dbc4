"""Formats AOI metrics, hotspots and fixations as tables, for the terminal and the HTML report."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fixpredict.messages import escape_control_characters, format_count

type Row = dict[str, Any]

INTERVAL_SUFFIX = "_interval"
MIN_COLUMN_WIDTH = 8
MAX_NAME_WIDTH = 60
# The heading and the format string of each metric.
_METRIC_FORMATS = {
    "share": ("attention", "{:.1%}"),
    "share_change": ("change (points)", "{:+.1%}"),
    "area": ("area", "{:.1%}"),
    "lift": ("lift", "{:.2f}×"),
    "peak_share": ("peak", "{:.1%}"),
    "peak_ms": ("peak at", "{:,.0f} ms"),
    "seen_by": ("seen by", "{:.0%}"),
    "first_look_ms": ("first look", "{:,.0f} ms"),
    "dwell_ms": ("dwell", "{:,.0f} ms"),
}


def get_table_rows(record: Mapping[str, Any]) -> list[Row]:
    """Return the rows of a JSON result: its AOIs if it has any, or else its fixations or hotspots."""
    if "regions" in record:
        return [{"region": name} | metrics for name, metrics in record["regions"].items()]
    if "scanpaths" in record:
        return [
            {"observer": scanpath["observer"]} | fixation
            for scanpath in record["scanpaths"]
            for fixation in scanpath["fixations"]
        ]
    return [{"hotspot": rank} | hotspot for rank, hotspot in enumerate(record.get("hotspots", ()), 1)]


def get_column_keys(rows: Sequence[Row]) -> list[str]:
    """Return the keys of `rows` in order. An interval is shown in its metric's cell, so it has no column."""
    return list({key: None for row in rows for key in row if not key.endswith(INTERVAL_SUFFIX)})


def get_heading(key: str) -> str:
    return _METRIC_FORMATS[key][0] if key in _METRIC_FORMATS else key


def format_value(key: str, value: Any) -> str:
    """Format one value of the metric `key`. A change of share is in percentage points."""
    text = (_METRIC_FORMATS[key][1] if key in _METRIC_FORMATS else "{}").format(value)
    if key == "seen_by" and value and text == "0%":
        return "<1%"
    return text.removesuffix("%").replace("-0.0", "+0.0") if key == "share_change" else text


def format_time(time_ms: float) -> str:
    """Format a time as "2.5 s", or from one minute on as "1:02.5"."""
    minutes, seconds = divmod(round(time_ms / 1000, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}" if minutes else f"{seconds:.1f} s"


def format_interval(key: str, row: Mapping[str, Any]) -> str:
    """Return the interval of `key` in brackets, or an empty string if `row` has none."""
    bounds = [format_value(key, value).removesuffix(" ms") for value in row.get(key + INTERVAL_SUFFIX) or ()]
    return f"({' to '.join(bounds)})" if bounds else ""


def format_cell(key: str, row: Mapping[str, Any]) -> str:
    return "-" if row.get(key) is None else f"{format_value(key, row[key])} {format_interval(key, row)}".rstrip()


def describe_focus(focus: Mapping[str, Any]) -> str:
    designs = {"web": "web pages", "desktop": "desktop interfaces", "mobile": "mobile screens", "poster": "posters"}
    return f"more focused than about {focus['percentile']}% of a small sample of {designs[focus['category']]}"


def describe_metadata(metadata: Mapping[str, Any]) -> str:
    """Return a caption that gives the tiling, the observer count and the background in a JSON result."""
    parts = [f"tiled into {metadata['screens']} screens ({metadata['viewport']})"] if "screens" in metadata else []
    parts += [format_count(metadata["observers"], "observer")] if "observers" in metadata else []
    return ", ".join([*parts, f"background: {metadata['background']}"] if "background" in metadata else parts)


class RecordFormatter:
    """Formats results incrementally: as JSON Lines, or as a table whose header repeats when a column is added."""

    def __init__(self, as_json: bool) -> None:
        self.as_json, self.name_width = as_json, 0
        self.widths: dict[str, int] = {}

    def reserve_name_width(self, names: Sequence[str]) -> None:
        """Size the first column for all the images that will follow."""
        self.name_width = max((len(escape_control_characters(name)) for name in names), default=0)

    def format_records(self, *records: Mapping[str, Any]) -> str:
        """Return the lines for JSON results, each with a trailing newline."""
        if self.as_json:
            return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
        rows = [{"image": record["image"]} | row for record in records for row in get_table_rows(record)]
        keys = list(dict.fromkeys([*self.widths, *get_column_keys(rows)]))
        lines = [{key: escape_control_characters(format_cell(key, row)) for key in keys} for row in rows]
        if keys != list(self.widths):
            lines.insert(0, {key: get_heading(key) for key in keys})
            self.widths = {key: max(MIN_COLUMN_WIDTH, *(len(line[key]) for line in lines)) for key in keys}
            self.widths["image"] = min(MAX_NAME_WIDTH, max(self.name_width, self.widths["image"]))
        return "".join(
            "  ".join(f"{line[key]:{'<' if key == 'image' else '>'}{self.widths[key]}}" for key in keys) + "\n"
            for line in lines
        )
