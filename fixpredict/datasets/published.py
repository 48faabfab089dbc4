"""Published datasets: their recognition by content, split lists and viewing conditions."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fixpredict.datasets.hashing import compute_thumbnail_hash
from fixpredict.datasets.stimulus import Stimulus, normalize_name

UEYES_LOG_DIRECTORY = "eyetracker_logs"
UEYES_GEOMETRY = {"screen": "1920x1200", "placement": "fit"}
PROBE_COUNT = 5
MAX_PROBE_DISTANCE = 10  # of 64 bits


def _get_key(name: str) -> str:
    """Return an image's category directory, if any, and stem: copies of a dataset differ in the rest."""
    parts = normalize_name(name).with_suffix("").parts
    return "/".join(parts[parts.index("stimuli") + 1 :] if "stimuli" in parts else parts).replace(" ", "")


@dataclass(frozen=True)
class PublishedDataset:
    """A dataset whose split list ships in `splits/NAME.csv`."""

    name: str
    viewing_seconds: float | None  # None for videos

    @cached_property
    def rows(self) -> dict[str, dict[str, str]]:
        with (Path(__file__).parent / "splits" / f"{self.name}.csv").open(encoding="utf-8", newline="") as stream:
            return {_get_key(row["image"]): row for row in csv.DictReader(stream)}

    def match_stimuli(self, stimuli: Sequence[Stimulus], allow_subset: bool) -> bool:
        """Whether `stimuli` are this dataset's images. A list of mere numbers has hashes, which must match too."""
        listed = [(stimulus, row) for stimulus in stimuli if (row := self.rows.get(_get_key(stimulus.name)))]
        if len(listed) < (len(stimuli) / 2 if allow_subset else 0.9 * max(len(self.rows), 0.8 * len(stimuli))):
            return False
        distances = [
            (compute_thumbnail_hash(stimulus.path) ^ int(row["hash"], 16)).bit_count()
            for stimulus, row in listed[:PROBE_COUNT]
            if "hash" in row
        ]
        return 2 * sum(distance > MAX_PROBE_DISTANCE for distance in distances) <= len(distances)

    def annotate_stimuli(self, stimuli: Sequence[Stimulus], assign_splits: bool) -> None:
        """Set each stimulus's viewing time and category and, with `assign_splits`, its split."""
        for stimulus in stimuli:
            row = self.rows.get(_get_key(stimulus.name), {})
            stimulus.viewing_seconds = self.viewing_seconds
            stimulus.category = row.get("category", stimulus.category)
            if assign_splits:
                stimulus.split = row.get("split", "test")
            stimulus.held_out = not row and stimulus.split in ("", "test")


UEYES = PublishedDataset("ueyes", 7)
PUBLISHED_DATASETS = (
    PublishedDataset("mit1003", 3),
    PublishedDataset("osie", 3),
    PublishedDataset("fiwi", 5),
    PublishedDataset("eyecrowd", 5),
    UEYES,
    PublishedDataset("cat2000", 5),
    PublishedDataset("hevc", None),
)


def identify_dataset(stimuli: Sequence[Stimulus], has_published_layout: bool) -> PublishedDataset | None:
    """Return the published dataset that `stimuli` are the images of, or None.

    Outside a published layout nearly all its images must be there, as other studies reuse some of them.
    """
    return next((entry for entry in PUBLISHED_DATASETS if entry.match_stimuli(stimuli, has_published_layout)), None)


def get_ueyes_observer(path: Path) -> str:
    """Return the observer of a log named BLOCK_OBSERVER_fixations.csv, in lower case."""
    parts = path.stem.lower().split("_")
    return parts[1] if len(parts) == 3 else path.stem
