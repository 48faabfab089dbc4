"""The .npz file of a video's maps, which holds the arrays `time_ms` (frames) and `density` (frames, rows, columns)."""

import math
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from fixpredict.core.density import Size
from fixpredict.errors import InputError, describe_error


def write_video_maps(path: Path, time_ms: np.ndarray, densities: Iterable[np.ndarray], grid: Size) -> None:
    """Write the float32 `densities` one at a time, so that they need not fit in memory."""
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("time_ms.npy", "w") as stream:
            np.save(stream, time_ms)
        with archive.open("density.npy", "w", force_zip64=True) as stream:
            header = {"descr": "<f4", "fortran_order": False, "shape": (len(time_ms), *grid[::-1])}
            npy.write_array_header_1_0(stream, header)
            stream.writelines(density.astype("<f4").tobytes() for density in densities)


def iterate_video_maps(path: Path, times_ms: Iterable[float]) -> Iterator[np.ndarray]:
    """Yield the float32 map of the frame that is shown at each of the ascending `times_ms`."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("density.npy") as stream:
            frame_times_ms = np.load(archive.open("time_ms.npy"))
            npy.read_magic(stream)
            shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
            if len(shape) != 3 or shape[:1] != frame_times_ms.shape or is_fortran or dtype.kind not in "fiub":
                raise ValueError(f"density is {dtype} of shape {shape}, and time_ms has shape {frame_times_ms.shape}")
            if not len(frame_times_ms) or not (np.diff(frame_times_ms) > 0).all():
                raise ValueError("time_ms does not ascend")
            last_ms = frame_times_ms[-1] + max(1000, 2 * np.diff(frame_times_ms).max(initial=0))
            start, byte_count = stream.tell(), math.prod(shape[1:]) * dtype.itemsize
            for time_ms in times_ms:
                if time_ms > last_ms and len(frame_times_ms) > 1:
                    raise ValueError(f"time_ms ends at {frame_times_ms[-1]:g}, long before the video does")
                stream.seek(start + byte_count * max(0, int(np.searchsorted(frame_times_ms, time_ms, "right")) - 1))
                values = np.frombuffer(stream.read(byte_count), dtype).reshape(shape[1:]).astype(np.float32)
                if not np.isfinite(values).all():
                    raise ValueError("it has NaN or infinite values")
                yield values
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: not the maps of this video ({describe_error(error)}); save time_ms (frames) and density "
            "(frames × rows × columns, in C order) with numpy.savez"
        ) from error
