"""Runs an image model on a video at regular steps, and detects the cuts on every frame."""

from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from fixpredict.core.density import Size, scale_to_cell_count
from fixpredict.core.density_sequence import STEP_MS
from fixpredict.io.video import Frame, FrameConverter, Video, sample_frames
from fixpredict.models.predictor import Predictor
from fixpredict.models.video.cuts import CutDetector

GRID_CELL_COUNT = 96 * 54
MIN_GRID_SIDE = 8
FLOW_SCALE = 3  # pixels of the optical flow's input per cell, on each axis


def get_grid(size: Size) -> Size:
    """Return the columns and rows of the densities of a video of `size`."""
    columns, rows = scale_to_cell_count(size, GRID_CELL_COUNT)
    return max(MIN_GRID_SIDE, columns), max(MIN_GRID_SIDE, rows)


@dataclass(frozen=True)
class Step:
    """The frame that is shown at `time_ms`.

    Attributes:
        shot_start_ms: The time of the last cut, or 0.
        density: The image model's density on the video's grid.
        luma: The gray frame, with FLOW_SCALE pixels per cell.
    """

    time_ms: float
    shot_start_ms: float
    density: np.ndarray
    luma: np.ndarray


class StepReader:
    """Decodes `video` until `end_ms`. `iterate_steps` fills `frame_times_ms` and `detector.cuts_ms` as it proceeds."""

    def __init__(self, video: Video, predictor: Predictor, end_ms: float, thread_count: int) -> None:
        self.video, self.predictor, self.end_ms, self.thread_count = video, predictor, end_ms, thread_count
        self.grid, self.frame_times_ms, self.detector = get_grid(video.size), array("d"), CutDetector(video)

    def _iterate_frames(self) -> Iterator[Frame]:
        for frame in self.video.iterate_frames(self.thread_count, self.end_ms):
            self.frame_times_ms.append(frame.time_ms)
            self.detector.add_frame(frame)
            yield frame

    def _iterate_inputs(self) -> Iterator[tuple[float, float, np.ndarray]]:
        converter = FrameConverter(self.video, self.predictor.get_input_size(self.video.size))
        frames, times_ms = self._iterate_frames(), iter(np.arange(0, self.end_ms, STEP_MS).tolist())
        for time_ms, frame in sample_frames(frames, times_ms):
            yield time_ms, (self.detector.cuts_ms or [0.0])[-1], converter.convert_frame(frame)
        for _ in frames:  # The frames after the last step are listed too.
            pass

    def _predict_step(self, inputs: tuple[float, float, np.ndarray]) -> Step:
        time_ms, shot_start_ms, pixels = inputs
        density = self.predictor.predict_viewport(Image.fromarray(pixels), self.video.size).compute_density(self.grid)
        flow_size = FLOW_SCALE * self.grid[0], FLOW_SCALE * self.grid[1]
        luma = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), flow_size, interpolation=cv2.INTER_AREA)
        return Step(time_ms, shot_start_ms, density, luma)

    def iterate_steps(self) -> Iterator[Step]:
        with ThreadPoolExecutor(self.thread_count) as executor:
            yield from executor.map(self._predict_step, self._iterate_inputs(), buffersize=2 * self.thread_count)
