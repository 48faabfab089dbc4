"""The video reader: a file becomes upright, opaque SDR frames with square pixels, and their presentation times."""

import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image

from fixpredict.core.density import Size
from fixpredict.errors import InputError, describe_error
from fixpredict.io.color import parse_color, select_background
from fixpredict.io.files import get_file_identity
from fixpredict.io.images import SOFTWARE, is_animated_image, load_image, open_image

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".wmv", ".mpg", ".mpeg")
ANIMATION_SUFFIXES = (".gif", ".webp", ".png")
# Playlist formats are excluded, because they would make FFmpeg open other files and URLs.
DEMUXERS = "mov,matroska,avi,asf,mpeg,mpegts,gif,apng,webp_anim"
MAX_FRAME_PIXELS = 8192 * 4320
MAX_DURATION_HOURS = 4
MIN_FRAME_MS = 1.0
STILL_FRAME_MS = 2000
DURATION_TOLERANCE_MS = 100  # Containers round their declared duration, and may include an audio codec's padding.
BACKGROUND_FRAME_COUNT, BACKGROUND_INTERVAL_MS = 16, 500
HDR_TRANSFERS = (16, 18)  # PQ and HLG, as numbered in ITU-T H.273
UNSPECIFIED_COLORSPACE = 2
MAX_SD_HEIGHT = 576
REMEDY = "copy or export it again"


def is_video_file(path: str | Path) -> bool:
    """Return whether `path` has a video's suffix, or is an animated GIF, WebP or PNG."""
    suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122
    return suffix in VIDEO_SUFFIXES or (suffix in ANIMATION_SUFFIXES and is_animated_image(path))


@contextmanager
def open_container(path: Path) -> Iterator[av.container.InputContainer]:
    """Open a video file. Any FFmpeg error inside the context becomes an InputError."""
    import av

    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {describe_error(error).lower()}; check the path and its permissions") from error
    try:
        with stream, av.open(stream, "r", container_options={"format_whitelist": DEMUXERS}) as container:
            yield container
    except (av.FFmpegError, OSError) as error:  # FFmpeg seeks before the start of an empty file.
        raise InputError(f"{path}: truncated, damaged or not a video ({error.strerror}); {REMEDY}") from error


def is_own_video(path: Path) -> bool:
    with suppress(InputError), open_container(path) as container:
        return SOFTWARE in (container.metadata.get("comment"), container.metadata.get("COMMENT"))
    return False


def _select_stream(container: av.container.InputContainer, path: Path) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.disposition & stream.disposition.attached_pic:
        raise InputError(f"{path}: has no video track; pass a video or an image")
    if stream.cctx is None:
        raise InputError(f"{path}: its codec cannot be decoded; export it as H.264")
    return stream


def _measure_span(container: av.container.InputContainer, stream: Any, path: Path) -> tuple[float, float]:
    """Return the duration and the start of `stream` in ms, without decoding. Raises InputError if it is truncated."""
    declared_ms = (container.duration or 0) / 1000
    if container.format.name == "avi":  # FFmpeg shortens the duration of a truncated AVI, but not its frame count.
        declared_ms = 1000 * float(stream.frames * stream.time_base)
    spans = {item.index: [math.inf, -math.inf] for item in container.streams}
    for packet in container.demux():
        if packet.is_corrupt:
            raise InputError(f"{path}: truncated or damaged, as a frame is incomplete; {REMEDY}")
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None and not packet.is_discard:
            span, unit_ms = spans.setdefault(packet.stream_index, [math.inf, -math.inf]), 1000 * float(packet.time_base)
            span[:] = min(span[0], timestamp * unit_ms), max(span[1], (timestamp + (packet.duration or 0)) * unit_ms)
    start_ms, end_ms = spans[stream.index]
    if end_ms < start_ms:
        raise InputError(f"{path}: truncated, as it has no frames; {REMEDY}")
    present_ms = max(end - min(start, 0) for start, end in spans.values() if start <= end)
    if present_ms < declared_ms - max(DURATION_TOLERANCE_MS, 1100 / float(stream.guessed_rate or 25)):
        raise InputError(f"{path}: truncated at {present_ms / 1000:.1f} of {declared_ms / 1000:.1f} s; {REMEDY}")
    return max(round(end_ms - start_ms, 3), MIN_FRAME_MS), start_ms


