"""The shipped weights: their training images and their size."""

import fixpredict
from fixpredict.datasets.hashing import match_image_hashes
from fixpredict.datasets.published import PUBLISHED_DATASETS
from fixpredict.models.checkpoint import WEIGHTS_DIRECTORY, find_checkpoint
from fixpredict.models.registry import MODELS

CHECKPOINTS = [find_checkpoint(name) for name, entry in MODELS.items() if entry.is_trained]


def test_image_hashes_match_train_images_and_no_val_image(shared):
    hashes = sorted({image_hash for checkpoint in CHECKPOINTS for image_hash in checkpoint.image_hashes})
    for name in ("mit1003", "osie", "fiwi"):
        dataset = fixpredict.load_dataset(shared / "data" / name)
        train, val = ([stimulus.path for stimulus in dataset.select_split(split)] for split in ("train", "val"))
        assert all(match_image_hashes(train[::10], hashes)) and not any(match_image_hashes(val, hashes))


def test_weights_were_trained_on_no_more_than_train_splits():
    sizes = {entry.name: sum(row["split"] == "train" for row in entry.rows.values()) for entry in PUBLISHED_DATASETS}
    for checkpoint in CHECKPOINTS:
        assert all(count <= sizes[name] for run in checkpoint.training for name, count in run["train_images"].items())


def test_weights_record_recipes_and_fit_wheel_limit():
    assert all(checkpoint.training and all(run["recipe"] for run in checkpoint.training) for checkpoint in CHECKPOINTS)
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) < 60e6
