"""Batches: names, failures, resumption and shards."""

import io
import json
import ntpath
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fixpredict
from fixpredict.inference.model import Model
from fixpredict.inference.writers import lock_output
from fixpredict.io.inputs import get_relative_names
from tests import factories
from tests.factories import COMMAND, list_files, read_rows

CENTER = ("--model", "center")
DIRECTORY_OUTPUT = ("--out", "out/", "--format", "json")
SHARED_OUTPUTS = [("--out", "out/all.csv"), ("--out", "out/all.json")]


def read_outputs(directory="out"):
    return {name: Path(directory, name).read_bytes() for name in list_files(directory)}


def test_unreadable_input_is_reported_and_skipped(cli):
    factories.write_disc_images("in", 2)
    Path("in/000b.jpg").write_bytes(b"\xff\xd8 truncated")
    outcome = cli("predict-saliency", "in", *CENTER, "--out", "out/", status=1)
    assert "000b.jpg" in outcome.error and "2 inputs done, 0 skipped, 1 failed" in outcome.err
    assert list_files("out") == ["000.png", "001.png"]


def test_internal_error_is_reported_as_itself(cli, photo, monkeypatch):
    monkeypatch.setattr(Model, "predict_image", lambda *_, **__: {}["missing"])
    error = cli("predict-saliency", photo, *CENTER, status=1).error
    assert "KeyError: 'missing'" in error and "test_batches.py" in error and "PNG" not in error


def test_unsupported_files_are_counted(cli):
    factories.write_disc_images("in", 1)
    for name in ("a.eps", "b.psd"):
        Path("in", name).write_text("unsupported")
    assert "2 files" in cli("predict-saliency", "in", *CENTER).err


def test_library_call_returns_results_and_prints_nothing(tmp_path, capsys):
    images = factories.write_disc_images(tmp_path / "in", 2)
    results = fixpredict.predict_files(images, "center", aois=["left=0,0,50%,100%"], output_path=tmp_path / "out")
    assert [(result.name, result.status) for result in results] == [("000.png", "done"), ("001.png", "done")]
    assert results[0].output_path == tmp_path / "out/000.png" and results[0].output_path.exists()
    assert results[0].record["regions"]["left"]["share"] == pytest.approx(0.5, abs=0.02)
    assert capsys.readouterr().out == ""


def test_json_records_version_checkpoint_and_settings(cli, photo):
    record = cli("predict-scanpath", photo, "-m", "gaze-fast", "--observers", 2, "--temperature", 0.5, "--json").json
    assert record["version"] == fixpredict.__version__ and len(record["checkpoint_hash"]) >= 16
    assert record["settings"].items() >= {"observer_count": 2, "temperature": 0.5, "seed": 0}.items()


def test_outputs_report_tiling(cli):
    factories.create_portrait((200, 1600)).save("page.png")
    outcome = cli("predict-saliency", "page.png", *CENTER, "--json", "--out", "out.csv")
    assert outcome.json["screens"] == int(read_rows("out.csv")[0]["screens"]) > 1 and "tiled" in outcome.err
    assert "screens" not in cli("predict-saliency", "page.png", *CENTER, "--json", "--viewport", "none").json


@pytest.mark.parametrize("command", ["predict-saliency", "predict-scanpath"])
def test_resumed_csv_gains_columns_for_tiled_image(cli, command):
    factories.write_disc_images("in", 1)
    arguments = (command, "in", *CENTER, "--out", "out.csv", "--skip-existing")
    cli(*arguments)
    previous_rows = read_rows("out.csv")
    factories.create_portrait((100, 800)).save("in/page.png")
    cli(*arguments)
    rows = read_rows("out.csv")
    assert rows[: len(previous_rows)] == [row | {"viewport": "", "screens": ""} for row in previous_rows]
    assert "screens" not in previous_rows[0] and rows[-1]["viewport"] == "desktop"


def test_skip_existing_extends_report(cli):
    factories.write_disc_images("in", 2, (64, 48))
    cli("predict-saliency", "in", *CENTER, "--out", "expected.html")
    for name in ("000.png", "001.png"):
        cli("predict-saliency", f"in/{name}", *CENTER, "--out", "report.html", "--skip-existing")
    assert Path("report.html").read_bytes() == Path("expected.html").read_bytes()


@pytest.mark.parametrize("suffix", ["png", "gif", "csv", "html"])
def test_empty_scanpath_is_written(cli, photo, suffix):
    outcome = cli("predict-scanpath", photo, "-m", "gaze-fast", "--seconds", 0.2, "--json", "--out", f"out.{suffix}")
    assert outcome.json["scanpaths"][0]["fixations"] == [] and Path(f"out.{suffix}").stat().st_size


def test_figures_are_drawn_on_reported_background(cli):
    image = Image.new("RGBA", (400, 300))
    image.paste("white", (150, 120, 250, 180))
    image.save("logo.png")
    for options in ((), ("--background", "#204060")):
        outcome = cli("predict-scanpath", "logo.png", *CENTER, "--json", "--out", "out.png", *options)
        background = outcome.json["background"]
        assert background in outcome.err
        assert Image.open("out.png").getpixel((0, 0)) == Image.new("RGB", (1, 1), background).getpixel((0, 0))
        assert Image.open("out.png").getpixel((0, 0)) != (255, 255, 255)


