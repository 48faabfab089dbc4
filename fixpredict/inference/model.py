"""The public model class."""

import os
import threading
import zlib
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from fixpredict.core.density_sequence import STEP_MS
from fixpredict.core.parallel import get_thread_count
from fixpredict.core.viewing import ViewingCondition, check_integer
from fixpredict.core.viewport import parse_viewport
from fixpredict.errors import InputError, UsageError
from fixpredict.inference.prediction import Prediction, check_capabilities
from fixpredict.inference.tiling import Tile, TiledOutput, compute_tile_layout, is_blank_tile
from fixpredict.io.color import parse_color
from fixpredict.io.documents import get_input_kind
from fixpredict.io.images import ImageSource, allow_large_images, decode_image, get_image_name, read_image_size
from fixpredict.io.inputs import find_inputs
from fixpredict.io.pages import Page, PageLoader
from fixpredict.io.video import VIDEO_SUFFIXES, probe_video
from fixpredict.models.checkpoint import Checkpoint, find_checkpoint
from fixpredict.models.predictor import ModelOutput, Predictor
from fixpredict.models.registry import DEFAULT_MODEL, MODELS, VIDEO_MODEL
from fixpredict.models.runtimes import open_runtime
from fixpredict.models.video.config import ENCODER_MODEL
from fixpredict.runtime.devices import check_device_name, get_max_worker_count, resolve_device
from fixpredict.runtime.onnx_runtime import Runtime

if TYPE_CHECKING:
    from fixpredict.inference.video_prediction import VideoPrediction

MAX_VIDEO_THREADS = 4  # for one video; with more, its sequential stages limit the speed


class _PicklableRuntime:
    """A runtime that pickles as its arguments and reopens on first use, so that models and predictions pickle."""

    def __init__(self, checkpoint: Checkpoint, device: str, thread_count: int) -> None:
        self._arguments, self._lock = (checkpoint, device, thread_count), threading.Lock()
        self._runtime: Runtime | None = None

    def __reduce__(self) -> tuple[type, tuple[Checkpoint, str, int]]:
        return type(self), self._arguments

    def ensure_open(self) -> Runtime:
        with self._lock:
            self._runtime = self._runtime or open_runtime(*self._arguments)
            return self._runtime

    def run_graph(self, graph: str, *inputs: np.ndarray) -> list[np.ndarray]:
        return self.ensure_open().run_graph(graph, *inputs)


def _open_predictor(checkpoint: Checkpoint, device: str, thread_count: int) -> Any:
    runtime = _PicklableRuntime(checkpoint, device, thread_count)
    runtime.ensure_open()
    return MODELS[checkpoint.architecture].predictor_class(checkpoint.config, runtime)  # type: ignore[call-arg]


