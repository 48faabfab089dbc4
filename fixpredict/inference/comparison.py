"""Draws recordings, saved maps or predictions on images, and compares their AOIs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fixpredict.core.density import normalize_map
from fixpredict.core.parallel import map_in_threads
from fixpredict.core.viewing import ViewingCondition
from fixpredict.datasets.layouts import list_recording_files
from fixpredict.datasets.loading import FixationSources
from fixpredict.datasets.media import limit_to_duration
from fixpredict.errors import UsageError
from fixpredict.inference.focus import check_category
from fixpredict.inference.model import Model, load_model
from fixpredict.inference.recordings import load_recorded_stimuli
from fixpredict.inference.results import Request
from fixpredict.inference.variants import (
    Variant,
    add_recordings,
    compare_variants,
    create_variant,
    label_variants,
    predict_variant,
    select_recordings,
)
from fixpredict.io.aois import AoiArguments, load_aois
from fixpredict.io.files import check_output, write_output
from fixpredict.io.images import ImageSource
from fixpredict.io.inputs import name_inputs
from fixpredict.io.maps import read_map
from fixpredict.io.pages import MAX_VARIANT_COUNT, PageLoader
from fixpredict.plotting.image_encoding import encode_figure
from fixpredict.plotting.panels import Panel, arrange_panels, check_style

FORMATS = ("png", "jpg", "jpeg", "webp", "svg", "pdf", "gif", "html", "mp4", "webm")
MAX_PANEL_COUNT = 24


@dataclass(frozen=True)
class Rendering:
    """The result of `render_images`. In Jupyter, a PNG rendering displays itself.

    Attributes:
        content: The encoded figure or report. It is empty for an overlay video, which is only written.
        suffix: Its format, such as "png".
        records: For each panel, its title as `image` and its AOI metrics by name as `regions`.
    """

    content: bytes
    suffix: str
    records: list[dict[str, Any]]

    def _repr_png_(self) -> bytes | None:
        return self.content if self.suffix == "png" else None


def _encode_panels(panels: list[Panel], style: str, suffix: str, title: str | None) -> bytes:
    panel, is_single = panels[0], len(panels) == 1
    if is_single and panel.scanpaths and panel.is_ordered and suffix in ("gif", "webp"):
        return panel.encode_animation(suffix)
    if suffix == "gif":
        raise UsageError("a .gif animates one image's scanpaths; pass `fixations` for one image, or write a .png")
    # One image without text keeps its own size, as does a gray map, which programs read as data.
    if is_single and not title and (style == "gray" or not (panel.aois or panel.caption)):
        return encode_figure(panel.create_figure(style), suffix)
    return encode_figure(arrange_panels(panels, style, title), suffix)


def _encode_report(variants: list[Variant], differences: list[dict[str, Any]], title: str | None) -> bytes:
    from fixpredict.inference.reporting import create_prediction_section
    from fixpredict.plotting.html_report.page import read_summary, render_frame
    from fixpredict.plotting.html_report.section import Section, render_section

    def encode_section(variant: Variant) -> bytes:
        panel, key = variant.panel, variant.page.name
        if variant.prediction:
            section = create_prediction_section(variant.prediction, panel, key, variant.details.get("focus"))
        else:
            section = Section(replace(panel, scanpaths=list(variant.scanpaths)), key, variant.source)
            section.is_density = bool(variant.scanpaths) and not panel.scanpaths  # A saved map is drawn otherwise.
        return render_section(replace(section, labels=variant.page.labels)).encode()

    sections = list(map(encode_section, variants))
    return b"".join(sections).join(render_frame(list(map(read_summary, sections)), differences, title))


def _encode_filters(model: Model, paths: list[Path], suffix: str) -> bytes:
    if not model.checkpoint or model.checkpoint.architecture != "mrcnn":
        raise UsageError(f"`features` shows the filters of Mr-CNN, which {model.name} is not; use `model=mrcnn`")
    from fixpredict.models.loading import load_network
    from fixpredict.models.mrcnn.filters import create_filter_figure
    from fixpredict.models.mrcnn.network import Mrcnn

    network = load_network(model.checkpoint)
    assert isinstance(network, Mrcnn)
    return encode_figure(create_filter_figure(network, paths), suffix)


def _list_paths(sources: object) -> list[Path]:
    return [
        Path(item)
        for item in (sources if isinstance(sources, list | tuple) else [sources])
        if isinstance(item, str | Path)
    ]


def render_images(
    images: ImageSource | Sequence[ImageSource],
    output_path: str | Path | None = None,
    *,
    model: str | Path | Model | None = None,
    fixations: FixationSources = None,
    maps: Sequence[str | Path | np.ndarray] | None = None,
    style: str | None = None,
    observers: Sequence[str] | None = None,
    group_by: str | None = None,
    aois: AoiArguments = None,
    margin: float = 0,
    seconds: float | None = None,
    viewport: str | None = None,
    full_page: bool = False,
    background: str | None = None,
    title: str | None = None,
    category: str | None = None,
    features: bool = False,
    force: bool = False,
    **reader_options: Any,
) -> Rendering:
    """Draw recorded fixations, saved maps or predictions on up to 12 images, side by side on one color scale.

    Each AOI gets its `share_change` from the first panel, with `share_change_interval` and `verdict`.
    A video is drawn as an overlay (mp4 or webm), a storyboard or a report, and is not compared with others.

    Args:
        images: Images, videos, PDF, SVG and HTML files, URLs, directories, PIL images or uint8 arrays. `fixations`
            and `features` need files.
        output_path: A figure (png, jpg, webp, svg, pdf or gif) or a report (html). Without it, a PNG is only returned.
        model: A `Model` or a name, whose prediction is drawn beside any recordings or maps. The default model is
            used if there is nothing else to draw.
        fixations: Recordings, as in `load_dataset`. Synthetic rows are left out.
        maps: One saliency map for each image, as a file or a 2-D array. Maps give no AOI shares.
        style: How maps are drawn: "heat", "gray" or "focus". If given, recorded fixations are drawn as a map too.
        observers: Draw only these observers' recordings.
        group_by: A column of `fixations`. Each value gets a panel, and is compared with the first in sorted order.
        aois: As in `predict_files`.
        margin: As in `predict_files`.
        seconds: As in `Model.predict_image`. Recordings are limited to the fixations that begin within it.
        viewport: As in `Model.predict_image`.
        full_page: As in `Model.predict_image`.
        background: As in `Model.predict_image`.
        title: The heading of the figure or report.
        category: The designs that the focus score is ranked among: "web", "desktop", "mobile" or "poster". By
            default it follows from the image's aspect ratio.
        features: Draw instead the image patches that most activate Mr-CNN's filters.
        force: Replace a file that fixpredict did not write. An input is never replaced.
        **reader_options: The other keywords of `load_dataset`.

    Raises:
        UsageError: An argument is invalid, or `output_path` must not be replaced.
        InputError: An input cannot be read, or an image has no recorded fixations.
    """
    check_style(style or "heat")
    check_category(category)
    ViewingCondition(seconds=seconds)  # Validates `seconds`.
    jobs, (aoi_set, aoi_files) = name_inputs(images), load_aois(aois)
    paths = [job.path for job in jobs if job.path]
    has_recordings = bool(fixations) if isinstance(fixations, list | tuple) else fixations is not None
    if (has_recordings or features) and any(job.is_document or not job.path for job in jobs):
        raise UsageError("`fixations` and `features` need `images` as image files")
    if group_by and not has_recordings:
        raise UsageError("`group_by` splits recordings; pass `fixations`")
    if model is None and (features or not (has_recordings or maps)):
        model = load_model("mrcnn" if features else None)
    model = load_model(model) if isinstance(model, str | Path) else model
    suffix = Path(output_path).suffix.lower()[1:] if output_path else "png"
    inputs = [*paths, *aoi_files, *_list_paths(maps), *list_recording_files(_list_paths(fixations))]
    inputs += [model.checkpoint.path] if model and model.checkpoint else []
    if output_path:
        check_output(Path(output_path), [name for name in FORMATS if name != "html" or not features], inputs, force)

    if any(job.is_video for job in jobs):
        from fixpredict.inference.video_rendering import VideoOptions, render_videos

        if maps or features or group_by:
            raise UsageError("`maps`, `features` and `group_by` apply to still images; for a video, omit them")
        request = (
            Request(model, "saliency", aoi_set, style or "heat", seconds, None, background, margin=margin)
            if model
            else None
        )
        stimuli = load_recorded_stimuli(paths, fixations, **reader_options) if has_recordings else []
        stimuli = [select_recordings(limit_to_duration(stimulus), observers, seconds) for stimulus in stimuli]
        options = VideoOptions(aoi_set, margin, seconds, background, style, title)
        content, records = render_videos(jobs, stimuli, request, options, Path(output_path) if output_path else None)
        return Rendering(content, suffix, records)
    if suffix in ("mp4", "webm"):
        raise UsageError(f"{output_path}: {jobs[0].label} is a still image; write it as .png or .gif")
    if features and model:
        rendering = Rendering(_encode_filters(model, paths, suffix), suffix, [])
    else:
        if len(jobs) > MAX_VARIANT_COUNT:
            raise UsageError(f"at most {MAX_VARIANT_COUNT} images fit side by side, got {len(jobs):,}; pass fewer")
        if maps and len(maps) != len(jobs):
            raise UsageError(f"there are {len(jobs)} images and {len(maps)} maps; pass one of `maps` for each")
        if not model and (
            (seconds and not has_recordings) or (viewport and not any(job.needs_browser for job in jobs))
        ):
            raise UsageError("`seconds` and `viewport` apply to predictions; pass `model`, or omit them")
        settings: dict[str, Any] = {"viewport": viewport, "full_page": full_page, "margin": margin}
        request = (
            Request(model, "saliency", aoi_set, seconds=seconds, background=background, **settings) if model else None
        )
        with PageLoader(aoi_set, **settings) as loader:
            pages = loader.load_variants(jobs)
        if output_path:
            check_output(Path(output_path), FORMATS, [path for page in pages for path in page.resource_paths], force)

        originals = [create_variant(page, background) for page in pages]
        by_image = [[variant] if maps else [] for variant in originals]
        if has_recordings:
            stimuli = load_recorded_stimuli(paths, fixations, **reader_options)
            as_map = bool(style or model or group_by or len(jobs) > 1 or suffix == "html") and not maps
            stimuli = [select_recordings(stimulus, observers, seconds) for stimulus in stimuli]
            by_image = add_recordings(originals, stimuli, group_by, as_map)
        if (panel_count := sum(map(len, by_image))) > MAX_PANEL_COUNT:
            raise UsageError(f"`group_by={group_by}` gives {panel_count} panels, over the limit of {MAX_PANEL_COUNT}")
        for row, values in zip(by_image, maps or (), strict=False):
            for variant in row:
                array = values if isinstance(values, np.ndarray) else read_map(Path(values))
                variant.panel = replace(variant.panel, saliency_map=normalize_map(array))
        if request:
            predict = partial(predict_variant, request=request, category=category, has_scanpaths=suffix == "html")
            predicted = map_in_threads(predict, originals, request.model.prepare_batch(len(originals)), "predicting")
            by_image = [[*row, variant] for row, variant in zip(by_image, predicted, strict=True)]
        variants = [variant for row in by_image for variant in row]
        label_variants(variants)
        differences = compare_variants(variants)
        if suffix == "html":
            content = _encode_report(variants, differences, title)
        else:
            content = _encode_panels([variant.panel for variant in variants], style or "heat", suffix, title)
        rendering = Rendering(content, suffix, [variant.record for variant in variants])
    if output_path:
        write_output(Path(output_path), rendering.content, {"task": "render"})
    return rendering
