"""Areas of interest (AOIs) of a video, which have a time span and may move."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fixpredict.core.aoi import Aoi, AoiSet, find_inside_points
from fixpredict.core.density import Size
from fixpredict.errors import InputError
from fixpredict.messages import log_warning


@dataclass(frozen=True)
class TimedAoi(Aoi):
    """An AOI that exists from `start_ms` until `end_ms`, and moves linearly between its keyframes.

    Attributes:
        corners: The shape at the first keyframe.
        keyframe_ms: The ascending times of the keyframes.
        keyframes: The shape at each of them.
    """

    keyframe_ms: np.ndarray
    keyframes: Sequence[Aoi]
    start_ms: float
    end_ms: float

    @classmethod
    def from_keyframes(
        cls, keyframes: Sequence[tuple[float, Aoi]], start_ms: float | None = None, end_ms: float | None = None
    ) -> TimedAoi:
        """Create one from (time in ms, shape) pairs. By default it spans its keyframes, or never ends if it has one."""
        if not keyframes:
            raise ValueError("a list of keyframes is empty")
        times, shapes = zip(*sorted(keyframes, key=lambda keyframe: keyframe[0]), strict=True)
        name, start_ms = shapes[0].name, times[0] if start_ms is None else start_ms
        end_ms = end_ms if end_ms is not None else times[-1] if len(times) > 1 else math.inf
        if not np.isfinite(times).all() or len(set(times)) < len(times):
            raise ValueError(f"the keyframes of {name} need distinct, finite times")
        if len({shape.corners.shape for shape in shapes}) > 1:
            raise ValueError(f"the keyframes of {name} need equal numbers of vertices")
        if not 0 <= start_ms < end_ms:
            raise ValueError(f"{name} needs 0 ≤ start < end, got {start_ms / 1000:g} and {end_ms / 1000:g} s")
        return cls(name, shapes[0].corners, np.array(times, float), shapes, start_ms, end_ms)

    @property
    def is_timed(self) -> bool:
        return True

    @property
    def uses_pixels(self) -> bool:
        return any(shape.uses_pixels for shape in self.keyframes)

    def describe_shape(self) -> tuple[object, ...]:
        shapes = [shape.describe_shape() for shape in self.keyframes]
        return shapes, self.keyframe_ms.tolist(), self.start_ms, self.end_ms

    def interpolate_vertices(self, times_ms: np.ndarray, size: Size) -> np.ndarray:
        """Return the vertices in pixels at each of `times_ms`, shape (vertices, 2, times)."""
        vertices = np.stack([shape.get_vertices(size) for shape in self.keyframes], -1)
        return np.array([[np.interp(times_ms, self.keyframe_ms, axis) for axis in vertex] for vertex in vertices])

    def get_shape(self, time_ms: float, size: Size) -> Aoi | None:
        """Return the AOI at `time_ms`, or None outside its time span."""
        if not self.start_ms <= time_ms < self.end_ms:
            return None
        return Aoi.from_polygon(self.name, self.interpolate_vertices(np.array([time_ms]), size)[..., 0].tolist())

    def match_fixations(self, xy: np.ndarray, times_ms: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Limit each fixation to the time span, and test its position against the shape in the middle of that part."""
        onsets, ends = times_ms = times_ms.clip(self.start_ms, self.end_ms)
        inside = find_inside_points(self.interpolate_vertices((onsets + ends) / 2, size), *xy.T)
        return inside & (onsets < ends), times_ms

    def add_margin(self, margin: float, size: Size) -> TimedAoi:
        if len(self.keyframes) > 1 and not all(shape.is_box(size) for shape in self.keyframes):
            raise InputError(f"region {self.name} is a moving polygon; enlarge its keyframes, and omit `margin`")
        shapes = [shape.add_margin(margin, size) for shape in self.keyframes]
        return replace(self, corners=shapes[0].corners, keyframes=shapes)

    def compute_mask(self, size: Size, image_name: str | Path) -> tuple[tuple[slice, slice], np.ndarray]:
        """Return the mask at the first of several times at which the AOI is on the frame."""
        for time_ms in np.linspace(self.keyframe_ms[0], self.keyframe_ms[-1], 8 * len(self.keyframes) - 7):
            vertices = self.interpolate_vertices(np.array([time_ms]), size)[..., 0]
            with suppress(InputError):
                return Aoi.from_polygon(self.name, vertices.tolist()).compute_mask(size, image_name)
        return super().compute_mask(size, image_name)


def resolve_timed_aois(
    aoi_set: AoiSet, name: str | Path, size: Size, duration_ms: float, margin: float = 0
) -> list[TimedAoi]:
    """Return the AOIs of the video `name`, limited to `duration_ms`, after checking that each is on its frame."""
    if aoi_set.selectors or aoi_set.is_automatic:
        raise InputError(f"{name}: a video has no CSS or automatic regions; give coordinates in `aois`")
    aois = []
    for aoi in aoi_set.find_aois(name):
        timed = aoi if isinstance(aoi, TimedAoi) else TimedAoi.from_keyframes([(0, aoi)])
        timed.compute_mask(size, name)
        if timed.start_ms < duration_ms:
            aois.append(replace(timed, end_ms=min(timed.end_ms, duration_ms)))
        else:
            log_warning(
                f"{name}: region {aoi.name} has no figures, as it starts at {timed.start_ms / 1000:g} s and only "
                f"{duration_ms / 1000:g} s are analyzed"
            )
    return [aoi.add_margin(margin, size) for aoi in aois] if margin else aois
