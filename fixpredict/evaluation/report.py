"""An evaluation as tables with footnotes, for the terminal and for the HTML report."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fixpredict.datasets.quality import find_outlier_observers
from fixpredict.evaluation.bootstrap import MIN_INTERVAL_IMAGE_COUNT
from fixpredict.evaluation.scores import METRICS, SEQUENCE_KEYS, SWEEP_KEYS
from fixpredict.evaluation.settings import CONVENTIONS
from fixpredict.evaluation.summaries import GroupResults
from fixpredict.evaluation.video_frames import FRAMES_PER_SECOND
from fixpredict.messages import escape_control_characters, format_count
from fixpredict.metrics.crossed_design import Estimate

if TYPE_CHECKING:
    from fixpredict.evaluation.results import Evaluation

_OMITTED_METRICS = {*SWEEP_KEYS.values(), *(f"samples_{key}" for key in SEQUENCE_KEYS.values())}
_FOOTNOTES = {
    "cc_split_half": "*_split_half compares every row with the same halves of the observers; human has no other cc, "
    "sim or kld.",
    "scanmatch": "Scanpath metrics score each row's consensus scanpath; samples_* score individual scanpaths.",
    "human_share": "human_share is ig over that of human, which grows with the number of other observers "
    "(human_share_observers).",
}

_QUALITY_FORMATS = {"observer": "", "count": ",", "share": ".1%", "px": "+z.1f", "nss": "z.2f"}  # by column suffix

type Cell = tuple[str, str]  # a text, and its interval or ""


@dataclass(frozen=True)
class ResultTable:
    title: str
    headings: list[str]
    rows: list[list[Cell]]
    label_count: int = 1  # of the leading columns, which hold no numbers
    notes: list[str] = field(default_factory=list)


def format_title(evaluation: Evaluation) -> str:
    title = evaluation.dataset_name + (f" ({evaluation.split})" if evaluation.split else "")
    counts = format_count(len(evaluation.stimuli), evaluation.noun), format_count(evaluation.fixation_count, "fixation")
    return f"{title}: {', '.join(counts)}"


def _format_cell(estimate: Estimate | None, signed: bool = False) -> Cell:
    if estimate is None:
        return "-", ""
    magnitude = max(map(abs, (estimate.value, *(estimate.interval or ()))))
    specifier = f"{'+' if signed else ''}z.{0 if magnitude >= 100 else 1 if magnitude >= 20 else 3}f"
    bounds = ", ".join(format(bound, specifier) for bound in estimate.interval or ())
    return format(estimate.value, specifier), bounds and f"[{bounds}]"


def _list_score_rows(columns: Mapping[str, Mapping[str, Estimate]], signed: bool) -> list[list[Cell]]:
    return [
        [(metric, ""), *(_format_cell(column.get(metric), signed) for column in columns.values())]
        for metric in METRICS
        if metric not in _OMITTED_METRICS and any(metric in column for column in columns.values())
    ]


def create_score_tables(evaluation: Evaluation) -> list[ResultTable]:
    tables = [ResultTable("", ["metric", *evaluation.rows], _list_score_rows(evaluation.rows, False))]
    if differences := evaluation.differences:
        tables.append(ResultTable("", ["difference", *differences], _list_score_rows(differences, True)))
    tables[-1].notes.extend(_generate_footnotes(evaluation))
    return tables


def create_aoi_tables(evaluation: Evaluation) -> list[ResultTable]:
    if not (regions := evaluation.regions):
        return []
    names = list({name: None for means in regions.values() for name in means})
    rows = [
        [(region, ""), (measure, ""), *(_format_cell(means.get(name, {}).get(measure)) for name in names)]
        for region, means in regions.items()
        for measure in {measure: None for row in means.values() for measure in row}
    ]
    notes = [
        f"Means over trials; human is the recordings, with 95% intervals over observers and {evaluation.noun}s.",
        "seen_by is the hit ratio. mean_first_look_ms and dwell_ms are among the trials that fixate the region.",
    ]
    if omitted := [name for name in evaluation.provenance if name not in names]:
        notes.append(f"No region figures for {', '.join(omitted)}: they need probabilities or saved scanpaths.")
    return [ResultTable("Regions", ["region", "measure", *names], rows, 2, notes)]


def create_group_tables(groups: GroupResults | None) -> list[ResultTable]:
    if not groups:
        return []
    means, differences, designs, notes = [], [], dict[str, None](), list[str]()
    for labels, comparison in groups.list_comparisons():
        cells = [(labels.get("model") or f"region {labels['region']}", ""), (labels["measure"], "")]
        means.append([*cells, *(_format_cell(comparison.means.get(name)) for name in groups.counts)])
        for pair, difference in comparison.differences.items():
            designs[difference.design] = None
            if difference.note and difference.note not in notes:
                notes.append(difference.note)
            marker = f"({notes.index(difference.note) + 1})" if difference.note else ""
            p_value = "-" if difference.p_value is None else f"{difference.p_value:.3f}"
            differences.append([*cells, (" - ".join(pair), ""), _format_cell(difference, True), (p_value, marker)])
    counts = [
        f"{name}: {', '.join(format_count(count, noun.removesuffix('s')) for noun, count in entry.items())}."
        for name, entry in groups.counts.items()
    ]
    counts.append("Means over trials, with 95% intervals over observers and images; human describes the recordings.")
    notes = [f"({number}) {note[0].upper()}{note[1:]}." for number, note in enumerate(notes, 1)]
    notes.append(
        f"Design: {', '.join(designs)}. p is from a two-sided permutation test, and is not adjusted for the "
        f"{len(differences)} comparisons."
    )
    return [
        ResultTable(f"Group means ({groups.column})", ["", "measure", *groups.counts], means, 2, counts),
        ResultTable("Differences between groups", ["", "measure", "groups", "difference", "p"], differences, 3, notes),
    ]


def create_quality_tables(evaluation: Evaluation) -> list[ResultTable]:
    quality = evaluation.data_quality.dropna(axis=1, how="all")
    if quality.empty:
        return []
    specifiers = [_QUALITY_FORMATS[column.rpartition("_")[2]] for column in quality.columns]
    rows = [
        [
            ("-" if pd.isna(value) else format(value, specifier), "")
            for value, specifier in zip(row, specifiers, strict=True)
        ]
        for row in quality.itertuples(index=False)
    ]
    notes = [
        "The offset is the estimated calibration error, which is shrunk toward zero when there are few trials.",
        "agreement_nss is under the other observers' density.",
    ]
    if observers := find_outlier_observers(evaluation.data_quality):
        notes.insert(
            0, f"Check {', '.join(observers)}: no trials, most samples lost, or far less agreement than others."
        )
    return [ResultTable("Data quality", list(quality.columns), rows, 1, notes)]


def render_report(evaluation: Evaluation, width: int, color: bool) -> Console:
    """Return a console that has recorded the title, the tables and the footnotes."""
    console = Console(
        file=io.StringIO(),
        record=True,
        width=width,
        force_terminal=color,
        force_jupyter=False,
        highlight=False,
        markup=False,
        emoji=False,
    )
    console.print(escape_control_characters(format_title(evaluation)), style="bold")
    for result in (
        *create_score_tables(evaluation),
        *create_aoi_tables(evaluation),
        *create_group_tables(evaluation.groups),
        *create_quality_tables(evaluation),
    ):
        if result.title:
            console.print("\n" + escape_control_characters(result.title), style="bold")
        console.print(_create_rich_table(result))
        for line in result.notes:
            console.print(escape_control_characters(line))
    return console


def format_html(evaluation: Evaluation) -> str:
    template = '<pre style="white-space: pre; overflow-x: auto">{code}</pre>'
    return render_report(evaluation, 400, True).export_html(inline_styles=True, code_format=template)


def _create_rich_table(result: ResultTable) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(map(escape_control_characters, result.headings)):
        is_label = index < result.label_count
        table.add_column(Text(heading), justify="left" if is_label else "right", overflow="fold", no_wrap=not index)
    for row in result.rows:
        table.add_row(
            *(
                Text.assemble(escape_control_characters(text), (note and " " + note.replace(" ", "\xa0"), "dim"))
                for text, note in row
            )
        )
    return table


def _generate_footnotes(evaluation: Evaluation) -> Iterator[str]:
    settings, noun = evaluation.settings, evaluation.noun
    if count := evaluation.overlap_counts.get("trained_on"):
        yield f"NOT A TEST SCORE: a model was trained on {format_count(count, noun)} of these."
    if count := evaluation.overlap_counts.get("validated_on"):
        yield f"VALIDATION SCORES: a model was validated on {format_count(count, noun)} of these."
    yield f"Brackets are 95% bootstrap intervals over {noun}s, given for {MIN_INTERVAL_IMAGE_COUNT} {noun}s or more."
    if noun == "video":
        yield f"{FRAMES_PER_SECOND} frames a second are scored, each against the fixations in progress."
    present = {metric for row in evaluation.rows.values() for metric in row}
    if distances := [metric for metric in ("kld", "sed", "dtw", "saccade_distance") if metric in present]:
        yield f"Lower is better for {', '.join(distances)}."
    yield from (text for metric, text in _FOOTNOTES.items() if metric in present)
    yield f"Convention {settings.convention}: {CONVENTIONS[settings.convention]}; σ = {settings.sigma:g} px."
    if settings.window:
        yield f"Only fixations that begin from {settings.window[0]:g} s to before {settings.window[1]:g} s are scored."
    if evaluation.has_estimated_onsets:
        yield "The recordings have no onset_ms, so onsets are estimated from the durations."
    for reason, count in evaluation.excluded_counts.items():
        if count:
            yield f"Left out for every model: {format_count(count, noun)} ({reason.replace('_', ' ')})."
    for name, reasons in evaluation.unscored_counts.items():
        if reasons:
            yield f"Not scored for {name}: {', '.join(f'{count:,} {reason}' for reason, count in reasons.items())}."
