"""A video with its overlays, drawn as a video or as a storyboard of frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image

from fixpredict.core.density import Size, limit_image_size, resize_map
from fixpredict.core.density_sequence import DensitySequence
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.timed_aoi import TimedAoi
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.io.video import FrameConverter, Video, load_frames
from fixpredict.io.video_encoding import MAX_OUTPUT_PIXELS, TimedPixels, convert_to_yuv, encode_video, get_output_size
from fixpredict.messages import track_progress
from fixpredict.plotting.aoi_key import append_key, create_aoi_outline, get_aoi_style
from fixpredict.plotting.formatting import format_time
from fixpredict.plotting.heatmaps import COLORMAPS, compute_levels, compute_peak
from fixpredict.plotting.overlays import create_gaze_shapes
from fixpredict.plotting.raster import measure_text, rasterize_figure, truncate_text
from fixpredict.plotting.shapes import NEAR_BLACK, WHITE, Figure, Label, Shape, compute_overlay_scale, translate_shapes

LAYER_PIXELS = 480 * 270
MAX_FRAME_MS, SUBDIVIDED_FRAME_MS = 250, 100  # A longer frame is repeated, so that its overlay keeps moving.
PEAK_SAMPLE_COUNT = 48
STORYBOARD_FRAME_COUNT, STORYBOARD_FRAME_PIXELS, STORYBOARD_WIDTH_PX = 12, 480 * 270, 2000


@dataclass
class VideoPanel:
    """A video until `end_ms`, and what is drawn on it. Coordinates are in pixels of `video.size`."""

    video: Video
    end_ms: float
    title: str = ""
    densities: DensitySequence | None = None
    scanpaths: Sequence[Scanpath] = ()
    aois: Sequence[TimedAoi] = ()
    aoi_metrics: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    style: str = "heat"

    @cached_property
    def _fixations(self) -> TimedFixations:
        return TimedFixations.from_scanpaths(self.scanpaths)

    @cached_property
    def _peak(self) -> float:
        """The top of the color scale in multiples of the mean, which all frames share."""
        assert self.densities
        return compute_peak(
            np.stack([*map(self.densities.get_density, np.linspace(0, self.end_ms, PEAK_SAMPLE_COUNT))])
        )

    @cached_property
    def _color_tables(self) -> list[np.ndarray]:
        """The premultiplied color and the transparency by level, each of shape (256, 1, 3)."""
        colors, alpha = np.split(COLORMAPS[self.style][:, None], [3], 2)
        return [table.round().astype(np.uint8) for table in (colors * alpha / 255, (255 - alpha).repeat(3, 2))]

    def _draw_density(self, pixels: np.ndarray, time_ms: float) -> np.ndarray:
        assert self.densities
        density, size = self.densities.get_density(time_ms), (pixels.shape[1], pixels.shape[0])
        if self.style == "gray":
            levels = cv2.convertScaleAbs(resize_map(density, size), alpha=255 / self.densities.maximum)
            return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)
        scale = math.ceil(math.sqrt(math.prod(size) / LAYER_PIXELS))
        levels = compute_levels(density, (-(-size[0] // scale), -(-size[1] // scale)), self._peak)
        layers = [cv2.applyColorMap(levels, table) for table in self._color_tables]
        # Most of a frame is under transparent levels, so only the bounding box of the others is blended.
        left, top, width, height = cv2.boundingRect(255 - layers[1][..., 0])
        box = np.array([[top, top + height], [left, left + width]])
        if (target := pixels[tuple(slice(*bounds) for bounds in scale * box)]).size:
            crops = (layer[tuple(slice(*bounds) for bounds in box)] for layer in layers)
            color, transparency = (cv2.resize(crop, target.shape[1::-1]) for crop in crops)
            cv2.add(cv2.multiply(target, transparency, transparency, scale=1 / 255), color, target)
        return pixels

    def _create_aoi_shapes(self, time_ms: float, size: Size) -> list[Shape]:
        shapes, font_size = list[Shape](), max(11.0, 15 * compute_overlay_scale(size))
        labels: list[tuple[np.ndarray, np.ndarray]] = []  # the center and half the size of each
        for index, aoi in enumerate(self.aois):
            if (shape := aoi.get_shape(time_ms, self.video.size)) is None:
                continue
            vertices = shape.get_vertices(size) * size / self.video.size
            if (vertices.max(0) > 0).all() and (vertices.min(0) < size).all():
                text = truncate_text(aoi.name, font_size, 16 * font_size)
                half_size = np.array([measure_text(text, font_size) / 2 + 0.35 * font_size, 0.85 * font_size])
                center = (vertices.min(0) + half_size * (1, -1)).clip(half_size, size - half_size)
                while any((abs(center - other) < half_size + other_size).all() for other, other_size in labels):
                    center = center + np.array([0, half_size[1]])
                labels.append((center, half_size))
                shapes += create_aoi_outline(vertices, size, index)
                shapes.append(Label(center, text, font_size, NEAR_BLACK, get_aoi_style(index)[0]))
        return shapes

    def draw_frame(self, pixels: np.ndarray, time_ms: float) -> np.ndarray:
        """Return the RGB frame `pixels`, of any size, with the overlays at `time_ms`. It may be modified."""
        size = pixels.shape[1], pixels.shape[0]
        if self.densities:
            pixels = self._draw_density(pixels, time_ms)
            if self.style == "gray":  # Without shapes, as programs read it as data.
                return pixels
        shapes = self._create_aoi_shapes(time_ms, size)
        if self.scanpaths:
            fixations = self._fixations.select_recent(time_ms)
            shapes += create_gaze_shapes(
                replace(fixations, xy=fixations.xy * size / self.video.size), time_ms, len(self.scanpaths), size
            )
        return np.asarray(rasterize_figure(Figure(Image.fromarray(pixels), shapes))) if shapes else pixels

    def _iterate_frames(self, size: Size, thread_count: int) -> Iterator[TimedPixels]:
        converter = FrameConverter(self.video, size)
        for frame in self.video.iterate_frames(thread_count, self.end_ms):
            pixels, end_ms = converter.convert_frame(frame), min(frame.end_ms, self.end_ms)
            length_ms = end_ms - frame.time_ms
            part_count = round(length_ms / SUBDIVIDED_FRAME_MS) if length_ms > MAX_FRAME_MS else 1
            yield from (
                (*span, pixels.copy() if part_count > 1 else pixels)
                for span in pairwise(np.linspace(frame.time_ms, end_ms, part_count + 1))
            )

    def write_video(
        self, output: BinaryIO | Path, suffix: str, thread_count: int, max_pixels: int = MAX_OUTPUT_PIXELS
    ) -> None:
        """Write the overlay video, with the source's sound and frame times."""

        def draw_overlays(frame: TimedPixels) -> TimedPixels:
            start_ms, end_ms, pixels = frame
            return start_ms, end_ms, convert_to_yuv(self.draw_frame(pixels, (start_ms + end_ms) / 2))

        size = get_output_size(self.video.size, max_pixels)
        with ThreadPoolExecutor(thread_count) as executor:
            frames = executor.map(draw_overlays, self._iterate_frames(size, thread_count), buffersize=2 * thread_count)
            frames = track_progress(frames, "encoding", round(self.end_ms / 1000 * self.video.frame_rate))
            encode_video(output, suffix, frames, size, self.video, self.end_ms, thread_count)

    def draw_storyboard_frames(self) -> dict[float, Image.Image]:
        """Return evenly spaced frames with their overlays, by time in ms."""
        times_ms = ((np.arange(STORYBOARD_FRAME_COUNT) + 0.5) * self.end_ms / STORYBOARD_FRAME_COUNT).tolist()
        frames = load_frames(self.video, times_ms, limit_image_size(self.video.size, STORYBOARD_FRAME_PIXELS))
        return {
            time_ms: Image.fromarray(self.draw_frame(np.array(frame), time_ms))
            for time_ms, frame in zip(times_ms, frames, strict=True)
        }

    def create_storyboard(self) -> Figure:
        """Return a grid of the storyboard's frames, under the title and above the AOIs' key."""
        frames, gap, font_size = self.draw_storyboard_frames(), 16, 16
        width, height = next(iter(frames.values())).size
        column_count = max(count for count in (1, 2, 3, 4, 6) if count == 1 or count * width <= STORYBOARD_WIDTH_PX)
        cell, top = np.array([max(width, 4 * font_size) + gap, height + 2 * gap + 4]), 3 * gap
        size = cell * (column_count, len(frames) // column_count) + (gap, top)
        figure = Figure(Image.new("RGB", tuple(size.tolist()), WHITE))
        create_label = partial(Label, color=NEAR_BLACK, is_centered=False)
        title = truncate_text(self.title, 1.3 * font_size, size[0] - 2 * gap)
        figure.shapes.append(create_label(np.array([gap, top / 2]), title, 1.3 * font_size))
        for index, (time_ms, frame) in enumerate(frames.items()):
            corner = cell * divmod(index, column_count)[::-1] + (gap, top)
            figure.image.paste(frame, tuple(corner.tolist()))
            label = create_label(
                np.array([0, height + 0.9 * font_size]), format_time(time_ms), font_size, is_bold=False
            )
            figure.shapes += translate_shapes([label], corner)
        return append_key(figure, self.aois, self.aoi_metrics, "", font_size, padding=gap)
