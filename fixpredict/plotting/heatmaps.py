"""Renders a saliency map as a heatmap overlay, a grayscale image or a focus mask."""

import cv2
import numpy as np
from PIL import Image

from fixpredict.core.density import Size, limit_image_size, resize_map

MAX_OVERLAY_PIXELS = 1_500_000
BAND_PIXELS = 2_000_000
# One or two sharp peaks dominate most densities. This gamma makes the lower peaks visible.
GAMMA = 0.5
REFERENCE_PEAK = 16.0  # in multiples of the mean
PEAK_QUANTILE = 0.995
FOCUS_MASK_COLOR = (10, 11, 15)
# Level (0 to 1), RGB and opacity. Lightness rises with the level, so the scale reads in grayscale. It omits orange,
# a common color of buttons, and its lowest levels are transparent, so that unfixated areas keep their color.
HEAT_STOPS = np.array(
    [
        (0.2, 50, 90, 255, 0),
        (0.34, 70, 80, 255, 105),
        (0.5, 165, 50, 240, 145),
        (0.68, 255, 45, 150, 165),
        (0.85, 255, 175, 150, 180),
        (1, 255, 255, 110, 190),
    ]
)
_LEVELS = np.linspace(0, 1, 256)
_VISIBILITY = np.clip((_LEVELS - 0.12) / 0.4, 0, 1)
# RGBA by level, shape (256, 4).
COLORMAPS = {
    "heat": np.column_stack([np.interp(_LEVELS, HEAT_STOPS[:, 0], column) for column in HEAT_STOPS.T[1:]]),
    "focus": np.column_stack([[FOCUS_MASK_COLOR] * 256, 240 * (1 - _VISIBILITY**2 * (3 - 2 * _VISIBILITY))]),
}


def normalize_by_mean(values: np.ndarray) -> np.ndarray:
    """Return `values` divided by their mean, so that maps of any size can share a color scale."""
    return (values / values.mean()).astype(np.float32) if values.any() else np.ones_like(values, np.float32)


def compute_peak(values: np.ndarray) -> float:
    """Return the top of a color scale in multiples of the mean. A narrow spike saturates, so it hides no other peak."""
    values = normalize_by_mean(values)
    return float(min(values.max(), max(REFERENCE_PEAK, np.quantile(values, PEAK_QUANTILE))))


def apply_colormap(levels: np.ndarray, style: str = "heat") -> Image.Image:
    """Map uint8 `levels` to an RGBA image."""
    layer = Image.fromarray(levels)
    layer.putpalette(COLORMAPS[style].round().astype(np.uint8).tobytes(), "RGBA")
    return layer.convert("RGBA")


def compute_levels(values: np.ndarray, size: Size, peak: float) -> np.ndarray:
    """Return uint8 color levels at `size`. `peak` is the color scale's maximum, in multiples of the mean."""
    return cv2.convertScaleAbs(resize_map(normalize_by_mean(values) ** GAMMA, size), alpha=255 / peak**GAMMA)


def create_map_layer(values: np.ndarray, size: Size, style: str, peak: float | None = None) -> Image.Image:
    """Return the RGBA overlay of `values` at `size`."""
    return apply_colormap(compute_levels(values, size, peak or compute_peak(values)), style)


def _blend_overlay(image: Image.Image, layer: Image.Image) -> Image.Image:
    """Blend into `image` in place, in horizontal bands, so that a large image is not copied."""
    layers = layer.convert("RGB"), layer.getchannel("A")
    scale, band_height = layer.height / image.height, max(1, BAND_PIXELS // image.width)
    for top in range(0, image.height, band_height):
        bottom = min(top + band_height, image.height)
        box = (0, top * scale, layer.width, min(bottom * scale, layer.height))
        band, mask = (part.resize((image.width, bottom - top), Image.Resampling.BILINEAR, box) for part in layers)
        image.paste(band, (0, top), mask)
    return image


def create_grayscale_map(values: np.ndarray, size: Size, peak: float | None = None) -> Image.Image:
    """Return gray levels proportional to `values`, with `peak` (by default their maximum) as white."""
    values = resize_map(normalize_by_mean(values), limit_image_size(size, MAX_OVERLAY_PIXELS))
    return Image.fromarray(resize_map(cv2.convertScaleAbs(values, alpha=255 / (peak or float(values.max()))), size))


def draw_map(image: Image.Image, values: np.ndarray, style: str, peak: float | None = None) -> Image.Image:
    """Draw `values` on `image` in `style`. `peak` is the color scale's maximum, in multiples of the mean."""
    if style == "gray":
        return create_grayscale_map(values, image.size, peak)
    return _blend_overlay(
        image, create_map_layer(values, limit_image_size(image.size, MAX_OVERLAY_PIXELS), style, peak)
    )
