"""The image loader: a file, a PIL image or an array becomes upright, opaque 8-bit sRGB."""

import os
import threading
import warnings
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fixpredict.core.density import Size
from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.io.color import convert_to_srgb

type ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 250_000_000
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".jp2", ".j2k"),
    *(".avif", ".heic", ".heif", ".gif", ".bmp", ".ppm", ".pgm", ".tga"),
}
ANIMATION_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")  # The extra frames of other formats are pages or previews.
# Thumbnail, metadata and trash directories of NAS devices and operating systems, in lower case.
SYSTEM_DIRECTORIES = {
    *("@eadir", "@__thumb", "@recycle", "@recently-snapshot", "#recycle", "#snapshot"),
    *("__macosx", "$recycle.bin", "system volume information", "lost+found"),
}
SYSTEM_FILES = {"thumbs.db", "desktop.ini"}
SOFTWARE = "fixpredict"  # The metadata tag of output images, by which a later run excludes them from its inputs.


class _PillowSettings:
    """Overrides Pillow's pixel limit and warnings, which are global, only while some thread is reading an image."""

    def __init__(self) -> None:
        self._lock, self._user_count, self._restore = threading.Lock(), 0, ExitStack()

    @contextmanager
    def override_limit(self) -> Iterator[None]:
        with self._lock:
            if not self._user_count:
                self._restore.enter_context(warnings.catch_warnings())
                self._restore.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
                warnings.filterwarnings("ignore", module=r"PIL\.")  # Malformed metadata does not affect a prediction.
                Image.MAX_IMAGE_PIXELS = MAX_PIXELS
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    self._restore.close()


allow_large_images = _PillowSettings().override_limit


