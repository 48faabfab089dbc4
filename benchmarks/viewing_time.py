"""The dependence of the fixation density on viewing time: `python -m benchmarks.viewing_time DATASET...`.

It prints the gain of the density for each viewing time over the 3 s density, on `val` images. With `--fit`, it prints
`INTERVAL_EXPONENTS` of models/gaze/viewing_time.py instead, fitted by likelihood on `train` images; that needs a model
with one density, such as gaze-fast.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks.measuring import print_table
from fixpredict import load_dataset, load_model
from fixpredict.core.density import get_cell_indices
from fixpredict.core.viewing import compute_timeline
from fixpredict.models.gaze.config import INTERVAL_STARTS_S
from fixpredict.models.gaze.viewing_time import adjust_density


def iterate_recordings(directory, split, image_limit):
    """Yield a fixed random sample of the split's stimuli, each with its fixation onsets in seconds."""
    stimuli = load_dataset(directory).select_split(split)
    for index in np.random.default_rng(0).permutation(len(stimuli))[:image_limit]:
        stimulus = stimuli[index]
        yield stimulus, np.concatenate([compute_timeline(scanpath)[0] for scanpath in stimulus.sequences]) / 1000


def compute_log_likelihoods(density, stimulus, is_selected):
    return np.log2(density[get_cell_indices(stimulus.points[is_selected], stimulus.size, density.shape[::-1])])


def fit_adjustments(model, directories, image_limit):
    samples = []
    for directory in directories:
        for stimulus, onsets in iterate_recordings(directory, "train", image_limit):
            output, intervals = (
                model.predict_image(stimulus.path).output,
                np.searchsorted(INTERVAL_STARTS_S[1:], onsets, "right"),
            )
            samples.append(((output.map, output.first_fixation_density), stimulus, intervals))

    def compute_loss(parameters, interval):
        return -np.concatenate(
            [
                compute_log_likelihoods(adjust_density(*densities, *parameters), stimulus, intervals == interval)
                for densities, stimulus, intervals in samples
            ]
        ).mean()

    for interval, start in enumerate(INTERVAL_STARTS_S[:-1]):
        result = minimize(
            compute_loss,
            [1, 0],
            (interval,),
            "Nelder-Mead",
            options={"xatol": 0.01, "initial_simplex": [[1, 0], [0.8, 0], [1, 0.2]]},
        )
        print(f"from {start} s:", result.x.round(2), f"gain {compute_loss([1, 0], interval) - result.fun:.3f} bits")


def measure_gains(model, directory, image_limit):
    gains = defaultdict(list)
    for stimulus, onsets in iterate_recordings(directory, "val", image_limit):
        output = model.predict_image(stimulus.path).output
        for seconds in (1, 2, 5):
            if onsets.max() > seconds - 1:
                conditioned, reference = (
                    compute_log_likelihoods(density, stimulus, onsets < seconds)
                    for density in (output.select_interval(seconds).map, output.map)
                )
                gains[seconds] += list(conditioned - reference)
    return [f"{np.mean(gains[seconds]):+.3f}" if gains[seconds] else "" for seconds in (1, 2, 5)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.viewing_time", description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--model", default="gaze")
    parser.add_argument("--limit", type=int, default=100, help="images of each dataset")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    model = load_model(options.model, "cpu")
    if options.fit:
        fit_adjustments(model, options.datasets, options.limit)
    else:
        rows = ([directory.name, *measure_gains(model, directory, options.limit)] for directory in options.datasets)
        print_table("Bits per fixation over the 3 s density", ["Set", "1 s", "2 s", "5 s"], rows)


if __name__ == "__main__":
    main()
