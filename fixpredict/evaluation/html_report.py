"""An evaluation as one HTML page that embeds its figures and makes no request."""

import base64
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

import jinja2

from fixpredict.core.density import limit_image_size, resize_map
from fixpredict.errors import InputError
from fixpredict.evaluation import report
from fixpredict.evaluation.methods import describe_methods
from fixpredict.evaluation.scores import CENTER
from fixpredict.io.video import load_still_image
from fixpredict.messages import escape_control_characters, log_warning
from fixpredict.plotting.charts import IntervalChart, draw_aoi_outlines, encode_interval_chart
from fixpredict.plotting.heatmaps import draw_map, normalize_by_mean
from fixpredict.plotting.image_encoding import encode_image

if TYPE_CHECKING:
    from fixpredict.evaluation.results import Evaluation

PLOTTED_METRICS = ("ig", "auc", "nss", "cc_split_half", "next_fixation_ig", "scanmatch")
PLOTTED_MEASURES = ("seen_by", "mean_first_look_ms", "dwell_per_trial_ms")
MAX_PLOTTED_AOI_COUNT = 12
MAX_MAP_COUNT = 60
MAP_PIXEL_COUNT = 480 * 360


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[report.ResultTable]
    charts: list[IntervalChart] = field(default_factory=list)


def _create_data_url(content: bytes, media_subtype: str) -> str:
    return f"data:image/{media_subtype};base64,{base64.b64encode(content).decode()}"


def _create_sections(evaluation: Evaluation) -> list[Section]:
    score_charts = [
        IntervalChart(metric, {name: row[metric] for name, row in evaluation.rows.items() if metric in row})
        for metric in PLOTTED_METRICS
    ]
    regions, groups = list(evaluation.regions)[:MAX_PLOTTED_AOI_COUNT], evaluation.groups
    aoi_charts = [
        IntervalChart(
            f"{region}: {key}", {name: row[key] for name, row in evaluation.regions[region].items() if key in row}
        )
        for region in regions
        for key in PLOTTED_MEASURES
    ]
    group_charts = [
        IntervalChart(f"{labels.get('region') or labels['model']}: {labels['measure']}", comparison.means)
        for labels, comparison in (groups.list_comparisons() if groups else ())
        if (labels.get("region") in regions and labels["measure"] in PLOTTED_MEASURES)
        or (labels.get("model", CENTER) != CENTER and labels["measure"] not in ("auc", "duration_ig", "scanmatch"))
    ]
    sections = [
        Section("Groups", report.create_group_tables(groups), group_charts),
        Section("Regions", report.create_aoi_tables(evaluation), aoi_charts),
        Section("Scores", report.create_score_tables(evaluation), score_charts),
        Section("Data quality", report.create_quality_tables(evaluation)),
    ]
    return [section for section in sections if section.tables]


def _draw_group_maps(evaluation: Evaluation) -> dict[str, dict[str, str]]:
    """Return data URLs by image name and group. The maps of one image share a color scale."""
    if not evaluation.groups:
        return {}
    # Taking each group's images in turn covers every group of a between-image design.
    by_group = [
        [stimulus for stimulus in evaluation.stimuli if name in evaluation.trial_groups[stimulus]]
        for name in evaluation.groups.counts
    ]
    maps: dict[str, dict[str, str]] = {}
    for stimulus in dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_group)))):
        if sum(map(len, maps.values())) >= MAX_MAP_COUNT:
            break
        size = limit_image_size(stimulus.size, MAP_PIXEL_COUNT)
        try:
            image = load_still_image(stimulus.path, size).resize(size)
        except InputError as error:
            log_warning(f"a group map was not drawn: {error}")
            continue
        densities = {
            name: resize_map(item, size) for name, item in evaluation.compute_group_densities(stimulus).items()
        }
        peak = max((float(normalize_by_mean(density).max()) for density in densities.values()), default=1)
        for name, density in densities.items():
            overlay = draw_map(image.copy(), density, "heat", peak)
            draw_aoi_outlines(overlay, evaluation.aois.get(stimulus, []), stimulus.size)
            maps.setdefault(stimulus.name, {})[name] = _create_data_url(encode_image(overlay, "jpg"), "jpeg")
    return maps


def _encode_charts(charts: list[IntervalChart]) -> list[tuple[str, str]]:
    """Return the title and the data URL of each chart that has values."""
    return [
        (chart.title, _create_data_url(encode_interval_chart(chart), "svg+xml")) for chart in charts if chart.estimates
    ]


def render_page(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.finalize = lambda value: escape_control_characters(str(value))
    paragraphs, references = describe_methods(evaluation)
    return environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8")).render(
        title=report.format_title(evaluation),
        sections=[(section, _encode_charts(section.charts)) for section in _create_sections(evaluation)],
        maps=_draw_group_maps(evaluation),
        evaluation=evaluation,
        paragraphs=paragraphs,
        references=references,
    )
