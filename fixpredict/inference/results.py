"""The settings of a batch, and the encoding of one input's result in the formats that images and videos share."""

import csv
import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fixpredict import __version__
from fixpredict.core.aoi import AoiSet
from fixpredict.core.history import StartSource, parse_start
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.viewing import DEFAULT_SECONDS, check_integer
from fixpredict.errors import UsageError
from fixpredict.inference.aoi_statistics import AoiMetrics
from fixpredict.inference.focus import check_category
from fixpredict.inference.model import Model
from fixpredict.inference.thresholds import DENSITY_KEYS, Threshold
from fixpredict.inference.writers import ENCODING_ERRORS
from fixpredict.io.files import compute_fingerprint, write_output
from fixpredict.io.fixation_table import FixationWriter, escape_formula, iterate_fixation_records
from fixpredict.io.provenance import Signature
from fixpredict.plotting.formatting import get_table_rows
from fixpredict.plotting.panels import check_style


@dataclass(frozen=True)
class Request:
    """Everything but the image that determines a result. The fields are the arguments of `predict_files`."""

    model: Model
    task: str
    aois: AoiSet
    style: str = "heat"
    seconds: float | None = None
    viewport: str | None = None
    background: str | None = None
    fixation_count: int | None = None
    observer_count: int | None = None
    temperature: float = 1.0
    seed: int = 0
    full_page: bool = False
    margin: float = 0
    start: StartSource = None
    has_history: bool = False
    title: str | None = None
    category: str | None = None

    def __post_init__(self) -> None:
        check_style(self.style)
        check_integer("seed", self.seed, minimum=0)
        if self.observer_count is not None:
            check_integer("observer_count", self.observer_count)
        self.model.check_request(
            needs_map=self.task == "saliency",
            needs_aois=bool(self.aois),
            needs_history=self.is_conditioned,
            seconds=self.seconds,
            fixation_count=self.fixation_count,
            temperature=self.temperature,
            viewport=self.viewport,
            background=self.background,
        )
        if self.temperature != 1 and not (self.observer_count or self.aois):
            raise UsageError("`temperature` applies to sampled scanpaths, not the consensus; pass `observer_count`")
        parse_start(self.start)
        check_category(self.category)
        if self.is_next_fixation and self.seconds is not None:
            raise UsageError("with `history` or `start`, the density is that of the next fixation; omit `seconds`")

    @property
    def is_conditioned(self) -> bool:
        return self.has_history or self.start is not None

    @property
    def is_next_fixation(self) -> bool:
        return self.is_conditioned and self.task == "saliency"

    @cached_property
    def settings(self) -> dict[str, Any]:
        names = ["seconds", "viewport", "background"]
        names += ["fixation_count", "observer_count", "temperature", "seed"] * (self.task == "scanpath")
        settings = {name: getattr(self, name) for name in names}
        if self.seconds is self.fixation_count is None and self.model.predictor_class.has_durations:
            settings["seconds"] = None if self.is_next_fixation else DEFAULT_SECONDS
        if self.start is not None:
            settings["start"] = self.start if isinstance(self.start, str) else ",".join(map(str, self.start))
        return settings | {name: value for name in ("full_page", "margin") if (value := getattr(self, name))}

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The entries of a JSON result that say how it was made."""
        return {"version": __version__, "checkpoint_hash": self.model.digest, "settings": self.settings}

    def create_frame(self, sections: Iterable[bytes]) -> tuple[bytes, bytes]:
        """Return the HTML report before and after `sections`."""
        from fixpredict.inference.reporting import create_report_frame

        return create_report_frame(sections, self.title)

    def compute_signature(self) -> Signature:
        groups = {"": self.aois.shared, **self.aois.per_image}
        shapes: list[object] = [(image, *aoi.describe_shape()) for image, aois in groups.items() for aoi in aois]
        shapes += [*self.aois.selectors.items(), *["auto"] * self.aois.is_automatic]
        return {
            "task": self.task,
            "version": __version__,
            "model": self.model.name,
            "checkpoint_hash": self.model.digest,
            "aois_hash": compute_fingerprint(shapes) if shapes else None,
            "style": str(self.style),
            "seed": self.seed,
            "full_page": self.full_page or None,
            "margin": self.margin or None,
            "start": None,
            "title": self.title,
            "category": self.category,
        } | self.settings


class ResultEncoder(ABC):
    """Encodes the prediction for one input, and computes each derived result only if an output needs it."""

    name: str
    request: Request
    has_durations: bool
    metadata: dict[str, Any]  # the entries that are also columns of a CSV file
    notes: list[str]
    resource_paths: Sequence[Path] = ()

    @property
    @abstractmethod
    def scanpaths(self) -> list[Scanpath]: ...

    @property
    @abstractmethod
    def aoi_shares(self) -> dict[str, AoiMetrics]: ...

    @property
    @abstractmethod
    def aoi_metrics(self) -> dict[str, AoiMetrics]: ...

    @abstractmethod
    def find_hotspots(self) -> list[AoiMetrics]: ...

    @abstractmethod
    def describe_input(self) -> dict[str, Any]:
        """Return the entries of the JSON result other than its name, scanpaths, AOIs and hotspots."""

    @abstractmethod
    def format_html(self) -> str:
        """Return a section of the HTML report."""

    @abstractmethod
    def encode_figure_or_array(self, suffix: str) -> bytes | memoryview:
        """Return the content of a figure or an array file."""

    def find_violations(self, thresholds: Sequence[Threshold]) -> tuple[str, ...]:
        """Return a message for each of `thresholds` that this image does not meet."""
        messages = (
            threshold.describe_violation(self.aoi_shares if threshold.key in DENSITY_KEYS else self.aoi_metrics)
            for threshold in thresholds
        )
        return tuple(filter(None, messages))

    @cached_property
    def record(self) -> dict[str, Any]:
        """The JSON result."""
        description, is_saliency = self.describe_input(), self.request.task == "saliency"
        record = {"image": self.name} | {key: description[key] for key in ("width", "height", "model")}
        if not is_saliency:
            record["scanpaths"] = [
                {"observer": scanpath.observer, "fixations": list(iterate_fixation_records(scanpath))}
                for scanpath in self.scanpaths
            ]
        if self.request.aois:
            record["regions"] = self.aoi_shares if is_saliency else self.aoi_metrics
        elif is_saliency:
            record["hotspots"] = self.find_hotspots()
        return record | description

    def _format_csv(self) -> str:
        stream, metadata = io.StringIO(), {key: str(value) for key, value in self.metadata.items()}
        if self.request.task == "scanpath":
            writer = FixationWriter(stream, self.has_durations, onsets=self.has_durations, attributes=metadata)
            writer.write(self.name, [replace(scanpath, attributes=metadata) for scanpath in self.scanpaths])
        else:
            rows = [{"image": self.name} | row | metadata for row in get_table_rows(self.record)]
            table = csv.writer(stream, lineterminator="\n")
            table.writerow(rows[0] if rows else ["image"])
            for row in rows:
                table.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row.values())
        return stream.getvalue()

    def format_text(self, suffix: str) -> str:
        """Return CSV with its header, a line of JSON, or a section of the HTML report."""
        if suffix == "json":
            return json.dumps(self.record, allow_nan=False) + "\n"
        return self._format_csv() if suffix == "csv" else self.format_html()

    def write_file(self, target: Path, signature: Signature) -> None:
        """Write a file that holds only this input's result, in the format of its suffix."""
        if (suffix := target.suffix.lower()[1:]) not in ("csv", "json", "html"):
            write_output(target, self.encode_figure_or_array(suffix), signature)
            return
        text = self.format_text(suffix).encode(errors=ENCODING_ERRORS)
        write_output(target, text.join(self.request.create_frame([text])) if suffix == "html" else text, signature)
