"""Evaluating, rendering and training on recordings of videos."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import fixpredict
from tests import factories, videos


@pytest.fixture(scope="module")
def video_study(tmp_path_factory):
    return videos.write_video_study(tmp_path_factory.mktemp("videos") / "study")


def test_evaluate_per_frame_scores(cli, video_study):
    time_ms, model = np.arange(0, 2000, 1000 / 6), fixpredict.load_model()
    for path in (video_study / "videos").iterdir():
        density = np.array([*map(model.predict_video(path).densities.get_density, time_ms)])
        for name, values in (("maps", density), ("reversed", density[::-1])):
            Path(name).mkdir(exist_ok=True)
            np.savez_compressed(f"{name}/{path.stem}.npz", time_ms=time_ms, density=values)
    sources = "--model", "gaze-video", "--maps", "maps", "--maps", "reversed", "--calibrated"
    result = cli("evaluate", video_study, *sources, "--region", "left=0,0,160,180@0-1", "--tables", "tables", "--json")
    gains = {name: row["ig"] for name, row in result.json["models"].items()}
    assert gains["human"] > gains["gaze-video"] > gains["reversed"] + 1 and gains["center"] == pytest.approx(0)
    assert gains["maps"] == pytest.approx(gains["gaze-video"], abs=1e-4)
    assert result.json["regions"]["left"]["human"]["seen_by"]["value"] == 0.5
    assert len(factories.read_rows("tables/likelihoods.csv")) == result.json["fixations"] == 4 * 6 * 8


def test_information_gain_matches_direct_computation(video_study):
    dataset, model = fixpredict.load_dataset(video_study), fixpredict.load_model()
    (stimulus,), evaluation = dataset.select_split("val"), fixpredict.evaluate_models(dataset, split="val")
    prediction, table = model.predict_video(stimulus.path), evaluation.to_table("likelihoods")
    for row in table[:8].itertuples():
        times_ms = [time for time in np.arange(12) * 1000 / 6 if row.onset_ms <= time < row.onset_ms + row.duration_ms]
        values = [prediction.compute_density(time_ms)[int(row.y), int(row.x)] * 320 * 180 for time_ms in times_ms]
        assert table["gaze-video_log_likelihood"][row.Index] == pytest.approx(np.log2(values).mean(), abs=1e-3)
    assert "1 video," in repr(evaluation) and "6 frames per second" in evaluation.format_html()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda table: table.drop(columns="onset_ms"), "add the columns onset_ms"),
        (lambda table: table.assign(onset_ms=table.onset_ms + 60_000 * (table.observer == "p2")), "observer p2"),
        (lambda table: table.assign(onset_ms=table.onset_ms / 1000), "milliseconds"),
    ],
)
def test_fixations_on_another_clock_are_error(video_study, edit, expected):
    table = edit(fixpredict.load_dataset(video_study).to_dataframe())
    with pytest.raises(fixpredict.InputError, match=expected):
        fixpredict.evaluate_models(fixpredict.load_dataset(video_study, table))


def test_mixed_dataset_scores_one_kind(cli, video_study):
    shutil.copytree(video_study / "videos", "study/videos")
    factories.write_disc_images(Path("study/images"), 2)
    rows = [list(row.values()) for row in factories.read_rows(video_study / "fixations.csv")[:48]]
    rows += [[f"00{index}.png", "p0", 50 + 9 * n, 40 + index, 300 * n, 200] for index in range(2) for n in range(4)]
    factories.write_rows("study/fixations.csv", [["image", "observer", "x", "y", "onset_ms", "duration_ms"], *rows])
    result = cli("evaluate", "study", "--model", "gaze-fast", "--only", "maps", "--json")
    assert result.json["images"] == 2 and "left out 1 video" in result.err
    assert cli("evaluate", "study", "--model", "gaze-video", "--json").json["fixations"] == 48


def test_render_recorded_fixation_timing(cli, video_study):
    path, fixations = video_study / "videos" / "clip 0.mp4", video_study / "fixations.csv"
    cli("render", path, "--fixations", fixations, "--style", "gray", "--out", "a.mp4")
    cli("render", path, "--fixations", fixations, "--observer", "p1", "--out", "b.mp4")
    maps, markers, source = (videos.read_video(name)[0].astype(float) for name in ("a.mp4", "b.mp4", path))
    for index in (3, 16):
        expected = 320 * videos.get_target_position(100 * index)[0]
        assert maps[index].sum((0, 2)).argmax() == pytest.approx(expected, abs=14)
        assert np.abs(markers - source)[index].sum((0, 2)).argmax() == pytest.approx(expected, abs=22)
    arguments = "--model", "gaze-video", "--region", "a=0,0,100,180@1.5-2", "--out", "a.html", "--json"
    recorded, predicted = cli("render", path, "--fixations", fixations, *arguments).lines
    assert recorded["regions"]["a"]["share"] == 0 and 0 < predicted["regions"]["a"]["share"] < 0.3


def test_training_learns_lag_and_marks_training_videos(cli):
    videos.write_video_study(Path("study"), lag_ms=700)
    cli("train", "study", "--set", "steps=80", "--set", "batch=4", "--set", "rate=0.05", "--out", "lab.safetensors")
    result = cli("evaluate", "study", "-m", "lab.safetensors", "-m", "gaze-video", "--split", "val", "--json").json
    assert result["models"]["lab.safetensors"]["ig"] > result["models"]["gaze-video"]["ig"] + 0.3
    assert "trained on 3 of these videos" in cli("evaluate", "study", "-m", "lab.safetensors", status=1).err
    assert "has only videos" in cli("train", "study", "--model", "mrcnn", status=1).error


def test_hevc_layout_loads(tmp_path):
    videos.write_video(tmp_path / "videos" / "Basketball Drive.avi", videos.create_moving_frames(1))
    with h5py.File(tmp_path / "video_database.mat", "w") as stored:
        stored["name"] = np.array([[ord(character)] for character in "BasketballDrive"], np.uint16)
        stored["video_database/video_names_list"] = np.array([[stored["name"].ref]], h5py.ref_dtype)
        rows = [[2, 1, 300, 200, 50, 60], [2, 1, 10, 250, 30, 40], [1, np.nan, 0, 90, 5, 5]]
        stored["video_database/fixdata"] = np.array(rows).T
    dataset = fixpredict.load_dataset(tmp_path)
    ((scanpath,),) = [stimulus.scanpaths for stimulus in dataset.select_split("train")]
    assert (dataset.name, scanpath.observer, scanpath.xy.tolist()) == ("hevc", "s02", [[30, 40], [50, 60]])
    assert (scanpath.onset_ms.tolist(), scanpath.duration_ms.tolist()) == ([10, 300], [250, 200])
