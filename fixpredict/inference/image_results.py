"""The encoding of one image's prediction in each output format."""

import io
from functools import cached_property
from typing import Any

import numpy as np

from fixpredict.core.scanpath import Scanpath
from fixpredict.inference.aoi_statistics import AoiMetrics
from fixpredict.inference.prediction import Prediction
from fixpredict.inference.results import Request, ResultEncoder
from fixpredict.io.pages import Page
from fixpredict.plotting.formatting import describe_metadata
from fixpredict.plotting.image_encoding import encode_figure
from fixpredict.plotting.panels import Panel


class ImageEncoder(ResultEncoder):
    """Predicts one image or page."""

    def __init__(self, page: Page, request: Request, history: Scanpath | None = None) -> None:
        self.page, self.name, self.request, self.aois = page, page.name, request, page.aois
        self.prediction = request.model.predict_image(page, seconds=request.seconds, background=request.background)
        self.metadata = self.prediction.metadata | ({"history_count": len(history)} if history else {})
        self.has_durations, self.notes = self.prediction.has_durations, self.prediction.notes
        self.resource_paths = page.resource_paths
        self._conditioning: dict[str, Any] = {"history": history, "start": request.start}

    @cached_property
    def density_prediction(self) -> Prediction:
        """The prediction that maps, hotspots and shares are taken from."""
        if self.request.is_next_fixation:
            return self.prediction.predict_next_fixation(**self._conditioning)
        return self.prediction

    @cached_property
    def scanpaths(self) -> list[Scanpath]:
        request = self.request
        if not request.observer_count:
            return [
                self.prediction.compute_consensus_scanpath(
                    request.seconds, request.fixation_count, **self._conditioning
                )
            ]
        return self.prediction.sample_scanpaths(
            request.observer_count,
            request.seconds,
            request.fixation_count,
            request.seed,
            request.temperature,
            **self._conditioning,
        )

    @cached_property
    def aoi_shares(self) -> dict[str, AoiMetrics]:
        return self.density_prediction.compute_aoi_shares(self.aois) if self.aois else {}

    @cached_property
    def aoi_metrics(self) -> dict[str, AoiMetrics]:
        request = self.request
        arguments = request.seconds, request.fixation_count, request.seed, request.temperature
        return self.prediction.compute_aoi_metrics(self.aois, *arguments, **self._conditioning) if self.aois else {}

    def find_hotspots(self) -> list[AoiMetrics]:
        return self.density_prediction.find_hotspots()

    def describe_input(self) -> dict[str, Any]:
        entries = {
            "width": self.prediction.size[0],
            "height": self.prediction.size[1],
            "model": self.request.model.name,
        }
        return entries | self.page.metadata | self.metadata | self.request.provenance

    def _create_panel(self, has_map: bool, has_scanpaths: bool) -> Panel:
        return Panel(
            self.prediction.source,
            self.prediction.size,
            self.name,
            self.density_prediction.output.map if has_map else None,
            self.scanpaths if has_scanpaths else [],
            self.aois,
            self.aoi_shares if has_map else self.aoi_metrics,
            self.prediction.background,
            describe_metadata(self.prediction.metadata),
        )

    def format_html(self) -> str:
        from fixpredict.inference.reporting import create_report_section

        metrics = {name: share | self.aoi_metrics[name] for name, share in self.aoi_shares.items()}
        category, digest = self.request.category, self.request.model.digest
        return create_report_section(
            self.prediction, self.name, self.aois, metrics, self.scanpaths, category, digest, labels=self.page.labels
        )

    def encode_figure_or_array(self, suffix: str) -> bytes | memoryview:
        if suffix == "npy":
            np.save(stream := io.BytesIO(), self.density_prediction.density)
            return stream.getbuffer()
        is_saliency = self.request.task == "saliency"
        panel = self._create_panel(has_map=is_saliency, has_scanpaths=not is_saliency)
        if not is_saliency and suffix in ("gif", "webp"):
            return panel.encode_animation(suffix)
        return encode_figure(panel.create_figure(self.request.style), suffix)
