"""Causal detection of hard cuts."""

from collections import deque

import cv2
import numpy as np

from fixpredict.io.video import Frame, FrameConverter, Video

THUMBNAIL_SIZE = (64, 36)
MIN_DIFFERENCE = 6.0  # the mean absolute difference between two thumbnails, in 8-bit levels
MIN_DISSIMILARITY = 0.3  # A pan, a flash or a step of a fade keeps the structure of the frame.
MIN_RATIO = 2.0  # over the largest recent dissimilarity, which excludes fast motion
MAX_SHIFT = 6  # in thumbnail pixels
MIN_CONTRAST = 2.0  # a standard deviation, in 8-bit levels
RECENT_MS = 200


def _compute_dissimilarity(previous: np.ndarray, current: np.ndarray) -> float:
    """Return 1 minus the highest correlation of two thumbnails under a shift, or 0 if they hardly differ."""
    if cv2.norm(previous, current, cv2.NORM_L1) < MIN_DIFFERENCE * current.size:
        return 0.0
    template = current[MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT]
    low, high = sorted(float(pixels.std((0, 1)).max()) for pixels in (previous, template))
    if low < MIN_CONTRAST:  # A blank frame has no correlation. The last step of a fade to it is not a cut.
        return float(high > 4 * MIN_CONTRAST)
    return 1 - float(cv2.matchTemplate(previous, template, cv2.TM_CCOEFF_NORMED).max())


class CutDetector:
    """Finds the frames that differ in structure from their predecessor, and far more than recent frames did."""

    def __init__(self, video: Video) -> None:
        self.cuts_ms: list[float] = []
        # Point sampling at four times the thumbnail's size is several times faster than filtering the whole frame.
        self._converter = FrameConverter(video, (4 * THUMBNAIL_SIZE[0], 4 * THUMBNAIL_SIZE[1]), "POINT")
        self._previous: np.ndarray | None = None
        self._recent: deque[tuple[float, float]] = deque()  # times and dissimilarities

    def add_frame(self, frame: Frame) -> None:
        """Append the time of `frame` to `cuts_ms` if it begins a shot."""
        time_ms, pixels = frame.time_ms, self._converter.convert_frame(frame)
        previous, current = self._previous, cv2.resize(pixels, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        self._previous = current
        if previous is None:
            return
        while self._recent and self._recent[0][0] < time_ms - RECENT_MS:
            self._recent.popleft()
        dissimilarity = _compute_dissimilarity(previous, current)
        threshold = max([MIN_DISSIMILARITY, *(MIN_RATIO * value for _, value in self._recent)])
        if dissimilarity > threshold and time_ms >= RECENT_MS:  # Before that, the recent motion is unknown.
            self.cuts_ms.append(time_ms)
        self._recent.append((time_ms, dissimilarity))


def detect_cuts(video: Video, end_ms: float, thread_count: int) -> list[float]:
    """Return the times of the cuts before `end_ms`."""
    detector = CutDetector(video)
    for frame in video.iterate_frames(thread_count, end_ms):
        detector.add_frame(frame)
    return detector.cuts_ms