def test_outputs_show_aoi_intervals(cli, photo):
    command = ("predict-scanpath", photo, "-m", "gaze-fast", "--fixations", 2, "--region", "a=0,0,40%,40%")
    metrics = cli(*command, "--json").json["regions"]["a"]
    low, high = metrics["seen_by_interval"]
    assert low <= metrics["seen_by"] <= high and low < high
    interval = f"({low:.0%} to {high:.0%})"
    assert interval in cli(*command, "--out", "report.html").out and interval in Path("report.html").read_text()


def test_table_has_one_header_and_aligned_rows(cli):
    images = factories.write_disc_images("in", 2)
    (images / "001.png").rename(images / "a-much-longer-name.png")
    lines = cli("predict-saliency", images, *CENTER).out.splitlines()
    assert [line.split()[0] for line in lines] == ["image", "000.png", "a-much-longer-name.png"]
    assert len(set(map(len, lines))) == 1


def test_output_names_are_unique(cli):
    for name in ("in/a/x.jpg", "in/b/x.jpg", "in/b/x.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        factories.create_portrait((20, 20)).save(name)
    outcome = cli("predict-saliency", "in", *CENTER, "--out", "out/", "--format", "npy")
    assert list_files("out") == ["a/x.npy", "b/x.jpg.npy", "b/x.png.npy"]
    assert outcome.out == outcome.err == ""


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([r"C:\in\a.png", r"D:\in\a.png", r"\\nas\in\a.png"], ["C/in/a.png", "D/in/a.png", "nas/in/a.png"]),
        ([r"C:\in\a.png", r"c:\IN\sub\a.png"], ["a.png", "sub/a.png"]),
        ([r"C:\a.png"], ["a.png"]),
    ],
)
def test_names_of_windows_paths(paths, expected):
    assert get_relative_names(paths, list(map(ntpath.dirname, paths)), ntpath) == expected


@pytest.mark.parametrize("output_path", ["in/", "in/maps/"])
def test_second_run_ignores_outputs_among_inputs(cli, output_path):
    original = (factories.write_disc_images("in", 1) / "000.png").read_bytes()
    cli("predict-saliency", "in", *CENTER, "--out", output_path)
    expected = list_files("in")
    cli("predict-saliency", "in", *CENTER, "--out", output_path)
    assert list_files("in") == expected and len(expected) == 2
    assert Path("in/000.png").read_bytes() == original


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (("predict-scanpath", "in", "-m", "itti"), "model"),
        (("predict-scanpath", "in", *CENTER, "--seed", 1), "seed"),
        (("predict-scanpath", "in", *CENTER, "--fixations", 2), "--fixations"),
        (("predict-saliency", "in", *CENTER), "task"),
    ],
)
@pytest.mark.parametrize("output", [DIRECTORY_OUTPUT, *SHARED_OUTPUTS])
def test_skip_existing_does_not_mix_settings(cli, output, change, difference):
    factories.write_disc_images("in", 2)
    cli(*change, *output)
    Path("out").rename("expected")
    cli("predict-scanpath", "in", *CENTER, *output)
    if output != DIRECTORY_OUTPUT:
        previous = read_outputs()
        assert difference in cli(*change, *output, "--skip-existing", status=2).error
        assert read_outputs() == previous
        output += ("--force",)
    cli(*change, *output, "--skip-existing")
    assert read_outputs() == read_outputs("expected")


@pytest.mark.parametrize("output", [DIRECTORY_OUTPUT, *SHARED_OUTPUTS])
def test_skip_existing_recomputes_only_changed_and_new_images(cli, output):
    factories.write_disc_images("in", 3)
    command = ("predict-scanpath", "in", "-m", "itti", *output)
    cli(*command)
    for seed, name in ((7, "001.png"), (8, "003.png")):
        factories.create_disc_image(seed)[0].save(f"in/{name}")
    assert [line["image"] for line in cli(*command, "--skip-existing", "--json").lines] == ["001.png", "003.png"]
    assert cli(*command, "--skip-existing", "--json").lines == []
    Path("out").rename("resumed")
    cli(*command)
    assert {name: sorted(content.splitlines()) for name, content in read_outputs("resumed").items()} == {
        name: sorted(content.splitlines()) for name, content in read_outputs().items()
    }


@pytest.mark.parametrize("output", [DIRECTORY_OUTPUT, *SHARED_OUTPUTS])
def test_skip_existing_refuses_another_image_with_same_name(cli, output):
    for seed, directory in enumerate(["day1", "day2"]):
        Path(directory).mkdir()
        factories.create_disc_image(seed)[0].save(f"{directory}/a.jpg")
    options = ("-m", "itti", *output, "--skip-existing")
    cli("predict-scanpath", "day1/a.jpg", *options)
    expected = read_outputs()
    error = cli("predict-scanpath", "day2/a.jpg", *options, status=2).error
    assert "day1" in error and "day2" in error and read_outputs() == expected
    shutil.move("day1", "moved")
    assert cli("predict-scanpath", "moved", *options, "--json").lines == []


