"""`fixpredict evaluate`."""

import json
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import fixpredict
from fixpredict.cli import options
from fixpredict.cli.reader_options import add_reader_options

if TYPE_CHECKING:
    from fixpredict import Evaluation

MODELS_OPTION = Option(
    "--model",
    "-m",
    help=f"{options.MODEL_HELP} May be repeated.",
    show_default=options.DEFAULT_MODELS,
    autocompletion=options.complete_model,
)


@add_reader_options
def evaluate(
    dataset: options.DatasetDirectory,
    models: Annotated[list[str] | None, MODELS_OPTION] = None,
    maps: Annotated[list[Path] | None, Option(help="A directory of saved maps, named after the images.")] = None,
    calibrated: Annotated[bool, Option("--calibrated", help="The saved maps are probabilities: compute ig.")] = False,
    scanpaths: Annotated[list[Path] | None, Option(help="A fixation table of predicted scanpaths.")] = None,
    split: options.Split = None,
    keep_trained: Annotated[
        bool, Option("--keep-trained", help="Also score the images that trained or selected a checkpoint.")
    ] = False,
    only: Annotated[Literal["maps", "scanpaths"] | None, Option(help="Compute one family of metrics.")] = None,
    sigma: Annotated[float, Option(min=0.5, max=1000, help="The blur of the empirical density, in pixels.")] = 24,
    convention: Annotated[
        Literal["plain", "mit-tuebingen"], Option(help="mit-tuebingen derives a map for each metric from a density.")
    ] = "plain",
    blur_sweep: Annotated[bool, Option("--blur-sweep", help="Add the best shuffled AUC over several blurs.")] = False,
    viewport: Annotated[str, Option(help="desktop, phone or WxH, if the stimuli were scrolled.")] = "none",
    aois: options.Regions = None,
    group_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare this column's groups or conditions.")
    ] = None,
    window: Annotated[str | None, Option(metavar="START,END", help="Score the fixations of these seconds.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Score only this many random images, as a quick trial.")] = None,
    plot: Annotated[Path | None, Option(help="Plot the blur sweep and sequence scores (.png, .svg or .pdf).")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A report (.html), or each image's scores (.csv).")] = None,
    tables: Annotated[Path | None, Option(help="A directory for CSVs by trial, fixation, region and group.")] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    device: options.Device = options.DeviceName.AUTO,
    threads: options.Threads = None,
    force: options.Force = False,
    *,
    reader_options: dict[str, Any],
) -> None:
    """Score models, saved maps or saved scanpaths against recordings, beside the gold standard and the centre bias."""
    arguments = {name: value for name, value in locals().items() if name != "as_json"}
    evaluation = fixpredict.evaluate_models(**arguments)
    print_evaluation(evaluation, as_json)
    raise typer.Exit(int(evaluation.failure_count > 0))


def print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        print(json.dumps(evaluation.to_dict(), allow_nan=False))
    elif sys.stdout.isatty():
        print(evaluation.format_table(shutil.get_terminal_size().columns, color=True), end="")
    else:
        print(evaluation.format_table(), end="")
