"""The network configuration and the training recipe of the temporal stage."""

from dataclasses import dataclass

from fixpredict.models.config import NetworkConfig, Recipe, create_bounded_field

ENCODER_MODEL = "gaze-fast"  # the image model that the stage is trained on


@dataclass(frozen=True)
class VideoRecipe(Recipe):
    """docs/video.md defines each setting."""

    objective_factory = "fixpredict.models.video.objective:create_objectives"

    steps: int = create_bounded_field(1000, "[1, 1e9]")
    batch: int = create_bounded_field(16, "[1, 4096]")
    rate: float = create_bounded_field(0.02, "(0, 1]")
    weight_decay: float = create_bounded_field(0.1, "[0, 100]")
    validations: int = create_bounded_field(1, "[1, 1000]")


@dataclass(frozen=True)
class VideoConfig(NetworkConfig):
    architecture = "gaze-video"
    network_class = "fixpredict.models.video.network:TemporalNetwork"
    recipe_class = VideoRecipe

    hidden_width: int = create_bounded_field(8, "[1, 256]")
    components: int = create_bounded_field(2, "[1, 8]")