def _decode_frames(container: av.container.InputContainer, stream: Any) -> Iterator[tuple[int | None, av.VideoFrame]]:
    """Yield each frame after its timestamp. AVI stores only decoding times, which reordered frames take in turn."""
    is_avi, decoding_times = container.format.name == "avi", deque[int | None]()
    for packet in container.demux(stream):
        if is_avi and packet.size:
            decoding_times.append(packet.dts)
        for av_frame in packet.decode():
            yield decoding_times.popleft() if decoding_times else av_frame.best_effort_timestamp, av_frame


@dataclass(frozen=True)
class Frame:
    """A decoded frame, which is shown from `time_ms` until `end_ms` after the start of its video."""

    time_ms: float
    end_ms: float
    av_frame: av.VideoFrame = field(repr=False)


@dataclass(frozen=True)
class Video:
    """A video file, from `probe_video`.

    Attributes:
        size: The displayed width and height, after rotation and with square pixels.
        start_ms: The first frame's time on the container's clock, which the sound shares.
        frame_rate: The mean number of frames per second.
        orientation: Whether the stored frame is transposed, and then mirrored horizontally and vertically.
        background: The color behind transparent pixels, or None if it is opaque.
    """

    path: Path
    size: Size
    duration_ms: float
    start_ms: float = 0.0
    frame_rate: Fraction = Fraction(25)
    orientation: tuple[bool, bool, bool] = (False, False, False)
    background: str | None = None

    def get_end_ms(self, seconds: float | None) -> float:
        """Return the end of the first `seconds`, or of the whole video."""
        return min(self.duration_ms, 1000.0 * seconds) if seconds else self.duration_ms

    def iterate_frames(self, thread_count: int = 1, end_ms: float = math.inf) -> Iterator[Frame]:
        """Decode the frames before `end_ms` in presentation order. Raises InputError at a damaged one."""
        with open_container(self.path) as container:
            stream = _select_stream(container, self.path)
            stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", thread_count
            unit_ms, origin, previous = 1000 * float(stream.time_base), None, None
            for timestamp, av_frame in _decode_frames(container, stream):
                if av_frame.is_corrupt or av_frame.decode_error_flags:
                    position = previous.time_ms / 1000 if previous else 0
                    raise InputError(f"{self.path}: truncated or damaged at {position:.1f} s; {REMEDY}")
                origin = (timestamp or 0) if origin is None else origin
                time_ms = (previous.end_ms if previous else 0) if timestamp is None else (timestamp - origin) * unit_ms
                if previous:
                    time_ms = round(max(time_ms, previous.time_ms + MIN_FRAME_MS), 3)
                    yield replace(previous, end_ms=time_ms)
                    if time_ms >= end_ms:
                        return
                previous = Frame(time_ms, round(time_ms + max(av_frame.duration * unit_ms, MIN_FRAME_MS), 3), av_frame)
            if previous is None:
                raise InputError(f"{self.path}: truncated or damaged, as no frame can be decoded; {REMEDY}")
            yield replace(previous, end_ms=max(previous.end_ms, self.duration_ms))


@dataclass
class FrameConverter:
    """Converts the frames of `video` to arrays of `size`. It caches FFmpeg's tables, so it is not thread-safe."""

    video: Video
    size: Size
    interpolation: str = "BICUBIC"

    @cached_property
    def _reformatter(self) -> Any:
        from av.video.reformatter import VideoReformatter

        return VideoReformatter()

    def _convert_pixels(self, av_frame: av.VideoFrame, pixel_format: str) -> np.ndarray:
        is_transposed, *is_mirrored = self.video.orientation
        options: dict[str, Any] = {"interpolation": self.interpolation, "threads": 1}
        if av_frame.color_trc in HDR_TRANSFERS:
            options |= {"dst_color_trc": 1, "dst_color_primaries": 1}
        if av_frame.colorspace == UNSPECIFIED_COLORSPACE and av_frame.height > MAX_SD_HEIGHT:
            options["src_colorspace"] = "ITU709"  # as players assume
        width, height = self.size[:: -1 if is_transposed else 1]
        pixels = self._reformatter.reformat(av_frame, width, height, pixel_format, **options).to_ndarray()
        pixels = cv2.transpose(pixels) if is_transposed else pixels
        for axis in np.flatnonzero(is_mirrored):
            pixels = cv2.flip(pixels, 1 - int(axis))
        return np.ascontiguousarray(pixels)

    def convert_frame(self, frame: Frame) -> np.ndarray:
        """Return uint8 RGB pixels, shape (height, width, 3)."""
        if self.video.background is None:
            return self._convert_pixels(frame.av_frame, "rgb24")
        layer, image = self.convert_to_rgba(frame), Image.new("RGB", self.size, parse_color(self.video.background))
        image.paste(layer, mask=layer)
        return np.array(image)

    def convert_to_rgba(self, frame: Frame) -> Image.Image:
        return Image.fromarray(self._convert_pixels(frame.av_frame, "rgba"))


