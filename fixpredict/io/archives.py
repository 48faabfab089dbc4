"""Readers of public dataset containers: the NUS and Toronto .mat files, and pysaliency's HDF5."""

import io
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fixpredict.core.scanpath import Scanpath
from fixpredict.errors import InputError, describe_error
from fixpredict.io.files import compute_fingerprint, get_cache_directory, get_file_identity, write_bytes
from fixpredict.io.path_components import count_common_components
from fixpredict.io.recording_types import Recording

HDF5_SUFFIXES = (".hdf5", ".h5")
_MAX_DURATION_SECONDS = 60


class _Hdf5Trial(NamedTuple):
    image_index: int
    observer_index: int
    x: np.ndarray
    y: np.ndarray
    durations: np.ndarray
    times: np.ndarray


@contextmanager
def _translate_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{error.filename or path}: {os.strerror(error.errno or 0).lower()}; check the path"
        ) from error
    except KeyError as error:
        raise InputError(
            f"{path}: not {format_name}, a field is missing ({describe_error(error)}); convert it to a fixation table"
        ) from error
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as {format_name} ({describe_error(error)}); "
            "check that the file is complete, or convert it to a fixation table"
        ) from error


def _create_recording(path: Path, format_name: str, trials: list[tuple[str, Scanpath]], ordered: bool) -> Recording:
    row_count = sum(len(scanpath) for _, scanpath in trials)
    trials = [(image, scanpath[np.isfinite(scanpath.xy).all(axis=1)]) for image, scanpath in trials]
    recording = Recording(path, format_name, row_count, [trial for trial in trials if len(trial[1])], ordered=ordered)
    recording.dropped = +Counter({"without a position": row_count - recording.fixation_count})
    return recording


def _create_scanpath(x: Any, y: Any, duration_ms: Any, observer: str, onset_ms: np.ndarray | None = None) -> Scanpath:
    xy = np.column_stack([np.ravel(x), np.ravel(y)]).astype(float)
    durations = np.ravel(duration_ms).astype(float)
    has_durations = len(durations) == len(xy) and (durations >= 0).all()
    return Scanpath(xy, durations if has_durations else None, observer, onset_ms=onset_ms)


def extract_pooled_fixations(point_map: np.ndarray) -> Scanpath:
    """Return the pixels above half the maximum of `point_map`. The threshold tolerates JPEG artifacts."""
    return Scanpath(np.argwhere(point_map > point_map.max() / 2)[:, ::-1].astype(float))


def _read_hevc_trials(stored: Any) -> list[tuple[str, Scanpath]]:
    """Read `fixdata`, whose rows are observer, video, onset, duration, x and y, with numbers from 1."""
    database, trials = stored["video_database"], []
    names = ["".join(map(chr, stored[reference][...].ravel())) for reference in database["video_names_list"][0]]
    table = database["fixdata"][...].T
    table = table[np.isfinite(table[:, :4]).all(1)]  # One published row lacks its video.
    for video, observer in np.unique(table[:, [1, 0]], axis=0).astype(int).tolist():
        rows = table[(table[:, 0] == observer) & (table[:, 1] == video)]
        onsets, durations, x, y = rows[np.argsort(rows[:, 2], kind="stable"), 2:].T
        trials.append((names[video - 1], _create_scanpath(x, y, durations, f"s{observer:02}", onsets)))
    return trials


def read_mat(path: Path) -> Recording:
    """Read a NUS fixations.mat, Toronto's origfixdata.mat or the HEVC clips' video_database.mat."""
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):
        with _translate_errors(path, "the HEVC clips' video_database.mat"), h5py.File(path) as stored:
            return _create_recording(path, "HEVC", _read_hevc_trials(stored), ordered=True)
    with _translate_errors(path, "a NUS fixations.mat or Toronto's origfixdata.mat"), path.open("rb") as stream:
        content = loadmat(stream, simplify_cells=True)
        if "white" in content:
            point_maps = enumerate(content["white"], 1)
            trials = [(f"{number}.jpg", extract_pooled_fixations(point_map)) for number, point_map in point_maps]
            return _create_recording(path, "Toronto", trials, ordered=False)
        trials = []
        # A cell array of length 1 loads as its element.
        for image in np.ravel(content["fixations"]):
            for number, subject in enumerate(np.ravel(image["subjects"]), 1):
                if isinstance(subject, dict):
                    columns = (subject["fix_x"], subject["fix_y"], subject.get("fix_duration", []))
                    trials.append((str(image["img"]), _create_scanpath(*columns, f"s{number:02}")))
        return _create_recording(path, "NUS layout", trials, ordered=True)


def get_hdf5_split(path: Path) -> str:
    """Return the split in a pysaliency file name: "train" for fixations_train.hdf5, and "" for fixations.hdf5."""
    return path.stem.replace("fixations", "").replace("stimuli", "").strip("_-. ")


def _find_stimuli_file(fixations_path: Path) -> Path:
    """pysaliency pairs fixations.hdf5 with stimuli.hdf5, and fixations_train.hdf5 with stimuli_train.hdf5."""
    for name in (fixations_path.name.replace("fixations", "stimuli"), "stimuli" + fixations_path.suffix):
        if name != fixations_path.name and (path := fixations_path.with_name(name)).is_file():
            return path
    raise InputError(f"{fixations_path}: its stimuli.hdf5 is missing; put it in the same directory")


