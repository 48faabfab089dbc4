"""Scoring of every source and both references on one stimulus."""

import os
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fixpredict.core.aoi import Aoi
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.viewing import ViewingCondition
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError
from fixpredict.evaluation.aoi_scoring import summarize_aois
from fixpredict.evaluation.center_bias import CenterBiasModel
from fixpredict.evaluation.gold_standard import GoldStandardModel, has_multiple_observers
from fixpredict.evaluation.map_scoring import MapScorer
from fixpredict.evaluation.scanpath_scoring import ScanpathScorer
from fixpredict.evaluation.scores import CENTER, HUMAN, Scores
from fixpredict.evaluation.settings import EvaluationSettings
from fixpredict.evaluation.sources import Source, SourcePrediction, record_failure
from fixpredict.evaluation.trials import TrialStatistics, get_viewing_seconds
from fixpredict.evaluation.windows import crop_scanpaths, crop_stimulus, select_window
from fixpredict.inference.aoi_statistics import AOI_OBSERVER_COUNT
from fixpredict.models.predictor import ModelOutput

SAMPLED_OBSERVER_COUNT = 15


class StimulusScorer:
    """Fits the references once. `score_stimulus` may be called from several threads."""

    def __init__(
        self,
        all_stimuli: list[Stimulus],
        stimuli: list[Stimulus],
        sources: Mapping[str, Source],
        settings: EvaluationSettings,
        aois: Mapping[Stimulus, list[Aoi]],
    ) -> None:
        self.sources, self.settings, self.failed_images = sources, settings, list[str]()
        self.aois, self.viewing_seconds = aois, get_viewing_seconds(stimuli)
        self.cropped = {stimulus: crop_stimulus(stimulus, settings.window) for stimulus in all_stimuli}
        cropped = [self.cropped[stimulus] for stimulus in stimuli]
        if not any(stimulus.has_recording for stimulus in cropped):
            raise InputError(f"no recorded fixation begins within `window`, {settings.window} s; choose an earlier one")
        self.center_bias = CenterBiasModel(list(self.cropped.values()))
        self.gold_standard = (
            None if settings.only == "scanpaths" else GoldStandardModel.from_stimuli(cropped, self.center_bias)
        )
        self.trials = TrialStatistics.from_stimuli(cropped)
        if self.trials and (uncropped := TrialStatistics.from_stimuli(stimuli)):
            self.trials = replace(self.trials, fixation_count=uncropped.fixation_count)

    def score_stimulus(self, stimulus: Stimulus) -> dict[str, Scores]:
        predictions = {name: self._predict_stimulus(source, stimulus) for name, source in self.sources.items()}
        if self.cropped[stimulus].has_recording:
            rows = self._score_predictions(predictions, stimulus)
        else:
            reasons = Counter(["images with no fixation in the window"])
            rows = {name: Scores(unscored=reasons) for name in (*predictions, HUMAN, CENTER)}
        if aois := self.aois.get(stimulus):
            observed = {name: self._sample_observers(prediction, stimulus) for name, prediction in predictions.items()}
            for name, scanpaths in (observed | {HUMAN: stimulus.scanpaths}).items():
                if scanpaths:
                    rows[name].aois = summarize_aois(crop_scanpaths(scanpaths, self.settings.window), aois, stimulus)
        return rows

    def _sample_observers(self, prediction: SourcePrediction | None, stimulus: Stimulus) -> list[Scanpath]:
        """Return the scanpaths behind a source's AOI statistics. An uncalibrated map has none."""
        if prediction and prediction.output and prediction.calibrated:
            return prediction.output.sample_scanpaths(AOI_OBSERVER_COUNT, *self._prepare_sampling(prediction, stimulus))
        return prediction.scanpaths if prediction else []

    def _prepare_sampling(
        self, prediction: SourcePrediction, stimulus: Stimulus
    ) -> tuple[ViewingCondition, np.random.Generator]:
        assert self.trials
        seconds = self.viewing_seconds[stimulus] if prediction.has_durations else None
        rng = np.random.default_rng([self.settings.seed, zlib.crc32(os.fsencode(stimulus.name))])
        return self.trials.get_viewing_condition(seconds), rng

    def _score_predictions(
        self, predictions: Mapping[str, SourcePrediction | None], stimulus: Stimulus
    ) -> dict[str, Scores]:
        cropped, scanpaths = self.cropped[stimulus], None
        maps = MapScorer(cropped, self.center_bias, self.settings)
        if self.trials and cropped.sequences and self.settings.only != "maps":
            scanpaths = ScanpathScorer(cropped, self.trials, self.settings.window)
        rows = {name: self._score_prediction(item, stimulus, maps, scanpaths) for name, item in predictions.items()}
        rows[HUMAN] = Scores()
        if not has_multiple_observers(cropped):
            rows[HUMAN].unscored["images without two known observers"] += 1
        elif self.gold_standard:
            maps.score_gold_standard(rows[HUMAN], self.gold_standard)
        if scanpaths:
            scanpaths.score_observers(rows[HUMAN])
        center = SourcePrediction(ModelOutput(stimulus.size, maps.center_bias), calibrated=True)
        rows[CENTER] = self._score_prediction(center, stimulus, maps, scanpaths)
        return rows

    def _predict_stimulus(self, source: Source, stimulus: Stimulus) -> SourcePrediction | None:
        with record_failure(stimulus, self.failed_images):
            return source.predict_stimulus(stimulus, self.viewing_seconds[stimulus], self.settings.viewport)
        return None

    def _score_prediction(
        self, prediction: SourcePrediction | None, stimulus: Stimulus, maps: MapScorer, scanpaths: ScanpathScorer | None
    ) -> Scores:
        scores, settings = Scores(), self.settings
        if prediction is None:
            scores.unscored["images with no prediction"] += 1
            return scores
        output = prediction.output and select_window(prediction.output, settings.window)
        if output and output.map is not None and settings.only != "scanpaths":
            maps.score_map(scores, output.map, prediction.calibrated)
            if settings.blur_sweep:
                maps.score_blur_sweep(scores, output.map if output.unblurred is None else output.unblurred)
        if scanpaths and output:
            condition, rng = self._prepare_sampling(prediction, stimulus)
            samples = output.sample_scanpaths(SAMPLED_OBSERVER_COUNT, condition, rng)
            scanpaths.score_scanpaths(scores, output.compute_consensus_scanpath(condition), samples)
            scanpaths.score_likelihoods(scores, output, maps.baseline_probabilities, stimulus.sequences)
        elif scanpaths:
            scanpaths.score_saved_scanpaths(scores, prediction.scanpaths)
        if not scores.values:
            scores.unscored["images whose recordings do not suit it"] += 1
        return scores
