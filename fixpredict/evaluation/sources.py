"""The sources of an evaluation's predictions: a model, cross-validation folds, saved maps or saved scanpaths."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fixpredict.core.scanpath import Scanpath
from fixpredict.datasets.loading import attach_fixations
from fixpredict.datasets.stimulus import NameIndex, Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.inference.model import Model, load_model
from fixpredict.inference.video_prediction import VideoPrediction
from fixpredict.io.files import compute_file_sha256
from fixpredict.io.maps import find_maps, read_map
from fixpredict.io.video_maps import iterate_video_maps
from fixpredict.messages import log_error
from fixpredict.metrics.validation import validate_map
from fixpredict.models.checkpoint import find_checkpoint
from fixpredict.models.predictor import ModelOutput


@dataclass
class SourcePrediction:
    """A model output to derive maps and scanpaths from, or saved scanpaths."""

    output: ModelOutput | None = None
    calibrated: bool = False
    has_durations: bool = False
    scanpaths: list[Scanpath] = field(default_factory=list)


@dataclass
class VideoSourcePrediction:
    """A function that yields the map at each of some ascending times in ms, and a model's whole prediction."""

    iterate_maps: Callable[[list[float]], Iterator[np.ndarray]]
    calibrated: bool
    prediction: VideoPrediction | None = None


@contextmanager
def record_failure(stimulus: Stimulus, failed_names: list[str]) -> Iterator[None]:
    """Log an InputError and append the name of `stimulus` to `failed_names`, so that the other stimuli are scored."""
    try:
        yield
    except UsageError:
        raise
    except InputError as error:
        log_error(str(error))
        failed_names.append(stimulus.name)


class Source(Protocol):
    files: list[Path]  # inputs that an output must not replace
    provenance: dict[str, Any]

    def predict_stimulus(self, stimulus: Stimulus, seconds: float | None, viewport: str) -> SourcePrediction | None:
        """Return the prediction for a trial of `seconds`, or None if the source has none for `stimulus`."""

    def predict_video(self, stimulus: Stimulus) -> VideoSourcePrediction | None:
        """Return the prediction for a video, or None if the source has none for `stimulus`."""


class ModelSource:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.files = [model.checkpoint.path] if model.checkpoint else []
        self.provenance: dict[str, Any] = {"model": model.name}
        if model.checkpoint:
            self.provenance["checkpoint_sha256"] = compute_file_sha256(model.checkpoint.path)

    def predict_stimulus(self, stimulus: Stimulus, seconds: float | None, viewport: str) -> SourcePrediction:
        seconds = seconds if self.model.predictor_class.has_durations else None
        prediction = self.model.predict_image(stimulus.path, seconds=seconds, viewport=viewport)
        return SourcePrediction(prediction.output, prediction.is_calibrated, prediction.has_durations)

    def predict_video(self, stimulus: Stimulus) -> VideoSourcePrediction:
        prediction = self.model.predict_video(stimulus.path)
        return VideoSourcePrediction(
            partial(map, prediction.densities.get_density), prediction.is_calibrated, prediction
        )


class FoldSource:
    """Predicts each stimulus with the checkpoint that held it out. Holds one model, so it is not thread-safe."""

    def __init__(self, held_out: Mapping[Path, Sequence[Stimulus]], device: str, threads: int | None) -> None:
        self.device, self.threads = device, threads
        self.checkpoints = {path: find_checkpoint(str(path)) for path in held_out}
        self.checkpoint_paths = {stimulus: path for path, stimuli in held_out.items() for stimulus in stimuli}
        self.files = [checkpoint.path for checkpoint in self.checkpoints.values()]
        self.provenance: dict[str, Any] = {
            "folds": [{"model": str(path), "checkpoint_sha256": compute_file_sha256(path)} for path in self.files]
        }
        self.loaded: dict[Path, ModelSource] = {}

    def _load_fold(self, stimulus: Stimulus) -> ModelSource:
        if (path := self.checkpoint_paths[stimulus]) not in self.loaded:
            self.loaded = {path: ModelSource(load_model(path, self.device, self.threads))}
        return self.loaded[path]

    def predict_stimulus(self, stimulus: Stimulus, seconds: float | None, viewport: str) -> SourcePrediction:
        return self._load_fold(stimulus).predict_stimulus(stimulus, seconds, viewport)

    def predict_video(self, stimulus: Stimulus) -> VideoSourcePrediction:
        return self._load_fold(stimulus).predict_video(stimulus)


