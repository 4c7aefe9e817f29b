"""Runs a container whose standard streams the runner holds.

It is made with `StdinOnce` and `AutoRemove`: when the runner's connection closes, for any reason,
the process inside sees the end of its input and exits, and the engine removes the container.
Until it has started, a cleanup process watches over it.
"""

import io
import os
import secrets
import shutil
import socket
import struct
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

from torch_matrix.backends.docker import podman_cdi
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.unstarted import OWNER, start_cleanup
from torch_matrix.build.dockerfile import LABEL
from torch_matrix.errors import HostError, MatrixError

_STDERR = 2
#: Where an agent's files are in its container.
ROOT = "/matrix"


@contextmanager
def archive(files: Mapping[str, Path | bytes]) -> Iterator[IO[bytes]]:
    """Yield a reproducible tar whose files any user in the container can read."""
    with tempfile.TemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w") as tar:
            folders = {str(folder) for name in files for folder in PurePosixPath(name).parents}
            folders |= {n for n, path in files.items() if isinstance(path, Path) and path.is_dir()}
            for name in sorted(folders - {"."}):
                entry = tarfile.TarInfo(name)
                entry.type, entry.mode = tarfile.DIRTYPE, 0o777
                tar.addfile(entry)
            for name, source in files.items():
                if name in folders:
                    continue
                entry = tarfile.TarInfo(name)
                if isinstance(source, bytes):
                    entry.size = len(source)
                    entry.mode = 0o755 if source.startswith(b"#!") else 0o644
                    tar.addfile(entry, io.BytesIO(source))
                    continue
                entry.size = source.stat().st_size
                entry.mode = 0o755 if source.stat().st_mode & 0o100 else 0o644
                with source.open("rb") as content:
                    tar.addfile(entry, content)
        stream.seek(0)
        yield stream


def bind_mount(source: Path | str, target: str, writable: bool = False) -> dict[str, Any]:
    return {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": not writable}


class Container:
    """Creates a container from the API's `config`, and serves as its `Channel`."""

    def __init__(
        self, engine: Engine, config: dict[str, Any], files: Mapping[str, Path | bytes]
    ) -> None:
        self._engine = engine
        self._errors = bytearray()
        self._closing = threading.Lock()
        self._closed = False
        self.socket: socket.socket | None = None
        streams = ("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr")
        config = {
            **config,
            **dict.fromkeys(streams, True),
            "Labels": {LABEL: "1", OWNER: f"{socket.gethostname()}:{os.getpid()}"},
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": {
                **config["HostConfig"],
                "AutoRemove": True,
                "LogConfig": {"Type": "none"},
            },
        }
        host_config = config["HostConfig"]
        uses_host = any(host_config.get(key) for key in ("Mounts", "Devices", "DeviceRequests"))
        if uses_host and engine.has_security_option("selinux"):
            # Relabelling would change the user's own files for good.
            host_config["SecurityOpt"] = ["label=disable"]
        #: Its name, chosen here so that the cleanup process knows it before it exists.
        self.id = f"matrix-{secrets.token_hex(8)}"
        self._cleanup = start_cleanup(engine, self.id)
        try:
            with engine.talking("create a container"):
                if engine.is_podman and podman_cdi.cdi_names(config):
                    podman_cdi.create(engine, config, self.id)
                else:
                    engine.api.create_container_from_config(config, self.id)
        except MatrixError:
            self._cleanup.cancel()
            raise
        try:
            self.copy_in(files)
            with engine.talking("attach to a container"):
                wanted = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                self._attachment: Any = engine.api.attach_socket(self.id, wanted)
                self.socket = getattr(self._attachment, "_sock", self._attachment)
                assert self.socket is not None
                self.socket.settimeout(None)
        except BaseException:
            self.close()
            raise

    def start(self) -> "Container":
        try:
            with self._engine.talking("start a container"):
                self._engine.api.start(self.id)
        except BaseException:
            self.close()
            raise
        self._cleanup.cancel()
        return self

    def copy_in(self, files: Mapping[str, Path | bytes]) -> None:
        """Copy files into the container, at paths relative to its root."""
        if files:
            with self._engine.talking("copy files into a container"), archive(files) as tar:
                self._engine.api.put_archive(self.id, "/", tar)

    def fetch(self, folder: str, target: Path) -> None:
        with tempfile.TemporaryFile() as stream:
            with self._engine.talking("copy files out of a container"):
                stream.writelines(self._engine.api.get_archive(self.id, f"{ROOT}/{folder}")[0])
            stream.seek(0)
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                for entry in tar:
                    _, *parts = entry.name.split("/")
                    if entry.isfile() and ".." not in parts and (file := tar.extractfile(entry)):
                        target.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                        with target.joinpath(*parts).open("wb") as copy:
                            shutil.copyfileobj(file, copy)

    def send(self, data: bytes) -> None:
        assert self.socket is not None
        with suppress(OSError):  # `lines` ends, and that tells of the loss.
            self.socket.sendall(data)

    def frames(self) -> Iterator[tuple[bool, bytes]]:
        """Yield chunks of output, each with whether it is standard error."""
        assert self.socket is not None
        with suppress(OSError, ValueError), self.socket.makefile("rb") as stream:
            while len(header := stream.read(8)) == 8:
                kind, size = struct.unpack(">BxxxL", header)
                yield kind == _STDERR, stream.read(size)

    def lines(self) -> Iterator[bytes]:
        unread = bytearray()
        for is_error, data in self.frames():
            if is_error:
                self._errors += data
                del self._errors[:-16384]
            else:
                unread += data
                if b"\n" in data:
                    *lines, unread = unread.split(b"\n")
                    yield from map(bytes, lines)

    def errors(self) -> str:
        return self._errors.decode(errors="replace")

    def close(self) -> None:
        from docker.errors import APIError

        with self._closing:
            if self._closed:
                return
            self._closed = True
            if self.socket is not None:
                with suppress(OSError):
                    self.socket.shutdown(socket.SHUT_RDWR)
            with suppress(OSError):
                for _ in range(400):
                    try:
                        self._engine.api.remove_container(self.id, force=True, v=True)
                        break
                    except APIError as error:
                        if error.status_code != 409:  # 409: the engine is removing it itself.
                            break
                        time.sleep(0.025)
            self._cleanup.cancel()


def output_of(engine: Engine, config: dict[str, Any]) -> str:
    """Run a container and return its output, or "" if the engine refuses to start it."""
    try:
        with closing(Container(engine, config, {}).start()) as container:
            return b"\n".join(container.lines()).decode(errors="replace")
    except HostError:
        raise
    except MatrixError:
        return ""
