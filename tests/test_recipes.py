"""Recipe files that users write."""

import shutil
from pathlib import Path

import pytest

import fixpredict
from fixpredict.errors import InputError
from fixpredict.models.config import DatasetSettings
from fixpredict.training.plan import TrainingRequest


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_recipe_plan(directories, dataset_tables, **request_arguments):
    Path("custom.toml").write_text(f"[datasets]\n{dataset_tables}")
    stimuli = [stimulus for path in directories for stimulus in fixpredict.load_dataset(path).stimuli]
    return TrainingRequest(recipe="custom.toml", **request_arguments).create_plan(stimuli, stimuli)


@pytest.mark.parametrize(
    ("lab_table", "initial_model", "expected"),
    [("{}", None, ["study"]), ("{ reference = true }", None, ["lab"]), ("{}", "gaze-fast", [])],
)
def test_first_dataset_of_recipe_is_default_reference(study, lab_table, initial_model, expected):
    plan = create_recipe_plan(
        [shutil.copytree(study, "lab"), study], f"study = {{}}\nlab = {lab_table}", initial_model=initial_model
    )
    assert [name for name, settings in plan.datasets.items() if settings.reference] == expected


@pytest.mark.parametrize(("table", "expected"), [("{}", 5), ("{ seconds = 2 }", 2)])
def test_viewing_time_of_dataset_is_default_in_recipe(study, table, expected):
    stimuli = fixpredict.load_dataset(study).stimuli
    for stimulus in stimuli:
        stimulus.viewing_seconds = 5
    Path("custom.toml").write_text(f"[datasets]\nstudy = {table}")
    assert TrainingRequest(recipe="custom.toml").create_plan(stimuli, stimuli).datasets["study"].seconds == expected


def test_quoted_dataset_settings_are_parsed(study):
    plan = create_recipe_plan([study], 'study = { weight = "2", mirror = "false", drift_correction = "False" }')
    assert plan.datasets["study"] == DatasetSettings(weight=2, reference=True, mirror=False, seconds=3)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("{ wieght = 1 }", "wieght is not a setting; the settings are weight"),
        ('{ weight = "1,5" }', "weight must be a number such as 1.5, got 1,5"),
        ("{ weight = true }", "weight must be a number"),
        ("{ mirror = 2 }", "mirror must be true or false"),
        ("{ seconds = -1 }", "seconds must be in"),
        ("2", "expected a table"),
    ],
)
def test_invalid_dataset_setting_is_named(study, table, expected):
    with pytest.raises(InputError, match=f"custom.toml.*dataset study: {expected}"):
        create_recipe_plan([study], f"study = {table}")


@pytest.mark.parametrize("image_count", [20, 200])
@pytest.mark.parametrize("argument", ["model", "initial_model"])
@pytest.mark.parametrize("model", ["gaze", "gaze-fast", "gaze-video", "mrcnn", "hmm-lstm"])
def test_recipe_file_equals_settings(model, argument, image_count):
    Path("custom.toml").write_text("batch = 3")
    actual = TrainingRequest(recipe="custom.toml", **{argument: model}).resolve_recipe(image_count)
    expected = TrainingRequest(settings={"batch": 3}, **{argument: model}).resolve_recipe(image_count)
    assert (actual.config, actual.recipe) == (expected.config, expected.recipe)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"epoch = 2", "epoch is not a setting.*head_width$"),
        (b"epochs = 1,5", "line 1.*decimal point"),
        (b"[datasets]\nstudy = {}\nbatch = 2", "batch.*put settings above"),
        (b'datasets = ["study"]', "datasets must be a"),
        ("epochs = 1".encode("utf-16"), "pass a UTF-8 TOML file"),
    ],
)
def test_invalid_recipe_names_file_and_cause(content, expected):
    Path("custom.toml").write_bytes(content)
    with pytest.raises(InputError, match=f"custom.toml.*{expected}"):
        TrainingRequest(recipe="custom.toml").resolve_recipe()