class Model:
    """A model, from `load_model`. It is thread-safe and can be pickled. Its weights are loaded on first use."""

    def __init__(self, name: str | Path | None, device: str = "auto", threads: int | None = None) -> None:
        check_device_name(device)
        if threads is not None:
            check_integer("threads", threads)
        self.name, self.device, self.threads = str(name or DEFAULT_MODEL), device, threads
        self._is_default = name is None
        is_baseline = self.name in MODELS and not MODELS[self.name].is_trained
        self.checkpoint = None if is_baseline else find_checkpoint(self.name)
        self.is_temporal = bool(self.checkpoint and self.checkpoint.architecture == VIDEO_MODEL)
        architecture = self.image_checkpoint.architecture if self.image_checkpoint else self.name
        self.predictor_class = MODELS[architecture].predictor_class
        self._predictor: Predictor | None = None
        self._video_predictors: dict[str, tuple[Predictor, Any]] = {}  # by device
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_model, (None if self._is_default else self.name, self.device, self.threads, self.digest)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, device={self.device!r})"

    @property
    def image_checkpoint(self) -> Checkpoint | None:
        """The weights that predict a single image. Those of a temporal stage do not."""
        return find_checkpoint(ENCODER_MODEL) if self.is_temporal else self.checkpoint

    @property
    def digest(self) -> str | None:
        """The hash of the checkpoint, or None for a model without weights."""
        return self.checkpoint.digest if self.checkpoint else None

    @property
    def thread_count(self) -> int:
        return get_thread_count(self.threads)

    def prepare_batch(self, image_count: int, total_image_count: int | None = None) -> int:
        """Load the weights for `image_count` images and return the number of worker threads to predict them on.

        The device is selected for `total_image_count`, so that all shards of a job select the same one.
        """
        device = self._select_device(total_image_count or image_count)
        worker_count = max(1, min(image_count, get_max_worker_count(device, self.thread_count)))
        with self._lock:
            self._predictor = self._create_predictor(device, max(1, self.thread_count // worker_count))
        return worker_count

    def _select_device(self, image_count: int) -> str:
        cpu_seconds = self.image_checkpoint.config.cpu_seconds if self.image_checkpoint else 0
        return resolve_device(self.device, image_count * cpu_seconds / self.thread_count)

    def _create_predictor(self, device: str, thread_count: int) -> Predictor:
        return (
            _open_predictor(self.image_checkpoint, device, thread_count)
            if self.image_checkpoint
            else self.predictor_class()
        )

    @property
    def predictor(self) -> Predictor:
        with self._lock:
            if self._predictor is None:
                self.prepare_batch(1)
            assert self._predictor
            return self._predictor

    def check_request(
        self,
        *,
        needs_map: bool = False,
        needs_aois: bool = False,
        needs_history: bool = False,
        seconds: float | None = None,
        fixation_count: int | None = None,
        temperature: float = 1.0,
        viewport: str | None = None,
        background: str | None = None,
    ) -> None:
        """Raise UsageError, without loading the weights, if an argument is invalid or this model cannot serve it."""
        ViewingCondition(fixation_count, seconds, temperature)
        check_capabilities(self.name, self.predictor_class, needs_map, needs_aois, seconds, needs_history)
        if viewport is not None:
            parse_viewport(viewport)
        if background is not None:
            parse_color(background)

    def predict_image(
        self,
        image: ImageSource | Page,
        *,
        seconds: float | None = None,
        viewport: str | None = None,
        background: str | None = None,
        full_page: bool = False,
    ) -> Prediction:
        """Predict the fixations on one image.

        Args:
            image: A path, a PIL image, or a uint8 array of shape (height, width) or (height, width, channels) in
                gray, RGB or RGBA. Also a `Page`, an SVG or HTML file, a URL, or one page of a PDF: "deck.pdf#page=2".
            seconds: The density is that of the fixations in the first `seconds` of viewing; 3 by default.
            viewport: "desktop", "phone" or "WIDTHxHEIGHT" tiles a page into screens of that aspect ratio, and "none"
                predicts it whole. By default, only an image over 5 times as tall as wide is tiled, as "desktop".
            background: A CSS color to show through transparent pixels. By default white, black or gray, whichever
                keeps the content visible.
            full_page: Capture a web page in full, not only the first screen of `viewport`.

        Raises:
            InputError: The image is unreadable, animated or too large, or an argument is invalid.
        """
        self.check_request(seconds=seconds, viewport=viewport, background=background)
        name = image.name if isinstance(image, Page) else get_image_name(image)
        if name.lower().endswith(VIDEO_SUFFIXES):
            raise InputError(f"{name}: is a video; pass it to predict_video")
        if isinstance(image, str | os.PathLike) and get_input_kind(name) != "image":
            job, *other_jobs = find_inputs([name])
            if other_jobs:
                raise UsageError(f"{name}: has several pages; select one as in {name}#page=1, or use predict_files")
            with PageLoader(viewport=viewport, full_page=full_page) as loader:
                image = loader.load_page(job)
        if isinstance(image, Page):
            viewport = viewport or image.viewport
            image = image.image
            name = str(image) if isinstance(image, Path) else name
        width, height = size = read_image_size(image)
        tile_height, tops = compute_tile_layout(size, viewport, name)
        predictor = self.predictor
        input_width, input_height = predictor.get_input_size((width, tile_height))
        decoded, background = decode_image(image, (input_width, input_height * height // tile_height), background)
        output: ModelOutput
        if len(tops) == 1:
            output, viewport = predictor.predict_viewport(decoded, size), None
        else:
            tiles, scale = [], decoded.height / height
            for top in tops:
                first_row = min(round(top * scale), decoded.height - 1)
                with allow_large_images():
                    crop = decoded.crop((0, first_row, decoded.width, max(first_row + 1, (top + tile_height) * scale)))
                tiles.append(Tile(top, predictor.predict_viewport(crop, (width, tile_height)), is_blank_tile(crop)))
            output, viewport = TiledOutput.from_tiles(tiles), viewport or "desktop"
        return Prediction(
            self.name,
            self.predictor_class,
            output if seconds is None else output.select_interval(seconds),
            Path(image) if isinstance(image, str | os.PathLike) else decoded,
            zlib.crc32(decoded.resize((64, 64), Image.Resampling.NEAREST).tobytes()),
            seconds,
            viewport,
            background,
            name,
        )

    @cached_property
    def video_model(self) -> Model:
        """The model that predicts videos: gaze-video if this one was loaded without a name, and otherwise itself."""
        return Model(VIDEO_MODEL, self.device, self.threads) if self._is_default else self

    @cached_property
    def temporal_checkpoint(self) -> Checkpoint | None:
        """The temporal stage for videos, which only the gaze models have."""
        is_gaze = self.checkpoint and self.checkpoint.architecture == DEFAULT_MODEL
        return find_checkpoint(VIDEO_MODEL) if is_gaze else self.checkpoint if self.is_temporal else None

    def predict_video(
        self, path: str | Path, *, seconds: float | None = None, background: str | None = None
    ) -> VideoPrediction:
        """Predict the gaze over the course of a video, with memory use that does not depend on its length.

        The gaze models add the temporal stage. Any other model predicts each step's frame on its own.

        Args:
            path: An MP4, MOV, WebM, MKV, AVI, WMV or MPEG file, or an animated GIF, WebP or PNG.
            seconds: Predict only the first `seconds` of the video.
            background: As in `predict_image`.

        Raises:
            InputError: The file is unreadable, truncated or too large, or an argument is invalid.
        """
        from fixpredict.inference.video_prediction import VideoPrediction

        if self.video_model is not self:
            return self.video_model.predict_video(path, seconds=seconds, background=background)
        ViewingCondition(seconds=seconds)
        self.check_request(needs_map=True, background=background)
        video = probe_video(path, background)
        end_ms = video.get_end_ms(seconds)
        device = self._select_device(round(end_ms / STEP_MS))
        with self._lock:
            if device not in self._video_predictors:
                temporal = self.temporal_checkpoint and _open_predictor(self.temporal_checkpoint, "cpu", 1)
                self._video_predictors[device] = self._create_predictor(device, 1), temporal
        thread_count = min(self.thread_count, MAX_VIDEO_THREADS)
        return VideoPrediction.from_video(video, self.name, *self._video_predictors[device], end_ms, thread_count)


@lru_cache(maxsize=4)
def _restore_model(name: str | None, device: str, threads: int | None, digest: str | None) -> Model:
    """Unpickle a model. The cache lets a worker process load the weights once for all of its tasks."""
    model = Model(name, device, threads)
    if model.digest != digest:
        raise UsageError(f"{name}: its weights differ from those of the pickled model; load the model again")
    return model


def load_model(name: str | Path | None = None, device: str = "auto", threads: int | None = None) -> Model:
    """Return a model.

    Args:
        name: A name from `list_models`, a checkpoint's path, or hf://owner/repo/file. By default it is gaze for
            images and gaze-video for videos.
        device: "auto", "cpu", "cuda" or "mps". "auto" selects CUDA only for a batch that outlasts its start-up time.
        threads: The number of CPU threads; by default, all that are available.
    """
    return Model(name, device, threads)
