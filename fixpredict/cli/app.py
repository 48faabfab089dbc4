"""The Typer app. Commands import their dependencies when they run, so that --help starts quickly."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from fixpredict import __version__
from fixpredict.cli.augment import augment
from fixpredict.cli.console import configure_logging
from fixpredict.cli.evaluate import evaluate
from fixpredict.cli.predict import predict_saliency, predict_scanpath
from fixpredict.cli.render import render
from fixpredict.cli.train import train
from fixpredict.errors import InputError, describe_error
from fixpredict.messages import log_error
from fixpredict.models.registry import MODELS

# Each command's example arguments, separated by semicolons.
EXAMPLES: dict[Callable[..., None], str] = {
    predict_scanpath: "photo.jpg --out path.png; photos/ --observers 15 --seed 1 --out paths.csv",
    predict_saliency: "photo.jpg --out heat.png; ad.mp4 --out heat.mp4; photos/ --out maps/ --format npy",
    render: "photo.jpg --fixations recorded.csv --out seen.png; a.png b.png --region logo=40,30,200,80 --out ab.png",
    evaluate: "study/ --split val --model gaze --model mrcnn; study/ --maps maps/ --json",
    train: "study/ --from gaze --out mine.safetensors; study/ --model mrcnn --out mine.safetensors",
    augment: "study/ --out augmented.csv",
}

app = typer.Typer(name="fixpredict", no_args_is_help=True, pretty_exceptions_enable=False)
for command, examples in EXAMPLES.items():
    lines = [f"fixpredict {command.__name__.replace('_', '-')} {arguments}" for arguments in examples.split("; ")]
    app.command(epilog="\n\n".join(["Examples:", *lines]))(command)


@app.callback(invoke_without_command=True, epilog="Examples:\n\nfixpredict predict-scanpath --example --out path.png")
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    models: Annotated[bool, typer.Option("--list-models", help="List the models.")] = False,
) -> None:
    """Predict where people look in an image or a video."""
    if version or models:
        summaries = "\n".join(f"{name:12}{entry.summary}" for name, entry in MODELS.items())
        print(f"fixpredict {__version__}" if version else summaries)
        raise typer.Exit


def main() -> None:
    # Garbage collection during imports and at exit slows a short run. Frozen torch objects would be reported as leaks.
    gc.set_threshold(50_000)
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    # Schedulers stop a job with SIGTERM. Raising SystemExit lets partial files be deleted.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    configure_logging()
    try:
        app()
    except InputError as error:
        log_error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        log_error(f"{error.filename or 'a file'}: {describe_error(error)}; check its permissions and the free space")
        sys.exit(1)
