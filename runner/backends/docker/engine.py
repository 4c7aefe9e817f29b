"""Connects to one Docker engine."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.backends.docker.ssh import Ssh
from runner.build.programs import remedy_for
from runner.errors import HostError, MatrixError
from runner.util.logs import logger
from runner.util.redact import without_credentials

if TYPE_CHECKING:
    from docker import APIClient
    from requests import Response

#: Seconds. Copying in a large project, or removing a large container, can take minutes.
_TIMEOUT = 600
_PING_TIMEOUT = 15


class Engine:
    """Connects to `address`: a URL, a docker context, or "" for the engine that `docker` uses."""

    def __init__(self, address: str = "") -> None:
        self.address = address
        self.ssh: Ssh | None = None
        self._url = ""
        self._api: APIClient | None = None
        self._connecting = threading.Lock()

    @property
    def name(self) -> str:
        return self.address or os.environ.get("DOCKER_HOST") or "this machine"

    @property
    def api(self) -> "APIClient":
        with self._connecting:
            if self._api is None:
                self._api = self._connect()
        return self._api

    @property
    def is_local(self) -> bool:
        """Return whether the engine shares this machine's GPUs."""
        _ = self.api
        return self._url.startswith(("unix:", "http+unix:", "npipe:")) or not self._url

    @cached_property
    def info(self) -> dict[str, Any]:
        with self.talking("ask the engine about itself"):
            return dict(self.api.info())

    def _connect(self) -> "APIClient":
        import docker
        from docker.context.config import get_current_context_name
        from docker.errors import DockerException
        from docker.utils import kwargs_from_env

        try:
            options: dict[str, Any]
            if "://" in self.address:
                options = {**kwargs_from_env(), "base_url": self.address}
            elif self.address not in ("", "default", "local"):
                options = _context_options(self.address)
            else:
                options = dict(kwargs_from_env())
                current = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
                if "base_url" not in options and current not in ("", "default"):
                    options |= _context_options(current)
            self._url = options.get("base_url", "")
            if self._url.startswith("ssh://"):
                self.ssh = self.ssh or Ssh(self._url)
                options = {"base_url": f"unix://{self.ssh.relay()}"}
            api = docker.APIClient(timeout=_PING_TIMEOUT, max_pool_size=32, **options)
        except (DockerException, OSError, ValueError) as error:
            raise self._unreachable(error) from None
        api.timeout = _TIMEOUT
        api.hooks["response"].append(self._log_call)
        return api

    def _log_call(self, response: "Response", **_: object) -> None:
        # Without the query, which may hold a build's arguments.
        path = response.request.path_url.partition("?")[0]
        call = f"{response.request.method} {path}: {response.status_code}"
        logger.debug("Docker on %s: %s", without_credentials(self.name), call)

    def _unreachable(self, error: Exception) -> HostError:
        text = str(error)
        causes = {
            "Permission denied": "permission denied",
            "No such file": "its socket does not exist",
            "Connection refused": "connection refused",
            "timed out": "timed out",
            "Connection aborted": "the connection closed",
        }
        cause = next((short for sign, short in causes.items() if sign in text), text)
        remedy = "Start Docker, set DOCKER_HOST, or use `backend: local`."
        if self.address:
            remedy = "Start it, or correct `hosts` in the matrix file."
        if cause == "permission denied":
            remedy = "Join the `docker` group, or use `backend: local`."
        if self.ssh:
            cause = self.ssh.last_error() or cause
            remedy = "`ssh HOST docker version` must work without a prompt."
            if "Host key verification failed" in cause:
                remedy = "Check the host's key with its owner, and put it in ~/.ssh/known_hosts."
        return HostError(f"the Docker engine of {self.name} does not answer: {cause}", remedy)

    def answers(self) -> bool:
        try:
            _ = self.api
        except HostError:
            return False
        return True

    def check(self) -> None:
        try:
            self.api.get(f"{self.api.base_url}/_ping", timeout=_PING_TIMEOUT).raise_for_status()
        except OSError as error:
            raise self._unreachable(error) from None

    @contextmanager
    def talking(self, task: str) -> Iterator[None]:
        """Turn the SDK's errors into ours: HostError if the engine is gone, else MatrixError."""
        from docker.errors import DockerException
        from urllib3.exceptions import HTTPError

        try:
            yield
        except (DockerException, OSError, HTTPError, HTTPException) as error:
            self.check()
            cause = str(getattr(error, "explanation", None) or error)
            remedy = remedy_for(cause) if "space" in cause else ""
            raise MatrixError(f"could not {task}: {cause}", remedy) from None

    def image(self, name: str) -> dict[str, Any] | None:
        from docker.errors import NotFound

        with self.talking(f"look for the image {name}"):
            try:
                return dict(self.api.inspect_image(name))
            except NotFound:
                return None

    def proxy_arguments(self, proxies: Mapping[str, str]) -> dict[str, str]:
        """Return proxies as build arguments, which stay out of an image's history and cache."""
        records_all_proxy = self.info["ServerVersion"].split(".")[0] < "23"
        kept = {n: url for n, url in proxies.items() if n != "all_proxy" or not records_all_proxy}
        return kept | {name.upper(): url for name, url in kept.items()}

    def variables_of(self, image: str) -> dict[str, str]:
        """Return the variables that an image sets; none if the engine does not have it."""
        entries = (self.image(image) or {}).get("Config", {}).get("Env") or []
        return dict(entry.partition("=")[::2] for entry in entries)


def _context_options(name: str) -> dict[str, Any]:
    """Read a docker context. The SDK needs a config.json, which `docker context create` omits."""
    from docker.errors import DockerException
    from docker.tls import TLSConfig

    root = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts")
    key = hashlib.sha256(name.encode()).hexdigest()
    try:
        meta = json.loads((root / "meta" / key / "meta.json").read_bytes())
        endpoint = meta["Endpoints"]["docker"]
        options = {"base_url": endpoint["Host"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise DockerException(f"there is no docker context named {name}") from None
    files = {path.stem: str(path) for path in (root / "tls" / key / "docker").glob("*.pem")}
    if files:
        own = (files["cert"], files["key"]) if {"cert", "key"} <= files.keys() else None
        verify = not endpoint.get("SkipTLSVerify")
        options["tls"] = TLSConfig(client_cert=own, ca_cert=files.get("ca"), verify=verify)
    return options
