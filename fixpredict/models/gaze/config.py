"""The network configuration and the training recipe of `gaze` and `gaze-fast`."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fixpredict.core.density import Size
from fixpredict.models.config import NetworkConfig, Recipe, create_bounded_field, create_choice_field

HISTORY = 12  # the number of earlier fixations that the next-fixation head conditions on
CONTENT_WIDTH = 48
DURATION_COMPONENTS = 3
TYPICAL_DURATION_MS = 200.0

# The density is predicted for each interval of fixation onsets. The last interval has no end.
INTERVAL_STARTS_S = (0.0, 1.0, 2.0, 3.0, 5.0)
REFERENCE_SECONDS = 3.0  # the viewing time of the density that the next-fixation head receives
FIRST_INTERVAL_RATE = 0.85  # the fixation rate relative to later intervals; the forced first fixation is excluded
TRIAL_END_S = 0.3  # Recordings omit the fixation that the end of a trial interrupts.

# Module names in format versions 1 and 2, and their replacements.
_RENAMED_MODULES = {
    r"^trunk\.": "encoder.",
    r"^density\.scene\.": "density.summarize.",
    r"^density\.scene_bias\.": "density.summary_bias.",
    r"^density\.place\.": "density.position_bias.",
    r"^density\.blob\.": "density.mixture.",
    r"\.whole\.": ".pooled.",
    r"^next_fixation\.pace\.": "next_fixation.duration_bias.",
}


def get_interval_weights(seconds: float, interval_count: int) -> np.ndarray:
    """Return each interval's share of the fixations in the first `seconds`, shape (interval_count,)."""
    starts = np.array(INTERVAL_STARTS_S[:interval_count])
    weights = np.clip(max(seconds - TRIAL_END_S, 0.01) - starts, 0, np.diff(starts, append=np.inf))
    weights[0] *= FIRST_INTERVAL_RATE
    return (weights / weights.sum()).astype(np.float32)


@dataclass(frozen=True)
class GazeRecipe(Recipe):
    """docs/training.md defines each setting. The stages run in the order of their `*epochs` fields."""

    objective_factory = "fixpredict.models.gaze.objective:create_objectives"

    calibration_epochs: float = create_bounded_field(0.0, "[0, 10000]")
    head_epochs: float = create_bounded_field(0.0, "[0, 10000]")
    epochs: float = create_bounded_field(4.0, "[0, 10000]")
    scanpath_epochs: float = create_bounded_field(12.0, "[0, 10000]")
    batch: int = create_bounded_field(4, "[1, 4096]")
    head_rate: float = create_bounded_field(1.5e-3, "(0, 1]")
    backbone_rate: float = create_bounded_field(1e-4, "[0, 1]")
    scanpath_rate: float = create_bounded_field(4e-3, "(0, 1]")
    crop: float = create_bounded_field(0.2, "[0, 1)")
    teacher_share: float = create_bounded_field(0.6, "[0, 1]")
    scanpath_weight: float = create_bounded_field(0.5, "[0, 100]")
    consistency_weight: float = create_bounded_field(0.0, "[0, 1000]")
    validations: int = create_bounded_field(4, "[1, 1000]")
    validation_images: int = create_bounded_field(1000000, "[1, 1000000]")


@dataclass(frozen=True)
class GazeConfig(NetworkConfig):
    architecture = "gaze"
    network_class = "fixpredict.models.gaze.network:Gaze"
    recipe_class = GazeRecipe
    fine_tuning_settings = ("cells",)

    backbone: str = create_choice_field("dinov2-small", "dinov2-base", "mobilenetv3")
    cells: int = create_bounded_field(768, "[4, 16384]")  # patches per image, at any aspect ratio
    tuned_blocks: int = create_bounded_field(9, "[0, 12]")
    head_width: int = create_bounded_field(96, "[1, 4096]")
    # These describe trained weights, and are not settings.
    density_head: str = field(default="interval-mixture", repr=False)  # format 2 also has "mixture" and "grid"
    calibration_names: tuple[str, ...] = field(default=(), repr=False)  # the datasets that have their own parameters
    calibration: str = field(default="", repr=False)  # the one applied in prediction; empty for none

    @classmethod
    def from_header(cls, values: dict[str, Any], format_version: int) -> Self:
        values = dict(values)
        if format_version < 3:
            values["density_head"] = "mixture" if values.pop("blobs", False) else "grid"
        values["calibration_names"] = tuple(values.get("calibration_names", ()))
        return cls(**values)

    def migrate_tensor_name(self, name: str, format_version: int) -> str:
        for pattern, replacement in _RENAMED_MODULES.items() if format_version < 3 else ():
            name = re.sub(pattern, replacement, name)
        return name

    def add_calibrations(self, dataset_names: list[str], is_fine_tuning: bool) -> Self:
        config = replace(self, calibration_names=tuple(dict.fromkeys([*self.calibration_names, *dataset_names])))
        if self.density_head == "mixture":  # `IntervalMixtureHead` loads this head's weights for every interval.
            config = replace(config, density_head="interval-mixture")
        # A model fine-tuned on one dataset is meant to predict that dataset's recordings.
        return replace(config, calibration=dataset_names[0] if is_fine_tuning and len(dataset_names) == 1 else "")

    @property
    def cpu_seconds(self) -> float:
        return 0.4 if self.is_transformer else 0.02

    @property
    def is_transformer(self) -> bool:
        return self.backbone.startswith("dinov2")

    @property
    def patch(self) -> int:
        return 14 if self.is_transformer else 16

    @property
    def interval_count(self) -> int:
        return len(INTERVAL_STARTS_S) if self.density_head == "interval-mixture" else 1

    def get_interval_weights(self, seconds: float) -> np.ndarray:
        return get_interval_weights(seconds, self.interval_count)

    def get_input_size(self, image_size: tuple[float, float]) -> Size:
        """Return the network's input size: about `cells` patches, at the aspect ratio of `image_size`."""
        short, long = sorted(image_size)
        short_count = max(2, round(math.sqrt(self.cells * short / long)))
        long_count = min(round(short_count * long / short), self.cells * 5 // 4 // short_count)
        columns, rows = (long_count, short_count) if image_size[0] >= image_size[1] else (short_count, long_count)
        return columns * self.patch, rows * self.patch
