"""Trains the temporal stage on the positions that are fixated one step after each frame."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fixpredict.core.density import sum_gaussians
from fixpredict.core.density_sequence import STEP_MS
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.io.video import probe_video
from fixpredict.messages import track_progress
from fixpredict.models.checkpoint import find_checkpoint
from fixpredict.models.gaze.predictor import GazePredictor
from fixpredict.models.objective import Objective, TrainingContext, get_sampling_weights
from fixpredict.models.runtimes import open_runtime
from fixpredict.models.video.config import ENCODER_MODEL, VideoRecipe
from fixpredict.models.video.features import FEATURE_VERSION, iterate_features
from fixpredict.models.video.network import TemporalNetwork
from fixpredict.models.video.steps import StepReader

TARGET_SIGMA_CELLS = 0.5
MAX_CLIP_MS = 300_000  # Later steps are not trained on, which limits a clip's features to 300 MB.
VALIDATION_BATCH_SIZE = 32

type Batch = list[tuple[int, int]]  # the clip index and the step index of each sample


class _Clip:
    """The cached features of one video, and its fixations."""

    def __init__(self, stimulus: Stimulus, context: TrainingContext) -> None:
        checkpoint = find_checkpoint(ENCODER_MODEL)

        def compute_features() -> list[Tensor]:
            predictor, video = (
                GazePredictor(checkpoint.config, open_runtime(checkpoint, "cpu", 1)),
                probe_video(stimulus.path),
            )
            reader = StepReader(video, predictor, min(video.duration_ms, MAX_CLIP_MS), context.thread_count)
            steps = [
                (torch.from_numpy(maps).half(), seconds) for maps, seconds in iterate_features(reader.iterate_steps())
            ]
            return [torch.stack([maps for maps, _ in steps]), torch.tensor([seconds for _, seconds in steps])]

        key = checkpoint.digest, FEATURE_VERSION
        self.features, self.shot_seconds = context.get_cached_tensors(stimulus, key, compute_features)
        self.stimulus, self.fixations = stimulus, TimedFixations.from_scanpaths(stimulus.scanpaths)
        times_ms = STEP_MS * np.arange(1, len(self.features))
        self.step_indices = [
            index for index, time_ms in enumerate(times_ms) if len(self.fixations.find_active(time_ms))
        ]

    def create_target(self, step_index: int) -> np.ndarray:
        """Return the fixation counts on the grid, one step after `step_index`."""
        grid = self.features.shape[3], self.features.shape[2]
        xy = self.fixations.xy[self.fixations.find_active((step_index + 1) * STEP_MS)]
        return sum_gaussians(xy * grid / self.stimulus.size, grid, TARGET_SIGMA_CELLS)


class VideoObjective(Objective):
    name, metric_unit = "temporal stage", "bits per fixation over a uniform map"
    averaging_fraction = 0.05

    def __init__(self, network: TemporalNetwork, recipe: VideoRecipe, context: TrainingContext) -> None:
        self.module = self.network = network
        self.recipe, self.context, self.starts_trained = recipe, context, context.is_fine_tuning
        self.step_count, self.validation_interval = recipe.steps, math.ceil(recipe.steps / recipe.validations)
        stimuli = [*context.train, *context.val]
        self.clips = [_Clip(stimulus, context) for stimulus in track_progress(stimuli, "features", len(stimuli))]
        self.samples, self.validation_samples = (
            [(index, step) for index in indices for step in self.clips[index].step_indices]
            for indices in (range(len(context.train)), range(len(context.train), len(stimuli)))
        )
        weights = get_sampling_weights(context.train, context)[[index for index, _ in self.samples]]
        self.probabilities = weights / weights.sum()
        # Each dataset's tracker offset is fitted, so that the network does not learn it. It is not stored.
        self.offsets = {name: torch.zeros(2, device=context.device, requires_grad=True) for name in context.datasets}
        decayed = [*network.hidden.parameters(), *network.output.parameters()]
        others = [parameter for parameter in network.parameters() if parameter not in set(decayed)]
        groups: list[dict[str, Any]] = [
            {"params": decayed},
            {"params": [*others, *self.offsets.values()], "weight_decay": 0},
        ]
        self.optimizer = torch.optim.AdamW(groups, recipe.rate, weight_decay=recipe.weight_decay)

    def load_batch(self, step: int) -> Batch:
        rng = np.random.default_rng([self.context.seed, step])
        indices = rng.choice(len(self.samples), self.recipe.batch, p=self.probabilities)
        return [self.samples[index] for index in indices[self.context.process_slice]]

    def _score_samples(self, batch: Batch, has_offsets: bool) -> Tensor:
        """Return the sum of the log-likelihood ratios to a uniform map in nats, and the number of fixations."""
        by_shape, totals = defaultdict(list), torch.zeros(2, device=self.context.device)
        to_device = partial(torch.as_tensor, dtype=torch.float32, device=self.context.device)
        for index, step in batch:
            by_shape[self.clips[index].features.shape[1:]].append((self.clips[index], step))
        for samples in by_shape.values():
            features = to_device(torch.stack([clip.features[step] for clip, step in samples]))
            seconds = to_device(torch.stack([clip.shot_seconds[step] for clip, step in samples]))
            targets = to_device(np.stack([clip.create_target(step) for clip, step in samples]))
            offsets = torch.stack([self.offsets[clip.stimulus.dataset] for clip, _ in samples]) * has_offsets
            densities = self.network.compute_densities(features, seconds, offsets)
            totals = totals + torch.stack([(targets * (densities * densities[0].numel()).log()).sum(), targets.sum()])
        return totals

    def compute_losses(self, batch: Batch) -> Iterator[Tensor]:
        log_likelihood, fixation_count = self._score_samples(batch, has_offsets=True)
        yield -log_likelihood / fixation_count * len(batch) / self.recipe.batch

    def compute_validation_metrics(self) -> dict[str, float]:
        samples = self.validation_samples
        batches = (
            samples[start : start + VALIDATION_BATCH_SIZE] for start in range(0, len(samples), VALIDATION_BATCH_SIZE)
        )
        log_likelihood, fixation_count = torch.stack([self._score_samples(batch, False) for batch in batches]).sum(0)
        return {"density": float(log_likelihood / fixation_count) / math.log(2)}


def create_objectives(network: TemporalNetwork, recipe: VideoRecipe, context: TrainingContext) -> Iterator[Objective]:
    yield VideoObjective(network, recipe, context)
