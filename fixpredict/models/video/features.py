"""The inputs of the temporal network: causal averages of the image model's density, of motion and of change."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import cv2
import numpy as np

from fixpredict.core.density import blur_map, resize_map
from fixpredict.core.density_sequence import STEP_MS
from fixpredict.models.video.steps import FLOW_SCALE, Step

FEATURE_VERSION = 3  # of the cached training features
# The last feature is the mean density before the shot, or zeros in the first shot.
FEATURE_NAMES = (
    *("recent density", "density", "blurred density", "shot density", "extrapolated density"),
    *("relative motion", "motion", "change", "x squared", "y squared", "pan", "previous density"),
)
# Lengths are in hundredths of the square root of the frame's area, and speeds in those per step.
DENSITY_SIGMA, MOTION_SIGMA = 4.0, 2.0
MOTION_FLOOR, MOTION_UNIT, PAN_UNIT = 0.1, 0.4, 1.0
DENSITY_FLOOR = 0.02  # in multiples of the mean
CHANGE_FLOOR, MOVING_DIFFERENCE = 1.0, 4.0  # in 8-bit levels
MAX_LOG_RATIO = 2.5  # Graphics without noise would otherwise give contrasts far above those of the training clips.
EXTRAPOLATED_STEPS = 1.5


def _warp_map(values: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return `values` moved forward in time, given the backward `flow` in cells."""
    return cv2.remap(values, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


class _MovingAverage:
    """An exponential moving average, which is a plain mean until it has enough values."""

    def __init__(self, time_constant_ms: float) -> None:
        self.min_weight, self.count, self.value = 1 - math.exp(-STEP_MS / time_constant_ms), 0, np.zeros((), np.float32)

    def add_value(self, value: np.ndarray, flow: np.ndarray | None = None) -> np.ndarray:
        """Update the average and return it. With `flow`, the average moves with the content."""
        previous = self.value if flow is None or not self.count else _warp_map(self.value, flow)
        self.count += 1
        self.value = previous + max(1 / self.count, self.min_weight) * (value - previous)
        return self.value


def _to_log_density(density: np.ndarray) -> np.ndarray:
    return np.log(density / density.mean() + DENSITY_FLOOR)


def _to_log_ratio(values: np.ndarray, floor: float) -> np.ndarray:
    return np.log((values + floor) / (values.mean() + floor)).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)


class _ShotFeatures:
    """Computes the features of consecutive steps of one shot."""

    def __init__(self, previous_density: np.ndarray) -> None:
        self.previous_density, self.luma = previous_density, np.zeros(0, np.uint8)
        self.recent, self.tracked, self.shot = _MovingAverage(300), _MovingAverage(400), _MovingAverage(2000)
        self.motion, self.change, self.pan = _MovingAverage(500), _MovingAverage(300), _MovingAverage(500)
        self.flow_estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self.flow_estimator.setFinestScale(1)
        rows, columns = previous_density.shape
        self.grid, self.unit = (columns, rows), math.sqrt(rows * columns) / 100
        self.x, self.y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1 for side in self.grid))

    def _estimate_motion(self, luma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the backward optical flow in cells, the change of brightness that it leaves, and the whole change."""
        previous, self.luma = self.luma, luma
        if not previous.size or np.array_equal(previous, luma):
            return np.zeros((*self.x.shape, 2), np.float32), np.zeros_like(self.x), np.zeros_like(self.x)
        flow = self.flow_estimator.calc(luma, previous, None)  # type: ignore[call-overload]
        residual, difference = (
            resize_map(cv2.absdiff(luma, other).astype(np.float32), self.grid)
            for other in (_warp_map(previous, flow), previous)
        )
        return resize_map(flow, self.grid) / FLOW_SCALE, np.minimum(residual, difference), difference

    def compute_features(self, step: Step) -> np.ndarray:
        flow, change, difference = self._estimate_motion(step.luma)
        camera_flow, sigma = np.median(flow, (0, 1)), MOTION_SIGMA * self.unit
        # A caption or a logo does not move with a pan. Its pixels are constant, so it does not count as moving.
        is_moving = (difference / MOVING_DIFFERENCE).clip(max=1)
        speed, flow = is_moving * np.linalg.norm(flow - camera_flow, axis=2) / self.unit, is_moving[..., None] * flow
        motion = blur_map(self.motion.add_value(speed, flow), sigma)
        pan = np.tanh(self.pan.add_value(camera_flow) / (PAN_UNIT * self.unit))
        densities = [
            self.recent.add_value(step.density),
            step.density,
            blur_map(step.density, DENSITY_SIGMA * self.unit),
            self.shot.add_value(step.density),
            _warp_map(self.tracked.add_value(step.density, flow), EXTRAPOLATED_STEPS * flow),
        ]
        return np.array(
            [
                *map(_to_log_density, densities),
                _to_log_ratio(motion, MOTION_FLOOR),
                np.log1p(motion / MOTION_UNIT).clip(max=MAX_LOG_RATIO),
                _to_log_ratio(blur_map(self.change.add_value(change, flow), sigma), CHANGE_FLOOR),
                self.x**2,
                self.y**2,
                pan[0] * self.x + pan[1] * self.y,
                self.previous_density * self.previous_density.size,
            ],
            np.float32,
        )


def iterate_features(steps: Iterable[Step]) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each step's features, shape (features, rows, columns), and the seconds since the start of its shot."""
    shot = None
    for shot_start_ms, shot_steps in groupby(steps, lambda step: step.shot_start_ms):
        for index, step in enumerate(shot_steps):
            if shot is None or not index:
                shot = _ShotFeatures(shot.recent.value if shot else np.zeros_like(step.density))
            yield shot.compute_features(step), (step.time_ms - shot_start_ms) / 1000
