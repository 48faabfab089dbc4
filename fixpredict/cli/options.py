"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fixpredict.errors import UsageError
from fixpredict.models.registry import MODELS

DeviceName = StrEnum("DeviceName", ["AUTO", "CPU", "CUDA", "MPS"])
StyleName = StrEnum("StyleName", ["HEAT", "GRAY", "FOCUS"])


def complete_model(incomplete: str) -> list[str]:
    return [name for name in MODELS if name.startswith(incomplete)]


def parse_key_values(option: str, pairs: list[str] | None) -> dict[str, str]:
    if invalid := [pair for pair in pairs or [] if "=" not in pair]:
        raise UsageError(f"{option} {invalid[0]}: write it as NAME=VALUE")
    return {key.strip().lower(): value for key, _, value in (pair.partition("=") for pair in pairs or [])}


RUNNING = "Running"
MODEL_HELP = "A name from --list-models, a checkpoint's path, or hf://owner/repo/file."
_AOI_HELP = "An area of interest: a box in pixels or percent, NAME=css:SELECTOR, auto, or a JSON file. May be repeated."
_AOI_HELP += " On a video, a box may end in @START-END, in seconds."
_DEVICE_HELP = "auto selects CUDA for a job that outlasts its start-up time."
_FORCE_HELP = "Replace a file that fixpredict did not write. An input is never replaced."
_VIEWPORT_HELP = "The screen that a page is seen through: desktop, phone or WxH. none is the whole image at once."
_DATASET_HELP = "A directory with images/ or videos/, and fixations.csv, or a published dataset."

DEFAULT_MODELS = "gaze; gaze-video for videos"
Model = Annotated[
    str | None,
    typer.Option("--model", "-m", help=MODEL_HELP, show_default=DEFAULT_MODELS, autocompletion=complete_model),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help=_FORCE_HELP)]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
Style = Annotated[StyleName, typer.Option(case_sensitive=False, help="A heat overlay, a grey map, or a focus map.")]
Regions = Annotated[list[str] | None, typer.Option("--region", metavar="NAME=X,Y,W,H", help=_AOI_HELP)]
Margin = Annotated[float, typer.Option(metavar="PIXELS", help="Enlarge each region on every side, for gaze scatter.")]
FullPage = Annotated[bool, typer.Option("--full-page", help="Capture web pages in full, not only above the fold.")]
Title = Annotated[str | None, typer.Option(help="The heading of an HTML report.")]
Category = Annotated[str | None, typer.Option(help="Rank the focus score among: web, desktop, mobile or poster.")]
Seconds = Annotated[
    float | None, typer.Option(min=0.1, max=60, help="The viewing time.", show_default="3; all of a video")
]
Viewport = Annotated[
    str | None, typer.Option(help=_VIEWPORT_HELP, show_default="desktop for web pages; none up to 5:1")
]
Background = Annotated[
    str | None, typer.Option(metavar="COLOR", help="The colour behind transparent pixels.", show_default="automatic")
]
Device = Annotated[DeviceName, typer.Option(case_sensitive=False, help=_DEVICE_HELP, rich_help_panel=RUNNING)]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="CPU threads to use.", show_default="all", rich_help_panel=RUNNING)
]
DatasetDirectory = Annotated[Path, typer.Argument(metavar="DATASET", help=_DATASET_HELP)]
Split = Annotated[str | None, typer.Option(help="Only the images of this split, such as val.")]
