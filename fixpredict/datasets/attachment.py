"""Attachment of recordings to stimuli: conversion to image pixels, geometry check and exclusion of artifacts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fixpredict.core.density import Size
from fixpredict.core.scanpath import Scanpath
from fixpredict.core.screen import Coordinates, Screen, to_image_pixels
from fixpredict.datasets.accounting import OFF_IMAGE, Source, check_coordinates, log_summary
from fixpredict.datasets.drift import (
    MAX_CORRECTION,
    MAX_TRIALS_PER_RECORDING,
    DriftObservation,
    estimate_offsets,
    select_informative_stimuli,
)
from fixpredict.datasets.first_fixation import has_forced_first_fixation
from fixpredict.datasets.geometry import MAX_OFFSET, GeometryObservation, find_better_geometry
from fixpredict.datasets.matching import match_image_names
from fixpredict.datasets.stimulus import NameIndex, Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.io.recordings import Recording
from fixpredict.messages import format_count, log_info, log_warning, track_progress

type ReferenceDensity = Callable[[Stimulus], np.ndarray]
type RecordingKey = tuple[str, str]  # file, observer

FIRST_FIXATION_MODES = ("auto", "keep", "skip")
MAX_SUMMARY_LINES = 10
MAX_CONTEXT_STIMULI = 30
MAX_GEOMETRY_STIMULI = 64


@dataclass
class _Trial:
    """A scanpath in its recording's coordinates, with a calibration offset in screen pixels."""

    scanpath: Scanpath
    coordinates: Coordinates
    screen: Screen | None
    offset: np.ndarray = field(default_factory=lambda: np.zeros(2))
    px_per_degree: float | None = None

    def __post_init__(self) -> None:
        if self.scanpath.acquisition:
            self.screen = self.scanpath.acquisition.screen

    def get_displayed_size(self, size: Size) -> np.ndarray:
        """Return the image's size in screen pixels, which are image pixels if the screen is unknown."""
        return self.screen.compute_image_box(size)[1] if self.screen else np.array(size, float)

    def convert_scanpath(self, size: Size) -> Scanpath:
        xy = to_image_pixels(self.scanpath.xy, self.coordinates, size, self.screen)
        return replace(self.scanpath, xy=xy - self.offset * size / self.get_displayed_size(size))

    def load_scanpaths(self, stimulus: Stimulus) -> list[Scanpath]:
        """Return the fixations on the image as one scanpath, or no scanpath if there are none."""
        scanpath = self.convert_scanpath(stimulus.size)
        stimulus.displayed_size = tuple(self.get_displayed_size(stimulus.size).tolist()) if self.screen else None
        if px_per_degree := (scanpath.acquisition and scanpath.acquisition.px_per_degree) or self.px_per_degree:
            scale = math.sqrt(math.prod(stimulus.size) / math.prod(stimulus.displayed_size or stimulus.size))
            stimulus.px_per_degree = px_per_degree * scale
        is_inside = ((scanpath.xy >= 0) & (scanpath.xy < stimulus.size)).all(1)
        if is_inside.all():
            return [scanpath] if len(scanpath) else []
        stimulus.off_image_counts[scanpath.observer] += int((~is_inside).sum())
        return [replace(scanpath, follows_gap=np.append(False, ~is_inside[:-1]))[is_inside]] if is_inside.any() else []


type _Match = tuple[Source, Stimulus, _Trial]


def _find_tracking_loss(scanpath: Scanpath) -> np.ndarray:
    """Return a mask of the fixations at exactly (0, 0), which trackers write when they lose the eye."""
    return (scanpath.xy == 0).all(1) & (not scanpath.synthetic)


def _match_trials(
    sources: list[Source], stimuli: Sequence[Stimulus], screen: Screen | None, keep_synthetic: bool
) -> list[_Match]:
    by_name = {stimulus.name: stimulus for stimulus in stimuli}
    index, matches = NameIndex(by_name), []
    for source in sources:
        targets = match_image_names(source.recording, stimuli, index)
        for name, scanpath in source.recording.trials:
            if (target := targets[name]) is None:
                source.unmatched.append((name or source.recording.path.stem, scanpath))
            elif scanpath.synthetic and not keep_synthetic:
                source.dropped["synthetic"] += len(scanpath)
            elif len(scanpath):
                matches.append((source, by_name[target], _Trial(scanpath, source.recording.coordinates, screen)))
    return matches