def _list_hdf5_stimuli(fixations_path: Path) -> list[tuple[str, Path]]:
    import h5py

    path = _find_stimuli_file(fixations_path)
    with _translate_errors(path, "a pysaliency stimuli file"), h5py.File(path) as stored:
        if "filenames" in stored:
            file_names = [name.decode().replace("\\", "/") for name in stored["filenames"]]
            paths = [Path(os.path.normpath(path.absolute().parent / name)) for name in file_names]
        else:
            directory = get_cache_directory("stimuli", compute_fingerprint(get_file_identity(path)))
            paths = [directory / f"{index}.png" for index in range(stored.attrs["size"])]
            for index, image_path in enumerate(paths):
                if not image_path.exists():
                    encoded = io.BytesIO()
                    Image.fromarray(stored[str(index)][...].astype(np.uint8)).save(encoded, "PNG", compress_level=1)
                    write_bytes(image_path, encoded.getbuffer())
    root_length = count_common_components(image_path.parent.parts for image_path in paths)
    prefix = [split] if (split := get_hdf5_split(path)) else []
    return [("/".join([*prefix, *image_path.parts[root_length:]]), image_path) for image_path in paths]


def read_hdf5_stimuli(fixations_path: Path) -> dict[str, Path]:
    """Map the image names of a pysaliency fixation file to paths. Embedded images are extracted to the cache.

    The names start with the split, as in train/0.png, if each split has its own stimuli file.
    """
    return dict(_list_hdf5_stimuli(fixations_path))


def _read_array(group: Any, names: tuple[str, ...], default: np.ndarray) -> np.ndarray:
    return next((group[name][...] for name in names if name in group), default)


def _read_padded_trials(stored: Any) -> list[_Hdf5Trial]:
    """Read `FixationTrains`, or the `Scanpaths` and `ScanpathFixations` of pysaliency 0.3: one padded row a trial."""
    stored = stored.get("scanpaths", stored)
    prefix = "train_" if "train_xs" in stored else ""
    xs, ys, image_indices = (
        stored[name][...] for name in (f"{prefix}xs", f"{prefix}ys", "train_ns" if prefix else "n")
    )
    observer_names = ("train_subjects", "scanpath_attributes/subject", "scanpath_attributes/subjects")
    observers = _read_array(stored, observer_names, np.zeros(len(xs)))
    group, missing = "scanpath_fixation_attributes" if prefix else "fixation_attributes", np.full(xs.shape, np.nan)
    durations = _read_array(stored, (f"{group}/durations", f"{group}/duration"), missing)
    times = _read_array(stored, ("train_ts", f"{group}/ts"), missing)
    return [
        _Hdf5Trial(image_index, observer, *(values[np.flatnonzero(np.isfinite(arrays[0]))] for values in arrays))
        for image_index, observer, *arrays in zip(image_indices, observers, xs, ys, durations, times, strict=True)
    ]


def _read_flat_trials(stored: Any) -> tuple[list[_Hdf5Trial], bool]:
    """Read `Fixations`, one row a fixation. Also return whether they have a history, and therefore an order."""
    x, y, image_indices = (stored[name][...] for name in ("x", "y", "n"))
    observers, missing = _read_array(stored, ("subject", "subjects"), np.zeros(len(x))), np.full(len(x), np.nan)
    durations, times = _read_array(stored, ("duration", "durations"), missing), _read_array(stored, ("t",), missing)
    history_lengths = np.isfinite(_read_array(stored, ("x_hist",), missing[:, None])).sum(axis=1)
    is_ordered = bool(history_lengths.any())
    groups = defaultdict(list)
    scanpath_indices = _read_array(stored, ("scanpath_index",), np.zeros(len(x)))
    for index, key in enumerate(
        zip(image_indices.tolist(), observers.tolist(), scanpath_indices.tolist(), strict=True)
    ):
        groups[key].append(index)
    trials = []
    for (image_index, observer, _), group in groups.items():
        indices, lengths = np.array(group), history_lengths[group]
        if len(set(lengths.tolist())) == len(lengths):
            parts = [indices[np.argsort(lengths)]]
        else:
            parts = np.split(indices, np.flatnonzero(is_ordered & (np.diff(lengths) <= 0)) + 1)
        trials += [_Hdf5Trial(image_index, observer, x[part], y[part], durations[part], times[part]) for part in parts]
    return trials, is_ordered


def read_hdf5(path: Path) -> Recording:
    """Read a pysaliency fixation file. Its image names are those of `read_hdf5_stimuli`."""
    import h5py

    with _translate_errors(path, "a pysaliency fixation file"), h5py.File(path) as stored:
        is_padded = any(name in stored for name in ("train_xs", "scanpaths", "xs"))
        stored_trials, is_ordered = (_read_padded_trials(stored), True) if is_padded else _read_flat_trials(stored)
    names = [name for name, _ in _list_hdf5_stimuli(path)]
    # pysaliency's own datasets are in seconds, but the format declares no unit.
    max_duration = max((np.nanmax(trial.durations, initial=0) for trial in stored_trials), default=0)
    ms_per_unit = 1000 if max_duration < _MAX_DURATION_SECONDS else 1
    # Datasets without start times store fixation indices in their place.
    has_onsets = max_duration > 0 and any((np.diff(trial.times) != 1).any() for trial in stored_trials)
    trials = []
    for image_index, observer_index, x, y, durations, times in stored_trials:
        if not 0 <= image_index < len(names):
            raise InputError(
                f"{path}: refers to stimulus {image_index}, but its stimuli file has {len(names)}; "
                "use the stimuli file that was saved with it"
            )
        onsets = times * ms_per_unit if has_onsets and np.isfinite(times).all() else None
        observer = observer_index.decode() if isinstance(observer_index, bytes) else f"s{int(observer_index) + 1:02}"
        trials.append((names[int(image_index)], _create_scanpath(x, y, durations * ms_per_unit, observer, onsets)))
    return _create_recording(path, "pysaliency", trials, is_ordered)
