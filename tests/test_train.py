"""Training through the command, on data with a known rule."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import fixpredict
from fixpredict.datasets.hashing import compute_perceptual_hash
from fixpredict.models.checkpoint import find_checkpoint
from fixpredict.models.config import DatasetSettings
from fixpredict.models.gaze.batching import BatchPlan, plan_validation_batches
from fixpredict.models.gaze.calibration import LENGTH_UNIT
from fixpredict.models.gaze.config import GazeConfig, GazeRecipe
from fixpredict.models.gaze.samples import SampleLoader
from fixpredict.models.objective import TrainingContext
from fixpredict.models.registry import MODELS
from fixpredict.training import loop, splits
from fixpredict.training.recipes import list_recipes, load_recipe
from tests import factories

SMALL = ("--model", "gaze-fast", "--set", "cells=48")


def format_settings(**values):
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


def hash_split(directory, split):
    return {
        compute_perceptual_hash(stimulus.path) for stimulus in fixpredict.load_dataset(directory).select_split(split)
    }


def get_changed_modules(before, after):
    before, after = (find_checkpoint(model).read_tensors() for model in (before, after))
    return {name.split(".")[0] for name in after if not np.array_equal(before.get(name), after[name])}


@pytest.fixture(scope="module")
def corner_study(tmp_path_factory):
    """Observers fixate the bottom left corner of every image."""
    directory = tmp_path_factory.mktemp("data") / "lab"
    return factories.write_study(directory, images=10, get_target=lambda _: (40, 200), splits=False)


def test_training_learns_rule_and_records_provenance(cli, tmp_path):
    study = factories.write_study(tmp_path / "set", images=24)
    cli("train", study, *SMALL, *format_settings(epochs=12, scanpath_epochs=1, consistency_weight=1))
    scores = cli("evaluate", study, "--split", "val", "-m", "model.safetensors", "--only", "maps", "--json").json
    assert scores["models"]["model.safetensors"]["nss"] > 3
    checkpoint = find_checkpoint("model.safetensors")
    (record,) = checkpoint.training
    assert (record["recipe"]["epochs"], record["recipe_name"]) == (12, "gaze-fast.default") and "commit" in record
    assert set(checkpoint.image_hashes) == hash_split(study, "train")
    assert set(checkpoint.validation_hashes) == hash_split(study, "val")


def test_dinov2_training_updates_tuned_blocks_and_raises_validation_score(cli, corner_study):
    settings = format_settings(cells=12, tuned_blocks=2, epochs=6, scanpath_epochs=0, validations=1)
    cli("train", corner_study, *settings)
    checkpoint = find_checkpoint("model.safetensors")
    assert checkpoint.training[0]["stages"]["encoder"]["best_metrics"]["density"] > 0.5
    tensors, network = checkpoint.read_tensors(), checkpoint.config.build_network()
    assert {name.split(".")[3] for name in tensors if name.startswith("encoder.")} == {"10", "11"}
    network.load_pretrained_backbone()
    name = "encoder.backbone.blocks.11.mlp.fc1.weight"
    assert 1e-4 < np.abs(tensors[name] - network.export_tensors()[name]).max() < 0.01


def test_interrupted_run_resumes_to_identical_weights(cli, study, tmp_path, monkeypatch):
    arguments = ("train", study, *SMALL, *format_settings(epochs=4, scanpath_epochs=1))
    monkeypatch.setenv("FIXPREDICT_CACHE", str(tmp_path / "first"))
    cli(*arguments, "--out", "whole.safetensors")
    monkeypatch.setenv("FIXPREDICT_CACHE", str(tmp_path / "second"))
    run_step = loop.StageRunner.run_step

    def interrupt_sixth_step(runner, batch):
        if runner.result.step == 5:
            raise KeyboardInterrupt
        run_step(runner, batch)

    with monkeypatch.context() as patch:
        patch.setattr(loop.StageRunner, "run_step", interrupt_sixth_step)
        cli(*arguments, "--out", "resumed.safetensors", status=130)
    assert not Path("resumed.safetensors").exists()

    load_state = loop.StageRunner.load_state

    def load_state_without_mapping(runner):
        load_state(runner)
        if (maps := Path("/proc/self/maps")).exists():
            assert runner.state_path.name not in maps.read_text()

    monkeypatch.setattr(loop.StageRunner, "load_state", load_state_without_mapping)
    assert "resuming at step 4" in cli(*arguments, "--out", "resumed.safetensors").err
    assert find_checkpoint("resumed.safetensors").checksum == find_checkpoint("whole.safetensors").checksum


_WITHOUT_DROPOUT = """
import torch
from fixpredict.cli.app import main
torch.nn.Dropout.forward = torch.nn.Dropout2d.forward = lambda self, x: x
main()
"""


def test_two_processes_match_one(study, tmp_path):
    """Dropout masks depend on the rank, so both runs disable dropout."""
    (script := tmp_path / "run.py").write_text(_WITHOUT_DROPOUT)
    arguments = [script, "train", study, *SMALL, "--threads", "1", "--device", "cpu"]
    arguments += format_settings(epochs=2, batch=5, scanpath_epochs=0, validations=1)
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    for name, launcher in (("one", []), ("two", [*torchrun, "--local-addr=127.0.0.1"])):
        environment = os.environ | {"FIXPREDICT_CACHE": str(tmp_path / name)}
        command = [sys.executable, *launcher, *arguments, "--out", tmp_path / f"{name}.safetensors"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert process.returncode == 0, process.stderr
        assert [process.stderr.count(message) for message in ("rows read", "Training on", "Wrote ")] == [1, 1, 1]
    one, two = (find_checkpoint(str(tmp_path / f"{name}.safetensors")).read_tensors() for name in ("one", "two"))
    assert np.abs(one["density.interval_logits.weight"]).mean() > 1e-3  # initialized to zero
    assert np.mean([np.abs(one[name] - two[name]).mean() for name in one if name.startswith("density.")]) < 5e-5


def test_calibration_stage_recovers_offset_and_duration(cli, tmp_path):
    model, images = fixpredict.load_model("gaze-fast"), factories.write_disc_images(tmp_path / "lab" / "images", 12)
    rows = [["image", "observer", "x", "y", "duration_ms"]]
    for path in sorted(images.iterdir()):
        for observer, scanpath in enumerate(
            model.predict_image(path).sample_scanpaths(observer_count=10, fixation_count=6)
        ):
            rows += [
                [path.name, observer, x + 12, y - 9, 1.5 * ms]
                for (x, y), ms in zip(scanpath.xy, scanpath.duration_ms, strict=True)
            ]
    factories.write_rows(tmp_path / "lab" / "fixations.csv", rows)
    cli("train", "lab", "--from", "gaze-fast", *format_settings(head_epochs=0, calibration_epochs=8))
    checkpoint = find_checkpoint("model.safetensors")
    assert checkpoint.config.calibration == "lab"
    assert get_changed_modules("gaze-fast", "model.safetensors") == {"calibrations"}
    parameters = checkpoint.read_tensors()[f"calibrations.{checkpoint.config.calibration_names.index('lab')}"]
    assert parameters[:2] * LENGTH_UNIT * np.sqrt(320 * 240) == pytest.approx([12, -9], abs=2.5)
    assert np.exp(parameters[-1]) == pytest.approx(1.5, abs=0.25)
    peaks = [
        np.argwhere((density := item.predict_image(images / "003.png").density) == density.max())[0][::-1]
        for item in (model, fixpredict.load_model("model.safetensors"))
    ]
    assert peaks[1] - peaks[0] == pytest.approx([12, -9], abs=5)


def test_small_fine_tuning_holds_out_images_and_freezes_encoder(cli, corner_study):
    messages = cli("train", corner_study, "--from", "gaze-fast", *format_settings(cells=96, head_epochs=3)).err
    assert "2 of its images are held out" in messages
    before, after = messages.split("density: val score before ")[1].splitlines()[0].split(", after ")
    assert float(after) > float(before) + 0.5
    checkpoint = find_checkpoint("model.safetensors")
    assert checkpoint.config.cells == 96 and len(checkpoint.training) == len(find_checkpoint("gaze-fast").training) + 1
    assert get_changed_modules("gaze-fast", "model.safetensors") == {"density", "next_fixation", "calibrations"}
    assert set(checkpoint.image_hashes) > set(find_checkpoint("gaze-fast").image_hashes)
    # Every image either trained or selected the checkpoint.
    assert "--keep-trained" in cli("evaluate", corner_study, "-m", "model.safetensors", status=1).error


def test_failed_fine_tuning_keeps_initial_weights_and_hashes(cli, study):
    settings = format_settings(cells=48, calibration_epochs=0, head_epochs=1, head_rate=0.03)
    assert "written unchanged" in cli("train", study, "--from", "gaze-fast", *settings).err
    result, initial = find_checkpoint("model.safetensors"), find_checkpoint("gaze-fast")
    assert not get_changed_modules("gaze-fast", "model.safetensors")
    for key in ("config", "image_hashes", "validation_hashes"):
        assert getattr(result, key) == getattr(initial, key)


def test_other_run_checkpoint_is_replaced_only_with_force(cli, study):
    arguments = ("train", study, *SMALL, *format_settings(epochs=1, scanpath_epochs=0))
    shutil.copy(find_checkpoint("gaze-fast").path, "model.safetensors")
    outcome = cli(*arguments, status=2)
    assert "another training run" in outcome.error and "Training on" not in outcome.err
    assert find_checkpoint("model.safetensors").checksum == find_checkpoint("gaze-fast").checksum
    cli(*arguments, "--force")
    cli(*arguments)
    assert "another training run" in cli(*arguments, "--seed", 1, status=2).error


def test_student_inherits_teacher_hashes(cli, study):
    cli("train", study, *SMALL, "--teacher", "gaze-fast", *format_settings(epochs=1, scanpath_epochs=0))
    assert set(find_checkpoint("gaze-fast").image_hashes) < set(find_checkpoint("model.safetensors").image_hashes)


def test_recipe_file_trains_teacher_and_sets_dataset_weights(cli, study, corner_study):
    network = 'backbone = "mobilenetv3"\ncells = 24\nepochs = 1\nscanpath_epochs = 0\nbatch = 2\n'
    datasets = "[datasets]\nstudy = { weight = 2, reference = true }\nlab = { weight = 1 }\n"
    Path("custom.toml").write_text(f"{network}[teacher]\n{network}{datasets}")
    assert "needs the datasets study, lab" in cli("train", study, "--recipe", "custom.toml", status=2).error
    cli("train", study, corner_study, "--recipe", "custom.toml")
    checkpoint = find_checkpoint("model.safetensors")
    assert (checkpoint.config.calibration_names, checkpoint.config.calibration) == (("lab",), "")
    (record,) = checkpoint.training
    assert record["stages"]["encoder"]["step"] == (2 * 6 + 8) / 2
    assert record["teacher_training"][0]["recipe_name"] == "custom teacher"


def test_validation_images_limits_each_dataset(study, corner_study):
    stimuli = [stimulus for path in (study, corner_study) for stimulus in fixpredict.load_dataset(path).stimuli]
    for max_count, expected in (
        (1, {"study": 1, "lab": 1}),
        (5, {"study": 4, "lab": 5}),
        (99, {"study": 8, "lab": 10}),
    ):
        plans = plan_validation_batches(stimuli, GazeConfig(), max_count)
        assert Counter(stimulus.dataset for plan in plans for stimulus in plan.stimuli) == expected


@pytest.mark.parametrize("crop_scale", [1.0, 0.6])
def test_crop_preserves_saccade_amplitudes(study, crop_scale):
    stimulus = fixpredict.load_dataset(study).stimuli[0]
    stimulus.scanpaths = [fixpredict.Scanpath(np.array([[140.0, 120], [180, 120]]))] * 2
    context = TrainingContext([stimulus], [], {stimulus.dataset: DatasetSettings()}, torch.device("cpu"), seed=0)
    batch = SampleLoader(GazeConfig(cells=1200), context).load_batch(BatchPlan((stimulus,), 4 / 3, crop_scale))
    saccade = batch["candidates"][1, 0] - batch["history"][1, 0, :2]
    assert saccade.tolist() == pytest.approx([40 / np.sqrt(320 * 240), 0], abs=1e-3)
    assert batch["extent"].tolist() == pytest.approx(crop_scale * np.sqrt([4 / 3, 3 / 4]), abs=0.01)


def test_reference_dataset_ignores_earlier_calibration(study):
    stimuli = fixpredict.load_dataset(study).stimuli[:1]
    network = GazeConfig("mobilenetv3", cells=24, calibration_names=("study",)).build_network()

    def compute_density_gain(is_reference, center_bias):
        network.calibrations[0].data[3] = center_bias
        datasets = {"study": DatasetSettings(reference=is_reference)}
        context = TrainingContext(stimuli, stimuli, datasets, torch.device("cpu"), seed=0)
        return loop.validate_objective(next(GazeRecipe().create_objectives(network, context)))["density"]

    assert compute_density_gain(True, 0) == compute_density_gain(True, 5) != compute_density_gain(False, 5)


@pytest.mark.parametrize(("parameter_index", "is_applied"), [(1, True), (3, True), (4, False), (5, False)])
def test_reference_scanpaths_keep_only_density_calibration(study, parameter_index, is_applied):
    stimuli = fixpredict.load_dataset(study).stimuli[:1]
    network = GazeConfig("mobilenetv3", cells=24, calibration_names=("study",)).build_network()
    datasets = {"study": DatasetSettings(reference_scanpaths=True)}
    context = TrainingContext(stimuli, stimuli, datasets, torch.device("cpu"), seed=0)
    objective = next(GazeRecipe().create_objectives(network, context))
    initial_metrics = loop.validate_objective(objective)
    network.calibrations[0].data[parameter_index] = 2
    assert (loop.validate_objective(objective) != initial_metrics) == is_applied


def test_mrcnn_constrains_first_layer_kernels(cli, study):
    cli("train", study, "--model", "mrcnn", *format_settings(steps=3, batch=16, scales=1, layers=2))
    kernels = find_checkpoint("model.safetensors").read_tensors()["convolutions.0.weight"].astype(float)
    assert np.linalg.norm(kernels.reshape(96, -1), axis=1).max() == pytest.approx(0.1, abs=1e-3)


def test_folds_test_each_image_once(cli, study):
    dataset = fixpredict.load_dataset(study)
    folds = list(splits.iterate_folds([dataset], 4, seed=0))
    assert sorted(stimulus.name for *_, test in folds for stimulus in test) == [item.name for item in dataset.stimuli]
    assert all(len({*train, *val, *test}) == 8 == len(train + val + test) for train, val, test in folds)
    result = cli("train", study, "--model", "hmm-lstm", *format_settings(steps=3, batch=2), "--folds", 2, "--json").json
    first, second = (find_checkpoint(f"model-fold{number}.safetensors") for number in (1, 2))
    assert not set(first.image_hashes) & set(second.image_hashes)
    expected = []
    for checkpoint in (first, second):
        cli(
            "evaluate",
            study,
            "-m",
            checkpoint.path,
            "--only",
            "scanpaths",
            "--out",
            table := f"{checkpoint.path.stem}.csv",
        )
        expected += [float(row["sequence_score_6"]) for row in factories.read_rows(table) if "fold" in row["model"]]
    assert result["images"] == len(expected) == 8
    assert result["models"]["model"]["sequence_score_6"] == pytest.approx(np.mean(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "speed=9"], "speed is not a setting"),
        (["--set", "crop=1.5"], "crop must be in [0, 1), got 1.5"),
        (["--set", "teacher_share=7"], "teacher_share must be in [0, 1], got 7"),
        (["--set", "batch=two"], "batch must be an integer, got two"),
        (["--set", "backbone=nope"], "backbone must be one of dinov2-small, dinov2-base, mobilenetv3, got nope"),
        (["--from", "gaze-fast", "--set", "head_width=32"], "head_width is not a setting"),
        (["--from", "gaze-fast", "--recipe", "nonsense"], "--recipe nonsense"),
        (["--model", "itti"], "cannot train itti"),
        (["--model", "mrcnn", "--teacher", "gaze-fast"], "--teacher needs gaze"),
        (["--folds", "1"], "--folds"),
        (["--from", "initial.safetensors", "--out", "initial.safetensors", "--force"], "input"),
    ],
)
def test_invalid_argument_is_refused_before_training(cli, study, arguments, message):
    shutil.copy(find_checkpoint("gaze-fast").path, "initial.safetensors")
    outcome = cli("train", study, *arguments, status=2)
    assert message in outcome.error and "Training on" not in outcome.err


def test_dataset_named_twice_counts_twice(cli, study):
    cli("train", study, study, *SMALL, *format_settings(epochs=1, scanpath_epochs=0, batch=2))
    (record,) = find_checkpoint("model.safetensors").training
    assert (record["train_images"], record["times_named"]) == ({study.name: 6}, {study.name: 2})
    assert record["stages"]["encoder"]["step"] == 6
    assert "name each dataset once" in cli("train", study, study, *SMALL, "--folds", 2, status=1).error


@pytest.mark.parametrize("model", [name for name, entry in MODELS.items() if entry.is_trained])
def test_shipped_recipes_load(model):
    config = find_checkpoint(model).config
    for name in list_recipes(model):
        recipe_file = load_recipe(model, name, config if name.startswith("fine-tuning") else None, 100)
        assert recipe_file.name == f"{model}.{name}"
