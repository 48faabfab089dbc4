"""Scoring of every source and both references on the frames of one video."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.timed_aoi import TimedAoi
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.evaluation.aoi_scoring import summarize_aois
from fixpredict.evaluation.gold_standard import GoldStandardModel, has_multiple_observers
from fixpredict.evaluation.map_scoring import MapScorer
from fixpredict.evaluation.scores import CENTER, HUMAN, Scores
from fixpredict.evaluation.settings import EvaluationSettings
from fixpredict.evaluation.sources import Source, VideoSourcePrediction, record_failure
from fixpredict.evaluation.video_frames import FrameCenterBias, FrameStimulus, iterate_scored_frames
from fixpredict.evaluation.windows import crop_scanpaths
from fixpredict.inference.aoi_statistics import AOI_OBSERVER_COUNT

FITTED_FRAME_STRIDE, MAX_FITTED_FRAME_COUNT = 3, 100  # of each video, for the gold standard


class _ScoreAccumulator:
    """Averages one row's scores over the frames of a video."""

    def __init__(self, fixations: TimedFixations) -> None:
        self.trial_indices = np.unique(fixations.trial_indices, return_inverse=True)[1]
        self.totals = defaultdict[str, np.ndarray](lambda: np.zeros(2))  # the weighted sum and the weight
        # The sum and the count for each fixation, by field of `Scores` and metric.
        self.by_fixation = defaultdict[tuple[str, str], np.ndarray](lambda: np.zeros((2, len(fixations.xy))))

    def add_frame(self, frame: FrameStimulus, scores: Scores) -> None:
        for metric, (value, weight) in scores.values.items():
            self.totals[metric] += value * weight, weight
        for name in ("fixation_values", "trial_values"):  # In a frame, each trial is one fixation.
            for metric, values in getattr(scores, name).items():
                self.by_fixation[name, metric][:, frame.indices] += values, np.ones(len(values))

    def get_scores(self) -> Scores:
        scores = Scores()
        for metric, (total, weight) in self.totals.items():
            scores.values[metric] = float(total / weight), int(weight) if metric == "ig" else 1
        for (name, metric), table in self.by_fixation.items():
            sums, counts = (
                table if name == "fixation_values" else (np.bincount(self.trial_indices, row) for row in table)
            )
            getattr(scores, name)[metric] = sums / np.where(counts, counts, np.nan)
        return scores


class VideoScorer:
    """The counterpart of `StimulusScorer` for videos, which have map metrics and AOI statistics."""

    def __init__(
        self,
        all_stimuli: list[Stimulus],
        stimuli: list[Stimulus],
        sources: Mapping[str, Source],
        settings: EvaluationSettings,
        aois: Mapping[Stimulus, list[Aoi]],
    ) -> None:
        if settings.only == "scanpaths":
            raise UsageError("videos have no scanpath metrics; omit `only=scanpaths`")
        start_ms, end_ms = np.multiply(settings.window or (0, np.inf), 1000)
        for aoi in (aoi for items in aois.values() for aoi in items if isinstance(aoi, TimedAoi)):
            if aoi.start_ms >= end_ms or aoi.end_ms <= start_ms:
                raise UsageError(f"region {aoi.name} is not shown within `window`; omit one of them")
        self.sources, self.settings, self.aois, self.failed_images = sources, settings, aois, list[str]()
        self.center_bias, self.viewing_seconds = FrameCenterBias(all_stimuli), dict[Stimulus, float | None]()
        frames: list[Stimulus] = [
            frame
            for stimulus in stimuli
            for frame in islice(
                iterate_scored_frames(stimulus, settings.window),
                0,
                FITTED_FRAME_STRIDE * MAX_FITTED_FRAME_COUNT,
                FITTED_FRAME_STRIDE,
            )
        ]
        if not frames:
            raise InputError(f"no recorded fixation begins within `window`, {settings.window} s; choose an earlier one")
        self.gold_standard = GoldStandardModel.from_stimuli(frames, self.center_bias)

    def _predict_video(self, source: Source, stimulus: Stimulus) -> VideoSourcePrediction | None:
        with record_failure(stimulus, self.failed_images):
            return source.predict_video(stimulus)
        return None

    def _score_frames(
        self, stimulus: Stimulus, predictions: Mapping[str, VideoSourcePrediction]
    ) -> Iterator[tuple[FrameStimulus, dict[str, Scores]]]:
        times_ms = [frame.time_ms for frame in iterate_scored_frames(stimulus, self.settings.window)]
        maps = {name: prediction.iterate_maps(times_ms) for name, prediction in predictions.items()}
        for frame in iterate_scored_frames(stimulus, self.settings.window):
            settings = replace(self.settings, sigma=max(0.5, self.settings.sigma * frame.size[0] / stimulus.size[0]))
            scorer, rows = MapScorer(frame, self.center_bias, settings), defaultdict[str, Scores](Scores)
            entries = [(name, next(maps[name]), prediction.calibrated) for name, prediction in predictions.items()]
            for name, values, calibrated in [*entries, (CENTER, scorer.center_bias, True)]:
                scorer.score_map(rows[name], values, calibrated)
                if settings.blur_sweep:
                    scorer.score_blur_sweep(rows[name], values)
            if self.gold_standard and has_multiple_observers(frame):
                scorer.score_gold_standard(rows[HUMAN], self.gold_standard)
            yield frame, rows

    def score_stimulus(self, stimulus: Stimulus) -> dict[str, Scores]:
        window, recorded = self.settings.window, crop_scanpaths(stimulus.scanpaths, self.settings.window)
        predictions = {
            name: item for name, source in self.sources.items() if (item := self._predict_video(source, stimulus))
        }
        fixations = TimedFixations.from_scanpaths(recorded)
        accumulators = {name: _ScoreAccumulator(fixations) for name in (*self.sources, HUMAN, CENTER)}
        for frame, frame_rows in self._score_frames(stimulus, predictions):
            for name, scores in frame_rows.items():
                accumulators[name].add_frame(frame, scores)
        rows = {name: accumulator.get_scores() for name, accumulator in accumulators.items()}
        for name in self.sources.keys() - predictions.keys():
            rows[name].unscored["videos with no prediction"] += 1
        if not rows[CENTER].values:
            rows[CENTER].unscored["videos with no fixation in the window"] += 1
        elif not rows[HUMAN].values:
            rows[HUMAN].unscored["videos without two known observers"] += 1
        if aois := self.aois.get(stimulus):
            rows[HUMAN].aois = summarize_aois(recorded, aois, stimulus)
            for name, item in predictions.items():
                if item.prediction and item.calibrated:
                    sampled = item.prediction.sample_scanpaths(AOI_OBSERVER_COUNT, self.settings.seed)
                    rows[name].aois = summarize_aois(crop_scanpaths(sampled, window), aois, stimulus)
        return rows
