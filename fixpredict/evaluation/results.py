"""The result of an evaluation, and its conversions."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fixpredict import __version__
from fixpredict.core.aoi import Aoi
from fixpredict.core.scanpath import concatenate_positions
from fixpredict.datasets.loading import Dataset
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.evaluation import report, tables
from fixpredict.evaluation.bootstrap import Bootstrap
from fixpredict.evaluation.scores import METRICS, SEQUENCE_KEYS, SWEEP_KEYS, Scores
from fixpredict.evaluation.settings import EvaluationSettings
from fixpredict.evaluation.summaries import AoiMeans, GroupResults, compare_evaluation_groups, compute_aoi_means
from fixpredict.evaluation.video_frames import FRAMES_PER_SECOND
from fixpredict.evaluation.windows import crop_scanpaths
from fixpredict.inference.recordings import assess_data_quality
from fixpredict.io.fixation_table import escape_formula
from fixpredict.messages import log_warning
from fixpredict.metrics.crossed_design import Estimate
from fixpredict.metrics.saliency_map import estimate_density

DECIMAL_COUNT = 6
TABLE_NAMES = ("trials", "likelihoods", "regions", "groups")
GROUP_COLUMNS = ("model", "region", "measure", "group", "minus", "value", "low", "high", "p_value", "design", "note")


@dataclass(repr=False)
class Evaluation:
    """The scores of each model, of the gold standard (`human`) and of the center bias (`center`).

    `rows[name][metric]` has a `value` and a 95% `interval`, which is None for fewer than 5 images. A metric that was
    not computed is absent. An evaluation displays as a table in a terminal and in Jupyter.
    """

    dataset_name: str
    settings: EvaluationSettings
    stimuli: list[Stimulus]  # those that were scored
    per_image: dict[str, list[Scores]]
    provenance: dict[str, dict[str, Any]]  # of each row that is not a reference
    center_bias_sigma: float  # in fractions of each side
    gold_standard_sigma: float | None  # in pixels
    viewing_seconds: list[float]  # the distinct trial durations
    failure_count: int
    split: str | None = None
    excluded_counts: dict[str, int] = field(default_factory=dict)
    overlap_counts: dict[str, int] = field(default_factory=dict)  # scored images that trained or selected a model
    reader_options: Mapping[str, Any] | None = None  # None if the caller loaded the dataset
    dataset: Dataset | None = None  # None for a cross-validation
    aois: dict[Stimulus, list[Aoi]] = field(default_factory=dict)
    trial_groups: dict[Stimulus, list[str]] = field(default_factory=dict)  # the group of each scanpath

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.per_image, self.settings.seed)

    @cached_property
    def rows(self) -> dict[str, dict[str, Estimate]]:
        """The estimates by row name and metric."""
        return {name: self._bootstrap.estimate_row(name) for name in self.per_image}

    @cached_property
    def differences(self) -> dict[str, dict[str, Estimate]]:
        """The paired differences by "first - second" and metric."""
        return {
            " - ".join(names): self._bootstrap.estimate_difference({name: self.rows[name] for name in names})
            for names in combinations(self.provenance, 2)
        }

    @cached_property
    def regions(self) -> AoiMeans:
        """The means over trials by AOI name, row name and measure. The row `human` is the recordings'."""
        return compute_aoi_means(self)

    @cached_property
    def groups(self) -> GroupResults | None:
        """Each group's scores and AOI statistics, and their differences. None without `group_by`."""
        return compare_evaluation_groups(self)

    @cached_property
    def data_quality(self) -> pd.DataFrame:
        """The table of `assess_data_quality` for the scored images. It is empty for a cross-validation."""
        try:
            return assess_data_quality(self.dataset, self.stimuli) if self.dataset else pd.DataFrame()
        except InputError as error:  # A damaged image must not cost the other images' scores.
            log_warning(f"data quality was not assessed: {error}")
            return pd.DataFrame()

    @property
    def noun(self) -> str:
        """The word for a stimulus: "image" or "video"."""
        return self.stimuli[0].noun

    @property
    def unscored_counts(self) -> dict[str, dict[str, int]]:
        """The counts of images and scanpath pairs without a score, by row name and reason."""
        return {name: dict(sum((scores.unscored for scores in row), Counter())) for name, row in self.per_image.items()}

    @property
    def fixation_count(self) -> int:
        """The number of recorded fixations on the scored images."""
        return sum(map(self._count_fixations, self.stimuli))

    @property
    def has_estimated_onsets(self) -> bool:
        """Whether the window or a time to first fixation relies on onsets that were estimated from durations."""
        scanpaths = (scanpath for stimulus in self.stimuli for scanpath in stimulus.scanpaths)
        is_used = bool(self.settings.window or self.aois)
        return is_used and any(item.onset_ms is None and item.duration_ms is not None for item in scanpaths)

    def _count_fixations(self, stimulus: Stimulus) -> int:
        return sum(map(len, crop_scanpaths(stimulus.scanpaths, self.settings.window)))

    def compute_group_densities(self, stimulus: Stimulus) -> dict[str, np.ndarray]:
        """Return each group's empirical density on one of `stimuli`: shape (height, width), summing to 1."""
        if not self.trial_groups:
            raise UsageError("this evaluation has no groups; pass `group_by`")
        trials = [
            *zip(self.trial_groups[stimulus], crop_scanpaths(stimulus.scanpaths, self.settings.window), strict=True)
        ]
        densities = {}
        for name in sorted({group for group, scanpath in trials if group and len(scanpath)}):
            positions = concatenate_positions(scanpath for group, scanpath in trials if group == name)
            densities[name] = estimate_density(positions, stimulus.size, self.settings.sigma)
        return densities

    def to_table(self, name: str) -> pd.DataFrame:
        """Return a tidy table. The first three have each trial's image, observer, trial and attributes.

        Args:
            name: "trials" for each trial's scores; "likelihoods" for each fixation's log-likelihoods in bits;
                "regions" for the statistics of each trial and AOI, beside the predicted means; or "groups" for each
                group's means and their differences.
        """
        match name:
            case "trials":
                return tables.create_trial_table(self)
            case "likelihoods":
                return tables.create_fixation_table(self)
            case "regions" if self.aois:
                return tables.create_aoi_table(self)
            case "groups" if self.groups:
                return pd.DataFrame(self.groups.list_records(), columns=GROUP_COLUMNS)
        raise UsageError(
            f"there is no table {name}; choose trials, likelihoods, regions (with `aois`) or groups (with `group_by`)"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable result that `evaluate --json` prints."""
        rows = {name: _serialize_row(row) for name, row in self.rows.items()}
        result = {
            "version": __version__,
            "dataset": self.dataset_name,
            "split": self.split,
            "images": len(self.stimuli),
            "fixations": self.fixation_count,
            "models": {name: {key: cell["value"] for key, cell in row.items()} for name, row in rows.items()},
            "intervals": {
                name: {key: cell["interval"] for key, cell in row.items() if "interval" in cell}
                for name, row in rows.items()
            },
            "differences": {pair: _serialize_row(row) for pair, row in self.differences.items()},
            "regions": {
                region: {name: _serialize_row(row) for name, row in means.items()}
                for region, means in self.regions.items()
            }
            or None,
            "image_regions": self._get_image_aoi_records() or None,
            "groups": self.groups and _serialize_groups(self.groups),
            "data_quality": [row.dropna().to_dict() for _, row in self.data_quality.round(DECIMAL_COUNT).iterrows()],
            "left_out": self.excluded_counts,
            "trained_on_images": self.overlap_counts.get("trained_on", 0),
            "validated_on_images": self.overlap_counts.get("validated_on", 0),
            "unscored": self.unscored_counts,
            "convention": self.settings.convention,
            "sigma_px": self.settings.sigma,
            "human_sigma_px": self.gold_standard_sigma,
            "frames_per_second": FRAMES_PER_SECOND if self.stimuli[0].is_video else None,
            "center_sigma": self.center_bias_sigma,
            "viewing_seconds": self.viewing_seconds,
            "sources": self.provenance,
            "settings": asdict(self.settings),
            "reader_options": self.reader_options,
        }
        return json.loads(json.dumps({key: value for key, value in result.items() if value is not None}, default=str))

    def to_dataframe(self, per_image: bool = False) -> pd.DataFrame:
        """Return the scores with one column per metric.

        Args:
            per_image: Whether to return one row per image and model, instead of the means indexed by model.
        """
        if per_image:
            return pd.DataFrame(self._get_image_records(), columns=self._get_image_columns())
        means = [{metric: estimate.value for metric, estimate in row.items()} for row in self.rows.values()]
        frame = pd.DataFrame(means, pd.Index(list(self.rows), name="model"))
        return frame[[metric for metric in METRICS if metric in frame]]

    def format_table(self, width: int = 400, color: bool = False) -> str:
        """Return the tables and their footnotes as text of at most `width` columns, with ANSI styles if `color`."""
        return report.render_report(self, width, color).export_text(styles=color)

    def format_html(self) -> str:
        """Return the report: one page with tables, figures, methods and references, which makes no request."""
        from fixpredict.evaluation.html_report import render_page

        return render_page(self)

    def format_csv(self) -> str:
        """Return the per-image scores as CSV."""
        text = io.StringIO()
        writer = csv.DictWriter(text, self._get_image_columns(), lineterminator="\n")
        writer.writeheader()
        for record in self._get_image_records():
            writer.writerow(record | {column: escape_formula(record[column]) for column in ("image", "model")})
        return text.getvalue()

    def encode_plot(self, file_format: str = "png") -> bytes:
        """Return line plots of the blur sweep and of the sequence score by length, as "png", "svg" or "pdf"."""
        from fixpredict.plotting.charts import Chart, encode_charts

        def create_chart(x_label: str, y_label: str, keys: dict[Any, str]) -> Chart:
            rows = {name: row for name, row in self.rows.items() if all(key in row for key in keys.values())}
            curves = {name: {x: row[key].value for x, key in keys.items()} for name, row in rows.items()}
            return Chart(x_label, y_label, curves)

        charts = [
            create_chart("Blur σ (image widths)", "Shuffled AUC", SWEEP_KEYS),
            create_chart("Fixations", "Sequence score", SEQUENCE_KEYS),
        ]
        if not (charts := [chart for chart in charts if chart.curves]):
            raise InputError(f"{self.dataset_name}: there is no blur sweep or sequence score to draw; omit `plot`")
        return encode_charts(charts, self.dataset_name, file_format)

    def __repr__(self) -> str:
        return self.format_table()

    def _repr_html_(self) -> str:
        return report.format_html(self)

    def _get_image_aoi_records(self) -> list[dict[str, Any]]:
        return [
            {"image": stimulus.name, "region": region, "model": name} | summary.metrics
            for index, stimulus in enumerate(self.stimuli)
            for name, row in self.per_image.items()
            for region, summary in row[index].aois.items()
        ]

    def _get_image_columns(self) -> list[str]:
        present = {metric for row in self.per_image.values() for scores in row for metric in scores.values}
        return ["image", "model", "fixations", *(metric for metric in METRICS if metric in present)]

    def _get_image_records(self) -> list[dict[str, Any]]:
        return [
            {"image": stimulus.name, "model": name, "fixations": self._count_fixations(stimulus)}
            | {metric: round(value, DECIMAL_COUNT) for metric, (value, _) in row[index].values.items()}
            for index, stimulus in enumerate(self.stimuli)
            for name, row in self.per_image.items()
        ]


def _serialize_estimate(estimate: Estimate) -> dict[str, Any]:
    return {
        key: value if isinstance(value, str) else np.round(value, DECIMAL_COUNT).tolist()
        for key, value in vars(estimate).items()
        if value is not None and value != ""
    }


def _serialize_row(row: Mapping[str, Estimate]) -> dict[str, dict[str, Any]]:
    return {metric: _serialize_estimate(estimate) for metric, estimate in row.items()}


def _serialize_groups(groups: GroupResults) -> dict[str, Any]:
    result: dict[str, Any] = {"column": groups.column, "counts": groups.counts}
    for key, section in (("scores", groups.scores), ("regions", groups.regions)):
        result[key] = {name: {} for name in section}
        for name, row in section.items():
            for measure, comparison in row.items():
                differences = {" - ".join(pair): value for pair, value in comparison.differences.items()}
                result[key][name][measure] = {
                    "means": _serialize_row(comparison.means),
                    "differences": _serialize_row(differences),
                }
    return result
