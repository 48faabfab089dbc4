"""The speed and memory of prediction on videos."""

import time
from pathlib import Path

import cv2
import numpy as np

import fixpredict
from benchmarks.measuring import format_target, measure_command, print_table
from tests import factories, videos

FRAME_RATE, SECONDS = 30, 20
FULL_HD, SMALL = (1920, 1080), (320, 180)
DENSITY_TARGET, OVERLAY_TARGET = 2, 1  # in multiples of real time


class _PanningFrames:
    """A pan over the example image with a moving target and grain, and a cut every 5 s. Frames are drawn on demand."""

    def __init__(self, size, frame_count):
        self.size, self.frame_count = size, frame_count
        scene = np.asarray(factories.create_portrait((2 * size[0], 2 * size[1])))
        self.scene = (scene + np.random.default_rng(0).integers(-8, 9, scene.shape)).clip(0, 255).astype(np.uint8)

    def __len__(self):
        return self.frame_count

    def __getitem__(self, index):
        if index >= self.frame_count:
            raise IndexError(index)
        shot, progress = divmod(index / (5 * FRAME_RATE), 1)
        center = np.multiply(self.size, (0.5 + progress, 0.6 + 0.7 * (shot % 2)))
        return videos.draw_target(cv2.getRectSubPix(self.scene, self.size, tuple(center)), (progress, 0.4))


def _write_clip(size, seconds):
    path = Path(f"clip-{size[0]}-{seconds}.mp4")
    return videos.write_video(path, _PanningFrames(size, seconds * FRAME_RATE), FRAME_RATE, audio="aac")


def benchmark_videos(_options):
    full_hd, short, long = _write_clip(FULL_HD, SECONDS), _write_clip(SMALL, 2), _write_clip(SMALL, 6 * SECONDS)
    measure_command("predict-saliency", short)  # fills the cache

    def measure_row(description, path, seconds, command, output, target=None):
        result = measure_command(command, path, "--out", output)
        speed = seconds / result.seconds
        cells = f"{result.seconds:.1f} s", f"{speed:.1f}×", f"{result.megabytes:.0f} MB"
        return description, f"`{command} --out {output}`", *cells, format_target(speed, target, "×", at_least=True)

    rows = [
        measure_row(f"1080p, {SECONDS} s", full_hd, SECONDS, "predict-saliency", "maps.npz", DENSITY_TARGET),
        measure_row(f"1080p, {SECONDS} s", full_hd, SECONDS, "predict-saliency", "heat.mp4", OVERLAY_TARGET),
        measure_row(f"1080p, {SECONDS} s", full_hd, SECONDS, "predict-scanpath", "gaze.mp4", OVERLAY_TARGET),
        measure_row("180p, 2 s", short, 2, "predict-saliency", "heat.mp4"),
        measure_row(f"180p, {6 * SECONDS} s", long, 6 * SECONDS, "predict-saliency", "heat.mp4"),
    ]
    start = time.perf_counter()
    fixpredict.load_model().predict_video(full_hd)
    seconds = time.perf_counter() - start
    rows.append((f"1080p, {SECONDS} s", "`predict_video`", f"{seconds:.1f} s", f"{SECONDS / seconds:.1f}×", "", ""))
    print_table(f"Videos at {FRAME_RATE} frames a second", ["Video", "Call", "Time", "Speed", "Peak", "Target"], rows)
