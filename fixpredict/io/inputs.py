"""Resolves a batch's inputs, their names and their output paths."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import TextIO
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from fixpredict.errors import InputError, UsageError
from fixpredict.io.documents import DOCUMENT_KINDS, get_input_kind, is_own_document, is_url, split_page_number
from fixpredict.io.files import check_replaceable, compute_fingerprint, get_inode
from fixpredict.io.images import ImageSource, find_images, get_example_path, is_own_output
from fixpredict.io.video import VIDEO_SUFFIXES, is_own_video, is_video_file
from fixpredict.messages import format_count, log_info

MAX_URL_STEM_LENGTH = 120


class ListedPath(str):
    """An entry of a list on stdin. The user did not type it, so it gets no network access."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Job:
    """One image or page. Paths are strings, which take less memory in a large batch."""

    source: str  # a path or a URL
    name: str  # relative to the deepest directory that contains all the inputs
    target: str = ""
    page_number: int = 0  # from 1 in a PDF of several pages
    is_explicit: bool = False  # named by the user, not found in a directory or a list
    is_video: bool = False
    image: Image.Image | np.ndarray | None = field(default=None, compare=False)  # an in-memory input

    @property
    def kind(self) -> str:
        return get_input_kind(self.source)

    @property
    def is_document(self) -> bool:
        return self.kind != "image"

    @property
    def needs_browser(self) -> bool:
        return self.kind in ("svg", "web")

    @property
    def path(self) -> Path | None:
        return None if self.image is not None or is_url(self.source) else Path(self.source)

    @property
    def page_suffix(self) -> str:
        return f"#page={self.page_number}" if self.page_number else ""

    @property
    def location(self) -> str:
        """The source with its page number."""
        return self.source + self.page_suffix

    @property
    def label(self) -> str:
        """The input's name in messages, which omits a URL's credentials."""
        return self.name if is_url(self.source) else self.location

    @property
    def absolute_location(self) -> str:
        return self.name if is_url(self.source) else os.path.abspath(self.location)  # noqa: PTH100


def expand_arguments(arguments: Sequence[str], example: bool, stdin: TextIO) -> list[str]:
    """Replace "-" with the paths on `stdin`, separated by newlines or NUL bytes, and append the example image."""
    if not arguments and not example:
        raise UsageError("name an image or a directory, or try `example`")
    paths = []
    for argument in arguments:
        if argument != "-":
            paths.append(argument)
            continue
        content = stdin.buffer.read().removeprefix(codecs.BOM_UTF8)
        lines = content.split(b"\0") if b"\0" in content else content.splitlines()
        paths += [ListedPath(os.fsdecode(line)) for line in lines if line.strip()]
    return [*paths, str(get_example_path())] if example else paths


def get_relative_names(paths: Iterable[str], directories: Iterable[str], flavor: ModuleType = os.path) -> list[str]:
    """Name absolute `paths` relative to the common ancestor of `directories`, with forward slashes.

    Paths on several Windows drives have no common ancestor, so their names begin with the drive: "C/a.png".
    """
    try:
        root_length = len(flavor.commonpath(directories))
    except ValueError:
        return [re.sub(r"[:?]", "", path).replace(flavor.sep, "/").lstrip("/") for path in paths]
    return [path[root_length:].replace(flavor.sep, "/").lstrip("/") for path in paths]


def is_own_file(path: Path) -> bool:
    """Return whether fixpredict wrote the image, document or video."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return is_own_video(path)
    return is_own_document(path) if path.suffix.lower() in DOCUMENT_KINDS else is_own_output(path)


def _create_url_job(url: str) -> Job:
    """Name a URL without its credentials."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            raise ValueError("it has no host")
    except ValueError as error:
        raise UsageError(f"{url}: is not a valid URL ({error}); correct it") from None
    name = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return Job(str(url), name, is_explicit=not isinstance(url, ListedPath))


def _expand_pages(job: Job) -> list[Job]:
    """Return a job for each page of a PDF of several pages, and any other job unchanged."""
    if job.kind != "pdf" or job.page_number:
        return [job]
    from fixpredict.io.pdf import count_pages

    try:
        page_count = count_pages(Path(job.source))
    except InputError:
        return [job]  # Loading it reports the error.
    return [replace(job, page_number=number) for number in range(1, page_count + 1)] if page_count > 1 else [job]


