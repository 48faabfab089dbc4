"""A stimulus with its recorded fixations, and the lookup of stimuli by name."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from fixpredict.core.density import Size
from fixpredict.core.scanpath import Scanpath, concatenate_positions
from fixpredict.errors import InputError
from fixpredict.io.images import SUFFIXES, read_image_size
from fixpredict.io.video import VIDEO_SUFFIXES, is_video_file, probe_video


class _LazyScanpaths:
    """The descriptor of `Stimulus.scanpaths`, which runs the stimulus's deferred loaders on first access."""

    def __get__(self, stimulus: Any, owner: type | None = None) -> list[Scanpath]:
        if stimulus is None:
            return ()  # type: ignore[return-value]  # The dataclass default, which must be immutable.
        if stimulus.deferred_loaders:
            stimulus._scanpaths += [scanpath for load in stimulus.deferred_loaders for scanpath in load(stimulus)]
            stimulus.deferred_loaders = []
        return stimulus._scanpaths

    def __set__(self, stimulus: Any, scanpaths: Iterable[Scanpath]) -> None:
        stimulus._scanpaths, stimulus.deferred_loaders = list(scanpaths), []


@dataclass(eq=False)
class Stimulus:
    """An image or a video, and the fixations that were recorded on it.

    Attributes:
        name: The image's path relative to the dataset's image directory.
        path: The image file.
        dataset: The dataset's name.
        split: `train`, `val`, `test` or any other name; empty if there is none.
        scanpaths: One for each trial, in image pixels.
        ordered: False if the fixations of all observers are pooled, without temporal order.
        density_path: The file of a recorded fixation density map, if there is one.
        viewing_seconds: The presentation time, or None if unknown.
        category: The stimulus category; empty if there is none.
        held_out: True for a test image of a published dataset, which loading does not open.
        px_per_degree: Image pixels per degree of visual angle, or None if unknown.
        displayed_size: The image's width and height on the screen in pixels, or None if unknown.
        off_image_counts: The number of fixations that were left out because they miss the image, by observer.
        deferred_loaders: Functions that need the image's size, and return further scanpaths.
    """

    name: str
    path: Path
    dataset: str = ""
    split: str = ""
    scanpaths: _LazyScanpaths = _LazyScanpaths()
    ordered: bool = True
    density_path: Path | None = None
    viewing_seconds: float | None = None
    category: str = ""
    held_out: bool = False
    px_per_degree: float | None = None
    displayed_size: tuple[float, float] | None = None
    off_image_counts: Counter[str] = field(default_factory=Counter, repr=False)
    deferred_loaders: list[Callable[[Stimulus], list[Scanpath]]] = field(init=False, repr=False)

    @cached_property
    def size(self) -> Size:
        """The upright image's width and height in pixels."""
        return probe_video(self.path).size if self.is_video else read_image_size(self.path)

    @cached_property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES or (not self.held_out and is_video_file(self.path))

    @property
    def noun(self) -> str:
        """The word for it in messages."""
        return "video" if self.is_video else "image"

    @property
    def points(self) -> np.ndarray:
        """The positions of all fixations in image pixels, shape (fixations, 2)."""
        return concatenate_positions(self.scanpaths)

    @property
    def sequences(self) -> list[Scanpath]:
        """The scanpaths whose temporal order is known."""
        return self.scanpaths if self.ordered else []

    @property
    def has_recording(self) -> bool:
        """Whether there are fixations or a density map. It does not open the image."""
        return bool(self.deferred_loaders or self.scanpaths or self.density_path)


def normalize_name(name: str) -> PurePosixPath:
    """Return `name` in NFKC form and lower case, with forward slashes."""
    return PurePosixPath(unicodedata.normalize("NFKC", name).replace("\\", "/").strip().casefold() or ".")


def _remove_image_suffix(path: PurePosixPath) -> PurePosixPath:
    return path.with_suffix("") if path.suffix in SUFFIXES or path.suffix in VIDEO_SUFFIXES else path


class NameIndex:
    """Resolves a table's image name, ignoring letter case, Unicode form, spaces, suffix and leading directories."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)
        self._by_stem, self._by_unspaced_stem = defaultdict(list), defaultdict(list)
        for name in sorted(self.names):
            stem = _remove_image_suffix(normalize_name(name)).name
            self._by_stem[stem].append(name)
            self._by_unspaced_stem[stem.replace(" ", "")].append(name)

    def find_name(self, name: str, source: Path) -> str | None:
        """Return the indexed name that matches `name`, or None. An ambiguity is reported against the file `source`."""
        if name in self.names:
            return name
        query = normalize_name(name)
        stem = _remove_image_suffix(query)

        def score_candidate(candidate: str) -> tuple[bool, bool] | None:
            other = normalize_name(candidate)
            # a/x.jpg matches x.jpg and photos/a/x.jpg, but not b/x.jpg.
            if any(a != b for a, b in zip(stem.parts[-2::-1], other.parts[-2::-1], strict=False)):
                return None
            return len(other.parts) == len(query.parts), other.suffix == query.suffix

        candidates = self._by_stem.get(stem.name) or self._by_unspaced_stem.get(stem.name.replace(" ", ""), [])
        scores = {other: score for other in candidates if (score := score_candidate(other))}
        best = [other for other, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            raise InputError(f"{source}: {name} could be {best[0]} or {best[1]}; write its full path")
        return best[0] if best else None
