"""Predictions on videos: densities, scanpaths, AOIs, batches and the report."""

import json
import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fixpredict
from fixpredict.core.density import normalize_map
from fixpredict.core.density_sequence import STEP_MS, DensitySequence
from fixpredict.core.timed_aoi import resolve_timed_aois
from fixpredict.inference.aoi_timelines import compute_density_timeline
from fixpredict.io.aois import to_aoi_set
from fixpredict.metrics.aoi import compute_aoi_statistics
from fixpredict.sampling import video_scanpaths
from tests import factories, videos

TRACKING_BOX = {
    "keyframes": [
        {"time_s": 0, "box": ["0%", "10%", "30%", "40%"]},
        {"time_s": 3, "box": ["70%", "10%", "30%", "40%"]},
    ]
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return videos.write_video(tmp_path_factory.mktemp("video") / "clip.mp4", videos.create_moving_frames())


@pytest.fixture(scope="module")
def prediction(clip):
    return fixpredict.load_model().predict_video(clip)


def find_peak(density):
    return (np.array(np.unravel_index(density.argmax(), density.shape)[::-1]) + 0.5) / density.shape[::-1]


def test_densities_follow_target_and_match_api(cli, clip, prediction):
    record = cli("predict-saliency", clip, "--out", "maps.npz", "--json").json
    with np.load("maps.npz") as stored:
        time_ms, density = stored["time_ms"], stored["density"]
    assert (record["model"], record["frames"], record["duration_ms"], record["cuts_ms"]) == ("gaze-video", 30, 3000, [])
    assert time_ms.tolist() == [*range(0, 3000, 100)] and (density.shape, density.dtype) == ((30, 54, 96), np.float32)
    assert density.sum((1, 2)) == pytest.approx(1, abs=1e-5) and np.array_equal(density, prediction.density)
    for index in range(8, 30):
        assert find_peak(density[index]) == pytest.approx(videos.get_target_position(time_ms[index]), abs=0.12)
    assert np.array_equal(
        pickle.loads(pickle.dumps(prediction)).compute_density(1000), prediction.compute_density(1000)
    )


def test_density_does_not_depend_on_later_frames(tmp_path):
    first = videos.create_moving_frames(2)
    second = first[:10] + [videos.create_texture(seed) for seed in range(10)]
    paths = [videos.write_video(tmp_path / f"{index}.png", frames) for index, frames in enumerate((first, second))]
    densities = [fixpredict.load_model().predict_video(path).density for path in paths]
    assert np.array_equal(densities[0][:10], densities[1][:10]) and not np.allclose(densities[0][15], densities[1][15])


def test_gaze_lags_behind_cut_and_is_more_central_after_it(tmp_path):
    before = videos.draw_target(videos.create_texture(0), (0.85, 0.75))
    after = videos.draw_target(255 - videos.create_texture(1), (0.15, 0.25))
    result = fixpredict.load_model().predict_video(videos.write_video(tmp_path / "a.mp4", [before] * 15 + [after] * 40))
    aois = {"old": ["70%", "50%", "30%", "50%"], "new": [0, 0, "30%", "50%"], "center": ["35%", "30%", "30%", "40%"]}
    timelines = result.compute_aoi_timelines(aois)
    old, new, center = (np.interp([1600, 2100, 5000], item.time_ms, item.share) for item in timelines.values())
    assert result.cuts_ms == [1500]
    assert old[0] > 5 * new[0] and new[2] > 5 * old[2] and center[1] > 1.5 * center[2]


def test_logo_over_pan_is_not_treated_as_moving():
    from fixpredict.models.video.features import FEATURE_NAMES, iterate_features
    from fixpredict.models.video.steps import Step

    scene = np.random.default_rng(0).integers(0, 255, (27, 96), np.uint8).repeat(6, 0).repeat(6, 1)
    frames = [scene[:, 5 * index : 5 * index + 288].copy() for index in range(6)]
    for index, frame in enumerate(frames):
        frame[12:48, 210:276] = scene[:36, :66]
        frame[100:136, 20 + 4 * index : 56 + 4 * index] = scene[60:96, :36]
    steps = [Step(index * STEP_MS, 0, normalize_map(np.ones((54, 96))), frame) for index, frame in enumerate(frames)]
    motion = list(iterate_features(steps))[-1][0][FEATURE_NAMES.index("motion")]
    assert motion[10, 81] < 0.2 * motion[39, 19]


def test_memory_does_not_grow_with_length():
    tracemalloc.start()
    sequence = DensitySequence((96, 54), (np.full((54, 96), index, np.float32) for index in range(4000)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 12e6 and sequence.get_density(3000.25 * STEP_MS)[0, 0] == 3000.25


@pytest.mark.parametrize("chunk_step_count", [5, 240])
def test_sampled_fixations_follow_changing_density(monkeypatch, chunk_step_count):
    monkeypatch.setattr(video_scanpaths, "CHUNK_STEP_COUNT", chunk_step_count)
    early, late = np.zeros((2, 18, 32), np.float32)
    early[3, 2], early[15, 29], late[3, 2], late[15, 29] = 0.9, 0.1, 0.3, 0.7
    sequence = DensitySequence((32, 18), [early] * 16 + [late] * 17)
    chunks = video_scanpaths.iterate_scanpath_chunks(sequence, (320, 180), 4000, 2000, 1, np.random.default_rng(0))
    scanpaths = video_scanpaths.join_scanpath_chunks(chunks)
    x, midpoints = np.concatenate([[item.x, item.onset_ms + item.duration_ms / 2] for item in scanpaths], axis=1)
    assert (x[midpoints < 1800] < 160).mean() == pytest.approx(0.9, abs=0.02)
    assert (x[(midpoints > 2000) & (midpoints < 2500)] < 160).mean() == pytest.approx(0.3, abs=0.03)
    for item in scanpaths[:50]:
        ends = item.onset_ms + item.duration_ms
        assert (item.onset_ms[1:] > ends[:-1]).all() and 3950 <= ends[-1] <= 4000.001


def test_fixation_onset_after_target_appearance():
    early, late = np.zeros((2, 18, 32), np.float32)
    early[3, 2], late[3, 2], late[15, 29] = 1, 0.2, 0.8
    sequence = DensitySequence((32, 18), [early] * 8 + [late] * 9)
    (scanpaths,) = video_scanpaths.iterate_scanpath_chunks(sequence, (320, 180), 2000, 500, 1, np.random.default_rng(0))
    assert np.concatenate([item.onset_ms[item.x > 160] for item in scanpaths]).min() == 1000


def test_region_after_end_is_left_out_with_warning(cli, clip):
    regions = "--region", "a=0,0,90,90", "--region", "b=0,0,90,90@2-"
    result = cli("predict-saliency", clip, *regions, "--seconds", 1, "--json")
    assert list(result.json["regions"]) == ["a"] and "region b has no figures" in result.err


def test_empty_video_does_not_end_batch(cli, clip):
    Path("in").mkdir()
    Path("in/a.mp4").touch()
    Path("in/b.mp4").symlink_to(clip)
    result = cli("predict-saliency", "in", "--json", status=1)
    assert "a.mp4: truncated" in result.error and result.json["image"] == "b.mp4"


def test_scanpaths_have_onsets_and_follow_target(cli, clip):
    cli("predict-scanpath", clip, "--observers", 3, "--out", "a.csv")
    cli("predict-scanpath", clip, "--observers", 3, "--out", "b.csv")
    rows = factories.read_rows("a.csv")
    assert rows == factories.read_rows("b.csv") and {row["observer"] for row in rows} == {"sim01", "sim02", "sim03"}
    fixations = cli("predict-scanpath", clip, "--json").json["scanpaths"][0]["fixations"]
    assert fixations[0]["onset_ms"] == 0 and fixations[-1]["onset_ms"] > 2500
    for fixation in fixations[2:]:
        assert fixation["x"] / 320 == pytest.approx(videos.get_target_position(fixation["onset_ms"])[0], abs=0.12)


@given(st.floats(0, 200), st.floats(0, 100), st.floats(0.7, 120), st.floats(0.7, 80), st.floats(0, 0.9))
def test_share_of_uniform_density_is_area(x, y, width, height, start_s):
    aois = to_aoi_set({"a": {"box": [x, y, width, height], "start_s": start_s}})
    aoi = replace(aois.shared[0], end_ms=1000)
    timeline = compute_density_timeline(DensitySequence((16, 9), [np.full((9, 16), 1 / 144)]), aoi, videos.SIZE)
    assert timeline.share == pytest.approx(width * height / (320 * 180), rel=1e-4)
    assert timeline.weight.sum() == pytest.approx(1000 - 1000 * start_s)


def test_statistics_use_shape_at_time_of_fixation():
    keyframes = [{"time_s": 1, "box": [0, 0, 20, 20]}, {"time_ms": 3000, "box": [200, 0, 20, 20]}]
    (aoi,) = resolve_timed_aois(to_aoi_set({"car": {"keyframes": keyframes}}), "a.mp4", videos.SIZE, 5000)
    xy = np.array([[10, 10], [10, 10], [110, 10], [210, 10]])
    onsets, durations = np.array([0, 1500, 1900, 3100]), np.array([1100, 200, 200, 500])
    values = compute_aoi_statistics([fixpredict.Scanpath(xy, durations, onset_ms=onsets)], aoi, videos.SIZE)
    expected = {"hit": 1, "first_look_ms": 1000, "dwell_ms": 300, "fixation_count": 2, "share": 0.6, "revisit_count": 1}
    assert {key: value[0] for key, value in values.items()} == expected


def test_timed_and_keyframed_regions(cli, clip, prediction):
    Path("regions.json").write_text(json.dumps({"clip.mp4": {"target": TRACKING_BOX}}))
    regions = [
        "--region",
        "regions.json",
        "--region",
        "early=70%,10%,30%,40%@0-1",
        "--region",
        "late=70%,10%,30%,40%@2.5-",
    ]
    record = cli("predict-saliency", clip, *regions, "--json").json
    shares = {name: row["share"] for name, row in record["regions"].items()}
    assert shares["target"] > 0.5 and shares["late"] > 0.5 and shares["early"] < 0.05
    assert record["region_spans_ms"] == {"early": [0, 1000], "late": [2500, 3000], "target": [0, 3000]}
    assert np.mean(record["region_timelines"]["late"]["share"]) == pytest.approx(shares["late"], abs=1e-4)
    expected = np.mean([prediction.compute_density(time_ms)[18:90, 224:].sum() for time_ms in range(2510, 3000, 20)])
    assert shares["late"] == pytest.approx(expected, abs=0.01)
    metrics = cli("predict-scanpath", clip, *regions, "--json").json["regions"]
    assert metrics["late"]["first_look_ms"] >= 2500 and metrics["late"]["dwell_ms"] <= 500
    assert metrics["target"]["seen_by"] > 0.9 and metrics["early"]["seen_by"] < 0.15
    assert "early.share" in cli("predict-saliency", clip, *regions, "--fail-under", "early.share=0.2", status=3).err


@pytest.mark.parametrize(
    ("region", "expected"),
    [
        ({"box": [0, 0, 9, 9], "start": 1}, "start_s"),
        ({"box": [0, 0, 9, 9], "start_s": 2, "end_s": 1}, "start < end"),
        ({"keyframes": [{"t": 0, "box": [0, 0, 9, 9]}]}, "time_s"),
        ({"keyframes": [{"time_s": 1, "box": [0, 0, 9, 9]}] * 2}, "distinct"),
        ({"keyframes": []}, "empty"),
        ([400, 0, 9, 9], "covers none"),
    ],
)
def test_invalid_region_is_error(prediction, region, expected):
    with pytest.raises(fixpredict.InputError, match=expected):
        prediction.compute_aoi_shares({"logo": region})


def test_mismatched_kinds_are_errors(cli, clip, photo):
    assert "write it as .npz" in cli("predict-saliency", clip, "--out", "a.npy", status=2).error
    assert "write it as .png" in cli("predict-saliency", photo, "--out", "a.mp4", status=2).error
    assert "has times" in cli("predict-saliency", photo, "-m", "center", "--region", "a=0,0,9,9@1-2", status=1).error
    assert "also an input" in cli("predict-saliency", clip, "--out", clip, "--force", status=2).error


def test_directory_of_images_and_videos_resumes_and_skips_own_outputs(cli, photo):
    videos.write_video(Path("in/a.mp4"), videos.create_moving_frames(1))
    videos.write_video(Path("in/b.gif"), videos.create_moving_frames(1))
    photo.rename("in/c.png")
    arguments = "predict-saliency", "in", "--out", "in/out/", "--model", "gaze-fast", "--skip-existing"
    cli(*arguments)
    assert "3 skipped" in cli(*arguments).err
    cli(*arguments, "--format", "npy")
    assert factories.list_files("in/out") == ["a.mp4", "a.npz", "b.mp4", "b.npz", "c.npy", "c.png"]


def test_documented_example_runs(cli, clip):
    Path("ad.mp4").symlink_to(clip)
    variables, page = {"fixpredict": fixpredict}, (Path(__file__).parents[1] / "docs" / "video.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], variables)
    assert len(variables["density"]) == len(videos.read_video("heat.mp4")[0]) == 30
    assert 1000 <= variables["first_look_ms"] < 2500


def test_report_has_timeline_cuts_and_first_look(cli):
    frames = [videos.create_texture(0)] * 10 + [videos.draw_target(255 - videos.create_texture(1), (0.5, 0.5))] * 10
    videos.write_video(Path("<b>.mp4"), frames)
    record = cli("render", "<b>.mp4", "--region", "<logo>=40%,30%,20%,40%@1-2", "--out", "a.html", "--json").json
    page, first_look_ms = Path("a.html").read_text("utf-8"), record["regions"]["<logo>"]["first_look_ms"]
    assert "Cuts at 1.0 s." in page and f"typically first at {first_look_ms / 1000:.1f} s" in page
    assert "<logo>" not in page and "data:video/mp4;base64," in page and page.count("<polygon") == 1
