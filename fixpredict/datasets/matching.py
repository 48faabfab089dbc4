"""Matching of the image names in recordings to stimuli."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fixpredict.datasets.stimulus import NameIndex, Stimulus, normalize_name
from fixpredict.errors import InputError
from fixpredict.io.images import SUFFIXES
from fixpredict.io.recordings import RECORDING_SUFFIXES, Recording
from fixpredict.io.video import VIDEO_SUFFIXES


def _index_directory(directory: Path, suffixes: Sequence[str]) -> NameIndex:
    return NameIndex(path.stem for path in directory.glob("*") if path.suffix.lower() in suffixes)


def _is_named_after_other_image(path: Path, stimulus: Stimulus) -> bool:
    """Whether `path` has the stem of an image beside `stimulus`, or lies beside a file with the stem of `stimulus`."""
    return bool(
        _index_directory(stimulus.path.parent, [*SUFFIXES, *VIDEO_SUFFIXES]).find_name(path.stem, path)
        or _index_directory(path.parent, RECORDING_SUFFIXES).find_name(stimulus.path.stem, path)
    )


def _match_file_name(recording: Recording, stimuli: Sequence[Stimulus], index: NameIndex) -> str | None:
    """Return the stimulus name for a recording that has no image column, or None if it is another image's."""
    path = recording.path
    if name := index.find_name(path.stem, path):
        return name
    if not recording.requires_image_name:
        if any(_is_named_after_other_image(path, stimulus) for stimulus in stimuli[:20]):
            return None
        if len(stimuli) == 1:
            return stimuli[0].name
    raise InputError(
        f"{path}: no column says which image was shown; pass `columns` image=NAME, or name the file after its image"
    )


def match_image_names(recording: Recording, stimuli: Sequence[Stimulus], index: NameIndex) -> dict[str, str | None]:
    """Map each image name in `recording` to the name of one of `stimuli`, which `index` holds, or to None."""
    names = {name for name, _ in recording.trials}
    if names == {""}:
        return {"": _match_file_name(recording, stimuli, index)}
    matches = {name: index.find_name(name, recording.path) for name in sorted(names)}
    names_by_target = defaultdict(list)
    for name, target in matches.items():
        # An exact match excludes approximate ones from other directories.
        if target in names and normalize_name(name).parent != normalize_name(target or "").parent:
            matches[name] = None
        elif target:
            names_by_target[target].append(name)
    for target, candidates in names_by_target.items():
        if len({normalize_name(name).parent for name in candidates}) > 1:
            raise InputError(
                f"{recording.path}: {target} could be its {candidates[0]} or its {candidates[-1]}; "
                "pass the directory that holds both"
            )
    return matches
