"""Discovery of the images, recordings and fixation maps in a dataset directory."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from fixpredict.core.scanpath import Scanpath
from fixpredict.datasets.published import UEYES_LOG_DIRECTORY
from fixpredict.datasets.stimulus import NameIndex, Stimulus
from fixpredict.errors import InputError
from fixpredict.io import archives, bids
from fixpredict.io.images import find_images, is_own_output
from fixpredict.io.maps import find_maps, read_map
from fixpredict.io.recordings import RECORDING_SUFFIXES, is_recording_file
from fixpredict.io.video import VIDEO_SUFFIXES

IMAGE_DIRECTORIES = ("images", "stimuli", "allstimuli")
VIDEO_DIRECTORIES = ("videos", "clips")
STIMULUS_DIRECTORIES = (*IMAGE_DIRECTORIES, *VIDEO_DIRECTORIES)
HEVC_TABLE = "video_database"
DENSITY_DIRECTORIES = ("fixationmaps",)
MAP_DIRECTORIES = ("maps", "fixation_maps", "allfixationmaps", "fixations", "points", *DENSITY_DIRECTORIES)
_MAP_NAME = re.compile(r"(.*?)(?:_fix(pts|map))?", re.IGNORECASE)


def list_children(directory: Path, stems: Iterable[str] | None, suffixes: Sequence[str] = ("",)) -> list[Path]:
    """Return the entries of `directory` by stem and suffix in any letter case, without hidden and lock files."""
    entries = sorted(directory.iterdir()) if directory.is_dir() else []
    return [
        entry
        for entry in entries
        if entry.suffix.lower() in suffixes
        and (entry.stem.lower() in stems if stems else not entry.name.startswith((".", "~$")))
    ]


def _has_category_layout(root: Path) -> bool:
    """Whether `root` has CAT2000's Stimuli and FIXATIONMAPS directories."""
    return len(list_children(root, ("stimuli", *DENSITY_DIRECTORIES))) == 2


def has_published_layout(root: Path) -> bool:
    """Whether `root` has the layout of the NUS datasets, UEyes, CAT2000, the HEVC clips or MIT1003's own download."""
    entries = list_children(root, ("eye", UEYES_LOG_DIRECTORY, "allstimuli")) + list_children(
        root, [HEVC_TABLE], [".mat"]
    )
    return bool(entries) or _has_category_layout(root)


def _list_hdf5_fixations(root: Path) -> list[Path]:
    return [path for path in list_children(root, None, archives.HDF5_SUFFIXES) if "fixations" in path.stem.lower()]


def find_roots(directory: Path) -> list[Path]:
    """Return `directory`, or the directories up to two levels below it that have a published layout."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory; pass a dataset directory, with images/ and fixations.csv")
    if list_children(directory, STIMULUS_DIRECTORIES) or _list_hdf5_fixations(directory):
        return [directory]
    candidates = [path for pattern in ("[!.]*/", "[!.]*/*/") for path in sorted(directory.glob(pattern))]
    roots = [path for path in candidates if has_published_layout(path) and list_children(path, STIMULUS_DIRECTORIES)]
    if not roots and not find_recording_files(directory):
        roots = [path for path in candidates if _list_hdf5_fixations(path)]
    # One mirror of CAT2000 divides it between TrainSet and TestSet.
    if len(roots) > 1 and not all(_has_category_layout(root) and root.parent == roots[0].parent for root in roots):
        raise InputError(f"{directory}: holds several datasets; name one, such as {roots[0]}")
    return roots or [directory]


def _list_recordings(directory: Path) -> list[Path]:
    children = list_children(directory, None, RECORDING_SUFFIXES)
    return bids.find_physio_files(directory) or list(filter(is_recording_file, children))


def find_recording_files(root: Path) -> list[Path]:
    """Return the dataset's own recordings."""
    files = list(
        filter(is_recording_file, list_children(root, ("fixations", "origfixdata", HEVC_TABLE), RECORDING_SUFFIXES))
    )
    if len(files) > 1:
        raise InputError(f"{root}: has both {files[0].name} and {files[1].name}; choose one with `fixations`")
    return (
        files
        or list_children(root / "eye", ("fixations",), (".mat",))
        or _list_recordings(root / "fixations")
        or _list_recordings(root / UEYES_LOG_DIRECTORY)
        or bids.find_physio_files(root)
        or _list_hdf5_fixations(root)
    )


