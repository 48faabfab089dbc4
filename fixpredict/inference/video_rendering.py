"""Draws recordings and predictions on videos, for `render_images`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.aoi import AoiSet
from fixpredict.core.density import Size, normalize_map, sum_gaussians
from fixpredict.core.density_sequence import STEP_MS, DensitySequence
from fixpredict.core.parallel import get_thread_count
from fixpredict.core.timed_aoi import resolve_timed_aois
from fixpredict.core.timed_fixations import TimedFixations
from fixpredict.datasets.stimulus import Stimulus
from fixpredict.errors import UsageError
from fixpredict.inference.aoi_statistics import compute_aoi_metrics
from fixpredict.inference.aoi_timelines import compute_fixation_timeline
from fixpredict.inference.model import MAX_VIDEO_THREADS
from fixpredict.inference.results import Request
from fixpredict.inference.variants import RECORDED_SIGMA
from fixpredict.inference.video_results import VideoEncoder, VideoVariant
from fixpredict.io.files import stream_output, write_output
from fixpredict.io.inputs import Job
from fixpredict.io.pages import MAX_VARIANT_COUNT, PageLoader
from fixpredict.io.video import probe_video
from fixpredict.models.video.cuts import detect_cuts
from fixpredict.models.video.steps import get_grid
from fixpredict.plotting.image_encoding import encode_figure
from fixpredict.plotting.video_panels import VideoPanel

RECORDED_SIGMA_SCALE = 1.5  # A frame has only one fixation per observer, so its kernel is wider than an image's.


@dataclass(frozen=True)
class VideoOptions:
    """The arguments of `render_images` that apply to videos."""

    aois: AoiSet
    margin: float
    seconds: float | None
    background: str | None
    style: str | None
    title: str | None


def _iterate_recorded_densities(fixations: TimedFixations, size: Size, end_ms: float) -> Iterator[np.ndarray]:
    grid = get_grid(size)
    sigma = RECORDED_SIGMA_SCALE * RECORDED_SIGMA * np.sqrt(np.prod(grid))
    for time_ms in np.arange(0, end_ms + STEP_MS, STEP_MS).clip(max=end_ms - 1):
        yield normalize_map(sum_gaussians(fixations.xy[fixations.find_active(time_ms)] * grid / size, grid, sigma))


def _create_recorded_variant(job: Job, stimulus: Stimulus, options: VideoOptions, style: str | None) -> VideoVariant:
    """Return the recordings of `stimulus`, as a map if `style` is given and otherwise as a marker for each observer."""
    video, fixations = probe_video(job.source, options.background), TimedFixations.from_scanpaths(stimulus.scanpaths)
    end_ms = video.get_end_ms(options.seconds)
    aois = resolve_timed_aois(options.aois, job.source, video.size, end_ms, options.margin)
    timelines = {aoi.name: compute_fixation_timeline(fixations, aoi, video.size) for aoi in aois}
    metrics = compute_aoi_metrics(stimulus.scanpaths, aois, video.size, job.source)
    metrics = {name: timeline.summarize_shares() | metrics[name] for name, timeline in timelines.items()}
    panel = VideoPanel(video, end_ms, job.name, None, stimulus.scanpaths, aois, metrics)
    if style:
        densities = DensitySequence(get_grid(video.size), _iterate_recorded_densities(fixations, video.size, end_ms))
        panel = replace(panel, densities=densities, scanpaths=[], style=str(style))
    return VideoVariant(panel, "recorded", timelines)


def _encode_report(variants: Sequence[VideoVariant], title: str | None, thread_count: int) -> bytes:
    from fixpredict.inference.reporting import create_report_frame
    from fixpredict.plotting.html_report.video_section import render_video_section

    sections = []
    for variant in variants:
        panel, cuts_ms = variant.panel, variant.cuts_ms
        cuts_ms = detect_cuts(panel.video, panel.end_ms, thread_count) if cuts_ms is None else cuts_ms
        section = render_video_section(panel, variant.source, variant.share_series, cuts_ms, thread_count)
        sections.append(section.encode())
    return b"".join(sections).join(create_report_frame(sections, title))


def _check_inputs(jobs: Sequence[Job], options: VideoOptions, suffix: str) -> None:
    if not all(job.is_video for job in jobs):
        raise UsageError("`images` holds both videos and still images; render each kind on its own")
    if suffix == "gif":
        raise UsageError(f"{jobs[0].source}: is a video; write its overlay as .mp4 or .webm")
    if len(jobs) > (MAX_VARIANT_COUNT if suffix == "html" else 1):
        raise UsageError(f"a report (.html) holds up to {MAX_VARIANT_COUNT} videos and any other file one; pass fewer")
    PageLoader(options.aois, margin=options.margin).check_jobs(jobs)


def render_videos(
    jobs: Sequence[Job],
    stimuli: Sequence[Stimulus],
    request: Request | None,
    options: VideoOptions,
    output_path: Path | None,
) -> tuple[bytes, list[dict[str, Any]]]:
    """Draw the recordings of `stimuli`, if there are any, and the predictions of `request`.

    In a report each has its own section. Elsewhere, a prediction is drawn under the recorded markers.

    Returns:
        The content, which is empty for an overlay video, and the JSON result of each recording and prediction.
    """
    suffix = output_path.suffix.lower()[1:] if output_path else "png"
    _check_inputs(jobs, options, suffix)
    style = (options.style or "heat") if suffix == "html" else None if request else options.style
    variants = []
    for index, job in enumerate(jobs):
        variants += [_create_recorded_variant(job, stimuli[index], options, style)] if stimuli else []
        variants += [VideoEncoder(job, request).create_variant()] if request else []
    for variant in variants if stimuli and request else ():
        variant.panel.title += f", {variant.source}"
    records = [{"image": variant.panel.title, "regions": variant.panel.aoi_metrics} for variant in variants]
    thread_count = min(request.model.thread_count if request else get_thread_count(), MAX_VIDEO_THREADS)
    panel, signature = replace(variants[-1].panel, scanpaths=variants[0].panel.scanpaths), {"task": "render"}
    if output_path and suffix in ("mp4", "webm"):
        with stream_output(output_path, signature) as path:
            panel.write_video(path, suffix, thread_count)
        return b"", records
    if suffix == "html":
        content = _encode_report(variants, options.title, thread_count)
    else:
        content = encode_figure(replace(panel, title=options.title or panel.title).create_storyboard(), suffix)
    if output_path:
        write_output(output_path, content, signature)
    return content, records
