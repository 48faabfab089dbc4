"""Parsing AOIs from arguments, mappings and JSON files."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.aoi import Aoi, AoiSet
from fixpredict.core.timed_aoi import TimedAoi
from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.io.documents import get_input_kind
from fixpredict.io.images import SUFFIXES
from fixpredict.io.video import VIDEO_SUFFIXES

type AoiSource = AoiSet | Sequence[Aoi] | Mapping[str, Any]
type AoiArguments = AoiSource | str | Path | Sequence[str | Path] | None

FORMAT_HINT = (
    'write it like {"logo": [40, 30, 200, 80], "face": [[10, 10], [90, 10], ["50%", "40%"]]}, or per image like '
    '{"a.png": {"logo": [40, 30, 200, 80]}}'
)
BOX_KEYS = ("x", "y", "width", "height")
TIME_KEYS = ("start_s", "start_ms", "end_s", "end_ms", "keyframes")
# A misspelled time must not be ignored, as the figures would then be for the whole video.
_TIME_LIKE_KEY = re.compile(r"start|end|stop|begin|from|to$|until|time|span|seconds|duration|key_?frame", re.IGNORECASE)


def _read_time_ms(entry: Mapping[str, Any], key: str) -> float | None:
    """Return the value of KEY_s or KEY_ms in milliseconds, or None if `entry` has neither."""
    values = [scale * float(entry[key + unit]) for unit, scale in (("_s", 1000), ("_ms", 1)) if key + unit in entry]
    if len(values) > 1:
        raise ValueError(f"give {key}_s or {key}_ms, not both")
    return values[0] if values else None


def _parse_shape(name: str, shape: Any) -> Aoi:
    if not isinstance(shape, Mapping) or not (keys := [key for key in shape if _TIME_LIKE_KEY.match(str(key))]):
        return _parse_geometry(name, shape)
    if unknown := [key for key in keys if key not in TIME_KEYS]:
        raise ValueError(f"{name} has the key {unknown[0]}, and times are given as start_s, end_s or keyframes")
    keyframes = []
    for keyframe in shape.get("keyframes", [{**shape, "time_s": 0}]):
        if not isinstance(keyframe, Mapping) or (time_ms := _read_time_ms(keyframe, "time")) is None:
            raise ValueError(f'each keyframe of {name} must be like {{"time_s": 2.5, "box": [40, 30, 200, 80]}}')
        keyframes.append((time_ms, _parse_geometry(name, keyframe)))
    return TimedAoi.from_keyframes(keyframes, _read_time_ms(shape, "start"), _read_time_ms(shape, "end"))


def _parse_geometry(name: str, shape: Any) -> Aoi:
    if isinstance(shape, Mapping):
        shape = shape.get("polygon") or shape.get("box") or [shape[key] for key in BOX_KEYS]
    if not name:
        raise ValueError("a region needs a name")
    if not isinstance(shape, str) and all(isinstance(vertex, list | tuple | np.ndarray) for vertex in shape):
        return Aoi.from_polygon(name, shape)
    if isinstance(shape, str) or len(shape) != 4:
        raise ValueError(f"{name} needs four numbers")
    return Aoi.from_box(name, *shape)


def _parse_shapes(content: Any) -> list[Aoi]:
    named = content.items() if isinstance(content, Mapping) else ((shape["name"], shape) for shape in content)
    return [_parse_shape(str(name), shape) for name, shape in named]


def _is_image_entry(name: str, value: Any) -> bool:
    """Tell an image's collection of AOIs from a single shape, which may be a mapping or a list too."""
    if not isinstance(value, Mapping):
        return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)
    if value.keys() & {"box", "polygon", "keyframes"}:  # An image's AOI may be named "box".
        return Path(name).suffix.lower() in (*SUFFIXES, *VIDEO_SUFFIXES) or get_input_kind(name) != "image"
    return not any(isinstance(value.get(key), int | float | str) for key in BOX_KEYS)


def _parse_content(content: Any) -> AoiSet:
    if not isinstance(content, Mapping):
        return AoiSet(_parse_shapes(content))
    selectors = {name: value[4:] for name, value in content.items() if isinstance(value, str) and value[:4] == "css:"}
    content = {name: value for name, value in content.items() if name not in selectors}
    per_image = {name: _parse_shapes(value) for name, value in content.items() if _is_image_entry(name, value)}
    shared = _parse_shapes({name: content[name] for name in content if name not in per_image})
    return AoiSet(shared, per_image, selectors)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a name is used twice")
    return dict(pairs)


def _parse_argument(argument: str) -> AoiSet:
    if argument.strip().lower() == "auto":
        return AoiSet(is_automatic=True)
    if match := re.fullmatch(r"(.+?)=css:\s*(\S.*)", argument, re.IGNORECASE | re.DOTALL):
        return AoiSet(selectors={match[1]: match[2]})
    if argument.lower().endswith(".json"):
        try:
            return _parse_content(json.loads(Path(argument).read_bytes(), object_pairs_hook=_reject_duplicate_keys))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{argument}: cannot read regions from it ({describe_error(error)}); {FORMAT_HINT}"
            ) from error
    name, _, box = argument.rpartition("=")
    box, has_span, span = box.partition("@")
    try:
        shape: dict[str, Any] = {"box": box.split(",")}
        if has_span:
            if not (times := re.fullmatch(r"([\d.]*)s?-([\d.]*)s?", span.replace(" ", ""))):
                raise ValueError("its time span must be START-END in seconds, such as @2-4.5")
            shape |= {"start_s": times[1] or 0, "end_s": times[2] or "inf"}
        return AoiSet([_parse_shape(name, shape)])
    except ValueError as error:
        raise UsageError(
            f"region {argument}: {error}; write NAME=X,Y,WIDTH,HEIGHT[@START-END], NAME=css:SELECTOR, auto or FILE.json"
        ) from None


def parse_aoi_set(arguments: Sequence[str | Path] | None) -> AoiSet:
    """Merge arguments of the forms NAME=X,Y,WIDTH,HEIGHT, NAME=css:SELECTOR, auto and FILE.json."""
    shared, per_image = list[Aoi](), dict[str, list[Aoi]]()
    selectors, is_automatic = dict[str, str](), False
    for argument in arguments or ():
        aoi_set = _parse_argument(str(argument))
        if duplicates := selectors.keys() & aoi_set.selectors.keys():
            raise UsageError(f"two regions are named {min(duplicates)}; rename one")
        selectors |= aoi_set.selectors
        is_automatic |= aoi_set.is_automatic
        shared += aoi_set.shared
        for image_name, aois in aoi_set.per_image.items():
            per_image.setdefault(image_name, []).extend(aois)
    return AoiSet(shared, per_image, selectors, is_automatic)


def to_aoi_set(source: AoiSource) -> AoiSet:
    """Convert a sequence of `Aoi`, or a mapping in the format of the JSON file."""
    if isinstance(source, AoiSet):
        return source
    try:
        if not isinstance(source, Mapping) and all(isinstance(aoi, Aoi) for aoi in source):
            return AoiSet(source)
        return _parse_content(source)
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"`aois` is invalid ({describe_error(error)}); {FORMAT_HINT}") from error


def load_aois(aois: AoiArguments) -> tuple[AoiSet, list[Path]]:
    """Return the AOIs, and the files that they were read from."""
    arguments: Any = [aois] if isinstance(aois, str | Path) else aois or []
    if isinstance(arguments, Sequence) and all(isinstance(argument, str | Path) for argument in arguments):
        return parse_aoi_set(arguments), [Path(name) for name in arguments if str(name).lower().endswith(".json")]
    return to_aoi_set(arguments), []