def list_recording_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths`, with each directory replaced by the recordings in it."""
    files = []
    for path in paths:
        children = _list_recordings(path) if path.is_dir() else [path]
        if not children or not path.exists():
            raise InputError(f"{path}: no recordings there; check the path")
        files += children
    return list(dict.fromkeys(files))


def find_hdf5_stimuli(files: Sequence[Path]) -> list[Stimulus]:
    """Return the stimuli of the pysaliency files among `files`, with the splits that their names give."""
    stimuli: dict[str, Stimulus] = {}
    for file in files:
        if file.suffix.lower() in archives.HDF5_SUFFIXES:
            for name, path in archives.read_hdf5_stimuli(file).items():
                split = archives.get_hdf5_split(file)
                # Splits that share one stimuli file divide the fixations, not the images.
                if stimuli.setdefault(name, Stimulus(name, path, split=split)).split != split:
                    stimuli[name].split = ""
    return list(stimuli.values())


def find_stimuli(root: Path) -> list[Stimulus]:
    """Return the images and videos below `root` that are not named like maps, without opening them."""
    directories = list_children(root, IMAGE_DIRECTORIES)[:1] + list_children(root, VIDEO_DIRECTORIES) or [root]
    has_categories, stimuli = _has_category_layout(root), []
    for directory, path in ((item, path) for item in directories for path in find_images(item, None, VIDEO_SUFFIXES)):
        *parents, _ = (relative := path.relative_to(directory)).parts
        is_map = (
            path.stem.lower().endswith(("_fixpts", "_fixmap"))
            or (directory == root and parents and parents[0].lower() in MAP_DIRECTORIES)
            # CAT2000 keeps a model's saliency maps in Stimuli/CATEGORY/Output.
            or (has_categories and parents[1:] == ["Output"])
        )
        if not is_map:
            stimuli.append(Stimulus(relative.as_posix(), path, category="/".join(parents)))
    return stimuli


def _read_point_map(path: Path, stimulus: Stimulus) -> list[Scanpath]:
    values = read_map(path)
    pooled = archives.extract_pooled_fixations(values)
    pooled.xy[:] *= [stimulus.size[0] / values.shape[1], stimulus.size[1] / values.shape[0]]
    return [pooled] if len(pooled) else []


def _is_point_map(path: Path) -> bool:
    """Whether the map is sparse and binary."""
    values = read_map(path)
    above_half, above_quarter = ((values > values.max() * share).sum() for share in (0.5, 0.25))
    return bool(above_half < 0.05 * values.size and above_quarter <= 1.1 * above_half)


def attach_maps(root: Path, stimuli: Sequence[Stimulus], is_published: bool) -> None:
    """Attach the point maps and density maps below `root`, distinguished by their names or else by their content."""
    by_name = {stimulus.name: stimulus for stimulus in stimuli}
    index = NameIndex(by_name)
    for relative, path in find_maps(root).items():
        directory, _, name = relative.partition("/")
        parsed = _MAP_NAME.fullmatch(name or directory)
        assert parsed
        kind = (parsed[2] or "").lower()
        if not (kind or (name and directory.lower() in MAP_DIRECTORIES)):
            continue
        stimulus = by_name.get(index.find_name(parsed[1], path) or "")
        if stimulus is None or (not is_published and is_own_output(path)):
            continue
        is_density = kind == "map" or (is_published and directory.lower() in DENSITY_DIRECTORIES)
        if kind == "pts" or not (is_density or _is_point_map(path)):
            stimulus.scanpaths, stimulus.ordered = [], False
            if stimulus.held_out:
                stimulus.deferred_loaders.append(partial(_read_point_map, path))
            else:
                stimulus.scanpaths = _read_point_map(path, stimulus)
        else:
            stimulus.density_path = path
