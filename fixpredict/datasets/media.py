"""Selection of a dataset's still images or of its videos, which are neither scored nor trained on together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fixpredict.core.viewing import compute_timeline
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import InputError
from fixpredict.io.video import probe_video
from fixpredict.messages import format_count, log_info, log_warning

MAX_UNREPORTED_FRACTION = 0.05
MIN_MEDIAN_INTERVAL_MS = 10  # Below it, the onsets are in seconds.


def has_only_videos(stimuli: Sequence[Stimulus]) -> bool:
    """Return whether some of `stimuli` have recordings, and all of those are videos."""
    recorded = [stimulus for stimulus in stimuli if stimulus.has_recording]
    return bool(recorded) and all(stimulus.is_video for stimulus in recorded)


def limit_to_duration(stimulus: Stimulus) -> Stimulus:
    """Return a video's stimulus without the fixations that are outside it, after checking their clock."""
    if not stimulus.has_recording:
        return stimulus
    scanpaths, duration_ms = stimulus.scanpaths, probe_video(stimulus.path).duration_ms
    if not scanpaths or any(item.onset_ms is None or item.duration_ms is None for item in scanpaths):
        raise InputError(
            f"{stimulus.path}: is a video, so its fixations need times from its start; add the columns onset_ms and "
            "duration_ms, or name them with `columns`"
        )
    kept = []
    for scanpath in scanpaths:
        onsets, ends = compute_timeline(scanpath)
        mask = (onsets < duration_ms) & (ends > 0)
        if len(scanpath) > 1 and (not mask.any() or np.median(np.diff(onsets)) < MIN_MEDIAN_INTERVAL_MS):
            raise InputError(
                f"{stimulus.path}: lasts {duration_ms:,.0f} ms, and the onsets of observer {scanpath.observer} are "
                f"from {onsets.min():,.10g} to {onsets.max():,.10g}; give onset_ms in milliseconds from the start of "
                "the video"
            )
        kept += [scanpath[mask]] if mask.any() else []
    if (fraction := 1 - sum(map(len, kept)) / len(stimulus.points)) > MAX_UNREPORTED_FRACTION:
        log_warning(f"{stimulus.path}: {fraction:.0%} of its fixations are outside its duration, and left out")
    return replace(stimulus, scanpaths=kept)


def select_media(stimuli: Sequence[Stimulus], is_video: bool) -> list[Stimulus]:
    """Return the videos of `stimuli`, limited by `limit_to_duration`, or else the still images."""
    other_count = sum(stimulus.has_recording and stimulus.is_video != is_video for stimulus in stimuli)
    selected = [limit_to_duration(item) if is_video else item for item in stimuli if item.is_video == is_video]
    other_kind, remedy = ("still image", "omit `model`") if is_video else ("video", "pass `model=gaze-video`")
    if other_count and not any(stimulus.has_recording for stimulus in selected):
        raise InputError(f"{stimuli[0].dataset}: has only {other_kind}s, which this model does not suit; {remedy}")
    if other_count:
        log_info(f"{stimuli[0].dataset}: left out {format_count(other_count, other_kind)}; for those, {remedy}")
    return selected