class MapSource:
    def __init__(self, saved: str | Path | Mapping[str, np.ndarray], stimuli: list[Stimulus], calibrated: bool) -> None:
        self.calibrated = calibrated
        maps: Mapping[str, Path | np.ndarray] = (
            saved if isinstance(saved, Mapping) else find_maps(Path(saved), stimuli[0].is_video)
        )
        origin = Path("maps" if isinstance(saved, Mapping) else saved)
        self.files = [path for path in maps.values() if isinstance(path, Path)]
        self.provenance: dict[str, Any] = {"maps": "arrays" if isinstance(saved, Mapping) else str(saved)}
        index, matched = NameIndex(maps), dict[str, Stimulus]()
        for stimulus in stimuli:
            name = index.find_name(stimulus.name, origin)
            if name and matched.setdefault(name, stimulus) is not stimulus:
                raise InputError(
                    f"{origin / name}: matches both {matched[name].name} and {stimulus.name}; use the full image name"
                )
        if not matched:
            raise InputError(f"{origin}: no map matches an image; name each after its image, such as {stimuli[0].name}")
        self.maps = {stimulus: maps[name] for name, stimulus in matched.items()}

    def predict_stimulus(self, stimulus: Stimulus, seconds: float | None, viewport: str) -> SourcePrediction | None:
        if (saved := self.maps.get(stimulus)) is None:
            return None
        label = str(saved) if isinstance(saved, Path) else f"the map of {stimulus.name}"
        values = read_map(saved) if isinstance(saved, Path) else validate_map(saved, label)
        return SourcePrediction(ModelOutput(stimulus.size, self._check_values(label, values)), self.calibrated)

    def _check_values(self, label: str, values: np.ndarray) -> np.ndarray:
        if self.calibrated and values.min() < 0:
            raise InputError(f"{label}: has negative values; `calibrated` requires probabilities, not logarithms")
        return values

    def predict_video(self, stimulus: Stimulus) -> VideoSourcePrediction | None:
        if (saved := self.maps.get(stimulus)) is None:
            return None
        if not isinstance(saved, Path) or saved.suffix.lower() != ".npz":
            raise InputError(f"{stimulus.name}: is a video, so its maps must be an .npz file with time_ms and density")

        def iterate_maps(times_ms: list[float]) -> Iterator[np.ndarray]:
            return map(partial(self._check_values, str(saved)), iterate_video_maps(saved, times_ms))

        return VideoSourcePrediction(iterate_maps, self.calibrated)


class ScanpathSource:
    def __init__(self, path: Path, stimuli: list[Stimulus]) -> None:
        self.predicted = {stimulus: replace(stimulus, scanpaths=[]) for stimulus in stimuli}
        attach_fixations(list(self.predicted.values()), path, first_fixation="keep", keep_synthetic=True)
        self.files = [path]
        self.provenance: dict[str, Any] = {"scanpaths": str(path), "sha256": compute_file_sha256(path)}

    def predict_stimulus(self, stimulus: Stimulus, seconds: float | None, viewport: str) -> SourcePrediction | None:
        scanpaths = self.predicted[stimulus].scanpaths
        return SourcePrediction(scanpaths=scanpaths) if scanpaths else None

    def predict_video(self, stimulus: Stimulus) -> None:
        raise UsageError("videos have no scanpath metrics; omit `scanpaths`")
