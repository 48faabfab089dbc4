"""Predicts a batch of image files: validates everything, then predicts and writes on worker threads."""

import traceback
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Semaphore
from typing import Any, Literal

from fixpredict.core.history import StartSource
from fixpredict.core.parallel import map_in_threads
from fixpredict.core.scanpath import Scanpath
from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.inference import planning
from fixpredict.inference.image_results import ImageEncoder
from fixpredict.inference.model import MAX_VIDEO_THREADS, Model, load_model
from fixpredict.inference.planning import OutputSpec
from fixpredict.inference.results import Request, ResultEncoder
from fixpredict.inference.thresholds import Threshold, ThresholdArguments, parse_thresholds
from fixpredict.inference.writers import ImageSignature, SharedOutput, lock_output
from fixpredict.io.aois import AoiArguments, load_aois
from fixpredict.io.files import (
    check_output,
    check_replaceable,
    compute_fingerprint,
    get_inode,
    read_signature,
)
from fixpredict.io.fixation_table import iterate_fixation_records
from fixpredict.io.inputs import Job, assign_targets, find_inputs, parse_shard
from fixpredict.io.pages import Page, PageLoader
from fixpredict.io.provenance import Signature
from fixpredict.messages import format_count, log_error, log_info

COMMON_FORMATS = ("png", "jpg", "jpeg", "webp", "svg", "pdf", "csv", "json", "html", "mp4", "webm")
TASK_FORMATS = {"saliency": (*COMMON_FORMATS, "npy", "npz"), "scanpath": (*COMMON_FORMATS, "gif")}
MAX_LOGGED_NOTE_COUNT = 20


@dataclass(frozen=True, slots=True)
class FileResult:
    """The outcome of `predict_files` for one image.

    Attributes:
        name: The image's path relative to the deepest directory that contains all the inputs.
        status: "done", "failed", or "skipped" if `skip_existing` kept its result.
        output_path: The file that holds its result, if any.
        record: The result as in a JSON output, if it was requested and the status is "done".
        error: Why it failed.
        violations: A message for each bound in `fail_under` that it does not meet.
    """

    name: str
    status: Literal["done", "skipped", "failed"]
    output_path: Path | None = None
    record: dict[str, Any] | None = None
    error: str | None = None
    violations: tuple[str, ...] = ()


@dataclass(slots=True)
class _WorkerResult:
    result: FileResult
    notes: Sequence[str] = ()
    shared_entry: tuple[ImageSignature, str] | None = None


def _describe_failure(job: Job, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error) if job.label.removesuffix(job.page_suffix) in str(error) else f"{job.label}: {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{job.label}: unexpected {type(error).__name__}: {describe_error(error)} "
        f"(in {frame.name}, {Path(frame.filename).name} line {frame.lineno})"
    )


@dataclass(frozen=True)
class _Worker:
    """Loads, predicts and writes one job at a time, on any thread."""

    loader: PageLoader
    request: Request
    output: OutputSpec
    signature: Signature
    histories: Mapping[str, Scanpath]
    thresholds: Sequence[Threshold]
    has_record: bool
    skipped_names: Container[str]  # These are predicted only to check `thresholds`.
    video_slots: Semaphore  # A video uses several threads of its own.

    def _create_encoder(self, job: Job, page: Page | None) -> ResultEncoder:
        if not job.is_video:
            return ImageEncoder(page or self.loader.load_page(job), self.request, self.histories.get(job.name))
        from fixpredict.inference.video_results import VideoEncoder

        return VideoEncoder(job, self.request)

    def _predict_job(self, job: Job) -> _WorkerResult:
        target, is_skipped = self.output.get_path(job), job.name in self.skipped_names
        # A file is hashed first: if it changes during the prediction, the next run sees a mismatch.
        page = self.loader.load_page(job) if job.needs_browser else None
        image = planning.compute_image_signature(job, self.loader, page) if target and not is_skipped else None
        encoder = self._create_encoder(job, page)
        record, shared_entry = encoder.record if self.has_record and not is_skipped else None, None
        violations = encoder.find_violations(self.thresholds)
        if target and (inode := get_inode(target)) and inode in map(get_inode, encoder.resource_paths):
            check_replaceable(target, is_input=True, force=False)
        if image and self.output.is_shared:
            shared_entry = image, encoder.format_text(self.output.suffix)
        elif image:
            encoder.write_file(Path(job.target), self.signature | image._asdict())
        result = FileResult(job.name, "skipped" if is_skipped else "done", target, record, violations=violations)
        return _WorkerResult(result, encoder.notes, shared_entry)

    def run_job(self, job: Job) -> _WorkerResult:
        try:
            with self.video_slots if job.is_video else nullcontext():
                return self._predict_job(job)
        except Exception as error:  # One image's failure must not end a large batch.
            message = _describe_failure(job, error)
            if job.target and job.name not in self.skipped_names and read_signature(Path(job.target)):
                message += f" ({job.target} is from an earlier run)"
            return _WorkerResult(FileResult(job.name, "failed", error=message))


