"""Package indexes on loopback, for builds that no public index in reach has, and for faults.

`Index` answers as PyPI does, and `TorchIndex` as PyTorch's own index does.
"""

import base64
import hashlib
import io
import json
import math
import platform
import tarfile
import threading
import time
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

_JSON = "application/vnd.pypi.simple.v1+json"
#: The tag of a compiled wheel that suits any Python 3 of this machine.
COMPILED = f"cp36-abi3-manylinux_2_17_{platform.machine()}"


class Index:
    root = "simple"
    status_if_missing = 404

    def __init__(self):
        self.wheels, self.metadata = {}, {}
        #: The day of each wheel that has one. With any, pages are in the JSON form.
        self.uploaded = {}
        self.downloads = Counter()
        self.paths = []
        self.password = ""
        #: How long a client may keep a page. PyPI allows 600.
        self.seconds_cached = 0
        #: "", "refuse", "stall", "cut" or "corrupt": what happens to the download of a wheel.
        self.fault = ""
        #: How many downloads of each wheel meet the fault.
        self.faulty_downloads = math.inf
        handler = type("Handler", (_Handler,), {"index": self})
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    @property
    def url(self):
        user = f"builder:{self.password}@" if self.password else ""
        return f"http://{user}127.0.0.1:{self.server.server_port}/{self.root}"

    def files_on(self, path):
        """The files that a page lists. A path that ends in .html lists them all, for `-f`."""
        return [f for f in self.wheels if path[-1].endswith(".html") or _name(f) == path[-1]]

    def has_hashes(self, path):
        """Whether a page gives hashes and metadata."""
        return True

    def add(self, name, version, code="", requires=(), day="", files=None, tag="py3-none-any"):
        """Add a wheel. A release may have several, each with its own `tag`."""
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as wheel:
            for path, text in {
                f"{module}/__init__.py": f"__version__ = {version!r}\n{code}",
                f"{info}/METADATA": metadata,
                f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
                **(files or {}),
            }.items():
                wheel.writestr(zipfile.ZipInfo(path), text)
            record = "".join(f"{path},,\n" for path in [*wheel.namelist(), f"{info}/RECORD"])
            wheel.writestr(zipfile.ZipInfo(f"{info}/RECORD"), record)
        file = f"{module}-{version}-{tag}.whl"
        self.wheels[file], self.metadata[file] = data.getvalue(), metadata.encode()
        if day:
            self.uploaded[file] = day

    def add_source(self, name, version, files):
        """A package that has no wheel."""
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        self.wheels[f"{name}-{version}.tar.gz"] = data.getvalue()

    def add_torch(self, version, cuda, requires=(), code=""):
        """A shell of a build: it has a version and a CUDA, and computes nothing."""
        self.add("torch", version, f"class version:\n    cuda = {cuda!r}\n{code}", requires)
        self.add("numpy", "1.19.5")
        self.add("setuptools", "59.0")

    def close(self):
        """Stop answering: from now on a connection is refused."""
        self.server.shutdown()
        self.server.server_close()


class TorchIndex(Index):
    """Has a folder of pages for each variant, the same under nightly/, and flat pages of old."""

    root = "whl"
    status_if_missing = 403

    def files_on(self, path):
        folders = [part for part in path[1:-1] if part not in ("nightly", "lts", "1.8")]
        found = []
        for file in super().files_on(path):
            version, _, variant = file.split("-")[1].partition("+")
            is_built_with_torch = _name(file).startswith("torch")
            if is_built_with_torch and (".dev" in version) != ("nightly" in path):
                continue
            if not (is_built_with_torch and variant and folders) or folders == [variant]:
                found.append(file)
        return found

    def has_hashes(self, path):
        return "nightly" not in path and not path[-1].endswith(".html")


def _name(file):
    return file.partition("-")[0].replace("_", "-")


def _etag(data):
    return f'"{hashlib.sha256(data).hexdigest()}"'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.index
        index.paths.append(self.path)
        token = base64.b64encode(f"builder:{index.password}".encode()).decode()
        if index.password and self.headers.get("Authorization") != f"Basic {token}":
            return self.send_error(401)
        path = unquote(self.path).strip("/").split("/")
        name = path[-1]
        if name in index.wheels:
            return self.send_wheel(name)
        if name.endswith(".metadata"):
            return self.send(index.metadata[name.removesuffix(".metadata")])
        dated = [file for file in index.uploaded if file.partition("-")[0] == name]
        if dated and _JSON in self.headers.get("Accept", ""):
            files = [
                {"filename": file, "url": f"/files/{file}", "hashes": {}, "core-metadata": True}
                | {"upload-time": f"{index.uploaded[file]}T12:00:00Z"}
                for file in dated
            ]
            return self.send(json.dumps({"files": files}).encode(), kind=_JSON)
        links = "".join(self.link(file, index.has_hashes(path)) for file in index.files_on(path))
        return self.send(links.encode()) if links else self.send_error(index.status_if_missing)

    def link(self, file, has_hash):
        if not has_hash:
            return f'<a href="/files/{quote(file)}">{file}</a>'
        sha = hashlib.sha256(self.index.wheels[file]).hexdigest()
        metadata = f'data-core-metadata="{str(file in self.index.metadata).lower()}"'
        return f'<a href="/files/{quote(file)}#sha256={sha}" {metadata}>{file}</a>'

    def do_HEAD(self):
        wheel = self.index.wheels.get(unquote(self.path).rpartition("/")[2])
        return self.send(b"", len(wheel)) if wheel else self.send_error(404)

    def send_wheel(self, name):
        data, fault = self.index.wheels[name], self.index.fault
        if self.headers.get("If-None-Match") == _etag(data):
            self.send_response(304)
            self.send_header("ETag", _etag(data))
            return self.end_headers()
        self.index.downloads[name] += 1
        if self.index.downloads[name] > self.index.faulty_downloads:
            return self.send(data)
        if fault == "refuse":
            return self.send_error(503)
        if fault in ("stall", "cut"):
            self.send(data[:10], len(data))
            return time.sleep(30 * (fault == "stall"))
        return self.send(data[::-1] if fault == "corrupt" else data)

    def send(self, body, size=None, kind="text/html"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("ETag", _etag(body))
        if self.index.seconds_cached:
            self.send_header("Cache-Control", f"max-age={self.index.seconds_cached}")
        self.send_header("Content-Length", str(size or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
