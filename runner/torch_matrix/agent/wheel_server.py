"""A package index over the runner's wheel cache, for one image build. Runs in a container.

Usage: python wheel_server.py ADDRESS PORT
It prints this system's machine and glibc, serves the files that each line of standard input
names, and ends when standard input closes.
"""

import json
import os
import platform
import re
import shutil
import socketserver
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Dict
from urllib.parse import quote, unquote

WHEELS: Dict[str, str] = {}


class _WheelServer(socketserver.ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def server_bind(self) -> None:
        socketserver.TCPServer.server_bind(self)  # HTTPServer's would wait on a reverse lookup.


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        name = unquote(self.path).strip("/").rpartition("/")[2]
        if name in WHEELS:
            self._begin("application/octet-stream", os.path.getsize(WHEELS[name]))
            with open(WHEELS[name], "rb") as stream:
                shutil.copyfileobj(stream, self.wfile, 1 << 20)
            return
        wheel = WHEELS.get(name[: -len(".metadata")])
        body = _metadata(wheel) if wheel else _page(name)
        if name and not body:  # The root is an empty page of links.
            self.send_error(404)
            return
        self._begin("text/plain" if wheel else "text/html", len(body))
        self.wfile.write(body)

    def _begin(self, kind: str, size: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def _page(project: str) -> bytes:
    return "".join(
        f'<a href="/files/{quote(name)}" data-core-metadata="true">{name}</a>\n'
        for name in WHEELS
        if re.sub(r"[-_.]+", "-", name.partition("-")[0]).lower() == project
    ).encode()


def _metadata(wheel: str) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        names = (n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        return archive.read(next(names))


def main() -> None:
    server = _WheelServer((sys.argv[1], int(sys.argv[2])), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    print(json.dumps({"machine": platform.machine(), "glibc": glibc}), flush=True)
    for line in iter(sys.stdin.readline, ""):
        paths = json.loads(line)
        WHEELS.update((os.path.basename(path), path) for path in paths)
        print(json.dumps({"missing": [p for p in paths if not os.path.isfile(p)]}), flush=True)


if __name__ == "__main__":
    main()
