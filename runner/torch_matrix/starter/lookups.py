"""Answers the reader's questions with this site's backends and package indexes."""

import json
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torch_matrix.backends.base import Backend
from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.executors.hosts import Site
from torch_matrix.install.metadata import metadata_for
from torch_matrix.install.source import Source
from torch_matrix.install.target import Target
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.environment import Environment, Published
from torch_matrix.model.platform import in_container, this_platform
from torch_matrix.settings import load_settings
from torch_matrix.spec.declared import Lookups
from torch_matrix.spec.declared.records import Metadata
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, write_atomically
from torch_matrix.util.versions import package_name
from torch_matrix.uv import PackageRequest, Python, Sources, Uv, conflict_in, needs_other_torch

#: The Pythons that a build backend is asked in. An old setup.py needs what 3.12 has dropped.
_PYTHONS_TO_ASK_IN = ("3.11", "3.12", "3.13", "3.14")
#: A package with wheels for none of these has only its source, and so rules out no Python.
_PYTHONS_WITH_WHEELS = ("3.8", "3.12", "3.10", "3.6", "3.7", "3.14")
_SECONDS_AN_ANSWER_IS_KEPT = 24 * 3600


class SiteLookups(Lookups):
    """Runs a project's build backend where its cells will run, and asks uv about wheels."""

    def __init__(
        self,
        backend: str | Sequence[str] = "",
        progress: Progress | None = None,
        site: Site | None = None,
    ) -> None:
        """Of several backends a container is used, and "" stands for the default one."""
        self._backends = [backend] if isinstance(backend, str) else list(backend) or [""]
        self._progress = progress or Progress()
        self._site = site or Site(load_settings())
        self._settings, self._cancel = self._site.settings, Cancel()
        self._metadata = cache(self._ask_backend)
        self._is_index_down = False

    def metadata(self, folder: Path) -> Metadata:
        return self._metadata(folder.resolve())

    def without_wheels(self, requirements: Sequence[str], python: str) -> list[str]:
        lacking = only_source = self._lacking(requirements, python)
        for other in _PYTHONS_WITH_WHEELS:
            only_source = self._lacking(only_source, other)
        return [text for text in lacking if text not in only_source]

    def rules_out_torch(self, requirements: Sequence[str], torch: str, python: str) -> bool:
        def ask() -> list[str]:
            lacking = self._lacking(requirements, python)
            wanted = [text for text in requirements if text not in lacking]
            request = PackageRequest(
                tuple(wanted), constraints=(f"torch=={torch}",), only_wheels=True
            )
            return [torch] if wanted and needs_other_torch(self._conflict(request, python)) else []

        return bool(self._remembered(("torch", torch, python, *requirements), ask))

    @cached_property
    def _backend(self) -> str:
        names = [name or self._site.default_backend() for name in self._backends]
        return max(names, key=lambda name: backend_kind(name).is_container)

    def _ask_backend(self, folder: Path) -> Metadata:
        source = Source.of_project(folder)
        return metadata_for(source, self._settings, lambda: self._python_for(source))

    def _python_for(self, source: Source) -> Target:
        """Build an environment that has only Python."""
        name, pythons = self._backend, list(_PYTHONS_TO_ASK_IN)
        with suppress(InvalidSpecifier):
            allowed = SpecifierSet(source.requires_python)
            pythons.sort(key=lambda python: not allowed.contains(f"{python}.99"))
        env = Environment(f"python{pythons[0]}-{name}", name, Published(python=pythons[0]))
        host = next(host for host in self._site.hosts([name]) if name in host.backends)
        if name in host.down:
            raise host.down[name]
        where = "in a container" if env.kind.is_container else "on this machine"
        self._progress.note(f"Asking the build backend of {source.name}, on a copy {where}.")
        if not host.has_built(env):
            self._build(env, host.backends[name])
        return host.backends[name].target(env, lambda _: None, self._cancel)

    def _build(self, env: Environment, backend: Backend) -> None:
        began = time.monotonic()
        try:
            backend.build(env, partial(self._progress.building, env.name), self._cancel)
        except MatrixError as error:
            self._progress.built(env.name, time.monotonic() - began, error.message)
            raise
        self._progress.built(env.name, time.monotonic() - began, "")

    def _lacking(self, requirements: Sequence[str], python: str) -> list[str]:
        """Return those with no wheel for a Python. uv names one at a time."""

        def ask() -> list[str]:
            rest, lacking = list(requirements), []
            while rest:
                request = PackageRequest(tuple(rest), no_deps=True, only_wheels=True)
                words = re.findall(r"[\w.-]+", self._conflict(request, python))
                blamed = next((w for w in words if w in map(package_name, rest)), "")
                if not blamed:
                    break
                lacking += [text for text in rest if package_name(text) == blamed]
                rest = [text for text in rest if text not in lacking]
            return lacking

        return self._remembered(("wheels", python, *requirements), ask) if requirements else []

    def _conflict(self, request: PackageRequest, python: str) -> str:
        """Return why a request cannot be met, or "". Raise if the index gives no answer."""
        uv = Uv(self._settings, self._cancel, is_impatient=True)
        try:
            uv.versions(request, self._python(python), Sources())
        except BuildError as error:
            if why := conflict_in(error):
                return why
            raise
        return ""

    def _python(self, version: str) -> Python:
        version = f"{version}.99" if version.count(".") == 1 else version
        machine = in_container(this_platform())
        if machine != this_platform() and backend_kind(self._backend).is_container:
            return Python.on_linux(version, machine, glibc="2.99")
        return Python(version=version)

    def _remembered(self, question: Sequence[str], ask: Callable[[], list[str]]) -> list[str]:
        """Keep an answer for a day. Without an index the last one serves, so no plan changes."""
        key = digest(question, self._settings.indexes, self._python("").platform)
        file = self._settings.cache("conflicts") / f"lookup-{key}"
        is_fresh = file.exists() and time.time() - file.stat().st_mtime < _SECONDS_AN_ANSWER_IS_KEPT
        if not is_fresh and not self._is_index_down:
            try:
                write_atomically(file, json.dumps(ask()))
            except BuildError:  # The builds meet this too, and say what is wrong.
                self._is_index_down = True
        return list(json.loads(file.read_bytes())) if file.exists() else []
