"""The reader of a dataset's own splits table."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from fixpredict.datasets.stimulus import NameIndex, Stimulus
from fixpredict.errors import InputError
from fixpredict.io import tables

NAME_COLUMNS = ("image", "video", "clip")
SPLIT_SYNONYMS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


def normalize_split_name(text: str) -> str:
    name = unicodedata.normalize("NFKC", text).casefold().strip(" .\t")
    return SPLIT_SYNONYMS.get(name, name)


def apply_split_table(path: Path, stimuli: Sequence[Stimulus], encoding: str | None = None) -> None:
    """Replace the split of every stimulus with the table's, and set its category if the table has that column."""
    by_name = {stimulus.name: stimulus for stimulus in stimuli}
    table = tables.read_table(
        path,
        lambda header: "split" in header and any(column in header for column in NAME_COLUMNS),
        "it needs image and split",
        encoding,
        list(by_name),
    )
    names = table.get_text(next(column for column in NAME_COLUMNS if column in table.columns))
    index, splits = NameIndex(by_name), dict[str, str]()
    categories = table.get_text("category") if "category" in table.columns else [""] * len(names)
    for name, cell, category in zip(names, table.get_text("split"), categories, strict=True):
        if target := index.find_name(name, path):
            by_name[target].category = category or by_name[target].category
            if (split := normalize_split_name(cell)) and splits.setdefault(target, split) != split:
                raise InputError(f"{path}: {name} is in both {splits[target]} and {split}; keep one of its rows")
    for stimulus in stimuli:
        stimulus.split = splits.get(stimulus.name, "")