def test_replacing_another_inputs_result_is_reported(cli):
    cli("predict-saliency", factories.write_disc_images("day1", 1), *CENTER, *DIRECTORY_OUTPUT)
    assert "day1" in cli("predict-saliency", factories.write_disc_images("day2", 1), *CENTER, *DIRECTORY_OUTPUT).err


def test_skip_existing_extends_large_shared_file(cli):
    factories.write_disc_images("in", 60, (16, 16))
    Path("in/059.png").rename("059.png")
    command = ("predict-saliency", "in", *CENTER, "--out", "all.json", "--skip-existing", "--json")
    cli(*command)
    Path("059.png").rename("in/059.png")
    assert cli(*command).json["image"] == "059.png"
    assert [json.loads(line)["image"] for line in Path("all.json").read_text().splitlines()] == list_files("in")


def test_shards_equal_one_run_on_any_thread_count(cli):
    factories.write_disc_images("in", 5)
    command = ("predict-scanpath", "in", "-m", "gaze-fast", "--observers", 3)
    cli(*command, "--out", "all.csv", "--threads", 2)
    for number in (1, 2, 3):
        cli(*command, "--out", f"{number}.csv", "--shard", f"{number}/3", "--threads", 1 + number % 2)
    rows = [row for number in (1, 2, 3) for row in read_rows(f"{number}.csv")]
    assert sorted(rows, key=lambda row: row["image"]) == read_rows("all.csv")


@pytest.mark.parametrize("name", ["paths.csv", "paths.json", "paths.html"])
def test_shards_cannot_share_file(cli, name):
    command = ("predict-scanpath", factories.write_disc_images("in", 2), *CENTER, "--out", f"out/{name}", "--shard")
    cli(*command, "1/2")
    cli(*command, "1/2")
    expected = read_outputs()
    for options in ((), ("--skip-existing",), ("--force",)):
        assert "shard 1/2" in cli(*command, "2/2", *options, status=2).error
    assert read_outputs() == expected


def test_concurrent_shards_cannot_share_file(cli):
    factories.write_disc_images("in", 2)
    with lock_output(Path("paths.csv")):
        outcome = cli("predict-scanpath", "in", *CENTER, "--out", "paths.csv", "--shard", "2/2", status=2)
    assert "another process" in outcome.error and not Path("paths.csv").exists()


def test_paths_on_stdin(cli, monkeypatch):
    factories.write_disc_images("in/sub", 2)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"in/sub/001.png\r\n\nin/sub/000.png\n")))
    assert [line["image"] for line in cli("predict-saliency", "-", *CENTER, "--json").lines] == ["001.png", "000.png"]


def test_special_characters_in_names_are_escaped(cli):
    names = ["=cmd().png", "[bold]a $x$ b.png", "写真.png", "esc\x1b[31m.png"]
    Path("set/images").mkdir(parents=True)
    for name in names:
        factories.create_portrait((40, 40)).save(f"set/images/{name}")
    printed = cli("predict-scanpath", "set/images", *CENTER).out
    assert "[bold]a $x$ b.png" in printed and "\x1b" not in printed
    cli("predict-scanpath", "set/images", *CENTER, "--out", "set/fixations.csv")
    assert "\n'=cmd().png," in Path("set/fixations.csv").read_text()
    cli("render", "set/images", "--fixations", "set/fixations.csv", "--first-fixation", "keep", "--out", "all.svg")
    assert "a $x$ b.png</text>" in Path("all.svg").read_text()


def count_written_bytes(directory):
    try:
        return sum(path.stat().st_size for path in Path(directory).iterdir())
    except FileNotFoundError:  # The directory does not exist yet, or a temporary file was just renamed.
        return 0


@pytest.mark.parametrize(
    ("signal_number", "output"),
    [(signal.SIGKILL, DIRECTORY_OUTPUT), (signal.SIGKILL, SHARED_OUTPUTS[0]), (signal.SIGTERM, SHARED_OUTPUTS[1])],
)
def test_skip_existing_resumes_after_signal(cli, signal_number, output):
    factories.write_disc_images("in", 30)
    arguments = ["predict-scanpath", "in", "-m", "itti", "--threads", "1", *output]
    cli(*arguments)
    Path("out").rename("expected")
    process = subprocess.Popen([*COMMAND, *arguments])
    while count_written_bytes("out") < 2000:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal_number)
    assert process.wait() != 0
    assert 0 < len(cli(*arguments, "--skip-existing", "--json").lines) < 30
    assert read_outputs().items() >= read_outputs("expected").items()


def test_full_disk_keeps_previous_output(cli, photo):
    resource = pytest.importorskip("resource")
    np.save("map.npy", [1])
    process = subprocess.run(
        [*COMMAND, "predict-saliency", photo, *CENTER, "--out", "map.npy", "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1 and "map.npy: cannot be written" in process.stderr
    assert np.load("map.npy") == [1] and list_files(".") == ["map.npy", "photo.png"]
