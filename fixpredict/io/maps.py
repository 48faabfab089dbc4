"""Saved maps, as .npy arrays or grayscale images: other models' predictions, or recorded fixation maps."""

from pathlib import Path

import numpy as np

from fixpredict.errors import InputError, describe_error
from fixpredict.io.images import find_images, load_image, open_image

MAX_MAP_BYTES = 2 * 2**30


def find_maps(directory: Path, is_video: bool = False) -> dict[str, Path]:
    """Return the maps below `directory` by relative path without suffix. An array takes precedence over an image."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory; pass the directory that holds the maps")
    paths = [*find_images(directory), *sorted(directory.rglob("*.npz" if is_video else "*.npy", case_sensitive=False))]
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in paths}


def _read_map_image(path: Path) -> np.ndarray:
    with open_image(path) as image:
        if image.mode in ("L", "F") or image.mode.startswith("I"):
            return np.asarray(image)  # load_image would reduce the values to 8 bits.
    colors = np.asarray(load_image(path))
    if np.ptp(colors, axis=2).mean() > 4:
        raise InputError(f"{path}: a color image is not a map; save it in grayscale (`style=gray`) or as .npy")
    return colors[..., 1]


def read_map(path: Path) -> np.ndarray:
    """Return the saved values as float32, shape (height, width)."""
    if path.suffix.lower() != ".npy":
        values = _read_map_image(path)
    else:
        try:
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{path}: not a readable array ({describe_error(error)}); save it with numpy.save"
            ) from error
        if values.nbytes > MAX_MAP_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_MAP_BYTES >> 30} GiB for a map; scale it down")
        values = values if values.ndim == 2 else values.squeeze()
    if values.ndim != 2 or values.size == 0 or values.dtype.kind not in "fiub":
        raise InputError(f"{path}: holds {values.dtype} of shape {values.shape}; a map is height × width numbers")
    values = np.array(values, np.float32, order="C")
    if not np.isfinite(values).all():
        raise InputError(f"{path}: the map has NaN or infinite values; replace them")
    return values
