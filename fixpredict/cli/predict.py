"""`fixpredict predict-saliency` and `fixpredict predict-scanpath`. Parameters are named as in `predict_files`."""

import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fixpredict
from fixpredict.cli import options
from fixpredict.messages import format_count, log_info
from fixpredict.plotting.formatting import RecordFormatter

_FORMAT_HELP = "For a directory: png, jpg, webp, svg, pdf, csv, json, html, mp4, webm, npy, npz or gif."
_OUTPUT_HELP = "A file, whose suffix selects the format, or DIRECTORY/."
_SKIP_HELP = "Keep results whose model, settings and image are unchanged."
_OBSERVERS_HELP = "Sample this many independent observers, in place of the consensus scanpath."

Inputs = Annotated[
    list[str] | None, Argument(metavar="IMAGE...", help="Images, videos, documents, directories, URLs, or - for stdin.")
]
Example = Annotated[bool, Option("--example", help="Predict a public-domain portrait.")]
OutputPath = Annotated[str | None, Option("--out", "-o", help=_OUTPUT_HELP, show_default="stdout")]
OutputFormat = Annotated[str | None, Option("--format", help=_FORMAT_HELP, show_default="png; mp4 for videos")]
FailUnder = Annotated[list[str] | None, Option(metavar="REGION.KEY=VALUE", help="Exit with 3 if a figure is lower.")]
History = Annotated[str | None, Option(metavar="FILE", help="A fixation table to continue from.")]
Start = Annotated[str | None, Option(metavar="X,Y", help="The gaze position at onset.", show_default="the centre")]
SkipExisting = Annotated[bool, Option("--skip-existing", help=_SKIP_HELP, rich_help_panel=options.RUNNING)]
Shard = Annotated[str | None, Option(metavar="K/N", help="Run the Kth of N shards.", rich_help_panel=options.RUNNING)]


def _run_batch(
    inputs: list[str] | None,
    example: bool,
    model: str | None,
    device: str,
    threads: int | None,
    as_json: bool,
    **other: Any,
) -> None:
    from fixpredict.io.inputs import expand_arguments

    paths, formatter = expand_arguments(inputs or [], example, sys.stdin), RecordFormatter(as_json)
    results = fixpredict.predict_files(
        paths,
        fixpredict.load_model(model, device, threads),
        include_records=as_json,
        on_start=formatter.reserve_name_width,
        on_result=lambda result: result.record and sys.stdout.write(formatter.format_records(result.record)),
        **other,
    )
    counts = Counter(result.status for result in results)
    done, skipped, failed = counts["done"], counts["skipped"], counts["failed"]
    if skipped or (len(results) > 1 and (failed or sys.stderr.isatty())):
        log_info(f"{format_count(done, 'input')} done, {skipped:,} skipped, {failed:,} failed")
    raise typer.Exit(1 if failed else 3 * any(result.violations for result in results))


def predict_saliency(
    inputs: Inputs = None,
    example: Example = False,
    output_path: OutputPath = None,
    output_format: OutputFormat = None,
    style: options.Style = options.StyleName.HEAT,
    seconds: options.Seconds = None,
    aois: options.Regions = None,
    margin: options.Margin = 0,
    fail_under: FailUnder = None,
    history: History = None,
    start: Start = None,
    title: options.Title = None,
    category: options.Category = None,
    viewport: options.Viewport = None,
    full_page: options.FullPage = False,
    background: options.Background = None,
    model: options.Model = None,
    as_json: options.Json = False,
    force: options.Force = False,
    skip_existing: SkipExisting = False,
    shard: Shard = None,
    device: options.Device = options.DeviceName.AUTO,
    threads: options.Threads = None,
) -> None:
    """Predict where people look: a saliency map, its hotspots, or each region's share."""
    _run_batch(**locals(), task="saliency")


def predict_scanpath(
    inputs: Inputs = None,
    example: Example = False,
    output_path: OutputPath = None,
    output_format: OutputFormat = None,
    observer_count: Annotated[int | None, Option("--observers", min=1, max=10_000, help=_OBSERVERS_HELP)] = None,
    fixation_count: Annotated[int | None, Option("--fixations", min=1, max=200, help="The scanpath length.")] = None,
    seconds: options.Seconds = None,
    temperature: Annotated[float, Option(help="1 samples the model's own distribution; less sharpens it.")] = 1.0,
    seed: options.Seed = 0,
    aois: options.Regions = None,
    margin: options.Margin = 0,
    fail_under: FailUnder = None,
    history: History = None,
    start: Start = None,
    title: options.Title = None,
    category: options.Category = None,
    viewport: options.Viewport = None,
    full_page: options.FullPage = False,
    background: options.Background = None,
    model: options.Model = None,
    as_json: options.Json = False,
    force: options.Force = False,
    skip_existing: SkipExisting = False,
    shard: Shard = None,
    device: options.Device = options.DeviceName.AUTO,
    threads: options.Threads = None,
) -> None:
    """Predict the order in which people look: the consensus scanpath, or sampled observers."""
    _run_batch(**locals(), task="scanpath")
