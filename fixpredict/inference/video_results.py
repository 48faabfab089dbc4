"""The encoding of one video's prediction in each output format."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_aoi import resolve_timed_aois
from fixpredict.errors import InputError
from fixpredict.inference.aoi_statistics import AoiMetrics
from fixpredict.inference.aoi_timelines import AoiTimeline
from fixpredict.inference.model import MAX_VIDEO_THREADS
from fixpredict.inference.results import Request, ResultEncoder
from fixpredict.io.files import stream_output
from fixpredict.io.inputs import Job
from fixpredict.io.provenance import Signature
from fixpredict.io.video import probe_video
from fixpredict.io.video_maps import write_video_maps
from fixpredict.plotting.image_encoding import encode_figure
from fixpredict.plotting.video_panels import VideoPanel


@dataclass
class VideoVariant:
    """A recording or a prediction of one video. `cuts_ms` is None if the cuts have not been detected."""

    panel: VideoPanel
    source: str
    timelines: dict[str, AoiTimeline]
    cuts_ms: list[float] | None = None

    @property
    def share_series(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each AOI's times in ms and its shares at them."""
        return {name: (timeline.time_ms, timeline.share) for name, timeline in self.timelines.items()}


class VideoEncoder(ResultEncoder):
    """Predicts one video."""

    has_durations = True

    def __init__(self, job: Job, request: Request) -> None:
        if request.is_conditioned or request.fixation_count:
            raise InputError(
                f"{job.source}: is a video; omit `history`, `start` and `fixation_count`, or use `seconds`"
            )
        video, model = probe_video(job.source), request.model.video_model
        end_ms = video.get_end_ms(request.seconds)
        self.name, self.request, self.model = job.name, request, model
        self.aois = resolve_timed_aois(request.aois, job.source, video.size, end_ms, request.margin)
        self.prediction = model.predict_video(job.source, seconds=request.seconds, background=request.background)
        background = self.prediction.video.background
        self.metadata = {"background": background} if background else {}
        self.notes = [f"has transparent pixels, shown on `background={background}`"] if background else []
        self.thread_count = min(model.thread_count, MAX_VIDEO_THREADS)

    @cached_property
    def scanpaths(self) -> list[Scanpath]:
        request = self.request
        if not request.observer_count:
            return [self.prediction.compute_consensus_scanpath()]
        return self.prediction.sample_scanpaths(request.observer_count, request.seed, request.temperature)

    @cached_property
    def timelines(self) -> dict[str, AoiTimeline]:
        return self.prediction.compute_aoi_timelines(self.aois) if self.aois else {}

    @cached_property
    def aoi_shares(self) -> dict[str, AoiMetrics]:
        return {name: timeline.summarize_shares() for name, timeline in self.timelines.items()}

    @cached_property
    def aoi_metrics(self) -> dict[str, AoiMetrics]:
        request = self.request
        return self.prediction.compute_aoi_metrics(self.aois, request.seed, request.temperature) if self.aois else {}

    def find_hotspots(self) -> list[AoiMetrics]:
        return self.prediction.find_hotspots()

    def describe_input(self) -> dict[str, Any]:
        entries = {"model": self.model.name, "width": self.prediction.size[0], "height": self.prediction.size[1]}
        if self.aois:
            entries["region_spans_ms"] = {aoi.name: [round(aoi.start_ms), round(aoi.end_ms)] for aoi in self.aois}
        if self.aois and self.request.task == "saliency":
            entries["region_timelines"] = {name: timeline.to_record() for name, timeline in self.timelines.items()}
        settings = self.request.settings | {"seconds": self.request.seconds}
        provenance = self.request.provenance | {"checkpoint_hash": self.model.digest, "settings": settings}
        return entries | self.prediction.metadata | provenance

    def create_panel(self, has_map: bool, has_scanpaths: bool) -> VideoPanel:
        prediction = self.prediction
        return VideoPanel(
            prediction.video,
            prediction.duration_ms,
            self.name,
            prediction.densities if has_map else None,
            self.scanpaths if has_scanpaths else [],
            self.aois,
            style=str(self.request.style),
        )

    def create_variant(self) -> VideoVariant:
        """Return the map with all AOI metrics, as a report and `render_videos` show it."""
        panel = self.create_panel(has_map=True, has_scanpaths=self.request.task == "scanpath")
        panel.aoi_metrics = {name: share | self.aoi_metrics[name] for name, share in self.aoi_shares.items()}
        return VideoVariant(panel, f"predicted by {self.model.name}", self.timelines, self.prediction.cuts_ms)

    def format_html(self) -> str:
        from fixpredict.plotting.html_report.video_section import render_video_section

        variant = self.create_variant()
        cuts_ms = self.prediction.cuts_ms
        return render_video_section(variant.panel, variant.source, variant.share_series, cuts_ms, self.thread_count)

    def encode_figure_or_array(self, suffix: str) -> bytes:
        is_saliency = self.request.task == "saliency"
        panel = self.create_panel(has_map=is_saliency, has_scanpaths=not is_saliency)
        panel.aoi_metrics = self.aoi_shares if is_saliency else self.aoi_metrics
        return encode_figure(panel.create_storyboard(), suffix)

    def write_file(self, target: Path, signature: Signature) -> None:
        suffix, prediction, is_saliency = target.suffix.lower()[1:], self.prediction, self.request.task == "saliency"
        if suffix not in ("npz", "mp4", "webm"):
            super().write_file(target, signature)
            return
        with stream_output(target, signature) as path:
            if suffix == "npz":
                write_video_maps(path, prediction.time_ms, prediction.iterate_densities(), prediction.densities.grid)
            else:
                self.create_panel(is_saliency, not is_saliency).write_video(path, suffix, self.thread_count)
