"""The change of the shares of a 4 × 3 grid when an image and its regions move by 3 px."""

import argparse

import numpy as np

import fixpredict
from benchmarks.measuring import format_target, print_table
from fixpredict.core.density import resize_map
from fixpredict.core.parallel import map_in_threads
from fixpredict.io.images import load_image

SHIFT_PX, GRID, TARGET_POINTS = 3, (4, 3), 0.5


def compute_share_changes(model, path):
    """Return each box's absolute change in points. The shift is diagonal, and repeats the border's pixels."""
    pixels = np.asarray(load_image(path))
    shifted = np.pad(pixels, [(SHIFT_PX, 0), (SHIFT_PX, 0), (0, 0)], "edge")[:-SHIFT_PX, :-SHIFT_PX]
    first = model.predict_image(pixels, viewport="none").density[:-SHIFT_PX, :-SHIFT_PX]
    second = model.predict_image(shifted, viewport="none").density[SHIFT_PX:, SHIFT_PX:]
    return 100 * np.abs(resize_map(first - second, GRID)).ravel() * first.size / np.prod(GRID)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shift_stability", description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--model", default="gaze")
    parser.add_argument("--limit", type=int, default=15, help="val images of each dataset")
    options = parser.parse_args()
    loaded, paths = fixpredict.load_model(options.model, "cpu"), []
    for directory in options.datasets:
        stimuli = fixpredict.load_dataset(directory, skip_geometry_check=True).select_split("val")
        paths += [stimuli[index].path for index in np.random.default_rng(0).permutation(len(stimuli))[: options.limit]]
    worker_count = loaded.prepare_batch(len(paths))
    changes = list(map_in_threads(lambda path: compute_share_changes(loaded, path), paths, worker_count, "predicting"))
    points = float(np.percentile(changes, 95))
    row = options.model, len(paths), f"{points:.2f}", format_target(points, TARGET_POINTS, " points")
    print_table(f"A shift of {SHIFT_PX} px", ["Model", "Images", "95th percentile (points)", "Target"], [row])
