"""Reading and writing video files."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from fixpredict import InputError
from fixpredict.io import video as video_io
from fixpredict.io.video import load_frames, probe_video
from fixpredict.models.video.cuts import detect_cuts
from tests import factories, videos

FRAMES = [videos.draw_target(videos.create_texture(0), videos.get_target_position(100 * n)) for n in range(20)]
CONTAINERS = {
    "a.mp4": {},
    "faststart.MP4": {"options": {"movflags": "faststart"}, "audio": "aac"},
    "a.mov": {"audio": "pcm_s16le"},
    "a.webm": {"audio": "libopus"},
    "a.mkv": {},
    "a.avi": {},
    "a.gif": {},
    "a.webp": {},
    "a.png": {},
}


def compute_error(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_gives_frames_and_times(tmp_path, name):
    video = probe_video(videos.write_video(tmp_path / name, FRAMES, **CONTAINERS[name]))
    assert (video.size, video.duration_ms, video.background) == (videos.SIZE, pytest.approx(2000, abs=1), None)
    assert [frame.time_ms for frame in video.iterate_frames()] == pytest.approx(range(0, 2000, 100), abs=1)
    errors = [compute_error(load_frames(video, [1250], video.size)[0], frame) for frame in FRAMES[11:14]]
    assert np.argmin(errors) == 1 and errors[1] < 8


@pytest.mark.parametrize("name", CONTAINERS)
def test_truncated_file_is_error_and_leaves_no_output(cli, tmp_path, name):
    content = videos.write_video(tmp_path / name, FRAMES, **CONTAINERS[name]).read_bytes()
    for fraction in (0.4, 0.8):
        Path(name).write_bytes(content[: int(fraction * len(content))])
        error = cli("predict-saliency", name, "--out", "heat.mp4", "--model", "center", status=1).error
        assert name in error and ("truncated" in error or "damaged" in error)
        assert factories.list_files(tmp_path) == [name]


def test_avi_with_reordered_frames_has_regular_times(tmp_path, monkeypatch):
    monkeypatch.setitem(videos.CODECS, ".avi", "libx264")
    video = probe_video(videos.write_video(tmp_path / "a.avi", FRAMES))
    assert [frame.time_ms for frame in video.iterate_frames()] == pytest.approx(range(0, 2000, 100))


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_display_matrix_is_applied(tmp_path, quarter_turns, is_mirrored):
    video = probe_video(videos.write_video(tmp_path / "a.mp4", FRAMES[:2], rotation=(90 * quarter_turns, is_mirrored)))
    expected = np.rot90(FRAMES[0], quarter_turns)[:, :: -1 if is_mirrored else 1]
    assert video.size == expected.shape[1::-1] and compute_error(load_frames(video, [0], video.size)[0], expected) < 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_non_square_pixels_are_stretched(tmp_path, name):
    path = videos.write_video(tmp_path / name, [frame[:, ::2].copy() for frame in FRAMES], pixel_ratio=Fraction(2))
    assert probe_video(path).size == videos.SIZE


def test_transparent_animation_is_shown_on_contrasting_background(tmp_path):
    frames = np.zeros((3, 90, 160, 4), np.uint8)
    frames[1, 30:60, 20:80] = frames[2, 30:60, 40:100] = 255
    video = probe_video(videos.write_video(tmp_path / "a.png", frames, rate=1))
    pixels = np.asarray(load_frames(video, [1500], video.size)[0])
    assert video.background == "black" and (pixels[45, 50].min(), pixels[5, 5].max()) == (255, 0)


def test_other_files_are_refused(tmp_path, monkeypatch):
    path = videos.write_video(tmp_path / "a.mp4", FRAMES)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        probe_video(tmp_path / "list.mp4")
    with pytest.raises(InputError, match="no such file"):
        probe_video(tmp_path / "absent.mp4")
    monkeypatch.setattr(video_io, "MAX_DURATION_HOURS", 1 / 3600)
    with pytest.raises(InputError, match="longer than the limit"):
        probe_video(path)


@pytest.mark.parametrize(("source", "audio", "target"), [("a.mov", "pcm_s16le", "b.mp4"), ("a.mp4", "aac", "b.webm")])
def test_overlay_keeps_sound_and_variable_frame_times(cli, source, audio, target):
    times_ms = np.cumsum([0, *[40, 40, 200] * 6, 40])
    videos.write_video(Path(source), FRAMES, times_ms=times_ms, audio=audio, rotation=(90,))
    cli("predict-saliency", source, "--out", target, "--model", "center")
    frames, output_times_ms = videos.read_video(target)
    assert frames.shape == (20, 320, 180, 3) and output_times_ms == pytest.approx(times_ms, abs=8)
    with av.open(target) as container:
        codecs = [stream.cctx.name for stream in container.streams]
        assert container.streams.video[0].cctx.pix_fmt == "yuv420p"
        sound = np.concatenate([block.to_ndarray()[0] for block in container.decode(audio=0)])
    assert codecs == {"b.mp4": ["h264", "aac"], "b.webm": ["vp9", "opus"]}[target]
    assert len(sound) / 48 == pytest.approx(1820, abs=110)
    assert np.abs(np.fft.rfft(sound[:48000])).argmax() == 440
    content = Path(target).read_bytes()
    assert target == "b.webm" or content.index(b"moov") < content.index(b"mdat")


def test_overlay_keeps_colors_and_repeats_long_frames(cli):
    frame = np.full((91, 161, 3), (200, 40, 90), np.uint8)
    videos.write_video(Path("a.png"), [frame, frame[..., ::-1].copy()], rate=1)
    cli("predict-scanpath", "a.png", "--out", "b.mp4", "--model", "center")
    frames, times_ms = videos.read_video("b.mp4")
    assert frames.shape[1:3] == (92, 162) and times_ms == pytest.approx(range(0, 2000, 100))
    assert frames[[9, 10], 2, 2].ravel() == pytest.approx([200, 40, 90, 90, 40, 200], abs=4)


def test_cuts_are_found_and_pans_flashes_and_fades_are_not(tmp_path):
    first, second, third = (2 * (videos.create_texture(seed) - 50) for seed in range(3))
    pan = [np.roll(second, 14 * index, 1) for index in range(10)]
    fade = [(third * gain).astype(np.uint8) for gain in np.linspace(1, 0, 15)]
    frames = [first] * 5 + [first + 40] + [first] * 9 + [second] * 10 + pan + [third] * 10 + fade
    video = probe_video(videos.write_video(tmp_path / "a.mp4", frames, rate=25))
    assert detect_cuts(video, video.duration_ms, 1) == [600, 1400]