def get_image_name(source: ImageSource) -> str:
    """Return the name of `source` for messages."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "image"


def _open_file(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=("JPEG", "PNG", "GIF", "BMP", "PPM"))
    except UnidentifiedImageError:
        # These formats load more libraries, so the common ones are tried first.
        from pillow_heif import register_heif_opener

        register_heif_opener()
        by_suffix = ["TGA"] if path.suffix.lower() == ".tga" else []  # TGA has no signature.
        return Image.open(path, formats=("WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000", *by_suffix))


def convert_array(array: np.ndarray | Image.Image) -> Image.Image:
    """Return a uint8 array as a PIL image, and a PIL image unchanged."""
    if isinstance(array, Image.Image):
        return array
    if not isinstance(array, np.ndarray):
        raise UsageError(f"`image` must be a path, a PIL image or a uint8 array, got {type(array).__name__}")
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise UsageError(
            "`image` must be a uint8 array of shape (height, width) or (height, width, channels) with 1 to 4 "
            f"channels, got {array.dtype} of shape {array.shape}"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


@contextmanager
def open_image(source: ImageSource) -> Iterator[Image.Image]:
    """Open an image without decoding it. Any decoder error inside the context becomes an InputError."""
    name = get_image_name(source)
    size_error = f"over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down first"
    try:
        with allow_large_images(), ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                image = stack.enter_context(_open_file(Path(source)))
            else:
                image = convert_array(source)
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{name}: {image.width} × {image.height} is {size_error}")
            if 0 in image.size:
                raise InputError(f"{name}: is {image.width} × {image.height} pixels; pass an image that is not empty")
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: is {size_error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}: {describe_error(error).lower()}; check the path and its permissions") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{name}: not an image that can be read; save it as JPEG, PNG, WebP, TIFF, AVIF or HEIC"
        ) from error
    except Exception as error:
        raise InputError(f"{name}: damaged image ({describe_error(error)}); copy or export it again") from error


def _read_exif(image: Image.Image) -> Image.Exif:
    # The PNG plugin's own getexif decodes all pixels, in case an EXIF chunk follows them.
    return Image.Image.getexif(image)


def _is_transposed(image: Image.Image) -> bool:
    # Pillow already reports the upright size of a TIFF.
    return image.format != "TIFF" and _read_exif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _is_animated(image: Image.Image) -> bool:
    return image.format in ANIMATION_FORMATS and getattr(image, "is_animated", False)


def is_animated_image(path: str | Path) -> bool:
    """Return whether the file is an animation. It is False for an unreadable file, whose loader reports the cause."""
    try:
        with open_image(path) as image:
            return _is_animated(image)
    except InputError:
        return False


def read_image_size(source: ImageSource) -> Size:
    """Return the upright width and height, reading only the header."""
    with open_image(source) as image:
        return (image.height, image.width) if _is_transposed(image) else image.size


def decode_image(
    source: ImageSource, at_least: Size | None = None, background: str | None = None
) -> tuple[Image.Image, str | None]:
    """Return a new RGB image, and the color behind its transparent pixels (None if it is opaque).

    A JPEG file is decoded at a reduced size, which is much faster, if that is still `at_least`.
    """
    with open_image(source) as image:
        if _is_animated(image):
            raise InputError(
                f"{get_image_name(source)}: is animated, and its first frame does not represent it; "
                "pass it to predict_video as a GIF, WebP or PNG file, or export its frames"
            )
        _read_exif(image)  # Caches the orientation that read_image_size found in the header.
        if image is source:
            image.load()  # The caller's image is not modified. A TIFF becomes upright as it loads.
            upright = ImageOps.exif_transpose(image)
        else:
            if at_least:
                image.draft(None, at_least[::-1] if _is_transposed(image) else at_least)
            ImageOps.exif_transpose(upright := image, in_place=True)
        srgb, background = convert_to_srgb(upright, image, background)
        if srgb.format not in (None, "JPEG", "PNG"):
            srgb = srgb.copy()  # Other decoders access their file again when pixels are read.
        srgb.info = {}  # EXIF location and time must not reach output images.
        return srgb, background


def load_image(source: ImageSource, at_least: Size | None = None, background: str | None = None) -> Image.Image:
    """Return the image of `decode_image`."""
    return decode_image(source, at_least, background)[0]


def resize_to_array(image: Image.Image, size: Size, box: tuple[float, float, float, float] | None = None) -> np.ndarray:
    """Return the image, or `box` within it, as a network input: uint8, shape (height, width, 3)."""
    return np.array(image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0))


def load_pixels(path: Path, size: Size) -> np.ndarray:
    return resize_to_array(load_image(path, size), size)


def is_own_output(path: Path) -> bool:
    try:
        with open_image(path) as image:
            tags = (_read_exif(image).get(ExifTags.Base.Software), image.info.get("comment"))
            return SOFTWARE in tags or SOFTWARE.encode() in tags
    except InputError:
        return False


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True  # A damaged file is then reported, not skipped.
    try:
        return path.is_file() and bool(read_image_size(path))
    except InputError:
        return False


def find_images(
    directory: Path, skipped: Counter[str] | None = None, other_suffixes: Container[str] = ()
) -> list[Path]:
    """Return the images below `directory` in sorted order, and count the other files by suffix in `skipped`.

    Files with `other_suffixes` are returned too. Hidden files, and the thumbnail and trash directories of NAS devices
    and operating systems, are ignored.
    """

    def raise_listing_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be listed ({describe_error(error)}); check its permissions")

    def filter_names(names: list[str], ignored: set[str]) -> list[str]:
        return sorted(name for name in names if not name.startswith(".") and name.lower() not in ignored)

    images, visited = list[Path](), set[str]()
    for root, subdirectories, names in os.walk(directory, onerror=raise_listing_error, followlinks=True):
        if (real_path := os.path.realpath(root)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = filter_names(subdirectories, SYSTEM_DIRECTORIES)
        for path in (Path(root, name) for name in filter_names(names, SYSTEM_FILES)):
            if (path.suffix.lower() in other_suffixes and path.is_file()) or _is_image(path):
                images.append(path)
            elif skipped is not None:
                skipped[path.suffix.lower()] += 1
    return images


def get_matplotlib_path(name: str) -> Path:
    """Return the path of one of matplotlib's data files, without importing matplotlib."""
    from importlib.util import find_spec

    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return Path(spec.origin).parent / "mpl-data" / name


def get_example_path() -> Path:
    """Return the path of a public-domain portrait of Grace Hopper."""
    return get_matplotlib_path("sample_data/grace_hopper.jpg")
