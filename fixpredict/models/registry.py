"""The model registry. A model is one module or directory in this package and one entry in `MODELS`."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixpredict.models.predictor import Predictor

DEFAULT_MODEL, VIDEO_MODEL = "gaze", "gaze-video"


@dataclass(frozen=True)
class ModelEntry:
    """A registered model. `predictor` is "module:Class" relative to this package, imported on first use."""

    predictor: str
    summary: str

    @property
    def predictor_class(self) -> type[Predictor]:
        return resolve_name(f"{__package__}.{self.predictor}")

    @property
    def is_trained(self) -> bool:
        return self.predictor_class.config_class is not None


MODELS = {
    "gaze": ModelEntry(
        "gaze.predictor:GazePredictor", "The most accurate: density, scanpaths and durations. Downloads 88 MB once"
    ),
    "gaze-fast": ModelEntry("gaze.predictor:GazePredictor", "The same outputs from a small network. Needs no download"),
    VIDEO_MODEL: ModelEntry(
        "video.predictor:VideoPredictor", "gaze-fast with a temporal stage; the default for videos"
    ),
    "mrcnn": ModelEntry("mrcnn.predictor:MrcnnPredictor", "Liu et al. 2015, a multiresolution CNN"),
    "hmm-lstm": ModelEntry(
        "hmm_lstm.predictor:LstmPredictor", "Verma and Sen 2019, scanpaths only. Downloads 102 MB once"
    ),
    "center": ModelEntry("baselines.center:CenterPredictor", "Baseline: the centre bias"),
    "itti": ModelEntry("baselines.itti:IttiPredictor", "Baseline: Itti, Koch and Niebur 1998"),
    "signature": ModelEntry(
        "baselines.signature:SignaturePredictor", "Baseline: the image signature of Hou, Harel and Koch 2012"
    ),
}


def list_models() -> list[str]:
    """Return the names that `load_model` accepts, in addition to checkpoint paths and hf:// URLs."""
    return list(MODELS)
