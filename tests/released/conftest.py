"""The files here were written for earlier releases, or by them. Never regenerate them."""

import json
import os
import shutil
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support.project import Project

HERE = Path(__file__).parent
collect_ignore_glob = ["format-*"]
BASE_IMAGES = {"debian:bookworm-slim", "nvcr.io/nvidia/pytorch:20.08-py3"}


class _Engine(BaseHTTPRequestHandler):
    """A Docker engine that has `server.images`, and can neither build nor run."""

    def do_GET(self):
        image = unquote(self.path).partition("/images/")[2].removesuffix("/json")
        if image in self.server.images:
            status, answer = 200, {"Id": "sha256:" + "0" * 64}
        elif image:
            status, answer = 404, {"message": "No such image"}
        elif "/containers/" in self.path:
            status, answer = 200, []
        else:
            status, answer = 200, {"ApiVersion": "1.41", "NCPU": 1, "Architecture": "x86_64"}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in_engine():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for a socket.
        server = socketserver.ThreadingUnixStreamServer(f"{folder}/socket", _Engine)
        server.images = set(BASE_IMAGES)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
        server.server_close()


@pytest.fixture
def released(tmp_path, stand_in_engine, monkeypatch):
    """A copy of `project/`, on a site whose settings are the same on every machine."""
    for name in list(os.environ):
        if name.startswith(("MATRIX_", "PIP_", "UV_", "DOCKER_")):
            monkeypatch.delenv(name)
    (tmp_path / "pip.conf").write_text("[install]\nindex-url =\nextra-index-url =\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/apptainer").touch(0o755)
    variables = {
        "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
        "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"),
        "DOCKER_HOST": f"unix://{stand_in_engine.server_address}",
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
    }
    shutil.copytree(HERE / "project", tmp_path / "project")
    return Project(tmp_path / "project", variables)