def _match_context_trials(sources: list[Source], stimulus: Stimulus, screen: Screen | None) -> list[_Match]:
    """Return unmatched trials on the images beside `stimulus`, as further evidence of a forced first fixation."""
    siblings: dict[str, Stimulus] = {}
    matches = []
    for source in sources:
        for name, scanpath in source.unmatched:
            if name not in siblings and len(siblings) < MAX_CONTEXT_STIMULI:
                siblings[name] = Stimulus(name, stimulus.path.parent / name)
                try:
                    _ = siblings[name].size
                except InputError:
                    siblings[name].size = stimulus.size
            if name in siblings and len(scanpath):
                matches.append((source, siblings[name], _Trial(scanpath, source.recording.coordinates, screen)))
    return matches


def _detect_forced_first_fixation(matches: list[_Match]) -> bool:
    trials = [
        (stimulus.name, stimulus.size, trial.convert_scanpath(stimulus.size))
        for source, stimulus, trial in matches
        if source.recording.ordered
        and not (stimulus.held_out or stimulus.is_video or trial.scanpath.synthetic)
        and not _find_tracking_loss(trial.scanpath)[0]
    ]
    if is_forced := has_forced_first_fixation(trials):
        log_info("all trials start with a forced fixation, which is left out; pass `first_fixation=keep` to keep it")
    return is_forced


def _remove_artifacts(matches: list[_Match], skip_first: bool) -> None:
    for source, _, trial in matches:
        is_excluded = _find_tracking_loss(trial.scanpath)
        source.dropped["at (0, 0), where tracking was lost"] += int(is_excluded.sum())
        if skip_first and source.recording.ordered and not trial.scanpath.synthetic and not is_excluded[0]:
            source.dropped["forced first fixations"] += 1
            is_excluded[0] = True
        if is_excluded.any():
            trial.scanpath = trial.scanpath[~is_excluded]


def _correct_drift(matches: list[_Match], reference: ReferenceDensity) -> dict[RecordingKey, np.ndarray]:
    """Set the offset of each recorded trial. Held-out stimuli are corrected, but do not enter the estimate."""
    keyed = [
        ((str(source.recording.path), trial.scanpath.observer), stimulus, trial)
        for source, stimulus, trial in matches
        if not trial.scanpath.synthetic
    ]
    trials, displayed_sizes = defaultdict(list), {}
    for key, stimulus, trial in keyed:
        if not stimulus.held_out:
            displayed_size = displayed_sizes[stimulus] = trial.get_displayed_size(stimulus.size)
            trials[stimulus].append((key, trial.convert_scanpath(stimulus.size).xy * displayed_size / stimulus.size))
    if not trials:
        return {}
    keys = {stimulus: [key for key, _ in trials[stimulus]] for stimulus in trials}
    selected = select_informative_stimuli(keys, MAX_TRIALS_PER_RECORDING)
    observations = (
        DriftObservation(reference(stimulus), displayed_sizes[stimulus], trials[stimulus])
        for stimulus in track_progress(selected, "Drift correction", len(selected))
    )
    extent = float(np.median([np.sqrt(size.prod()) for size in displayed_sizes.values()]))
    shared, estimates = estimate_offsets(observations, extent)
    offsets = {key: estimates.get(key, shared) for key, _, _ in keyed}
    for key, _, trial in keyed:
        trial.offset = offsets[key]
    low, median, high = np.percentile(list(offsets.values()), [25, 50, 75], axis=0)
    axes = (f"{axis} {median[i]:+.0f} (quartiles {low[i]:+.0f} and {high[i]:+.0f})" for i, axis in enumerate("xy"))
    lengths = np.linalg.norm(list(offsets.values()), axis=1)
    log_info(
        f"drift correction moved {np.count_nonzero(lengths):,} of {format_count(len(offsets), 'recording')} by up to "
        f"{lengths.max():.0f} {'screen' if keyed[0][2].screen else 'image'} pixels; median offset {', '.join(axes)}"
    )
    return offsets


