"""Compares the temporal stage with exponential averages of its image model, and its scanpaths with recordings."""

import argparse
from dataclasses import replace
from itertools import pairwise, product
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import fixpredict
from benchmarks.measuring import format_target, print_table
from fixpredict.core.density import get_cell_indices, resize_map
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.datasets.media import select_media
from fixpredict.evaluation.video_frames import FRAMES_PER_SECOND
from fixpredict.inference.aoi_statistics import AOI_OBSERVER_COUNT, compute_aoi_metrics
from fixpredict.io.video import FrameConverter, probe_video, sample_frames
from fixpredict.metrics.scanpath_pairs import compute_saccade_amplitudes

GAIN_TARGET_BITS = 0.15
SCORING_GRID = (384, 216)
WEIGHTS = (1, 0.7, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05)  # of the newest frame
AOI_GRID, AOI_SPAN_MS = (4, 3), 2000
SHARE_BANDS = (0, 0.02, 0.1, 1)


def score_density(density, stimulus, fixations, time_ms):
    """Return the sum of the bits over a uniform map of the fixations in progress, and their number."""
    xy, values = fixations.xy[fixations.find_active(time_ms)], resize_map(density, SCORING_GRID)
    return np.log2(values[get_cell_indices(xy, stimulus.size, SCORING_GRID)] / values.mean()).sum(), len(xy)


def score_averages(model, stimulus, fixations, frames_per_score):
    """Return the totals of `score_density` for each of WEIGHTS, with `frames_per_score` frames per scored frame."""
    video, totals, averages = probe_video(stimulus.path), np.zeros((len(WEIGHTS), 2)), None
    converter = FrameConverter(video, model.predictor.get_input_size(video.size))
    times_ms = np.arange(0, video.duration_ms, 1000 / FRAMES_PER_SECOND / frames_per_score)
    for index, (time_ms, frame) in enumerate(sample_frames(video.iterate_frames(2), iter(times_ms))):
        density = model.predictor.predict_viewport(Image.fromarray(converter.convert_frame(frame)), video.size).map
        averages = density * np.ones((len(WEIGHTS), 1, 1)) if averages is None else averages
        averages += np.reshape(WEIGHTS, (-1, 1, 1)) * (density - averages)
        if index % frames_per_score == 0:
            totals += [score_density(average, stimulus, fixations, time_ms) for average in averages]
    return totals


def print_gains(options, stimuli, predictions):
    model, rows = fixpredict.load_model(options.model), {}
    fixations = [TimedFixations.from_scanpaths(stimulus.scanpaths) for stimulus in stimuli]
    totals = np.zeros((len(stimuli), 2))
    for index, (stimulus, prediction) in enumerate(zip(stimuli, predictions, strict=True)):
        for time_ms in np.arange(0, prediction.duration_ms, 1000 / FRAMES_PER_SECOND):
            totals[index] += score_density(
                prediction.densities.get_density(time_ms), stimulus, fixations[index], time_ms
            )
    for frames_per_score in options.frame_multiples:
        table = np.array(
            [score_averages(model, *pair, frames_per_score) for pair in zip(stimuli, fixations, strict=True)]
        )
        best = table[..., 0].sum(0).argmax()
        rows["Each frame alone"] = table[:, 0]
        rows[f"Best average at {frames_per_score * FRAMES_PER_SECOND} frames a second (weight {WEIGHTS[best]})"] = (
            table[:, best]
        )
    resamples = np.random.default_rng(0).integers(len(stimuli), size=(2000, len(stimuli)))

    def format_row(name, baseline):
        gains = totals[:, 0] - baseline[:, 0]
        gain, interval = gains.sum() / totals[:, 1].sum(), gains[resamples].sum(1) / totals[resamples, 1].sum(1)
        bounds = ", ".join(f"{bound:+.2f}" for bound in np.percentile(interval, [2.5, 97.5]))
        target = format_target(gain, GAIN_TARGET_BITS, " bits", at_least=True)
        return name, f"{np.divide(*baseline.sum(0)):.3f}", f"{gain:+.3f} [{bounds}]", f"{(gains > 0).sum()}", target

    title = f"{options.model}: {np.divide(*totals.sum(0)):.3f} bits over a uniform map on {len(stimuli)} videos"
    print_table(
        title, ["Image model", "Bits", "Gain", "Videos that gain", "Target"], [format_row(*row) for row in rows.items()]
    )


