"""Serves this machine's wheel cache to an image build.

The SDK's builder cannot mount a cache, and copying wheels into a layer would keep them there. So
a small container serves them as an index, under a fixed name that leaves layers cacheable. The
build then downloads nothing twice, and never sees the credentials of the real index.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch_matrix.backends.docker.container import Container, bind_mount
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.errors import HostError, MatrixError
from torch_matrix.settings import Settings
from torch_matrix.util import shipped_files

HOST = "matrix-wheels"
_PORT = 38631
URL = f"http://{HOST}:{_PORT}/simple"
NO_LINKS = f"http://{HOST}:{_PORT}/"
_MOUNTED, _COPIED = "/matrix-cache", "matrix-copies"


class WheelIndex:
    def __init__(self, engine: Engine, image: str, settings: Settings) -> None:
        self._engine, self._cache = engine, settings.cache("wheels")
        # Podman's Docker API always builds in the host's network, from which a rootless bridge
        # cannot be reached: https://docs.podman.io/en/latest/markdown/podman-unshare.1.html
        network = "host" if engine.is_podman else settings.build_network or "default"
        # On the host's network the port is shared, so each build takes a loopback address.
        on_host = network == "host"
        loopback = ".".join(["127", *(str(random.randint(1, 254)) for _ in range(3))])
        source = (shipped_files.AGENT / "wheel_server.py").read_text()
        config: dict[str, Any] = {
            "Image": image,
            "Entrypoint": ["python", "-c", source, loopback if on_host else "", str(_PORT)],
            "Env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "HostConfig": {"NetworkMode": network},
        }
        self._container = self._start(config)
        self._replies = self._container.lines()
        try:
            system = self._reply()
            with engine.talking("find the wheel index"):
                networks = engine.api.inspect_container(self._container.id)["NetworkSettings"]
        except BaseException:
            self.close()
            raise
        addresses = [network["IPAddress"] for network in networks["Networks"].values()]
        self.address: str = loopback if on_host else addresses[0]
        self.machine: str = system["machine"]
        self.glibc: str = system["glibc"]

    def _start(self, config: dict[str, Any]) -> Container:
        if self._engine.is_local:
            mount = bind_mount(self._cache, _MOUNTED)
            mounted = {**config, "HostConfig": {**config["HostConfig"], "Mounts": [mount]}}
            try:
                return Container(self._engine, mounted, {}).start()
            except HostError:
                raise
            except MatrixError:
                pass  # The engine does not see this disk; `serve` copies the wheels instead.
        return Container(self._engine, config, {}).start()

    def _reply(self) -> Any:
        line = next(self._replies, None)
        if line is None:
            self._engine.check()
            raise MatrixError(
                f"the build's wheel index stopped: {self._container.errors()[-300:]}",
                "Set MATRIX_SHARE_WHEELS=0 to let builds download for themselves.",
            )
        return json.loads(line)

    def _offer(self, paths: Sequence[str]) -> list[str]:
        self._container.send(json.dumps(paths).encode() + b"\n")
        return list(self._reply()["missing"])

    def serve(self, wheels: Sequence[Path]) -> None:
        inside = {f"{_MOUNTED}/{wheel.parent.name}/{wheel.name}": wheel for wheel in wheels}
        missing = [inside[path] for path in self._offer(list(inside))]
        for wheel in missing:
            self._container.copy_in({f"{_COPIED}/{wheel.name}": wheel})
        self._offer([f"/{_COPIED}/{wheel.name}" for wheel in missing])

    def close(self) -> None:
        self._container.close()
