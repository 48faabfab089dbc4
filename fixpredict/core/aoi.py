"""Areas of interest (AOIs), and sets of them that differ between images."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from fixpredict.core.density import Size
from fixpredict.errors import InputError, UsageError
from fixpredict.messages import format_names

type Coordinate = float | str  # pixels, or a percentage such as "25%"

MAX_COORDINATE = 1e7
MARGIN_GRID_SIDE = 1000


def parse_coordinates(values: Sequence[Coordinate]) -> np.ndarray:
    texts = [str(value).strip() for value in values]
    pairs = [(0, float(text[:-1]) / 100) if text.endswith("%") else (float(text), 0) for text in texts]
    if not all(math.isfinite(sum(pair)) and abs(sum(pair)) < MAX_COORDINATE for pair in pairs):
        raise ValueError(f"coordinates must be finite and below {MAX_COORDINATE:,.0f}, got {', '.join(texts)}")
    return np.array(pairs, float)


def find_inside_points(vertices: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Test points by the even-odd rule. `vertices` has shape (vertices, 2), or (vertices, 2, points) for one each."""
    inside = np.zeros(np.broadcast_shapes(x.shape, y.shape), bool)
    for (x0, y0), (x1, y1) in zip(vertices, np.roll(vertices, 1, 0), strict=True):
        if np.any(y0 != y1):
            inside ^= ((y0 <= y) != (y1 <= y)) & (x < x0 + (y - y0) * (x1 - x0) / np.where(y0 == y1, 1, y1 - y0))
    return inside