def create_grid_aois(duration_ms):
    (columns, rows), aois = AOI_GRID, []
    for start_ms, column, row in product(
        range(0, int(duration_ms) - AOI_SPAN_MS + 1, AOI_SPAN_MS), range(columns), range(rows)
    ):
        box = (f"{100 * value}%" for value in (column / columns, row / rows, 1 / columns, 1 / rows))
        shape = fixpredict.Aoi.from_box(str(len(aois)), *box)
        aois.append(fixpredict.TimedAoi.from_keyframes([(start_ms, shape)], end_ms=start_ms + AOI_SPAN_MS))
    return aois


def print_scanpath_statistics(stimuli, predictions):
    statistics, aoi_rows = {"Recorded": [], "Sampled": []}, []
    for stimulus, prediction in zip(stimuli, predictions, strict=True):
        aois, metrics = create_grid_aois(prediction.duration_ms), []
        for name, scanpaths in zip(
            statistics, (stimulus.scanpaths, prediction.sample_scanpaths(AOI_OBSERVER_COUNT // 4)), strict=True
        ):
            amplitudes = compute_saccade_amplitudes(scanpaths) / stimulus.size[0]
            rate = 1000 * np.mean(list(map(len, scanpaths))) / prediction.duration_ms
            duration_ms = np.median(np.concatenate([scanpath.duration_ms for scanpath in scanpaths]))
            statistics[name].append([rate, duration_ms, *np.percentile(100 * amplitudes, [25, 50, 75])])
            metrics.append(compute_aoi_metrics(scanpaths, aois, stimulus.size, stimulus.name))
        for aoi, share in zip(aois, prediction.compute_aoi_shares(aois).values(), strict=True):
            values = [
                [row[aoi.name]["seen_by"], row[aoi.name].get("first_look_ms", np.nan) - aoi.start_ms] for row in metrics
            ]
            aoi_rows.append([share["share"], *np.transpose(values).ravel()])
    header = ["", "Fixations a second", "Median duration (ms)", "Saccade quartiles (% of the width)", "", ""]
    print_table("Scanpaths", header, [[name, *np.mean(rows, 0).round(1)] for name, rows in statistics.items()])
    table, rows = np.array(aoi_rows), []
    for low, high in pairwise(SHARE_BANDS):
        band = table[(low <= table[:, 0]) & (table[:, 0] < high)]
        recorded, sampled = band[:, 1:3].T
        timed = band[np.isfinite(band).all(1)]
        cells = (f"{values.mean():.1%}" for values in (recorded, sampled, abs(recorded - sampled)))
        rows.append([f"{low:.0%} to {high:.0%}", len(band), *cells, *timed[:, 3:].mean(0).round()])
    header = [
        "Predicted share",
        "Boxes",
        "Recorded seen_by",
        "Sampled",
        "Mean error",
        "Recorded first look (ms)",
        "Sampled",
    ]
    print_table(f"The boxes of a {AOI_GRID[0]} × {AOI_GRID[1]} grid, for {AOI_SPAN_MS} ms each", header, rows)


def predict_held_out(stimuli, fold_count, directory):
    """Return each video's prediction by a temporal stage that was trained without its fold.

    A fold holds consecutive names, so that versions of one scene, such as RaceHorsesC and RaceHorsesD, share it.
    """
    predictions = []
    for number, indices in enumerate(np.array_split(range(len(stimuli)), fold_count)):
        fold = [replace(item, split="val" if index in indices else "train") for index, item in enumerate(stimuli)]
        dataset, path = fixpredict.Dataset(stimuli[0].dataset, fold, []), f"{directory}/{number}.safetensors"
        model = fixpredict.train_model(dataset, path, settings={"validations": 1})
        predictions += [model.predict_video(stimuli[index].path) for index in indices]
    return predictions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.video_accuracy", description=__doc__)
    parser.add_argument("dataset", help="videos with timed fixations, such as the HEVC clips")
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", default="gaze-video")
    parser.add_argument("--frame-multiples", type=int, nargs="*", default=[1, 4], help="of the scored frame rate")
    parser.add_argument("--folds", type=int, help="cross-validate the default recipe within the split")
    arguments = parser.parse_args()
    videos = select_media(fixpredict.load_dataset(arguments.dataset).select_split(arguments.split), is_video=True)
    if arguments.folds:
        with TemporaryDirectory() as fold_directory:
            results = predict_held_out(videos, arguments.folds, fold_directory)
    else:
        results = [fixpredict.load_model(arguments.model).predict_video(video.path) for video in videos]
    print_gains(arguments, videos, results)
    print_scanpath_statistics(videos, results)
