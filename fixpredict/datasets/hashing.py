"""Perceptual hashes, by which a resized or re-encoded copy of a training image is recognized.

A hash is a random projection of a band-pass filtered thumbnail, so the distance between two hashes estimates the
relative difference of the images' detail. The signs of DCT coefficients, which checkpoints of version 0.1 store,
carry too little information on symmetric, periodic and sparse stimuli.
"""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fixpredict.core.density import blur_map
from fixpredict.io.video import load_still_image

THUMBNAIL_SIDE = 64
HASH_PREFIX = "p2:"
PROJECTION_DIM = 144
BAND_SIGMAS = (0.7, 4.0)  # in thumbnail pixels
CHANNEL_WEIGHTS = (1, 0.5, 0.5)  # Y, Cr, Cb
LOW_PASS_WEIGHT = 0.005  # Distinguishes images that have no detail.
MAX_COPY_DISTANCE = 0.09  # between unit vectors; unrelated images are about 1.4 apart

DCT_FREQUENCIES = 16
MAX_DCT_DISTANCE = 36  # of 256 bits
DCT_TYPICAL_BIT_COUNT = 110


def _load_thumbnail(path: Path, mode: str) -> np.ndarray:
    image = load_still_image(path, (4 * THUMBNAIL_SIDE, 4 * THUMBNAIL_SIDE)).convert(mode)
    return np.asarray(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.LANCZOS), np.float32)


@cache
def _get_projection() -> np.ndarray:
    """Return a matrix of random signs. SHAKE-128 is the generator, as NumPy's streams may change between releases."""
    content = hashlib.shake_128(HASH_PREFIX.encode()).digest(PROJECTION_DIM * 3 * THUMBNAIL_SIDE**2 // 8)
    return np.unpackbits(np.frombuffer(content, np.uint8)).reshape(PROJECTION_DIM, -1) * np.float32(2) - 1


def _hash_thumbnail(thumbnail: np.ndarray) -> str:
    channels = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2YCrCb)
    fine, coarse = (blur_map(channels, sigma) for sigma in BAND_SIGMAS)
    features = (fine - coarse + LOW_PASS_WEIGHT * (coarse - 127.5)) * np.array(CHANNEL_WEIGHTS, np.float32)
    projected = _get_projection() @ features.ravel()
    quantized = np.round(projected * (127 / np.abs(projected).max())).astype(np.int8)
    return HASH_PREFIX + base64.b64encode(quantized.tobytes()).decode()


def compute_perceptual_hash(path: Path) -> str:
    """Return the hash of the image file `path`: 195 ASCII characters."""
    return _hash_thumbnail(_load_thumbnail(path, "RGB"))


def _decode_hashes(hashes: Iterable[str]) -> np.ndarray:
    """Return unit vectors, shape (hashes, PROJECTION_DIM)."""
    content = b"".join(base64.b64decode(value.removeprefix(HASH_PREFIX)) for value in hashes)
    vectors = np.frombuffer(content, np.int8).reshape(-1, PROJECTION_DIM).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _match_dct_hashes(path: Path, table: np.ndarray) -> bool:
    """Whether the image matches a row of `table`, the bytes of the DCT hashes in a checkpoint of version 0.1."""
    basis = np.cos(np.pi * np.arange(DCT_FREQUENCIES)[:, None] * (np.arange(THUMBNAIL_SIDE) + 0.5) / THUMBNAIL_SIDE)
    spectrum = basis @ _load_thumbnail(path, "L") @ basis.T
    bits = spectrum > 1e-3 * np.abs(spectrum).flat[1:].max()
    # Symmetry zeroes most coefficients, and two such hashes are close whatever the images show.
    limit = MAX_DCT_DISTANCE * min(1, bits.sum() / DCT_TYPICAL_BIT_COUNT) ** 2
    return bool(np.bitwise_count(table ^ np.packbits(bits)).sum(1).min() <= limit)


def match_image_hashes(paths: Iterable[Path], hashes: Iterable[str]) -> list[bool]:
    """Return, for each image file in `paths`, whether it is a copy of an image with one of `hashes`."""
    hashes = list(hashes)
    vectors = _decode_hashes(value for value in hashes if value.startswith(HASH_PREFIX))
    dct_content = bytes.fromhex("".join(value for value in hashes if not value.startswith(HASH_PREFIX)))
    dct_table = np.frombuffer(dct_content, np.uint8).reshape(-1, DCT_FREQUENCIES**2 // 8)

    def is_copy(path: Path) -> bool:
        if len(vectors):
            cosine = (vectors @ _decode_hashes([compute_perceptual_hash(path)])[0]).max()
            if 2 - 2 * cosine <= MAX_COPY_DISTANCE**2:
                return True
        return len(dct_table) > 0 and _match_dct_hashes(path, dct_table)

    return [is_copy(path) for path in paths]


def compute_thumbnail_hash(path: Path) -> int:
    """Return a 64-bit difference hash, which confirms that a named file holds the expected photo."""
    gray = np.asarray(load_still_image(path, (64, 64)).convert("L").resize((9, 8), Image.Resampling.BOX))
    return int.from_bytes(np.packbits(gray[:, 1:] > gray[:, :-1]).tobytes())
