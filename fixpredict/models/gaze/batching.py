"""Groups training images into batches of one input size."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import batched

import numpy as np

from fixpredict.datasets.stimulus import Stimulus
from fixpredict.models.gaze.config import GazeConfig
from fixpredict.models.objective import TrainingContext, get_sampling_weights

ASPECT_RATIO_STEP = math.sqrt(4 / 3)  # Its powers include 4:3 and 16:9, and distort an image by at most 8%.
CROP_SCALE_COUNT = 4  # Each input size costs a GPU a kernel selection, so there are few.
VALIDATION_BATCH_SIZE = 8


@dataclass(frozen=True)
class BatchPlan:
    stimuli: tuple[Stimulus, ...]
    aspect_ratio: float
    crop_scale: float = 1.0


def plan_training_batches(
    stimuli: list[Stimulus], epochs: float, batch_size: int, max_crop: float, context: TrainingContext
) -> list[BatchPlan]:
    rng, weights = np.random.default_rng(context.seed), get_sampling_weights(stimuli, context)
    crop_scales = np.linspace(1 - max_crop, 1, CROP_SCALE_COUNT)
    plans: list[BatchPlan] = []
    for epoch in range(math.ceil(epochs)):
        indices = np.repeat(np.arange(len(stimuli)), (weights + rng.random(len(stimuli))).astype(int))
        buckets = defaultdict(list)
        for index in rng.permutation(indices)[: math.ceil(min(1, epochs - epoch) * len(indices))]:
            width, height = stimuli[index].size
            buckets[round(math.log(width / height, ASPECT_RATIO_STEP))].append(stimuli[index])
        epoch_plans = [
            BatchPlan(batch, ASPECT_RATIO_STEP**exponent, float(rng.choice(crop_scales)))
            for exponent, bucket in buckets.items()
            for batch in batched(bucket, batch_size, strict=False)
        ]
        plans += [epoch_plans[index] for index in rng.permutation(len(epoch_plans))]
    return plans


def plan_validation_batches(stimuli: list[Stimulus], config: GazeConfig, max_count: int) -> list[BatchPlan]:
    """Group at most `max_count` evenly spaced `stimuli` of each dataset by the input size that prediction uses."""
    buckets = defaultdict(list)
    for dataset in dict.fromkeys(stimulus.dataset for stimulus in stimuli):
        members = [stimulus for stimulus in stimuli if stimulus.dataset == dataset]
        for stimulus in members[:: math.ceil(len(members) / max_count)]:
            buckets[config.get_input_size(stimulus.size)].append(stimulus)
    return [
        BatchPlan(batch, batch[0].size[0] / batch[0].size[1])
        for bucket in buckets.values()
        for batch in batched(bucket, VALIDATION_BATCH_SIZE, strict=False)
    ]
