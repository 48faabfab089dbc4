"""Verdicts on differences, focus scores, and groups of recordings."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fixpredict
from fixpredict.inference.calibration import get_calibration
from fixpredict.inference.focus import compute_focus_score, infer_category
from fixpredict.inference.verdicts import (
    compare_shares,
    compute_predicted_margins,
    compute_recorded_margins,
    compute_share_margin,
)
from tests import factories

FAST = ("--model", "gaze-fast")


def create_design(left, shift=0):
    image = Image.new("RGB", (640, 400), "white")
    image.paste(factories.create_portrait((140, 160)), (left + shift, 120 + shift))
    return image


@pytest.mark.parametrize("name", ["gaze", "gaze-fast"])
def test_shipped_weights_have_fitted_constants(name):
    assert get_calibration(fixpredict.load_model(name).digest), "run python -m benchmarks.designs --fit"


def test_unfitted_weights_get_wider_margin_than_shipped_weights():
    unfitted, *shipped = (
        compute_predicted_margins({"logo": {"share": 0.1}}, checkpoint_hash)["logo"]
        for checkpoint_hash in ("0" * 64, *(fixpredict.load_model(name).digest for name in ("gaze", "gaze-fast")))
    )
    assert unfitted == pytest.approx(0.0389, abs=1e-4) and unfitted > max(shipped)


@given(st.floats(0, 1), st.floats(0, 1))
def test_interval_contains_change_and_verdict_is_antisymmetric(first, second):
    a, b = ((share, compute_share_margin(share, 300, 0.02)) for share in (first, second))
    forward, backward = compare_shares(*a, *b), compare_shares(*b, *a)
    low, high = forward["share_change_interval"]
    assert low <= forward["share_change"] <= high and low < high
    assert (forward["verdict"] == "undecided") == (low <= 0 <= high)
    assert {forward["verdict"], backward["verdict"]} in ({"undecided"}, {"higher", "lower"})


def test_moved_element_is_decided():
    aois = {"left": [0, 0, 320, 400], "right": [320, 0, 320, 400]}
    first, second = fixpredict.render_images(
        [create_design(60), create_design(440)], model="gaze-fast", aois=aois
    ).records
    assert [second["regions"][name]["verdict"] for name in aois] == ["lower", "higher"]
    assert "verdict" not in first["regions"]["left"]


def test_shift_and_compression_are_undecided(cli):
    create_design(60).save("a.png")
    create_design(60, shift=3).save("shifted.png")
    create_design(60).save("compressed.jpg", quality=70)
    regions = ("--region", "face=60,120,140,160", "--region", "rest=220,0,420,400")
    _, *records = cli("render", "a.png", "shifted.png", "compressed.jpg", *FAST, *regions, "--json").lines
    assert [metrics["verdict"] for record in records for metrics in record["regions"].values()] == ["undecided"] * 4


def test_recorded_margin_covers_differences_between_observers():
    rng, aoi, covered = np.random.default_rng(0), fixpredict.Aoi.from_box("left", 0, 0, 50, 100), []
    for _ in range(300):
        is_left = rng.random((8, 30)) < rng.beta(2, 2, (8, 1))
        scanpaths = [
            fixpredict.Scanpath(np.column_stack([75 - 50 * row, np.full(30, 10)]), observer=str(index))
            for index, row in enumerate(is_left)
        ]
        covered.append(abs(is_left.mean() - 0.5) <= compute_recorded_margins(scanpaths, [aoi], (100, 100))["left"])
    assert 0.91 < np.mean(covered) < 0.99


def test_focus_score_is_share_of_densest_tenth():
    assert compute_focus_score(np.ones((10, 10))) == pytest.approx(0.1)
    assert compute_focus_score(np.eye(10) * 9 + 1) == pytest.approx(100 / 190)


def test_category_follows_aspect_ratio():
    sizes = [(1440, 900), (390, 844), (210, 297), (728, 90)]
    assert list(map(infer_category, sizes)) == ["web", "mobile", "poster", "poster"]


def test_focus_percentile_ranks_single_subject_above_noise(cli):
    create_design(250).save("a.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 640, 3), np.uint8)).save("b.png")
    subject, noise = (line["focus"] for line in cli("render", "a.png", "b.png", *FAST, "--json").lines)
    assert subject["percentile"] > noise["percentile"] and subject["category"] == "web"
    assert cli("render", "a.png", *FAST, "--category", "Poster", "--json").json["focus"]["category"] == "poster"
    assert "focus" not in cli("render", "a.png", "-m", "center", "--json").json
    assert "--category" in cli("render", "a.png", *FAST, "--category", "logo", status=2).error


@pytest.fixture
def render_groups(cli):
    Image.new("RGB", (400, 300), "gray").save("a.png")
    rows = [
        ["a.png", f"{group}{number}", 100 if index < left_count + number % 2 else 300, 50 + 10 * index + number, group]
        for group, left_count in (("novice", 1), ("expert", 8))
        for number in range(8)
        for index in range(10)
    ]
    factories.write_rows("seen.csv", [["image", "observer", "x", "y", "skill"], *rows])
    return "render", "a.png", "--fixations", "seen.csv", "--first-fixation", "keep", "--region", "left=0,0,200,300"


def test_group_by_gives_shares_per_group(cli, render_groups):
    expert, novice = cli(*render_groups, "--group-by", "Skill", "--json").lines
    assert (expert["group"], expert["observers"], expert["regions"]["left"]["share"]) == ("expert", 8, 0.85)
    left = novice["regions"]["left"]
    assert (left["share"], left["share_change"], left["verdict"]) == (0.15, -0.7, "lower")
    assert left["p_value"] < 0.01 and "p_value" not in expert["regions"]["left"]
    assert left["share_interval"][0] < 0.15 < left["share_interval"][1]


def test_group_by_names_available_columns(cli, render_groups):
    assert "skill" in cli(*render_groups, "--group-by", "age", status=2).error
    assert "--fixations" in cli("render", "a.png", "--group-by", "skill", status=2).error


def test_single_observers_are_undecided(cli, render_groups):
    observers = ("--observer", "expert0", "--observer", "novice0")
    _, second = cli(*render_groups, *observers, "--group-by", "skill", "--json").lines
    assert second["regions"]["left"]["verdict"] == "undecided"


def test_conclusion_names_missing_and_moved_regions(cli):
    for name in ("a.png", "b.png"):
        factories.create_portrait((144, 270)).save(name)
    regions = {"a.png": {"button": [10, 10, 50, 20], "logo": [70, 10, 50, 20]}, "b.png": {"button": [10, 240, 50, 20]}}
    Path("regions.json").write_text(json.dumps(regions))
    options = ("a.png", "b.png", *FAST, "--region", "regions.json", "--viewport", "desktop")
    for command in ("render", "predict-saliency"):
        lines = cli(command, *options, "--json", "--out", "report.html").lines
        assert "verdict" not in lines[1]["regions"]["button"]
        conclusion = Path("report.html").read_text().split('class="conclusion"')[1].split("</section>")[0]
        assert "logo is in a.png and missing from b.png" in conclusion
        assert "button has a share of screen 1 of a.png and of screen 3 of b.png" in conclusion


def test_pages_of_one_pdf_are_not_compared(cli):
    create_design(20).save("deck.pdf", save_all=True, append_images=[create_design(200)])
    cli("predict-saliency", "deck.pdf", *FAST, "--region", "left=0,0,50%,100%", "--out", "report.html")
    report = Path("report.html").read_text()
    assert "In <b>deck.pdf#page=2</b>" in report and "<h2>Differences</h2>" not in report
