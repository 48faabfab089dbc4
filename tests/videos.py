"""Synthetic videos."""

from fractions import Fraction
from itertools import product

import av
import cv2
import numpy as np
from PIL import Image

from tests.factories import write_rows

SIZE = (320, 180)
CODECS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "libx264", ".webm": "libvpx-vp9", ".avi": "mpeg4"}
CODEC_OPTIONS = {"libx264": {"preset": "veryfast"}, "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"}}


def create_texture(seed, size=SIZE):
    noise = np.random.default_rng(seed).integers(70, 150, (9, 16, 3), np.uint8)
    return cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)


def draw_target(background, xy):
    """Return a copy of `background` with a ringed disc at `xy`, in fractions of its size."""
    pixels = background.copy()
    center, radius = np.multiply(xy, pixels.shape[1::-1]).round().astype(int).tolist(), min(pixels.shape[:2]) // 12
    for fraction, color in ((1, (255, 255, 255)), (0.7, (230, 20, 20)), (0.3, (0, 0, 0))):
        cv2.circle(pixels, center, round(fraction * radius), color, -1, cv2.LINE_AA)
    return pixels


def get_target_position(time_ms):
    """The target of `create_moving_frames` crosses the frame in 3 s."""
    return 0.15 + 0.7 * min(time_ms, 3000) / 3000, 0.3


def create_moving_frames(seconds=3, rate=10, size=SIZE):
    background = np.full((size[1], size[0], 3), 120, np.uint8)
    return [draw_target(background, get_target_position(1000 * index / rate)) for index in range(round(seconds * rate))]


def write_video(path, frames, rate=10, times_ms=None, audio=None, rotation=None, pixel_ratio=None, options=None):
    """Write RGB `frames`. `audio` is the codec of a 440 Hz tone, and `rotation` the arguments of a display matrix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times_ms = np.arange(len(frames)) * 1000 / rate if times_ms is None else np.array(times_ms)
    if path.suffix in (".gif", ".webp", ".png"):
        first, *others = map(Image.fromarray, frames)
        durations = np.diff(times_ms, append=times_ms[-1] + 1000 / rate).round().astype(int).tolist()
        first.save(path, save_all=True, append_images=others, duration=durations, loop=0, **(options or {}))
        return path
    with av.open(str(path), "w", container_options=options or {}) as container:
        time_base, codec = Fraction(1, rate if path.suffix == ".avi" else 1000), CODECS[path.suffix.lower()]
        stream = container.add_stream(codec, rate, CODEC_OPTIONS.get(codec))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.time_base = time_base
        if pixel_ratio:
            stream.cctx.sample_aspect_ratio = pixel_ratio
        if rotation:
            stream.set_display_rotation(*rotation)
        sound = container.add_stream(audio, 48000, layout="mono") if audio else None
        for pixels, time_ms in zip(frames, times_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.time_base, frame.pts = time_base, round(time_ms / 1000 / time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            tone = 9000 * np.sin(2 * np.pi * 440 * np.arange(round(48 * times_ms[-1] + 48000 / rate)) / 48000)
            for start in range(0, len(tone), 4800):
                block = av.AudioFrame.from_ndarray(tone[None, start : start + 4800].astype(np.int16), layout="mono")
                block.sample_rate, block.pts = 48000, start
                container.mux(sound.encode(block))
            container.mux(sound.encode())
    return path


def read_video(path):
    """Return the RGB frames of a file as it is stored, and their times in ms."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.array([frame.to_ndarray(format="rgb24") for frame in frames]), [1000 * frame.time for frame in frames]


def write_video_study(directory, video_count=4, observer_count=6, lag_ms=0):
    """Write videos of a moving target, and observers who follow it. The last video is the val split."""
    rng, rows = np.random.default_rng(0), [["video", "observer", "x", "y", "onset_ms", "duration_ms"]]
    for index in range(video_count):
        name, is_mirrored, background = f"clip {index}.mp4", index % 2, create_texture(index)

        def get_position(time_ms, is_mirrored=is_mirrored, y=0.25 + 0.15 * index):
            return abs(is_mirrored - get_target_position(time_ms)[0]), y

        write_video(directory / "videos" / name, [draw_target(background, get_position(100 * n)) for n in range(20)])
        for observer, onset_ms in product(range(observer_count), range(0, 2000, 250)):
            x, y = np.multiply(get_position(max(0, onset_ms + 110 - lag_ms)), SIZE) + rng.normal(0, 3, 2)
            rows.append([name, f"p{observer}", round(x, 1), round(y, 1), onset_ms, 220])
    write_rows(directory / "fixations.csv", rows)
    splits = [[f"clip {index}", "train" if index < video_count - 1 else "val"] for index in range(video_count)]
    write_rows(directory / "splits.csv", [["video", "split"], *splits])
    return directory