def find_inputs(inputs: Sequence[str | Path], output_directory: Path | None = None) -> list[Job]:
    """Expand directories and PDFs, and name each image or page.

    Files that fixpredict wrote are excluded from directories, and wherever they are under `output_directory`.
    """
    jobs: dict[str, Job] = {}
    directories, skipped = set[str](), Counter[str]()
    for argument in inputs:
        if type(argument) is str and argument.startswith("file:///"):
            argument = Path.from_uri(argument)
        if is_url(argument):
            found = [_create_url_job(argument)]  # type: ignore[arg-type]
        elif (path := Path(argument)).is_dir():
            directories.add(os.path.abspath(path))  # noqa: PTH100 (resolve() would name a symlink after its target)
            files = find_images(path, skipped, (*DOCUMENT_KINDS, *VIDEO_SUFFIXES))
            found = [Job(str(file), "") for file in files if not is_own_file(file)]
        else:
            absolute = Path(os.path.abspath(path))  # noqa: PTH100
            if output_directory and absolute.is_relative_to(os.path.abspath(output_directory)) and is_own_file(path):  # noqa: PTH100
                continue
            directories.add(str(absolute.parent))
            source, page_number = split_page_number(str(path))
            found = [Job(source, "", page_number=page_number, is_explicit=not isinstance(argument, ListedPath))]
        for job in chain.from_iterable(map(_expand_pages, found)):
            if job.is_explicit or job.absolute_location not in jobs:
                jobs[job.absolute_location] = job
    if skipped:
        counts = ", ".join(f"{count:,} {suffix or 'without a suffix'}" for suffix, count in skipped.most_common(8))
        log_info(f"skipped {format_count(skipped.total(), 'file')} in no supported format ({counts})")
    if not jobs:
        listed = ", ".join(map(str, inputs[:3])) or "the list of inputs"
        raise InputError(f"{listed}: no images found, other than fixpredict's own; check the path")
    names = get_relative_names(jobs, directories)
    return [
        replace(job, name=job.name or name, is_video=not job.is_document and is_video_file(job.source))
        for job, name in zip(jobs.values(), names, strict=True)
    ]


def name_inputs(inputs: ImageSource | Sequence[ImageSource]) -> list[Job]:
    """Like `find_inputs`, but name a file by its file name if that is unique, and an in-memory image by its number."""
    jobs: list[Job] = []
    for item in [inputs] if isinstance(inputs, str) or not isinstance(inputs, Sequence) else inputs:
        if isinstance(item, str | os.PathLike):
            jobs += find_inputs([os.fspath(item)])
        else:
            jobs.append(Job(f"image {len(jobs) + 1}", f"image {len(jobs) + 1}", image=item))
    if not jobs:
        raise UsageError("`images` is empty; pass at least one image")
    paths = {job.path for job in jobs if job.path}
    are_unique = len({path.name for path in paths}) == len(paths)
    named = (
        replace(job, name=job.path.name + job.page_suffix if are_unique else job.location) if job.path else job
        for job in jobs
    )
    return list({job.name: job for job in named}.values())


def _get_output_bases(job: Job) -> tuple[str, str]:
    """Return an output's preferred name and its name in case of a collision, both without the output's suffix."""
    if is_url(job.source):
        stem = re.sub(r"[^\w.-]+", "-", job.name.partition("://")[2], flags=re.ASCII)[:MAX_URL_STEM_LENGTH].strip("-.")
        return stem, f"{stem}-{compute_fingerprint(job.name)[:8]}"
    name, page = job.name.removesuffix(job.page_suffix), f"-page-{job.page_number:03}" * bool(job.page_number)
    return f"{PurePosixPath(name).with_suffix('')}{page}", name + page


def assign_targets(jobs: list[Job], directory: Path, get_suffix: Callable[[Job], str]) -> list[Job]:
    """Give each job a path under `directory` that is neither an input nor another job's target."""
    stems, full_names = zip(*map(_get_output_bases, jobs), strict=True)
    # Case-insensitive, as outputs may be written or copied to a case-insensitive file system.
    stem_counts, used_names = Counter(stem.casefold() for stem in stems), set[str]()
    input_inodes = {get_inode(job.source) for job in jobs} - {None}

    def is_available(name: str) -> bool:
        return name.casefold() not in used_names and get_inode(f"{directory}/{name}") not in input_inodes

    # A document at an image's output path may be an earlier output as well as a design, so it is not worked around.
    documents = {get_inode(job.source) for job in jobs if job.is_document and not job.is_explicit} - {None}
    for job, stem in zip(jobs, stems, strict=True) if documents else ():
        if not job.is_document and get_inode(target := directory / f"{stem}.{get_suffix(job)}") in documents:
            check_replaceable(target, is_input=True, force=False)

    assigned = []
    for job, stem, full_name in zip(jobs, stems, full_names, strict=True):
        numbered = map(f"{full_name}.".__add__, map(str, count(2)))
        bases = chain([stem] * (stem_counts[stem.casefold()] == 1), [full_name], numbered)
        name = next(filter(is_available, (f"{base}.{get_suffix(job)}" for base in bases)))
        used_names.add(name.casefold())
        assigned.append(replace(job, target=str(directory / name)))
    return assigned


def parse_shard(shard: str | None) -> tuple[int, int]:
    """Parse "K/N" into the 1-based shard number and the shard count."""
    match = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"`shard={shard}`: write it as K/N with K from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])
