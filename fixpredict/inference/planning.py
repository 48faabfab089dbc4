"""Validates a batch's output and decides, before any prediction, which existing results are up to date."""

import os
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fixpredict.core.parallel import map_in_threads
from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.inference.writers import ImageSignature, SharedOutput
from fixpredict.io.documents import is_url, split_page_number
from fixpredict.io.files import (
    check_replaceable,
    check_suffix,
    check_writable,
    compute_file_sha256,
    get_file_identity,
    get_inode,
    read_signature,
)
from fixpredict.io.images import read_image_size
from fixpredict.io.inputs import Job
from fixpredict.io.pages import Page, PageLoader
from fixpredict.io.provenance import Signature, describe_differences
from fixpredict.messages import format_count, log_info, log_warning

MAX_REPORT_IMAGE_COUNT = 50
VIDEO_COUNTERPARTS = {"npy": "npz", "gif": "mp4"}
IMAGE_COUNTERPARTS = {"npz": "npy", "mp4": "png", "webm": "png"}


@dataclass(frozen=True)
class OutputSpec:
    """Where a batch writes: nowhere, one file, or a directory with one file for each image."""

    path: Path | None = None
    suffix: str = ""
    is_directory: bool = False
    has_default_suffix: bool = False

    @classmethod
    def from_arguments(
        cls, output_path: str | Path | None, output_format: str | None, formats: Sequence[str]
    ) -> OutputSpec:
        output_format = output_format and output_format.lower().lstrip(".")
        if output_format and output_format not in formats:
            raise UsageError(f"`output_format={output_format}`: choose {', '.join(formats)}")
        if not output_path:
            return cls()
        path = Path(output_path)
        if str(output_path).endswith(("/", "\\")) or path.is_dir() or not path.suffix:
            if path.is_file():
                raise UsageError(f"{output_path}: is a file, not a directory; choose another `output_path`")
            check_writable(path / "file")
            return cls(path, output_format or "png", True, not output_format)
        check_suffix(path, [output_format] if output_format else formats)
        return cls(path, path.suffix.lower()[1:])

    @property
    def is_shared(self) -> bool:
        """Whether one file holds the results of all images."""
        return not self.is_directory and self.suffix in ("csv", "json", "html")

    def get_path(self, job: Job) -> Path | None:
        return Path(job.target) if job.target else self.path

    def get_suffix(self, job: Job) -> str:
        """Return the format of a job's file: `suffix`, or its counterpart if it suits only the other kind of input."""
        if job.is_video and self.has_default_suffix:
            return "mp4"
        return (VIDEO_COUNTERPARTS if job.is_video else IMAGE_COUNTERPARTS).get(self.suffix, self.suffix)

    def check_jobs(self, jobs: Sequence[Job]) -> None:
        """Raise UsageError if a single output file cannot hold the results of `jobs`."""
        image_count, job = len(jobs), jobs[0]
        if self.path and not self.is_directory and self.get_suffix(job) != self.suffix:
            if not (job.is_video or job.is_document):
                read_image_size(job.source)  # A damaged animation gets its own error.
            raise UsageError(
                f"{self.path}: {job.label} is {'a video' if job.is_video else 'a still image'}; "
                f"write it as .{self.get_suffix(job)}"
            )
        limit = 1 if not self.is_shared else MAX_REPORT_IMAGE_COUNT if self.suffix == "html" else image_count
        if self.path and not self.is_directory and image_count > limit:
            raise UsageError(
                f"{self.path}: holds at most {format_count(limit, 'image')}, and there are {image_count:,}; "
                f"use `output_path=DIRECTORY/` `output_format={self.suffix}`"
            )


@lru_cache(maxsize=4)
def _hash_pdf(identity: tuple[str, int, int]) -> str:
    return compute_file_sha256(Path(identity[0]))


def compute_image_signature(job: Job, loader: PageLoader, page: Page | None = None) -> ImageSignature:
    """Identify a file by its bytes, and a document that may load other resources by its rendered `page`."""
    path = Path(job.source)
    try:
        if job.needs_browser:
            image_hash = (page or loader.load_page(job)).compute_hash()
        else:
            image_hash = _hash_pdf(get_file_identity(path)) if job.kind == "pdf" else compute_file_sha256(path)
    except OSError as error:
        raise InputError(
            f"{job.source}: {describe_error(error).lower()}; check the path and its permissions"
        ) from error
    return ImageSignature(job.name, job.absolute_location, image_hash[:32])


def check_shard(target: Path, stored: Signature | None, shard: str | None) -> None:
    """Refuse to replace one shard's file with another shard's, which would lose the first one's results."""
    previous = (stored or {}).get("shard")
    if shard and previous and previous.partition("/")[0] != shard.partition("/")[0]:
        raise UsageError(
            f"{target}: holds shard {previous}, which shard {shard} would replace; "
            "give each shard its own `output_path`, or delete the file"
        )