def sample_frames(frames: Iterator[Frame], times_ms: Iterator[float]) -> Iterator[tuple[float, Frame]]:
    """Yield each of the ascending `times_ms` with the frame that is shown then, until either sequence ends."""
    frame = next(frames, None)
    for time_ms in times_ms:
        while frame and frame.end_ms <= time_ms:
            frame = next(frames, None)
        if frame is None:
            return
        yield time_ms, frame


def load_frames(video: Video, times_ms: list[float], size: Size) -> list[Image.Image]:
    """Return the frames that are shown at the ascending `times_ms`, as RGB images of `size`."""
    converter = FrameConverter(video, size)
    with closing(video.iterate_frames()) as frames:  # type: ignore[type-var]
        return [Image.fromarray(converter.convert_frame(frame)) for _, frame in sample_frames(frames, iter(times_ms))]


def load_still_image(path: Path, at_least: Size) -> Image.Image:
    """Return an image file as `load_image` does, or an early frame of a video, whose first frame is often blank."""
    if not is_video_file(path):
        return load_image(path, at_least)
    video = probe_video(path)
    return load_frames(video, [min(STILL_FRAME_MS, video.duration_ms / 2)], at_least)[0]


def _read_orientation(av_frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Decompose the display matrix, which maps (x, y) to (ax + cy, bx + dy)."""
    matrix = av_frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _find_background(video: Video) -> str | None:
    """Return the background that keeps the content of the first seconds visible, or None if they are opaque."""
    converter, times_ms = FrameConverter(video, (256, 256)), np.arange(0, video.duration_ms, BACKGROUND_INTERVAL_MS)
    samples = islice(sample_frames(video.iterate_frames(), iter(times_ms)), BACKGROUND_FRAME_COUNT)
    strip = np.concatenate([converter.convert_to_rgba(frame) for _, frame in samples])
    return select_background(Image.fromarray(strip)) if strip[..., 3].min() < 250 else None


@lru_cache(maxsize=256)
def _probe_file(path: Path, identity: tuple[str, int, int] | None) -> Video:
    if path.suffix.lower() in ANIMATION_SUFFIXES:
        with open_image(path) as image:  # FFmpeg ends a truncated animation without an error.
            image.seek((frame_count := getattr(image, "n_frames", 1)) - 1)
            image.load()
        if frame_count == 1:
            raise InputError(f"{path}: is a still image; pass it to predict_image")
    with open_container(path) as container:
        stream = _select_stream(container, path)
        width, height, pixel_ratio = stream.cctx.width, stream.cctx.height, float(stream.sample_aspect_ratio or 1)
        if width * height > MAX_FRAME_PIXELS:
            raise InputError(f"{path}: {width} × {height} is over the limit of 8192 × 4320 pixels; scale it down first")
        frame_rate = Fraction(float(stream.average_rate or stream.guessed_rate or 25)).limit_denominator(1001)
        declared_ms, max_ms = (container.duration or 0) / 1000, MAX_DURATION_HOURS * 3_600_000
        if declared_ms > max_ms or (span := _measure_span(container, stream, path))[0] > max_ms:
            raise InputError(f"{path}: is longer than the limit of {MAX_DURATION_HOURS} hours; split it first")
    av_frame = next((video := Video(path, (width, height), *span, frame_rate)).iterate_frames()).av_frame
    # As in browsers, non-square pixels are stretched, never compressed.
    size = round(av_frame.width * max(pixel_ratio, 1)), round(av_frame.height / min(pixel_ratio, 1))
    orientation = _read_orientation(av_frame)
    video = replace(video, size=(size[1], size[0]) if orientation[0] else size, orientation=orientation)
    has_alpha = av_frame.format.has_palette or any(component.is_alpha for component in av_frame.format.components)
    return replace(video, background=_find_background(video)) if has_alpha else video


def probe_video(path: str | Path, background: str | None = None) -> Video:
    """Return the geometry and duration of a video, after checking that the file is complete.

    `background` replaces the automatic choice of a color behind transparent pixels.
    """
    path = Path(path)
    video = _probe_file(path, get_file_identity(path) if path.is_file() else None)
    return replace(video, background=background) if background and video.background else video
