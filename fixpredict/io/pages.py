"""Loads any input as a page: an image with its name, viewport and resolved AOIs."""

import hashlib
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from fixpredict.core.aoi import Aoi, AoiSet
from fixpredict.core.density import Size
from fixpredict.core.elements import Box, Element, compute_area, intersect_boxes, name_elements, select_elements
from fixpredict.core.viewport import MAX_UNTILED_RATIO, VIEWPORTS, parse_viewport
from fixpredict.errors import InputError, UsageError
from fixpredict.io.aois import AoiArguments, load_aois
from fixpredict.io.documents import Capture
from fixpredict.io.images import ImageSource, convert_array, load_image, read_image_size
from fixpredict.io.inputs import Job, name_inputs
from fixpredict.io.video import probe_video
from fixpredict.messages import log_info, log_warning

if TYPE_CHECKING:
    from fixpredict.io.browser import Browser

MAX_VARIANT_COUNT = 12  # More inputs than this are a batch, not variants of one design.
MAX_CONCURRENT_VARIANTS = 4
MIN_HINT_RATIO = 2.5  # height over width, above that of a phone's screen
MIN_INSIDE_FRACTION = 0.75  # of an AOI's bounding box
MAX_MATCH_COUNT = 100  # of one CSS selector


@dataclass(frozen=True)
class Page:
    """An image, a page of a PDF, or a rendered SVG or web page, from `load_pages`. `Model.predict_image` takes one.

    Attributes:
        name: Its name in results, such as "deck.pdf#page=2".
        image: The path of a raster image, or else the pixels.
        size: Its width and height in pixels.
        viewport: The viewport to predict it with.
        aois: Its AOIs, with selectors and automatic regions resolved and the margin added.
        labels: The text of each automatic AOI that has any.
        kind: "image", "pdf", "svg" or "web".
        screen: The browser's viewport in pixels, for a web page.
        resource_paths: The local files that the document loaded.
    """

    name: str
    image: Path | Image.Image = field(repr=False)
    size: Size
    viewport: str | None = None
    aois: list[Aoi] = field(default_factory=list, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict, repr=False)
    kind: str = "image"
    screen: Size | None = None
    resource_paths: Sequence[Path] = field(default=(), repr=False)

    @property
    def metadata(self) -> dict[str, Any]:
        """The entries of a JSON result that locate and label the AOIs."""
        entries = {
            "region_boxes": {aoi.name: aoi.get_bounds(self.size) for aoi in self.aois},
            "region_polygons": {
                aoi.name: aoi.get_vertices(self.size).round(1).tolist()
                for aoi in self.aois
                if not aoi.is_box(self.size)
            },
            "region_labels": {name: text for name, text in self.labels.items() if text},
        }
        return {key: value for key, value in entries.items() if value}

    def compute_hash(self) -> str:
        """Hash a rendered page's pixels and AOIs, which reflect every resource that it loaded."""
        assert isinstance(self.image, Image.Image)
        return hashlib.sha256(self.image.tobytes() + repr((self.size, self.metadata)).encode()).hexdigest()


def _create_aoi(name: str, box: Box) -> Aoi:
    left, top, right, bottom = box
    return Aoi.from_box(name, left, top, right - left, bottom - top)


def _clip_box(box: Box, size: Size) -> Box:
    return intersect_boxes((round(box[0]), round(box[1]), round(box[2]), round(box[3])), (0, 0, *size))


