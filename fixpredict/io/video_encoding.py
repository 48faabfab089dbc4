"""Writes videos that browsers play, with the sound of their source."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import cv2
import numpy as np

from fixpredict.core.density import Size, limit_image_size
from fixpredict.errors import InputError
from fixpredict.io.images import SOFTWARE
from fixpredict.io.video import Video, open_container

MAX_OUTPUT_PIXELS = 1920 * 1080
TIME_BASE = Fraction(1, 90_000)
SAMPLE_RATE, AUDIO_BIT_RATE = 48_000, 160_000
BT601, BT709, LIMITED_RANGE = 6, 1, 1  # as numbered by FFmpeg
# The video codec, its options and the audio codec, by suffix.
CODECS = {
    "mp4": (
        "libx264",
        {"preset": "ultrafast", "crf": "23", "x264-params": "deblock=1"},
        "aac",
    ),
    "webm": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "row-mt": "1", "crf": "32", "b": "0"}, "libopus"),
}

type TimedPixels = tuple[float, float, np.ndarray]  # a frame's start and end in ms, and the result of `convert_to_yuv`


def get_output_size(size: Size, max_pixels: int = MAX_OUTPUT_PIXELS) -> Size:
    """Return `size` within `max_pixels`, with the even sides that 4:2:0 chroma needs."""
    width, height = limit_image_size(size, max_pixels)
    return width + width % 2, height + height % 2


def convert_to_yuv(pixels: np.ndarray) -> np.ndarray:
    """Convert RGB pixels to planar 4:2:0 YUV, with the BT.601 matrix and limited range."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)


def _iterate_sound(source: Video, end_ms: float) -> Iterator[av.AudioFrame]:
    """Yield the main sound track of `source` until `end_ms`, as stereo on the clock of its frames."""
    with open_container(source.path) as container:
        if (stream := container.streams.best("audio")) is None:
            return
        if stream.cctx is None:
            raise InputError(f"{source.path}: its sound cannot be decoded; export it with AAC sound, or without any")
        resampler, position = av.AudioResampler("fltp", "stereo", SAMPLE_RATE), 0
        for decoded in container.decode(stream):
            for block in resampler.resample(decoded):  # type: ignore[arg-type]
                start = position if block.time is None else round((block.time - source.start_ms / 1000) * SAMPLE_RATE)
                if start >= end_ms * SAMPLE_RATE / 1000:
                    return
                if start + block.samples / 2 > position:  # Earlier sound precedes the first frame.
                    block.time_base, block.pts = Fraction(1, SAMPLE_RATE), max(start, position)
                    position = max(start, position) + block.samples
                    yield block


def encode_video(
    output: BinaryIO | Path,
    suffix: str,
    frames: Iterable[TimedPixels],
    size: Size,
    source: Video,
    end_ms: float,
    thread_count: int,
) -> None:
    """Encode `frames` of `size` with the sound of `source`. None of its metadata is copied."""
    video_codec, options, audio_codec = CODECS[suffix]
    is_path = isinstance(output, Path)
    container_options = {"movflags": "faststart"} if suffix == "mp4" and is_path else {}
    target: Any = f"file:{output}" if is_path else output
    with (
        av.open(target, "w", suffix, container_options=container_options) as container,
        closing(_iterate_sound(source, end_ms)) as sound,  # type: ignore[type-var]
    ):
        container.metadata["comment"] = SOFTWARE
        stream: Any = container.add_stream(video_codec, source.frame_rate, options)
        context, durations = stream.cctx, deque[int]()
        context.width, context.height, context.time_base, context.thread_count = *size, TIME_BASE, thread_count
        context.thread_type, context.max_b_frames = "FRAME", 0  # Without reordering, packets match `durations`.
        context.colorspace, context.color_range = BT601, LIMITED_RANGE
        context.color_primaries = context.color_trc = BT709
        block, audio = next(sound, None), None
        if block:
            audio = container.add_stream(audio_codec, SAMPLE_RATE, layout="stereo", bit_rate=AUDIO_BIT_RATE)

        def mux_frame(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.popleft()
                container.mux(packet)

        for start_ms, frame_end_ms, pixels in frames:
            frame = av.VideoFrame.from_numpy_buffer(pixels, "yuv420p")
            frame.time_base, frame.pts = TIME_BASE, round(start_ms / 1000 / TIME_BASE)
            durations.append(round(frame_end_ms / 1000 / TIME_BASE) - frame.pts)
            mux_frame(frame)
            while audio and block and 1000 * (block.time or 0) < frame_end_ms:
                container.mux(audio.encode(block))  # type: ignore[arg-type]
                block = next(sound, None)
        mux_frame(None)
        if audio:
            container.mux(audio.encode(None))
