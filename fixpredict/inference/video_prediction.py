"""The public prediction class for a video."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fixpredict.core.density import Size, normalize_map
from fixpredict.core.density_sequence import STEP_MS, DensitySequence
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_aoi import TimedAoi, resolve_timed_aois
from fixpredict.core.viewing import check_integer, check_positive_number
from fixpredict.errors import UsageError
from fixpredict.inference import aoi_statistics
from fixpredict.inference.aoi_statistics import AOI_OBSERVER_COUNT, AoiMetrics
from fixpredict.inference.aoi_timelines import AoiTimeline, compute_density_timeline
from fixpredict.inference.prediction import check_capabilities
from fixpredict.io.aois import AoiSource, to_aoi_set
from fixpredict.io.video import Video
from fixpredict.messages import track_progress
from fixpredict.models.predictor import ModelOutput, Predictor
from fixpredict.models.video.predictor import VideoPredictor
from fixpredict.models.video.steps import StepReader
from fixpredict.sampling.video_scanpaths import compute_modal_scanpath, iterate_scanpath_chunks, join_scanpath_chunks

HOTSPOT_INTERVAL_MS = 1000


@dataclass(eq=False)
class VideoPrediction:
    """A model's prediction for one video, from `Model.predict_video`.

    Positions are in pixels of the displayed frame from its top left corner, and times in ms from the first frame.
    A density is that of the positions that observers are fixating at that time.

    Attributes:
        model_name: The name that the model was loaded by.
        duration_ms: The end of the predicted part.
        time_ms: The presentation time of each frame, shape (frames,).
        cuts_ms: The time of the first frame of each shot but the first.
    """

    model_name: str
    predictor_class: type[Predictor] = field(repr=False)
    video: Video
    duration_ms: float
    densities: DensitySequence = field(repr=False)
    time_ms: np.ndarray = field(repr=False)
    cuts_ms: list[float] = field(repr=False)

    @classmethod
    def from_video(
        cls,
        video: Video,
        model_name: str,
        predictor: Predictor,
        temporal_stage: VideoPredictor | None,
        end_ms: float,
        thread_count: int,
    ) -> VideoPrediction:
        reader = StepReader(video, predictor, end_ms, thread_count)
        steps = track_progress(reader.iterate_steps(), video.path.name, round(end_ms / STEP_MS))
        values = temporal_stage.iterate_densities(steps) if temporal_stage else (step.density for step in steps)
        densities, time_ms = DensitySequence(reader.grid, values), np.array(reader.frame_times_ms)
        return cls(model_name, type(predictor), video, end_ms, densities, time_ms, reader.detector.cuts_ms)

    @property
    def size(self) -> Size:
        """The displayed width and height in pixels."""
        return self.video.size

    @property
    def is_calibrated(self) -> bool:
        return self.predictor_class.calibrated

    @property
    def metadata(self) -> dict[str, Any]:
        """The entries of a JSON result that describe the video."""
        metadata = {"duration_ms": round(self.duration_ms), "frames": len(self.time_ms)}
        background = {"background": self.video.background} if self.video.background else {}
        return metadata | {"cuts_ms": [round(time_ms) for time_ms in self.cuts_ms]} | background

    def iterate_densities(self) -> Iterator[np.ndarray]:
        """Yield the rows of `density` one at a time."""
        for start_ms, end_ms in pairwise(np.append(self.time_ms, self.duration_ms)):
            yield self.densities.compute_mean(start_ms, end_ms)

    @cached_property
    def density(self) -> np.ndarray:
        """Each frame's mean density while it is shown: float32, shape (frames, rows, columns), each summing to 1."""
        return np.fromiter(self.iterate_densities(), (np.float32, self.densities.grid[::-1]), len(self.time_ms))

    def compute_density(self, time_ms: float) -> np.ndarray:
        """Return the density at `time_ms` in pixels: float32, shape (height, width), summing to 1."""
        if not 0 <= time_ms <= self.duration_ms:
            raise UsageError(f"`time_ms` must be in [0, {self.duration_ms:g}], got {time_ms}")
        return ModelOutput(self.size, self.densities.get_density(time_ms)).compute_density()

    def _iterate_chunks(self, observer_count: int, seed: int, temperature: float) -> Iterator[list[Scanpath]]:
        check_integer("observer_count", observer_count)
        check_integer("seed", seed, minimum=0)
        check_positive_number("temperature", temperature)
        rng = np.random.default_rng([seed, zlib.crc32(repr((self.size, self.duration_ms)).encode())])
        return iterate_scanpath_chunks(self.densities, self.size, self.duration_ms, observer_count, temperature, rng)

    def sample_scanpaths(self, observer_count: int = 15, seed: int = 0, temperature: float = 1.0) -> list[Scanpath]:
        """Sample the timed scanpaths of independent observers. The arguments are as for an image."""
        scanpaths = join_scanpath_chunks(self._iterate_chunks(observer_count, seed, temperature))
        return [replace(scanpath, observer=f"sim{number:02}") for number, scanpath in enumerate(scanpaths, 1)]

    def compute_consensus_scanpath(self) -> Scanpath:
        """Return the deterministic scanpath that follows the most probable position."""
        return replace(compute_modal_scanpath(self.densities, self.size, self.duration_ms), observer="typical")

    def find_hotspots(self) -> list[AoiMetrics]:
        """Return the strongest peak of each second: its `time_ms`, and the entries of `Prediction.find_hotspots`."""
        hotspots = []
        for start_ms in range(0, int(np.ceil(self.duration_ms)), HOTSPOT_INTERVAL_MS):
            density = self.densities.compute_mean(start_ms, min(start_ms + HOTSPOT_INTERVAL_MS, self.duration_ms))
            peaks = aoi_statistics.find_hotspots(ModelOutput(self.size, normalize_map(density)), self.is_calibrated)
            hotspots.append({"hotspot": 1, "time_ms": start_ms} | peaks[0])
        return hotspots

    def _resolve_aois(self, aois: AoiSource) -> list[TimedAoi]:
        check_capabilities(self.model_name, self.predictor_class, needs_aois=True)
        return resolve_timed_aois(to_aoi_set(aois), self.video.path, self.size, self.duration_ms)

    def compute_aoi_timelines(self, aois: AoiSource) -> dict[str, AoiTimeline]:
        """Return, by AOI name, its `share` of the gaze at each `time_ms` of its time span.

        Args:
            aois: `Aoi` or `TimedAoi` objects, or a mapping in the format of a regions file, such as
                {"logo": {"box": [x, y, width, height], "start_s": 2, "end_s": 5}}.
        """
        return {aoi.name: compute_density_timeline(self.densities, aoi, self.size) for aoi in self._resolve_aois(aois)}

    def compute_aoi_shares(self, aois: AoiSource) -> dict[str, AoiMetrics]:
        """Return, by AOI name, the means over its time span of `share` and `area`, their ratio `lift`, and its peak."""
        return {name: timeline.summarize_shares() for name, timeline in self.compute_aoi_timelines(aois).items()}

    def compute_aoi_metrics(self, aois: AoiSource, seed: int = 0, temperature: float = 1.0) -> dict[str, AoiMetrics]:
        """Return the metrics of `Prediction.compute_aoi_metrics`, within each AOI's time span."""
        chunks = self._iterate_chunks(AOI_OBSERVER_COUNT, seed, temperature)
        return aoi_statistics.accumulate_aoi_metrics(chunks, self._resolve_aois(aois), self.size)