def _collect_results(
    finished_jobs: Iterable[_WorkerResult],
    shared: SharedOutput | None,
    on_result: Callable[[FileResult], object] | None,
) -> dict[str, FileResult]:
    """Log each result and pass it on, in input order."""
    results, note_count = {}, 0
    for finished in finished_jobs:
        result = finished.result
        note_count += bool(finished.notes)
        if finished.notes and note_count <= MAX_LOGGED_NOTE_COUNT:
            log_info(f"{result.name}: {'; '.join(finished.notes)}")
        if shared and finished.shared_entry:
            shared.add_result(*finished.shared_entry)
        if on_result and result.status != "skipped":
            on_result(result)
        for message in [result.error] if result.error else [f"{result.name}: {text}" for text in result.violations]:
            log_error(message)
        results[result.name] = replace(result, record=None) if on_result else result
    if note_count > MAX_LOGGED_NOTE_COUNT:
        log_info(f"{format_count(note_count, 'image')} in all were tiled or have transparent pixels")
    return results


def predict_files(
    inputs: str | Path | Sequence[str | Path],
    model: str | Path | Model | None = None,
    *,
    task: Literal["saliency", "scanpath"] = "saliency",
    output_path: str | Path | None = None,
    output_format: str | None = None,
    style: str = "heat",
    aois: AoiArguments = None,
    seconds: float | None = None,
    fixation_count: int | None = None,
    observer_count: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
    history: str | Path | None = None,
    start: StartSource = None,
    fail_under: ThresholdArguments = None,
    title: str | None = None,
    category: str | None = None,
    viewport: str | None = None,
    full_page: bool = False,
    margin: float = 0,
    background: str | None = None,
    skip_existing: bool = False,
    shard: str | None = None,
    force: bool = False,
    include_records: bool = False,
    on_start: Callable[[list[str]], object] | None = None,
    on_result: Callable[[FileResult], object] | None = None,
) -> list[FileResult]:
    """Predict image and video files in parallel, and optionally write the results.

    An image that fails is logged and returned as "failed", and the batch continues.

    Args:
        inputs: Images, videos, PDF, SVG and HTML files, URLs, and directories to search recursively. A PDF gives a
            result for each page, and "deck.pdf#page=2" selects one. Only a URL or an HTML file named here uses the
            network.
        model: A `Model`, or a name for `load_model`.
        task: "saliency" for densities, hotspots and AOI shares; "scanpath" for scanpaths and AOI hit ratios.
        output_path: A file, whose suffix selects the format, or a directory for one file per image.
        output_format: The format in a directory: png (the default), jpg, webp, svg, pdf, csv, json, html, npy for
            saliency, or gif for scanpaths. For videos it is mp4 by default, or webm, or npz for saliency; a picture
            of a video is a storyboard.
        style: How a map is drawn: "heat", "gray" or "focus".
        aois: `Aoi` objects; a mapping such as {"logo": [x, y, width, height]}, or from image names to such mappings;
            or strings "NAME=X,Y,W,H", "NAME=css:SELECTOR", "auto" and JSON files. Coordinates are pixels or percent.
        seconds: The viewing time; by default 3, or a video's duration.
        fixation_count: The scanpath length in fixations, in place of `seconds`.
        observer_count: The number of scanpaths to sample. By default, the consensus scanpath is computed.
        temperature: The sampling temperature; 1 samples the model's own distribution.
        seed: The sampling seed.
        history: A fixation table with one trial for each image, which scanpaths continue as in
            `Prediction.sample_scanpaths`. The task "saliency" then gives the density of the next fixation.
        start: The position at stimulus onset, as "X,Y" or (x, y) in pixels or percent. The task "saliency" then gives
            the density of the first fixation.
        fail_under: Lower bounds on AOI metrics, such as "button.share=0.05". See `FileResult.violations`.
        title: The heading of an HTML report.
        category: The designs that an HTML report ranks the focus score among: web, desktop, mobile or poster.
        viewport: As in `Model.predict_image`.
        full_page: As in `Model.predict_image`.
        margin: Pixels added to every side of each AOI.
        background: As in `Model.predict_image`.
        skip_existing: Keep existing results that have the same model, settings and image content.
        shard: "K/N" predicts every Nth image, starting at the Kth.
        force: Replace files that fixpredict did not write. An input is never replaced.
        include_records: Fill `FileResult.record` even if there is an `output_path` and there are no `aois`.
        on_start: Called once, after validation, with the names of the images that will be predicted.
        on_result: Called with each predicted or failed image's result, in input order. The returned results then
            have no `record`, so that a large batch does not accumulate them.

    Returns:
        One result for each image of the shard, in input order.

    Raises:
        UsageError: An argument is invalid, or an output must not be replaced. Nothing has been predicted.
        InputError: There are no images, or the model, an AOI file or a shared output file cannot be used.
    """
    if task not in TASK_FORMATS:
        raise UsageError(f"`task={task}`: choose {', '.join(TASK_FORMATS)}")
    if not output_path and (output_format or skip_existing):
        raise UsageError("`output_format` and `skip_existing` apply to files; pass `output_path=DIRECTORY/`")
    output = OutputSpec.from_arguments(output_path, output_format, TASK_FORMATS[task])
    shard_number, shard_count = parse_shard(shard)
    model = model if isinstance(model, Model) else load_model(model)
    aoi_set, aoi_files = load_aois(aois)
    loader = PageLoader(aoi_set, viewport=viewport, full_page=full_page, margin=margin)
    sampling = fixation_count, observer_count, temperature, seed
    request = Request(
        model,
        task,
        aoi_set,
        style,
        seconds,
        viewport,
        background,
        *sampling,
        full_page,
        margin,
        start,
        bool(history),
        title,
        category,
    )
    thresholds = parse_thresholds(fail_under, aoi_set)
    if request.is_conditioned and output.suffix == "html":
        raise UsageError("an HTML report is for a whole viewing; omit `history` and `start`, or choose another format")
    if (title or category) and output.suffix != "html":
        raise UsageError("`title` and `category` apply to an HTML report; pass `output_path=FILE.html`")

    # Names, targets and the device are derived from all the inputs, so that all shards agree on them.
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    all_jobs = find_inputs(inputs, output.path if output.is_directory else None)
    output.check_jobs(all_jobs)
    sources = [job.source for job in all_jobs]
    other_inputs = [*aoi_files, *filter(None, [history]), *([model.checkpoint.path] if model.checkpoint else [])]
    if output.path and output.is_directory:
        all_jobs = assign_targets(all_jobs, output.path, output.get_suffix)
    elif output.path and not output.is_shared:
        check_output(output.path, [output.suffix], sources, force)
        all_jobs = [replace(all_jobs[0], target=str(output.path))]
    pending = jobs = all_jobs[shard_number - 1 :: shard_count]

    results = {job.name: FileResult(job.name, "skipped", output.get_path(job)) for job in jobs}
    with loader, ExitStack() as stack:
        loader.check_jobs(all_jobs)
        histories, shared = {}, None
        if history:
            from fixpredict.inference.histories import load_histories

            histories = load_histories(history, all_jobs, loader)
        fixations = [(name, list(iterate_fixation_records(scanpath))) for name, scanpath in sorted(histories.items())]
        signature = request.compute_signature() | {"history_hash": compute_fingerprint(fixations) if history else None}
        reference = loader.select_reference([job for job in all_jobs if not job.is_video])
        signature["first_variant_hash"] = compute_fingerprint(reference) if reference else None
        if any(job.is_video for job in all_jobs):  # The defaults of both differ between images and videos.
            signature |= {"video_model": model.video_model.name, "video_seconds": seconds}
        if output.path and output.is_shared:
            stack.enter_context(lock_output(output.path))
            stored = check_output(output.path, [output.suffix], [*sources, *other_inputs], force)
            shard = f"{shard_number}/{shard_count}" if shard_count > 1 else None
            frame = request.create_frame if output.suffix == "html" else None
            shared = stack.enter_context(closing(SharedOutput(output.path, signature | {"shard": shard}, frame)))
            for previous in (stored, shared.read_journal_signature()):
                planning.check_shard(output.path, previous, shard)
            if skip_existing:
                shared.load_previous_results(stored, force)
                pending = planning.select_pending_entries(jobs, loader, shared, force, model.thread_count)
        elif output.path:
            inodes = set(map(get_inode, other_inputs))
            pending = planning.select_pending_jobs(
                jobs, loader, output, signature, inodes, skip_existing, force, model.thread_count
            )

        if output.path and output.is_directory and skip_existing and shard_number == 1:
            planning.warn_about_orphans(all_jobs, output.path, output.suffix)
        if not jobs:
            log_info(f"`shard={shard}` is empty with {format_count(len(all_jobs), 'image')} in all; nothing is written")
        if on_start:
            on_start([job.name for job in pending])
        has_record = include_records or not output.path or bool(aoi_set)
        skipped_names = results.keys() - {job.name for job in pending}
        slot_count = max(1, model.thread_count // MAX_VIDEO_THREADS)
        arguments = signature, histories, thresholds, has_record, skipped_names, Semaphore(slot_count)
        worker = _Worker(loader, request, output, *arguments)
        pending = jobs if thresholds else pending
        image_count, total_image_count = (sum(not job.is_video for job in part) for part in (pending, all_jobs))
        worker_count = model.prepare_batch(image_count, total_image_count) if image_count else slot_count
        finished_jobs = map_in_threads(worker.run_job, pending, worker_count, "predicting")
        results |= _collect_results(finished_jobs, shared, on_result)
        if shared:
            shared.write_target()
    return list(results.values())
