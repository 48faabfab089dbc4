"""Loading of a dataset directory, in fixpredict's layout or a published one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fixpredict.core.density import Size
from fixpredict.datasets import layouts, published
from fixpredict.datasets.attachment import RecordingKey, ReferenceDensity, attach_recordings
from fixpredict.datasets.split_table import apply_split_table, normalize_split_name
from fixpredict.datasets.stimulus import NameIndex, Stimulus
from fixpredict.errors import InputError, UsageError
from fixpredict.io import archives, tables
from fixpredict.io.inputs import is_own_file
from fixpredict.io.recordings import ReadOptions, Recording, read_recordings
from fixpredict.messages import format_count, log_info

if TYPE_CHECKING:
    from pandas import DataFrame

type FixationSource = str | os.PathLike[str] | DataFrame
type FixationSources = FixationSource | Sequence[FixationSource] | None


@dataclass(frozen=True, repr=False)
class Dataset:
    """Stimuli with their recorded fixations.

    Attributes:
        name: The canonical name of a published dataset, such as `ueyes`, or else the directory's name.
        stimuli: Every image, with or without a recording.
        files: The recordings and the splits table that were read.
        drift_offsets: The offset (x, y) in screen pixels that drift correction removed, by (file, observer).
        px_per_degree: Screen pixels per degree of visual angle (image pixels if the recordings are on the image), as
            given or as the files state it; None if unknown. `Stimulus.px_per_degree` is in each image's own pixels.
        sample_counts: The numbers of all and of lost samples, by observer, for recordings of raw samples.
    """

    name: str
    stimuli: list[Stimulus]
    files: list[Path]
    drift_offsets: dict[RecordingKey, np.ndarray] = field(default_factory=dict)
    px_per_degree: float | None = None
    sample_counts: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {format_count(len(self.stimuli), 'image')}>"

    def select_split(self, name: str | None) -> list[Stimulus]:
        """Return the stimuli of the split `name`, or all of them for None.

        Raises:
            UsageError: No stimulus is in that split.
        """
        selected = [item for item in self.stimuli if name is None or item.split == normalize_split_name(name)]
        if not selected:
            known = sorted({stimulus.split for stimulus in self.stimuli} - {""})
            remedy = f"choose {' or '.join(known)}" if known else "add a splits.csv, or omit `split`"
            raise UsageError(f"{self.name} has no split {name}; {remedy}")
        for stimulus in selected:
            _ = stimulus.scanpaths  # Runs the deferred loaders, after which `has_recording` is exact.
        return selected

    def to_dataframe(self, split: str | None = None) -> DataFrame:
        """Return the fixations of `split`, or of all stimuli, as a pandas table that `load_dataset` accepts.

        Returns:
            One row for each fixation, with the columns image, observer, trial, index (from 1), x and y (image pixels),
            duration_ms and onset_ms (NaN if unknown), split, category, and any trial attributes. Pooled fixations
            have no observer, trial or index.
        """
        try:
            import pandas
        except ImportError as error:
            raise UsageError("Dataset.to_dataframe needs pandas; install it with pip install pandas") from error

        records = []
        for stimulus in self.select_split(split):
            for scanpath in stimulus.scanpaths:
                times = [
                    np.full(len(scanpath), np.nan) if values is None else values
                    for values in (scanpath.duration_ms, scanpath.onset_ms)
                ]
                trial = {"observer": scanpath.observer, "trial": scanpath.trial}
                labels = {"split": stimulus.split, "category": stimulus.category, **scanpath.attributes}
                records += [
                    {"image": stimulus.name}
                    | (trial | {"index": index} if stimulus.ordered else {})
                    | {"x": x, "y": y, "duration_ms": duration, "onset_ms": onset}
                    | labels
                    for index, (x, y, duration, onset) in enumerate(np.column_stack([scanpath.xy, *times]).tolist(), 1)
                ]
        return pandas.DataFrame(records, columns=None if records else ["image", "x", "y"])


def _expand_sources(fixations: FixationSources) -> list[Any]:
    """Return the data frames and files of `fixations`, with directories expanded."""
    is_sequence = isinstance(fixations, Sequence) and not isinstance(fixations, str)
    sources: list[Any] = []
    for source in fixations if is_sequence else [] if fixations is None else [fixations]:  # type: ignore[union-attr]
        sources += layouts.list_recording_files([Path(source)]) if isinstance(source, str | os.PathLike) else [source]
    return sources


def _summarize_acquisitions(recordings: list[Recording], px_per_degree: float | None) -> dict[str, Any]:
    counts: dict[str, tuple[int, int]] = {}
    resolutions: list[float] = []
    for scanpath in (scanpath for recording in recordings for _, scanpath in recording.trials):
        if acquisition := scanpath.acquisition:
            total, lost = counts.get(scanpath.observer, (0, 0))
            counts[scanpath.observer] = total + acquisition.sample_count, lost + acquisition.lost_sample_count
            resolutions += filter(None, [acquisition.px_per_degree])
    return {"sample_counts": counts, "px_per_degree": float(np.median(resolutions)) if resolutions else px_per_degree}


def attach_fixations(
    stimuli: Sequence[Stimulus],
    fixations: FixationSources,
    *,
    first_fixation: str = "auto",
    drift_reference: ReferenceDensity | None = None,
    geometry_reference: ReferenceDensity | None = None,
    keep_synthetic: bool = False,
    subset: bool = True,
    **reader_options: Any,
) -> dict[str, Any]:
    """Read `fixations` with the `ReadOptions.from_options` keywords `reader_options`, and attach them to `stimuli`.

    `attach_recordings` documents the other parameters. Returns the fields of `Dataset` that describe the recordings.
    """
    sources, names = _expand_sources(fixations), [stimulus.name for stimulus in stimuli]
    is_ueyes = all(
        isinstance(source, Path) and source.absolute().parent.name == published.UEYES_LOG_DIRECTORY
        for source in sources
    ) and published.UEYES.match_stimuli(stimuli, allow_subset=True)
    if is_ueyes:
        reader_options |= {key: reader_options.get(key) or value for key, value in published.UEYES_GEOMETRY.items()}
    index, by_name = NameIndex(names), dict(zip(names, stimuli, strict=True))

    def find_image_size(name: str, source: Path) -> Size:
        return by_name[index.find_name(name, source) or names[0]].size

    options = replace(ReadOptions.from_options(**reader_options), find_image_size=find_image_size)
    recordings = read_recordings(sources, options, names)
    trials = [scanpath for recording in recordings for _, scanpath in recording.trials]
    if trials and all(scanpath.acquisition and not len(scanpath) for scanpath in trials):
        raise InputError(
            f"{recordings[0].path}: no fixation was detected in any trial; check that the samples have positions, "
            "and check `px_per_degree` and the settings of `detector`"
        )
    for recording in recordings if is_ueyes else ():
        observer = published.get_ueyes_observer(recording.path)
        recording.trials[:] = [(name, replace(scanpath, observer=observer)) for name, scanpath in recording.trials]
    offsets = attach_recordings(
        recordings,
        stimuli,
        options.screen,
        px_per_degree=options.px_per_degree,
        first_fixation=first_fixation,
        drift_reference=drift_reference,
        geometry_reference=geometry_reference,
        keep_synthetic=keep_synthetic,
        subset=subset,
        check_each_file=not is_ueyes,
    )
    return {"drift_offsets": offsets, **_summarize_acquisitions(recordings, options.px_per_degree)}


def load_dataset(directory: str | Path, fixations: FixationSources = None, **options: Any) -> Dataset:
    """Implement `fixpredict.load_dataset`, given the keywords of `attach_fixations` as `options`."""
    directory = Path(directory)
    roots = layouts.find_roots(directory)
    sources = _expand_sources(fixations) or layouts.find_recording_files(roots[0])
    files = [source for source in sources if isinstance(source, Path)]
    stimuli = layouts.find_hdf5_stimuli(files) or [item for root in roots for item in layouts.find_stimuli(root)]
    stimuli.sort(key=lambda stimulus: stimulus.name if len(roots) > 1 else "")
    entry = published.identify_dataset(stimuli, layouts.has_published_layout(roots[0])) if stimuli else None
    if not entry and not any(path.suffix.lower() in archives.HDF5_SUFFIXES for path in files):
        stimuli = [stimulus for stimulus in stimuli if not is_own_file(stimulus.path)]
    if not stimuli:
        raise InputError(f"{roots[0]}: no images found; put them in {roots[0] / 'images'}")

    # The table nearest to the images wins, up to the top of a clone.
    parents = [parent for parent in (roots[0], *roots[0].parents) if parent.is_relative_to(directory)]
    split_files = [path for parent in parents for path in layouts.list_children(parent, ("splits",), tables.SUFFIXES)]
    if split_files:
        apply_split_table(split_files[0], stimuli, options.get("encoding"))
    if entry:
        entry.annotate_stimuli(stimuli, assign_splits=not split_files)
    name = entry.name if entry else directory.resolve().name
    for stimulus in stimuli:
        stimulus.dataset = name

    details = attach_fixations(stimuli, sources, subset=False, **options) if sources else {}
    if not sources:
        if options.get("drift_reference"):
            log_info(f"{directory}: `drift_correction` does not apply to pooled maps")
        for root in roots:
            layouts.attach_maps(root, stimuli, is_published=bool(entry))
        log_info(f"{directory}: pooled maps for {format_count(sum(item.has_recording for item in stimuli), 'image')}")
    if not any(stimulus.has_recording for stimulus in stimuli):
        if sources:
            raise InputError(
                f"{files[0] if files else '`fixations`'}: no row has both an image and a position that was recorded; "
                "check the export and its columns"
            )
        raise InputError(f"{directory}: no fixations found; add a fixations.csv, or pass a file as `fixations`")
    if split_files and (unlisted := [item.name for item in stimuli if item.has_recording and not item.split]):
        count = format_count(len(unlisted), "recorded image")
        log_info(f"{split_files[0]}: gives no split for {count}, such as {unlisted[0]}")
    return Dataset(name, stimuli, files + split_files[:1], **details)
