"""Crops and mirror images of a stimulus, applied alike to its pixels, maps and fixations."""

import math
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from fixpredict.core.density import Size, normalize_map
from fixpredict.io.images import resize_to_array

type Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Crop:
    """A box (left, top, right, bottom) in fractions of the image, optionally mirrored horizontally."""

    box: Box = (0.0, 0.0, 1.0, 1.0)
    is_mirrored: bool = False

    @classmethod
    def sample_random(cls, scale: float, may_mirror: bool, rng: np.random.Generator) -> Crop:
        """Draw a crop whose sides are `scale` of the image's."""
        left, top = rng.uniform(0, 1 - scale, 2).tolist()
        return cls((left, top, min(1, left + scale), min(1, top + scale)), may_mirror and rng.random() < 0.5)

    @property
    def frame(self) -> Box:
        """The box, with left and right exchanged if it is mirrored."""
        left, top, right, bottom = self.box
        return (right, top, left, bottom) if self.is_mirrored else self.box

    @property
    def scale(self) -> float:
        """The square root of the box's fraction of the image area."""
        left, top, right, bottom = self.box
        return math.sqrt((right - left) * (bottom - top))

    def select_window(self, window: Box) -> Crop:
        """Return the crop of `window`, which is in fractions of this crop's output."""
        origin, end = np.reshape(self.frame, (2, 2))
        corners = np.sort(origin + np.reshape(window, (2, 2)) * (end - origin), axis=0)
        return replace(self, box=tuple(corners.ravel().tolist()))

    def transform_image(self, image: Image.Image, size: Size) -> np.ndarray:
        left, top, right, bottom = np.multiply(self.box, image.size * 2)
        pixels = resize_to_array(image, size, (left, top, right, bottom))
        return pixels[:, ::-1].copy() if self.is_mirrored else pixels

    def transform_density(self, density: np.ndarray, grid: Size) -> np.ndarray:
        return normalize_map(np.maximum(self.transform_image(Image.fromarray(density), grid), 0))

    def transform_positions(self, xy: np.ndarray, image_size: Size, grid: Size) -> np.ndarray:
        """Convert pixels of the image to cells of a `grid` over the crop."""
        origin, end = np.reshape(self.frame, (2, 2))
        return (xy / image_size - origin) / (end - origin) * grid