class PageLoader:
    """Loads pages on any thread. Use it as a context manager, which closes the browser if one was launched.

    The arguments are those of `predict_files`.
    """

    def __init__(
        self, aois: AoiSet | None = None, *, viewport: str | None = None, full_page: bool = False, margin: float = 0
    ) -> None:
        self.aois, self.viewport, self.full_page, self.margin = aois or AoiSet(), viewport, full_page, margin
        if not isinstance(margin, int | float) or not 0 <= margin < 10_000:
            raise UsageError(f"`margin` must be a number of pixels from 0 to 10,000, got {margin!r}")
        if margin and not self.aois:
            raise UsageError("`margin` enlarges regions; pass `aois`")
        self.screen = parse_viewport(viewport or "desktop") or VIEWPORTS["desktop"]
        self._fixed_aois = AoiSet(self.aois.shared, self.aois.per_image)
        self._browser: Browser | None = None
        self._lock = threading.Lock()
        self._warnings: dict[str, str] = {}
        self._reference: list[Element] = []
        self._preloaded: dict[str, Page] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._browser:
            self._browser.close()

    def read_size(self, job: Job) -> Size:
        """Return the size of the page, rendering it only where nothing else determines that."""
        if job.kind == "pdf":
            from fixpredict.io.pdf import read_page_size

            return read_page_size(Path(job.source), job.page_number)
        if job.is_video:
            return probe_video(job.source).size
        if job.kind == "web" and not self.full_page:
            return self.screen
        if job.needs_browser:
            return self._capture_document(job).image.size
        return read_image_size(job.source if job.image is None else job.image)

    def _read_sizes(self, jobs: Sequence[Job]) -> Iterator[tuple[str, Size]]:
        for job in jobs:
            with suppress(InputError):  # Loading the page reports the error.
                # Pixel coordinates on web pages are comparable at any page length.
                yield job.label, self.screen if job.kind == "web" else self.read_size(job)

    def check_jobs(self, jobs: Sequence[Job]) -> None:
        """Raise UsageError if the AOIs or `full_page` cannot apply to `jobs`."""
        if self.aois.selectors and (job := next((job for job in jobs if not job.needs_browser), None)):
            raise UsageError(
                f"{job.location}: has no elements for the CSS selector of region {next(iter(self.aois.selectors))}, "
                "which needs an HTML file, an SVG or a URL; give coordinates, or pass `aois=auto`"
            )
        if len(jobs) > 1:
            self.aois.check_sizes(self._read_sizes(jobs))

    def _capture_document(self, job: Job) -> Capture:
        if job.kind == "pdf":
            from fixpredict.io.pdf import render_page

            return render_page(Path(job.source), job.page_number, self.aois.is_automatic)
        from fixpredict.io.browser import Browser
        from fixpredict.io.web_capture import CaptureOptions

        with self._lock:
            self._browser = self._browser or Browser()
        options = CaptureOptions(self.screen, self.full_page, self.aois.selectors, self.aois.is_automatic)
        return self._browser.capture_page(job, options)

    def _resolve_selectors(self, job: Job, capture: Capture) -> Iterator[Aoi]:
        """Yield an AOI for each visible match. The first has the selector's name, and the others a number after it."""
        for name, selector in self.aois.selectors.items():
            boxes = [_clip_box(box, capture.image.size) for box in capture.matches[name]]
            visible = list(dict.fromkeys(filter(compute_area, boxes)))
            prefix = f"{job.label}: region {name}: the selector {selector} matches"
            if boxes and not visible and job.kind == "web" and not self.full_page:
                raise InputError(f"{prefix} only elements outside the first screen; pass `full_page`")
            if not 0 < len(visible) <= MAX_MATCH_COUNT:
                limit = f"over {MAX_MATCH_COUNT} elements" if visible else "no visible element"
                raise InputError(f"{prefix} {limit}; correct the selector")
            if len(visible) > 1:
                log_info(f"{prefix} {len(visible)} elements, named {name}, {name}-2 and so on in document order")
            for number, box in enumerate(visible, 1):
                yield _create_aoi(name if number == 1 else f"{name}-{number}", box)

    def _find_elements(self, page: Page, elements: Sequence[Element]) -> list[Element]:
        elements = [replace(element, box=_clip_box(element.box, page.size)) for element in elements]
        if not (elements := [element for element in elements if compute_area(element.box)]):
            from fixpredict.io.content_blocks import find_content_blocks

            elements = find_content_blocks(load_image(page.image, (1000, 1000)), page.size)
        if not elements:
            log_info(f"{page.name}: `aois=auto` found no separate content blocks; give regions by coordinates")
        screen_height = page.screen[1] if page.screen else 2 * page.size[0]
        return select_elements(elements, math.ceil(page.size[1] / screen_height))

    def _warn_once(self, key: str, message: str) -> None:
        if self._warnings.setdefault(key, message) is message:
            log_warning(message)

    def _check_page(self, page: Page) -> None:
        width, height = page.size
        if page.viewport is None and MIN_HINT_RATIO * width < height <= MAX_UNTILED_RATIO * width:
            hint = "if it is a page that scrolls, pass `viewport=desktop` or `viewport=phone`"
            self._warn_once("viewport", f"{page.name}: is taken as one view; {hint}")
        for aoi in page.aois:
            vertices = aoi.get_vertices(page.size)
            fraction = math.prod(aoi.get_bounds(page.size)[2:]) / max(1, math.prod(vertices.max(0) - vertices.min(0)))
            if 0 < fraction < MIN_INSIDE_FRACTION:
                self._warn_once(
                    f"region {aoi.name}",
                    f"{page.name}: only {fraction:.0%} of region {aoi.name} lies on its {width} × {height} pixels, and "
                    "the figures are for that part; check the region's coordinates",
                )

    def _load_unnamed(self, job: Job) -> tuple[Page, list[Element]]:
        """Return the page without its automatic AOIs and margin, and the elements that the AOIs come from."""
        if job.is_video:
            raise InputError(f"{job.source}: is a video, not a page; pass it to predict_video")
        aois, elements = self._fixed_aois.resolve_aois(job.label), list[Element]()
        if job.is_document:
            capture = self._capture_document(job)
            aois += self._resolve_selectors(job, capture)
            page = Page(job.name, capture.image, capture.image.size, self.viewport, aois, kind=job.kind)
            page, elements = replace(page, resource_paths=capture.resource_paths), list(capture.elements)
            if job.kind == "web":
                page = replace(page, screen=self.screen, viewport=self.viewport or "desktop")
        else:
            image = Path(job.source) if job.image is None else convert_array(job.image)
            page = Page(job.name, image, read_image_size(image), self.viewport, aois)
        self._check_page(page)
        return page, self._find_elements(page, elements) if self.aois.is_automatic else []

    def _add_aois(self, page: Page, elements: list[Element]) -> Page:
        aois = AoiSet([*page.aois, *(_create_aoi(element.name, element.box) for element in elements)]).shared
        aois = [aoi.add_margin(self.margin, page.size) if self.margin else aoi for aoi in aois]
        return replace(page, aois=aois, labels={element.name: element.text for element in elements})

    def select_reference(self, jobs: Sequence[Job]) -> list[tuple[str, Box, str]]:
        """If `jobs` are few enough to be variants, make `load_page` name automatic AOIs as in the first of them.

        Returns:
            The name, box and text of the first job's elements, on which the other jobs' results then depend.
        """
        if self.aois.is_automatic and 1 < len(jobs) <= MAX_VARIANT_COUNT:
            with suppress(InputError):  # Loading the page again reports the error.
                page, elements = self._load_unnamed(jobs[0])
                self._reference = name_elements(elements, reserved={aoi.name for aoi in page.aois})
                self._preloaded[jobs[0].name] = self._add_aois(page, self._reference)
        return [(element.name, element.box, element.text) for element in self._reference]

    def load_page(self, job: Job) -> Page:
        if job.name in self._preloaded:
            return self._preloaded[job.name]
        page, elements = self._load_unnamed(job)
        return self._add_aois(page, name_elements(elements, self._reference, {aoi.name for aoi in page.aois}))

    def load_variants(self, jobs: Sequence[Job]) -> list[Page]:
        """Load variants of one design. An automatic AOI has the name of its counterpart in an earlier variant."""
        self.check_jobs(jobs)
        with ThreadPoolExecutor(MAX_CONCURRENT_VARIANTS) as executor:
            loaded = list(executor.map(self._load_unnamed, jobs))
        pages, reference = [], dict[str, Element]()
        reserved = {aoi.name for page, _ in loaded for aoi in page.aois}
        for page, elements in loaded:
            elements = name_elements(elements, list(reference.values()), reserved)
            reference = {element.name: element for element in elements} | reference
            pages.append(self._add_aois(page, elements))
        return pages


def load_pages(
    inputs: ImageSource | Sequence[ImageSource],
    *,
    aois: AoiArguments = None,
    viewport: str | None = None,
    full_page: bool = False,
    margin: float = 0,
) -> Iterator[Page]:
    """Yield the pages of `inputs` one at a time, with their AOIs resolved.

    Args:
        inputs: Images, PDF, SVG and HTML files, URLs, directories, PIL images or uint8 arrays.
        aois: As in `predict_files`.
        viewport: As in `Model.predict_image`.
        full_page: As in `Model.predict_image`.
        margin: Pixels added to every side of each AOI.

    Raises:
        InputError: An input cannot be read, or a selector matches no visible element.
    """
    jobs = name_inputs(inputs)
    with PageLoader(load_aois(aois)[0], viewport=viewport, full_page=full_page, margin=margin) as loader:
        loader.check_jobs(jobs)
        loader.select_reference(jobs)
        yield from map(loader.load_page, jobs)
