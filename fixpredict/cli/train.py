"""`fixpredict train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fixpredict
from fixpredict.cli import options
from fixpredict.cli.evaluate import print_evaluation
from fixpredict.cli.reader_options import add_reader_options


@add_reader_options
def train(
    datasets: Annotated[list[Path], typer.Argument(metavar="DATASET...", help="One or more dataset directories.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The checkpoint to write.")] = Path("model.safetensors"),
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            help="gaze, gaze-fast, gaze-video, mrcnn or hmm-lstm.",
            show_default=options.DEFAULT_MODELS,
            autocompletion=options.complete_model,
        ),
    ] = None,
    initial_model: Annotated[str | None, typer.Option("--from", help="Fine-tune this model or checkpoint.")] = None,
    teacher: Annotated[str | None, typer.Option(help="Distill this gaze model's densities.")] = None,
    recipe: Annotated[str, typer.Option(help="default, paper, release (public data), or a TOML file.")] = "default",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Override a setting, such as epochs=2.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate: train each fold, and print joint scores.")] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    device: options.Device = options.DeviceName.AUTO,
    threads: options.Threads = None,
    force: options.Force = False,
    *,
    reader_options: dict[str, Any],
) -> None:
    """Train a model, or fine-tune one on your own recordings. The same command resumes an interrupted run."""
    if as_json and folds is None:
        raise fixpredict.UsageError("--json prints the scores of --folds; score a single checkpoint with evaluate")
    arguments: dict[str, Any] = {"model": model, "initial_model": initial_model, "teacher": teacher, "recipe": recipe}
    arguments |= {"settings": options.parse_key_values("--set", settings), "seed": seed}
    arguments |= {"device": device, "threads": threads, "force": force, "reader_options": reader_options}
    if folds is None:
        fixpredict.train_model(datasets, out, **arguments)
    else:
        print_evaluation(fixpredict.cross_validate(datasets, folds, out, **arguments), as_json)
