"""Prediction with the temporal stage, which refines the densities of an image model."""

from collections.abc import Iterable, Iterator

import numpy as np

from fixpredict.models.predictor import Predictor
from fixpredict.models.video.config import VideoConfig
from fixpredict.models.video.features import iterate_features
from fixpredict.models.video.steps import Step
from fixpredict.runtime.onnx_runtime import Runtime


class VideoPredictor(Predictor):
    config_class = VideoConfig
    calibrated = has_durations = True

    def __init__(self, config: VideoConfig, runtime: Runtime) -> None:
        self.config, self.runtime = config, runtime

    def iterate_densities(self, steps: Iterable[Step]) -> Iterator[np.ndarray]:
        """Yield the density at time 0, and then for each step the density at the time of the next step."""
        for index, (features, shot_seconds) in enumerate(iterate_features(steps)):
            (densities,) = self.runtime.run_graph("predict_step", features[None], np.array([shot_seconds], np.float32))
            yield from [densities[0]] * (1 if index else 2)
