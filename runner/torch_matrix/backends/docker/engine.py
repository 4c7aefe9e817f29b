"""Connects to one engine: Docker, or Podman."""

import hashlib
import json
import os
import re
import socket
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_matrix.backends.docker import podman
from torch_matrix.backends.docker.ssh import Ssh
from torch_matrix.errors import HostError, MatrixError
from torch_matrix.util.build_logs import remedy_for
from torch_matrix.util.logs import logger
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import numbers

if TYPE_CHECKING:
    from docker import APIClient
    from requests import Response

#: Seconds. Copying in a large project, or removing a large container, can take minutes.
_TIMEOUT = 600
_PING_TIMEOUT = 15
_DOCKER_SOCKET = "/var/run/docker.sock"


class Engine:
    """Connects to `address`: a URL, a docker context, or "" for this machine's engine.

    That is the one that `docker` uses. Where there is no Docker, it is Podman.
    """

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
    def is_connected(self) -> bool:
        return self._api is not None

    @property
    def url(self) -> str:
        """Return the address that it was reached at; "" for Docker's usual socket."""
        _ = self.api
        return self._url

    @cached_property
    def is_podman(self) -> bool:
        with self.talking("ask the engine for its version"):
            return "Podman" in json.dumps(self.api.version().get("Components", []))

    @property
    def product(self) -> str:
        return "Podman" if self.is_podman else "Docker"

    def has_security_option(self, name: str) -> bool:
        """Return whether the engine runs with `rootless`, `selinux` or the like."""
        return any(f"name={name}" in option for option in self.info.get("SecurityOptions") or [])

    @property
    def identity(self) -> str:
        """Return what tells this engine from others. Podman makes up a new id on each call."""
        if self.is_podman:
            return f"{self.info['Name']}:{self.info['DockerRootDir']}"
        return str(self.info["ID"])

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

        from torch_matrix.backends.docker.credentials import Credentials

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
                elif "base_url" not in options and _wants_podman():
                    options["base_url"] = podman.socket_url() or podman.start_service()[0]
            self._url = options.get("base_url", "")
            if self._url.startswith("ssh://"):
                self.ssh = self.ssh or Ssh(self._url)
                options = {"base_url": f"unix://{self.ssh.relay()}"}
            api = docker.APIClient(timeout=_PING_TIMEOUT, max_pool_size=32, **options)
        except (DockerException, OSError, ValueError) as error:
            raise self._unreachable(error) from None
        api.timeout = _TIMEOUT
        api._auth_configs = Credentials(api._auth_configs)  # type: ignore[attr-defined]
        warnings.filterwarnings("ignore", ".* not installed or not available in PATH")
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

    def is_default_backend(self) -> bool:
        """Return whether to use it unasked. A cluster often has a Podman that nobody uses."""
        is_named = self.address or {"DOCKER_HOST", "MATRIX_ENGINE"} & os.environ.keys()
        if not is_named and _wants_podman() and not podman.socket_url():
            from docker.context.config import get_current_context_name

            if (os.environ.get("DOCKER_CONTEXT") or get_current_context_name()) == "default":
                return False
        return self.answers()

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
        records_all_proxy = self.is_podman or numbers(self.info["ServerVersion"][:2]) < (23,)
        kept = {n: url for n, url in proxies.items() if n != "all_proxy" or not records_all_proxy}
        return kept | {name.upper(): url for name, url in kept.items()}

    def configured_no_proxy(self) -> str:
        """Return the `noProxy` of Docker's own config, which a build argument would replace."""
        from docker.utils.config import load_general_config

        proxies = load_general_config().get("proxies", {})
        return str(proxies.get(self.url, proxies.get("default", {})).get("noProxy", ""))

    def tags_of(self, image: Mapping[str, Any]) -> list[str]:
        """Return an image's tags as Docker spells them. Podman puts a registry in front."""
        tags = [tag for tag in image["RepoTags"] or [] if tag != "<none>:<none>"]
        if self.is_podman:
            return [re.sub(r"^(localhost|docker\.io(/library)?)/", "", tag) for tag in tags]
        return tags

    def variables_of(self, image: str) -> dict[str, str]:
        """Return the variables that an image sets; none if the engine does not have it."""
        entries = (self.image(image) or {}).get("Config", {}).get("Env") or []
        return dict(entry.partition("=")[::2] for entry in entries)


def _wants_podman() -> bool:
    """Return whether MATRIX_ENGINE says so, or else Podman is here and no Docker listens."""
    if choice := os.environ.get("MATRIX_ENGINE"):
        return choice == "podman"
    if not podman.is_installed() and not podman.socket_url():
        return False
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(_DOCKER_SOCKET) != 0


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
