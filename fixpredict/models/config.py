"""The base classes of network configurations and training recipes. Importing them does not import torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    from fixpredict.models.network import Network
    from fixpredict.models.objective import Objective, TrainingContext


def create_bounded_field(default: float, interval: str) -> Any:
    """Return a dataclass field whose value must be in `interval`, written as in "[0, 1)"."""
    return field(default=default, metadata={"interval": interval})


def create_choice_field(default: str, *alternatives: str) -> Any:
    """Return a dataclass field whose value must be `default` or one of `alternatives`."""
    return field(default=default, metadata={"choices": (default, *alternatives)})


def is_in_interval(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    is_closed_end = (value == low and interval[0] == "[") or (value == high and interval[-1] == "]")
    return math.isfinite(value) and (low < value < high or is_closed_end)


@dataclass(frozen=True)
class Settings:
    """A dataclass that validates its bounded and choice fields."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if (interval := setting.metadata.get("interval")) and not is_in_interval(value, interval):
                raise ValueError(f"{setting.name} must be in {interval}, got {value}")
            if (choices := setting.metadata.get("choices")) and value not in choices:
                raise ValueError(f"{setting.name} must be one of {', '.join(choices)}, got {value}")


@dataclass(frozen=True)
class DatasetSettings(Settings):
    """How a recipe uses one dataset."""

    weight: float = create_bounded_field(0.0, "[0, 1000]")  # presentations of an image per epoch; 0 balances by size
    reference: bool = False  # True if its recording conditions are the neutral ones, so that it has no calibration
    reference_scanpaths: bool = False  # True if only its saccade amplitudes and fixation durations are neutral
    drift_correction: bool = False
    mirror: bool = True  # False for stimuli with a reading direction
    seconds: float = create_bounded_field(0.0, "[0, 3600]")  # the viewing time of pooled recordings; 0 for their own


@dataclass(frozen=True)
class Recipe(Settings):
    """The hyperparameters of a training run."""

    objective_factory: ClassVar[str]  # "module:callable", called with a network, the recipe and a context

    def create_objectives(self, network: Network, context: TrainingContext) -> Iterator[Objective]:
        """Yield the objective of each training stage. Each stage is trained before the next is created."""
        return resolve_name(self.objective_factory)(network, self, context)


@dataclass(frozen=True)
class NetworkConfig(Settings):
    """The dimensions of a network, stored in its checkpoints."""

    architecture: ClassVar[str]  # a key of `registry.MODELS`
    network_class: ClassVar[str]  # "module:Class", imported on first use
    recipe_class: ClassVar[type[Recipe]]
    fine_tuning_settings: ClassVar[tuple[str, ...]] = ()  # fields that can change without changing a tensor's shape

    @classmethod
    def from_header(cls, values: dict[str, Any], format_version: int) -> Self:
        """Create the configuration from a checkpoint header of any released `format_version`."""
        return cls(**values)

    def migrate_tensor_name(self, name: str, format_version: int) -> str:
        """Return the current name of the tensor that `format_version` stored as `name`."""
        return name

    def add_calibrations(self, dataset_names: list[str], is_fine_tuning: bool) -> Self:
        """Return the configuration with per-dataset parameters for `dataset_names`, if the network has any."""
        return self

    @property
    def cpu_seconds(self) -> float:
        """The approximate inference time per image on one core, used for device selection."""
        raise NotImplementedError

    def build_network(self) -> Network:
        """Create the network with randomly initialized weights."""
        return resolve_name(self.network_class)(self)
