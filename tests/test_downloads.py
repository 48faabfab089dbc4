"""Hub downloads, against a loopback server that imitates the hub's file endpoint."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from fixpredict.errors import InputError, UsageError
from fixpredict.models import backbones
from fixpredict.models.backbones import Backbone, download_backbone, download_hub_url
from fixpredict.models.checkpoint import WEIGHTS_DIRECTORY
from tests import factories

URL = "hf://lab/models/model.safetensors"


def compute_commit(content):
    return hashlib.sha1(content).hexdigest()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        repository, _, location = self.path[1:].partition("/resolve/")
        revision, _, filename = location.partition("/")
        revisions = self.server.revisions | {compute_commit(value): value for value in self.server.revisions.values()}
        content = revisions.get(revision, b"")
        error_code = (
            (repository != "lab/models" and "RepoNotFound")
            or (revision not in revisions and "RevisionNotFound")
            or (filename != "model.safetensors" and "EntryNotFound")
        )
        self.send_response(404 if error_code else 200)
        if error_code:
            content = b""
            self.send_header("X-Error-Code", error_code)
        else:
            git_object_id = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            self.send_header("ETag", hashlib.sha256(content).hexdigest() if self.server.is_lfs else git_object_id)
            self.send_header("X-Repo-Commit", compute_commit(content))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[::-1] if self.server.is_corrupting else content)

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.revisions, server.requests = {"main": b"latest weights", "v1": b"first weights"}, []
        server.is_lfs, server.is_corrupting = True, False
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        assert huggingface_hub.hf_hub_url("lab/models", "file").startswith(endpoint)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_revision_selects_file_and_main_is_refreshed(hub):
    assert download_hub_url("hf://lab/models@v1/model.safetensors").read_bytes() == b"first weights"
    assert download_hub_url(URL).read_bytes() == b"latest weights"
    hub.revisions["main"] = b"newer weights"
    assert download_hub_url(URL).read_bytes() == b"newer weights"
    assert all("/resolve/" in path and "torch/" not in user_agent for path, user_agent in hub.requests)


def test_offline_mode_uses_cache(hub, monkeypatch):
    download_hub_url(URL)
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert download_hub_url(URL).read_bytes() == b"latest weights"
    with pytest.raises(InputError, match=r"not in the cache.*while online"):
        download_hub_url("hf://lab/models@v1/model.safetensors")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("hf://lab/other/model.safetensors", "repository does not exist"),
        ("hf://lab/models@v9/model.safetensors", "no revision v9"),
        ("hf://lab/models/other.safetensors", "no such file"),
    ],
)
def test_not_found_error_names_missing_part(hub, url, expected):
    with pytest.raises(InputError, match=expected) as error:
        download_hub_url(url)
    assert "online" not in str(error.value)


@pytest.mark.parametrize("url", ["hf://", "hf://lab", "hf://lab/models"])
def test_incomplete_url_is_usage_error(hub, url):
    with pytest.raises(UsageError, match="hf://owner/repo/file"):
        download_hub_url(url)


@pytest.mark.parametrize("has_symlinks", [True, False])
@pytest.mark.parametrize("is_lfs", [True, False])
def test_corrupt_download_is_rejected_and_not_cached(hub, tmp_path, monkeypatch, is_lfs, has_symlinks):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", not has_symlinks)
    hub.is_lfs, hub.is_corrupting = is_lfs, True
    with pytest.raises(InputError, match="checksum"):
        download_hub_url(URL)
    assert not [name for name in factories.list_files(tmp_path) if "/blobs/" in name or "/snapshots/" in name]
    hub.is_corrupting = False
    assert download_hub_url(URL).read_bytes() == b"latest weights"


def test_corrupt_cached_file_is_downloaded_again(hub):
    download_hub_url(URL).write_bytes(b"latest weightz")
    assert download_hub_url(URL).read_bytes() == b"latest weights"


def test_pinned_checksum_overrides_hub_checksum(hub, monkeypatch):
    pinned = Backbone("unused", "lab/models", "main", hashlib.sha256(b"first weights").hexdigest())
    monkeypatch.setitem(backbones.BACKBONES, "pinned", pinned)
    with pytest.raises(InputError, match=pinned.sha256):
        download_backbone("pinned")
    hub.revisions["main"] = b"first weights"
    assert download_backbone("pinned").read_bytes() == b"first weights"


def test_name_path_and_url_select_same_model(hub, cli, photo):
    path = WEIGHTS_DIRECTORY / "gaze-fast.safetensors"
    hub.revisions["v2"] = path.read_bytes()
    models = ("gaze-fast", path, "hf://lab/models@v2/model.safetensors")
    assert len({cli("predict-scanpath", photo, "--model", model).out for model in models}) == 1


def test_very_long_timeout_does_not_overflow(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    assert download_hub_url(URL).read_bytes() == b"latest weights"
