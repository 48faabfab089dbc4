"""Saliency and scanpath prediction for images and videos. Public names are imported on first access."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixpredict import metrics
    from fixpredict.core.aoi import Aoi
    from fixpredict.core.fixation_detection import detect_fixations
    from fixpredict.core.scanpath import Scanpath
    from fixpredict.core.timed_aoi import TimedAoi
    from fixpredict.datasets.loading import Dataset
    from fixpredict.datasets.stimulus import Stimulus
    from fixpredict.errors import InputError, UsageError
    from fixpredict.evaluation.evaluator import evaluate_models
    from fixpredict.evaluation.results import Evaluation
    from fixpredict.inference.batch import FileResult, predict_files
    from fixpredict.inference.comparison import Rendering, render_images
    from fixpredict.inference.model import Model, load_model
    from fixpredict.inference.prediction import Prediction
    from fixpredict.inference.recordings import assess_data_quality, load_dataset
    from fixpredict.inference.video_prediction import VideoPrediction
    from fixpredict.io.pages import Page, load_pages
    from fixpredict.models.registry import list_models
    from fixpredict.training.augmentation import augment_scanpaths
    from fixpredict.training.cross_validation import cross_validate
    from fixpredict.training.trainer import train_model

__version__ = "0.2.0"

__all__ = [
    "Aoi",
    "Dataset",
    "Evaluation",
    "FileResult",
    "InputError",
    "Model",
    "Page",
    "Prediction",
    "Rendering",
    "Scanpath",
    "Stimulus",
    "TimedAoi",
    "UsageError",
    "VideoPrediction",
    "assess_data_quality",
    "augment_scanpaths",
    "cross_validate",
    "detect_fixations",
    "evaluate_models",
    "list_models",
    "load_dataset",
    "load_model",
    "load_pages",
    "metrics",
    "predict_files",
    "render_images",
    "train_model",
]

_DEFINING_MODULES = {
    "Aoi": "core.aoi",
    "Dataset": "datasets.loading",
    "Evaluation": "evaluation.results",
    "FileResult": "inference.batch",
    "InputError": "errors",
    "Model": "inference.model",
    "Page": "io.pages",
    "Prediction": "inference.prediction",
    "Rendering": "inference.comparison",
    "Scanpath": "core.scanpath",
    "Stimulus": "datasets.stimulus",
    "TimedAoi": "core.timed_aoi",
    "UsageError": "errors",
    "VideoPrediction": "inference.video_prediction",
    "assess_data_quality": "inference.recordings",
    "augment_scanpaths": "training.augmentation",
    "cross_validate": "training.cross_validation",
    "detect_fixations": "core.fixation_detection",
    "evaluate_models": "evaluation.evaluator",
    "list_models": "models.registry",
    "load_dataset": "inference.recordings",
    "load_model": "inference.model",
    "load_pages": "io.pages",
    "predict_files": "inference.batch",
    "render_images": "inference.comparison",
    "train_model": "training.trainer",
}

if not TYPE_CHECKING:  # A visible __getattr__ would make type checkers accept misspelled names.

    def __getattr__(name: str) -> object:
        if name == "metrics":
            return import_module(f"{__name__}.metrics")
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