@dataclass(frozen=True)
class Aoi:
    """A named polygon on an image. Create one with `from_box` or `from_polygon`.

    Attributes:
        name: The AOI's key in results.
        corners: Shape (vertices, 2, 2): x and y, each the sum of a term in pixels and a fraction of the image's side.
    """

    name: str
    corners: np.ndarray

    @classmethod
    def from_box(cls, name: str, x: Coordinate, y: Coordinate, width: Coordinate, height: Coordinate) -> Aoi:
        """Create a rectangle from its top left corner and size, each in pixels or a percentage such as "25%"."""
        left, top, dx, dy = parse_coordinates([x, y, width, height])
        if dx.sum() <= 0 or dy.sum() <= 0:
            raise ValueError(f"the width and height of {name} must be above 0, got {width} and {height}")
        return cls(name, np.array([[left, top], [left + dx, top], [left + dx, top + dy], [left, top + dy]]))

    @classmethod
    def from_polygon(cls, name: str, vertices: Sequence[Sequence[Coordinate]]) -> Aoi:
        """Create a polygon from three or more (x, y) vertices, in pixels or percentages."""
        if len(vertices) < 3 or any(len(vertex) != 2 for vertex in vertices):
            raise ValueError(f"{name} needs three or more vertices, each x and y")
        return cls(name, np.array([parse_coordinates(vertex) for vertex in vertices]))

    @property
    def is_timed(self) -> bool:
        return False

    @property
    def uses_pixels(self) -> bool:
        return bool(self.corners[..., 0].any())

    def describe_shape(self) -> tuple[object, ...]:
        """Return plain values that identify the AOI."""
        return self.name, self.corners.tolist()

    def get_vertices(self, size: Size) -> np.ndarray:
        """Return the vertices in pixels of an image of `size`, shape (vertices, 2)."""
        return self.corners[..., 0] + self.corners[..., 1] * size

    def is_box(self, size: Size) -> bool:
        vertices = self.get_vertices(size)
        return len(vertices) == 4 and bool(((vertices == vertices.min(0)) | (vertices == vertices.max(0))).all())

    def get_bounds(self, size: Size) -> list[float]:
        """Return the x, y, width and height of the bounding box, within an image of `size`."""
        vertices = np.clip(self.get_vertices(size), 0, size)
        return [*vertices.min(0).round(1).tolist(), *np.ptp(vertices, axis=0).round(1).tolist()]

    def add_margin(self, margin: float, size: Size) -> Aoi:
        """Return the AOI with each edge moved outward by `margin` pixels, on an image of `size`."""
        vertices = self.get_vertices(size)
        if self.is_box(size):
            return Aoi.from_box(self.name, *(vertices.min(0) - margin), *(np.ptp(vertices, axis=0) + 2 * margin))
        import cv2

        # Offsetting the edges of a concave polygon can make them cross, so its mask is dilated and traced.
        scale = min(4, MARGIN_GRID_SIDE / (np.ptp(vertices, axis=0).max() + 2 * margin))
        origin, mask = vertices.min(0) - margin, np.ones((MARGIN_GRID_SIDE + 2,) * 2, np.uint8)
        cv2.fillPoly(mask, [((vertices - origin) * scale).round().astype(np.int32)], (0,))
        dilated = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= margin * scale
        contour = cv2.findContours(dilated.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
        return Aoi.from_polygon(self.name, (cv2.approxPolyDP(contour, 1, True)[:, 0] / scale + origin).tolist())

    def contains_points(self, x: np.ndarray, y: np.ndarray, size: Size) -> np.ndarray:
        """Test points. A box includes its left and top edges and excludes the other two."""
        return find_inside_points(self.get_vertices(size), x, y)

    def match_fixations(self, xy: np.ndarray, times_ms: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Return which fixations are on the AOI, and their onsets and ends, shape (2, fixations), while it exists."""
        return self.contains_points(xy[:, 0], xy[:, 1], size), times_ms

    def compute_mask(self, size: Size, image_name: str | Path) -> tuple[tuple[slice, slice], np.ndarray]:
        """Return the row and column slices of the bounding box, and the mask of the AOI's pixels within it."""
        vertices = self.get_vertices(size)
        left, top = np.clip(np.floor(vertices.min(0)), 0, size).astype(int)
        right, bottom = np.clip(np.ceil(vertices.max(0)), 0, size).astype(int)
        mask = self.contains_points(np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5, size)
        if not mask.any():
            raise InputError(
                f"{image_name}: region {self.name} covers none of its {size[0]} × {size[1]} pixels; correct the "
                "region, or give it in percent, as in 10%,5%,30%,20%"
            )
        return (slice(top, bottom), slice(left, right)), mask


def _split_image_name(name: str | Path) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", str(name)).replace("\\", "/").casefold()).parts


@dataclass(frozen=True)
class AoiSet:
    """The requested AOIs.

    Attributes:
        shared: AOIs of all images.
        per_image: AOIs of single images, by image name.
        selectors: CSS selectors by AOI name, which `PageLoader` resolves in each document.
        is_automatic: Whether `PageLoader` adds the elements that it detects.
    """

    shared: Sequence[Aoi] = ()
    per_image: Mapping[str, Sequence[Aoi]] = field(default_factory=dict)
    selectors: Mapping[str, str] = field(default_factory=dict)
    is_automatic: bool = False

    def __post_init__(self) -> None:
        for aois in self.per_image.values() or [()]:
            names = [aoi.name for aoi in (*self.shared, *aois)] + list(self.selectors)
            if duplicates := [name for name in names if names.count(name) > 1]:
                raise UsageError(f"two regions are named {duplicates[0]}; rename one")

    def __bool__(self) -> bool:
        return bool(self.shared or self.per_image or self.selectors or self.is_automatic)

    @cached_property
    def _names_by_parts(self) -> dict[tuple[str, ...], list[str]]:
        index: dict[tuple[str, ...], list[str]] = {}
        for name in self.per_image:
            index.setdefault(_split_image_name(name), []).append(name)
        return index

    def resolve_aois(self, image_name: str | Path) -> list[Aoi]:
        """Return the AOIs of `find_aois` for a still image."""
        aois = self.find_aois(image_name)
        if timed := next((aoi for aoi in aois if aoi.is_timed), None):
            raise InputError(f"{image_name}: is a still image, and region {timed.name} has times; remove them")
        return aois

    def find_aois(self, image_name: str | Path) -> list[Aoi]:
        """Return the AOIs of one image or video.

        The entry of `per_image` that matches the most trailing components of the image's path applies. It may omit
        the suffix, and letter case matters only between entries that differ in nothing else.
        """
        if self.selectors or self.is_automatic:
            raise UsageError(
                "CSS selectors and `aois=auto` are resolved only when a page is loaded for prediction or rendering; "
                "give coordinates, or in Python use the regions of a page from load_pages"
            )
        if not self.per_image:
            return list(self.shared)
        path = Path(image_name).absolute()
        parts = _split_image_name(path)
        for start in range(len(parts)):
            for last in (parts[-1], parts[-1].partition("#page=")[0], PurePosixPath(parts[-1]).stem):
                if names := self._names_by_parts.get((*parts[start:-1], last)):
                    name = next((name for name in names if path.as_posix().endswith(name)), names[0])
                    return [*self.shared, *self.per_image[name]]
        listed = format_names(list(self.per_image))
        raise InputError(f"{image_name}: has no entry among the per-image regions ({listed}); add one for it")

    def check_sizes(self, images: Iterable[tuple[str | Path, Size]]) -> None:
        """Raise UsageError if `images` (name, size) differ in size and share an AOI that is given in pixels."""
        aoi = next((aoi for aoi in self.shared if aoi.uses_pixels), None)
        if aoi is None:
            return
        names: dict[Size, str | Path] = {}
        for name, size in images:
            names.setdefault(size, name)
            if len(names) > 1:
                sizes = " and ".join(f"{name} is {width} × {height}" for (width, height), name in names.items())
                raise UsageError(
                    f"region {aoi.name} is in pixels, but the images differ in size: {sizes}; give it in percent, or "
                    'per image in a JSON file such as {"a.png": {"logo": [40, 30, 200, 80]}}'
                )
