"""`fixpredict render`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fixpredict
from fixpredict.cli import options
from fixpredict.cli.reader_options import add_reader_options
from fixpredict.models.registry import DEFAULT_MODEL
from fixpredict.plotting.formatting import RecordFormatter

_OUTPUT_HELP = "A report (html), a figure (png, jpg, webp, svg, pdf or gif), or a video's overlay (mp4 or webm)."
_MODEL_HELP = f"Draw this model's prediction beside any recordings; {DEFAULT_MODEL} if there is nothing else to draw."
_STYLE_HELP = "How to draw maps. It turns recorded fixations into a map too."
_FEATURES_HELP = "Draw the patches of these images that most activate Mr-CNN's filters."


@add_reader_options
def render(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="Images, videos, documents or URLs.")],
    output_path: Annotated[Path, Option("--out", "-o", help=_OUTPUT_HELP)] = Path("render.png"),
    maps: Annotated[list[Path] | None, Option("--map", help="A saved map (.npy or grey). One for each image.")] = None,
    model: Annotated[
        str | None, Option("--model", "-m", help=_MODEL_HELP, autocompletion=options.complete_model)
    ] = None,
    style: Annotated[options.StyleName | None, Option(case_sensitive=False, help=_STYLE_HELP)] = None,
    observers: Annotated[list[str] | None, Option("--observer", help="Only this observer. May be repeated.")] = None,
    group_by: Annotated[str | None, Option(metavar="COLUMN", help="One panel of recordings for each value.")] = None,
    aois: options.Regions = None,
    margin: options.Margin = 0,
    seconds: options.Seconds = None,
    viewport: options.Viewport = None,
    full_page: options.FullPage = False,
    background: options.Background = None,
    title: options.Title = None,
    category: options.Category = None,
    features: Annotated[bool, Option("--features", help=_FEATURES_HELP)] = False,
    as_json: options.Json = False,
    force: options.Force = False,
    device: options.Device = options.DeviceName.AUTO,
    threads: options.Threads = None,
    *,
    reader_options: dict[str, Any],
) -> None:
    """Draw fixations or a saved map on an image, or compare variants in a figure or a report."""
    from fixpredict.io.inputs import expand_arguments

    arguments: dict[str, Any] = {"maps": maps, "style": style, "observers": observers, "aois": aois, "force": force}
    arguments |= reader_options | {"group_by": group_by, "margin": margin, "title": title, "category": category}
    arguments |= {"seconds": seconds, "viewport": viewport, "background": background, "features": features}
    arguments["full_page"] = full_page
    if model or features or not (maps or reader_options["fixations"]):
        arguments["model"] = fixpredict.load_model(model or ("mrcnn" if features else None), device, threads)
    rendering = fixpredict.render_images(expand_arguments(images, False, sys.stdin), output_path, **arguments)
    sys.stdout.write(RecordFormatter(as_json).format_records(*rendering.records))
