"""Pretrained backbones, and verified downloads from the Hugging Face Hub."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.io.files import compute_file_sha256
from fixpredict.messages import log_info

SHA256_LENGTH = 64
MAX_TIMEOUT_S = 86_400  # httpcore2 2.19 raises OverflowError for a timeout of over 24 days.


@dataclass(frozen=True)
class Backbone:
    """A timm architecture and the Hugging Face repository of its pretrained weights."""

    architecture: str
    repository: str
    revision: str
    sha256: str | None = None


BACKBONES = {
    "dinov2-small": Backbone(
        "vit_small_patch14_reg4_dinov2",
        "timm/vit_small_patch14_reg4_dinov2.lvd142m",
        "c04b5193082a8d5b0c4856c7937384a48136c5de",
        "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
    ),
    "dinov2-base": Backbone(
        "vit_base_patch14_reg4_dinov2",
        "timm/vit_base_patch14_reg4_dinov2.lvd142m",
        "3b06466a5548c52b8b98822e1390987695fcbf82",
        "c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    ),
    "mobilenetv3": Backbone(
        "mobilenetv3_large_100",
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    ),
    "resnet50": Backbone(
        "resnet50",
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    # Only the LSTM paper's recipe uses this one, and no shipped weights depend on its revision.
    "resnet152": Backbone("resnet152", "timm/resnet152.tv_in1k", "main"),
}


def _get_hub_checksum(path: Path, repository: str, filename: str, repository_type: str) -> str | None:
    """Return the hub's checksum (ETag) of the cached file at `path`, or None if it is not available offline."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, is_offline_mode

    if path.is_symlink():
        return path.readlink().name  # The hub's cache names each blob by its ETag.
    if is_offline_mode():
        return None
    commit = path.parents[filename.count("/")].name
    url = hf_hub_url(repository, filename, repo_type=repository_type, revision=commit)
    return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).etag


def _matches_checksum(path: Path, checksum: str) -> bool:
    """Compare with the SHA-256 of a large file, or with the Git object ID by which the hub identifies other files."""
    if len(checksum) == SHA256_LENGTH:
        return compute_file_sha256(path) == checksum
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() == checksum


def _evict_cached_file(path: Path) -> None:
    """Delete a cache entry and the blobs that it links to."""
    if path.is_symlink():
        _evict_cached_file(path.parent / path.readlink())
    with suppress(OSError):  # The cache may be read-only.
        path.unlink()


def _describe_download_error(error: Exception, revision: str) -> str:
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return "the repository is gated; request access to it and run `hf auth login`"
        case errors.RepositoryNotFoundError():
            return "the repository does not exist or is private; check its name, or run `hf auth login`"
        case errors.RevisionNotFoundError():
            return f"the repository has no revision {revision}; check the branch, tag or commit"
        case errors.RemoteEntryNotFoundError():
            return f"no such file at revision {revision}; check the file name"
        case errors.LocalEntryNotFoundError():
            return (
                f"not in the cache, and the hub is unreachable ({describe_error(error.__cause__ or error)}); "
                "run this once while online, or use `model=gaze-fast`, which needs no download"
            )
    return f"the download failed ({describe_error(error)}); check the connection and the free disk space"


def download_hub_file(
    repository: str, filename: str, revision: str = "main", sha256: str | None = None, repository_type: str = "model"
) -> Path:
    """Return the cached copy of a hub file, verified against `sha256` or else against the hub's own checksum.

    A branch or tag is refreshed if the hub is reachable. A file that fails verification is evicted from the cache and
    downloaded once more.
    """
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import logging

    # HF_HUB_DISABLE_TELEMETRY is read on import, and timm may have imported the package already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
    logging.set_verbosity_error()
    for _ in range(2):
        try:
            if try_to_load_from_cache(repository, filename, revision=revision, repo_type=repository_type) is None:
                log_info(f"Downloading {repository} (needed once)")
            path = Path(hf_hub_download(repository, filename, revision=revision, repo_type=repository_type))
            checksum = sha256 or _get_hub_checksum(path, repository, filename, repository_type)
        except Exception as error:
            raise InputError(f"hf://{repository}/{filename}: {_describe_download_error(error, revision)}") from error
        if checksum is None or _matches_checksum(path, checksum):
            return path
        _evict_cached_file(path)
    raise InputError(
        f"hf://{repository}/{filename}: the download does not match its checksum {checksum} and was discarded; "
        "check any proxy or mirror (HF_ENDPOINT) and try again"
    )


def download_hub_url(url: str) -> Path:
    """Return the verified, cached copy of the file at hf://owner/repository[@revision]/path."""
    from huggingface_hub import parse_hf_uri

    remedy = "write a checkpoint on Hugging Face as hf://owner/repo/file or hf://owner/repo@revision/file"
    try:
        uri = parse_hf_uri(url)
    except ValueError as error:
        raise UsageError(f"{url}: {remedy}") from error
    if not uri.path_in_repo:
        raise UsageError(f"{url}: {remedy}")
    return download_hub_file(uri.id, uri.path_in_repo, uri.revision or "main", repository_type=uri.type)


def download_backbone(name: str) -> Path:
    """Return the verified weights file of `BACKBONES[name]`."""
    backbone = BACKBONES[name]
    return download_hub_file(backbone.repository, "model.safetensors", backbone.revision, backbone.sha256)
