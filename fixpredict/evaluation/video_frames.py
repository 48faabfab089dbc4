"""The scored frames of a video as small stimuli, and the center bias at each of them."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from fixpredict.core.density import scale_to_cell_count
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.core.viewing import compute_timeline
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.evaluation.center_bias import CenterBiasModel
from fixpredict.evaluation.windows import Window, compute_window_mask
from fixpredict.io.video import probe_video

FRAMES_PER_SECOND = 6
FRAME_PIXEL_COUNT = 320 * 180  # One size for all videos, so that they can share the gold standard's bandwidth.
PHASE_STARTS_MS = (0, 400, 1000, 2500)  # The center bias is strongest early in a video.


@dataclass(eq=False, kw_only=True)
class FrameStimulus(Stimulus):
    """The fixations in progress at `time_ms` of `video`, each as a scanpath, in pixels of a reduced frame.

    `indices` are theirs among the video's scored fixations.
    """

    video: Stimulus
    time_ms: float
    indices: np.ndarray = field(repr=False)


def iterate_scored_frames(video: Stimulus, window: Window | None) -> Iterator[FrameStimulus]:
    """Yield FRAMES_PER_SECOND frames for each second, other than those without a fixation that begins in `window`."""
    fixations = TimedFixations.from_scanpaths([item[compute_window_mask(item, window)] for item in video.scanpaths])
    size = scale_to_cell_count(video.size, FRAME_PIXEL_COUNT)
    xy = fixations.xy * size / video.size
    for time_ms in np.arange(0, probe_video(video.path).duration_ms, 1000 / FRAMES_PER_SECOND).tolist():
        if len(indices := fixations.find_active(time_ms)):
            trials = fixations.trial_indices[indices]
            scanpaths = [
                Scanpath(xy[[index]], observer=video.scanpaths[trial].observer)
                for index, trial in zip(indices, trials, strict=True)
            ]
            frame = FrameStimulus(
                video.name, video.path, scanpaths=scanpaths, video=video, time_ms=time_ms, indices=indices
            )
            frame.size = size
            yield frame


def _select_phase(video: Stimulus, start_ms: float, end_ms: float) -> Stimulus:
    """Return `video` with the fixations that overlap a period, or with all if none does."""
    timelines = map(compute_timeline, video.scanpaths)
    parts = [
        item[(onsets < end_ms) & (ends > start_ms)]
        for item, (onsets, ends) in zip(video.scanpaths, timelines, strict=True)
    ]
    return replace(video, scanpaths=list(filter(len, parts)) or video.scanpaths)


class FrameCenterBias(CenterBiasModel):
    """The center bias of the other videos in the same phase of viewing. Its methods take a `FrameStimulus`."""

    def __init__(self, videos: Sequence[Stimulus]) -> None:
        self._phases = [
            {video: _select_phase(video, *bounds) for video in videos if video.has_recording}
            for bounds in pairwise([*PHASE_STARTS_MS, math.inf])
        ]
        self._models = [CenterBiasModel(list(phase.values())) for phase in self._phases]
        self.sigma = self._models[-1].sigma

    def _find_phase(self, frame: Stimulus) -> tuple[CenterBiasModel, Stimulus]:
        assert isinstance(frame, FrameStimulus)
        index = bisect_right(PHASE_STARTS_MS, frame.time_ms) - 1
        return self._models[index], self._phases[index][frame.video]

    def compute_density(self, stimulus: Stimulus) -> np.ndarray:
        model, video = self._find_phase(stimulus)
        return model.compute_density(video)

    def get_negative_positions(self, stimulus: Stimulus) -> np.ndarray:
        model, video = self._find_phase(stimulus)
        return model.get_negative_positions(video)