def _check_geometry(matches: list[_Match], reference: ReferenceDensity, max_offset: float) -> None:
    """Raise `InputError` if the recordings in one coordinate frame fit their images far better in another geometry."""
    frames: dict[Coordinates, dict[Stimulus, list[_Match]]] = defaultdict(lambda: defaultdict(list))
    for match in matches:
        _, stimulus, trial = match
        if not (stimulus.held_out or stimulus.is_video or trial.scanpath.synthetic):
            frames[trial.coordinates][stimulus].append(match)
    for coordinates, groups in frames.items():
        # Fractions that are read as pixels get their own message.
        if not coordinates.is_fraction and all(
            np.abs(trial.scanpath.xy).max(initial=0) <= 1.5 for group in groups.values() for _, _, trial in group
        ):
            continue
        observations = []
        for stimulus, group in list(groups.items())[:: max(1, len(groups) // MAX_GEOMETRY_STIMULI)]:
            xy = np.concatenate([trial.convert_scanpath(stimulus.size).xy for _, _, trial in group])
            observations.append(GeometryObservation(stimulus, xy[:: 1 + len(xy) // 300], group[0][2].screen))
        if description := find_better_geometry(observations, coordinates, reference, max_offset):
            path = group[0][0].recording.path
            raise InputError(f"{path}: {description}; if the geometry is right, pass `skip_geometry_check=True`")


def _check_image_names(sources: list[Source], matches: list[_Match], example: Stimulus, subset: bool) -> None:
    missing = {name: source.recording.path for source in sources for name, _ in source.unmatched}
    matched_count = len({stimulus for _, stimulus, _ in matches})
    if missing and not matches and not any(source.dropped["synthetic"] for source in sources):
        name = min(missing)
        raise InputError(
            f"{missing[name]}: it holds fixations on images such as {name}, but the images are named like "
            f"{example.name}; add or rename the images, or pass `columns` image=NAME for another column"
        )
    if not subset and len(missing) > matched_count:
        log_warning(
            f"{len(missing):,} of the {len(missing) + matched_count:,} recorded images are absent, such as "
            f"{min(missing)}; their fixations are left out"
        )


def attach_recordings(
    recordings: Sequence[Recording],
    stimuli: Sequence[Stimulus],
    screen: Screen | None = None,
    *,
    px_per_degree: float | None = None,
    first_fixation: str = "auto",
    drift_reference: ReferenceDensity | None = None,
    geometry_reference: ReferenceDensity | None = None,
    keep_synthetic: bool = False,
    subset: bool = False,
    check_each_file: bool = True,
) -> dict[RecordingKey, np.ndarray]:
    """Add the trials of `recordings` to their stimuli, in image pixels, and log the row accounting.

    Args:
        recordings: The recordings of one study.
        stimuli: The stimuli to add scanpaths to.
        screen: The display geometry, for recordings in screen coordinates.
        px_per_degree: Screen pixels per degree, or image pixels without `screen`. It sets `Stimulus.px_per_degree`.
        first_fixation: `skip` drops each trial's first fixation, `auto` does so if it is forced, and `keep` never.
        drift_reference: Returns a stimulus's predicted fixation density. It enables drift correction.
        geometry_reference: The same, to enable the check for a wrong scale, origin or placement.
        keep_synthetic: Whether synthetic scanpaths are attached too.
        subset: True if the recordings are expected to cover other images too.
        check_each_file: Whether most fixations must be on their image in each file, or only in all together.

    Returns:
        The offset (x, y) in screen pixels that drift correction removed, for each file and observer.
    """
    if first_fixation not in FIRST_FIXATION_MODES:
        raise UsageError(f"`first_fixation` must be one of {', '.join(FIRST_FIXATION_MODES)}, got {first_fixation!r}")
    sources = [Source(recording, Counter(recording.dropped)) for recording in recordings]
    matches = _match_trials(sources, stimuli, screen, keep_synthetic)
    _check_image_names(sources, matches, stimuli[0], subset)
    skip_first = first_fixation == "skip"
    if first_fixation == "auto":
        context = _match_context_trials(sources, stimuli[0], screen) if subset else []
        skip_first = _detect_forced_first_fixation(matches + context)
    _remove_artifacts(matches, skip_first)
    if geometry_reference:
        _check_geometry(matches, geometry_reference, MAX_CORRECTION if drift_reference else MAX_OFFSET)
    offsets = _correct_drift(matches, drift_reference) if drift_reference else {}
    for source, stimulus, trial in matches:
        trial.px_per_degree = px_per_degree
        stimulus.ordered &= source.recording.ordered
        if stimulus.held_out:
            stimulus.deferred_loaders.append(trial.load_scanpaths)
            source.kept_count += len(trial.scanpath)
            continue
        source.dropped[OFF_IMAGE] += len(trial.scanpath)
        for scanpath in trial.load_scanpaths(stimulus):
            stimulus.scanpaths.append(scanpath)
            source.kept_count += len(scanpath)
            source.dropped[OFF_IMAGE] -= len(scanpath)
            maximum = trial.scanpath.xy.max() if min(stimulus.size) > 8 else np.inf
            source.max_coordinate = max(source.max_coordinate, maximum)
    groups = [[source] for source in sources]
    for group in groups if check_each_file else [sources]:
        check_coordinates(group)
    for group in groups if len(groups) <= MAX_SUMMARY_LINES else [sources]:
        log_summary(group, subset)
    return offsets