def _is_up_to_date(job: Job, loader: PageLoader, stored: ImageSignature, target: Path, force: bool) -> bool:
    """Compare the image's content with that of a stored result. Another image's result is not silently replaced."""
    try:
        current = compute_image_signature(job, loader)
    except InputError:
        return False  # Its prediction reports the error.
    if current.image_hash != stored.image_hash and current.source != stored.source and not force:
        raise UsageError(
            f"{target}: holds the result for {stored.source}, and {job.label} is another image; "
            "pass both in one call, choose another `output_path`, or pass `force` to replace that result"
        )
    return current.image_hash == stored.image_hash


def select_pending_jobs(
    jobs: list[Job],
    loader: PageLoader,
    output: OutputSpec,
    signature: Signature,
    input_inodes: Container[object],
    skip_existing: bool,
    force: bool,
    thread_count: int,
) -> list[Job]:
    """Apply the overwrite rule to each job's own target, and return the jobs whose result is not up to date."""

    def inspect_target(job: Job) -> tuple[bool, str, str]:
        """Return whether to keep the result, why it is out of date, and the other image that it belongs to."""
        target = Path(job.target)
        stored = check_replaceable(target, get_inode(target) in input_inodes, force)
        if not stored or "image_hash" not in stored:
            return False, "it has no signature", ""
        image = ImageSignature(stored["name"], stored["source"], stored["image_hash"])
        if not skip_existing:
            return False, "", "" if image.source == job.absolute_location else image.source
        if not _is_up_to_date(job, loader, image, target, force):
            return False, "the image's content differs", ""
        differences = describe_differences(stored, signature | {"name": job.name})
        return not differences, differences, ""

    existing = [job for job in jobs if os.path.exists(job.target)]  # noqa: PTH110
    states = dict(zip(existing, map_in_threads(inspect_target, existing, thread_count, "checking"), strict=True))
    stale = [(job, reason) for job, (_, reason, _) in states.items() if reason]
    if stale and skip_existing:
        log_info(f"recomputing {format_count(len(stale), 'result')}, such as {stale[0][0].target}: {stale[0][1]}")
    if (replaced := [(job, source) for job, (_, _, source) in states.items() if source]) and output.is_directory:
        job, source = replaced[0]
        log_warning(
            f"replacing {format_count(len(replaced), 'result')} of other inputs, such as {job.target}, "
            f"which was predicted from {source}"
        )
    return [job for job in jobs if job not in states or not states[job][0]]


def select_pending_entries(
    jobs: list[Job], loader: PageLoader, shared: SharedOutput, force: bool, thread_count: int
) -> list[Job]:
    """Return the jobs that have no up-to-date result in `shared`, and discard the out-of-date results."""
    # A name is relative to the common directory of the inputs, so it changes when another directory is added.
    names = {job.absolute_location: job.name for job in jobs}
    for image in [image for image in shared.images.values() if names.get(image.source, image.name) != image.name]:
        shared.discard_result(image.name)
    existing = [job for job in jobs if job.name in shared.images]
    states = map_in_threads(
        lambda job: _is_up_to_date(job, loader, shared.images[job.name], shared.target, force),
        existing,
        thread_count,
        "checking",
    )
    stale = [job for job, is_current in zip(existing, states, strict=True) if not is_current]
    for job in stale:
        shared.discard_result(job.name)
    if stale:
        log_info(
            f"recomputing {format_count(len(stale), 'result')}, such as {stale[0].name}: the image's content differs"
        )
    current_names = set(names.values())
    others = [image for image in shared.images.values() if image.name not in current_names]
    if orphans := [image.name for image in others if _is_deleted(image.source)]:
        log_warning(
            f"{shared.target}: keeps the results of {format_count(len(orphans), 'deleted or moved input')}, "
            f"such as {orphans[0]}; omit `skip_existing` to rewrite it without them"
        )
    return [job for job in jobs if job.name not in shared.images]


def _is_deleted(source: str) -> bool:
    return not is_url(source) and not Path(split_page_number(source)[0]).exists()


def warn_about_orphans(jobs: Sequence[Job], directory: Path, suffix: str) -> None:
    """Name the outputs under `directory` whose input was deleted, or is one of `jobs` with another target now."""
    targets, sources = {job.target for job in jobs}, {job.absolute_location for job in jobs}
    others = (path for path in sorted(directory.rglob(f"*.{suffix}")) if str(path) not in targets)
    stored_sources = ((path, (read_signature(path) or {}).get("source")) for path in others)
    if orphans := [path for path, source in stored_sources if source and (source in sources or _is_deleted(source))]:
        log_warning(
            f"{directory}: keeps {format_count(len(orphans), 'result')} whose input is gone or has another output "
            f"name now, such as {orphans[0]}; delete what is obsolete"
        )
