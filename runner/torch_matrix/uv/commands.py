"""Runs uv, with this site's indexes and with none of the user's own configuration of uv."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torch_matrix.cache.holds import Hold
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import run_program
from torch_matrix.util.versions import package_name
from torch_matrix.uv.locked import Locked, read_lock

#: Of uv's variables, those that only say how the network is reached.
_KEPT = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST", "UV_OFFLINE", "UV_KEYRING")


@dataclass(frozen=True)
class Python:
    """The Python to choose packages for: a program, or a version that need not be here."""

    #: It is always given, since uv would otherwise try every interpreter on PATH.
    program: str = sys.executable
    version: str = ""
    platform: str = ""

    @classmethod
    def on_linux(cls, version: str, machine: str, glibc: str) -> "Python":
        """Return a Python in an image. Without a glibc, the image has musl."""
        if not glibc:
            return cls(version=version, platform=f"{machine}-unknown-linux-musl")
        minor = max(int(glibc.split(".")[1]), 17)
        named_by_uv = max(known for known in (17, 28, *range(31, 41)) if known <= minor)
        return cls(version=version, platform=f"{machine}-manylinux_2_{named_by_uv}")


@dataclass(frozen=True)
class PackageRequest:
    """What to resolve or install."""

    requirements: tuple[str, ...]
    no_deps: bool = False
    constraints: tuple[str, ...] = ()
    #: Packages for which a pre-release is as good as a release. uv 0.12 began to prefer any
    #: release that fits: https://github.com/astral-sh/uv/pull/19993
    prereleases: tuple[str, ...] = ()
    #: Packages that get their newest version even if another is installed.
    upgrade: tuple[str, ...] = ()
    #: A time. Only what had been uploaded before it counts.
    before: str = ""
    #: Packages to which `before` does not apply.
    undated: tuple[str, ...] = ()
    only_wheels: bool = False
    #: Pins that are resolved as if they required nothing, so that uv does not build them.
    unbuilt: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sources:
    """Where packages come from, beside the site's own indexes."""

    links: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    #: Nothing but `links` is read.
    no_index: bool = False


@dataclass(frozen=True)
class Uv:
    """uv's commands. Each raises a BuildError that `messages` can read."""

    settings: Settings
    cancel: Cancel
    #: An earlier answer is at hand. So the index is asked afresh, and is not waited for long.
    asks_again: bool = False
    #: The answer can be done without, so the index is not waited for long.
    is_impatient: bool = False

    def find_python(self, version: str) -> str:
        arguments = ["python", "find", "--system", "--no-project", f"cpython@{version}"]
        return self._run(arguments, f"there is no Python {version}").strip()

    def make_virtualenv(self, python: str, prefix: Path) -> None:
        arguments = ["venv", "--no-project", "--python", python, str(prefix)]
        self._run(arguments, "could not make a virtualenv")

    def versions(self, request: PackageRequest, python: Python, sources: Sources) -> dict[str, str]:
        """Return the versions that a request comes to. Unlike `lock`, it hashes no file."""
        lines = self._compile(request, python, sources, "--no-annotate").splitlines()
        return dict(line.split("==") for line in lines if "==" in line and " @ " not in line)

    def lock(self, request: PackageRequest, python: Python, sources: Sources) -> list[Locked]:
        """Return the packages that a request comes to, with their files."""
        return read_lock(self._compile(request, python, sources, "--format=pylock.toml"))

    def locate(self, pin: str, python: Python, sources: Sources) -> Locked:
        """Find `name==version` or `name @ URL`. uv is given its metadata, so it builds nothing."""
        return self.lock(PackageRequest((pin,), no_deps=True, unbuilt=(pin,)), python, sources)[0]

    def dependents(
        self, request: PackageRequest, python: Python, sources: Sources
    ) -> dict[str, list[str]]:
        """Return each package that a request comes to, with the others that require it."""
        lines = self._compile(request, python, sources, "--annotation-style=line").splitlines()
        found = (line.partition("  # via ") for line in lines if line[:1].isalnum())
        return {
            package_name(pin): [name for name in via.split(", ") if name[:1].isalnum()]
            for pin, _, via in found
        }

    def install(
        self, request: PackageRequest, python: Python, sources: Sources, folder: Path | None = None
    ) -> None:
        """Install into the Python's own environment, or into `folder`."""
        arguments = ["install", "-r", "-", *([f"--target={folder}"] if folder else [])]
        self._pip(arguments, "could not install the packages", request, python, sources)

    def unpack(self, wheel: Path, python: Python, folder: Path) -> None:
        """Install one wheel into a folder, and keep no copy of it."""
        # With its cache on the same disk, uv links the files where it would copy them.
        with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
            flags = ["--no-deps", "--no-index", f"--cache-dir={cache}", *_python_flags(python)]
            arguments = ["pip", "install", *flags, f"--target={folder}", str(wheel)]
            self._run(arguments, f"could not install {wheel.name}")

    def _compile(
        self, request: PackageRequest, python: Python, sources: Sources, *flags: str
    ) -> str:
        arguments = ["compile", "-", "--quiet", "--no-header", *flags]
        failure = f"could not resolve {' '.join(request.requirements):.120}"
        with _file_with("".join(map(_empty_metadata, request.unbuilt))) as config:
            arguments += [f"--config-file={config}"] if request.unbuilt else []
            return self._pip(arguments, failure, request, python, sources)

    def _pip(
        self,
        arguments: list[str],
        failure: str,
        request: PackageRequest,
        python: Python,
        sources: Sources,
    ) -> str:
        flags = [*_python_flags(python), *_request_flags(request)]
        if self.asks_again and not _is_offline():
            flags.append("--refresh")
        variables = self._index_variables(sources)
        if sources.no_index:
            flags += ["--no-index", *(f"--find-links={link}" for link in sources.links)]
            variables = {}
        with _file_with("\n".join(request.constraints)) as constraints:
            if request.constraints:
                flags.append(f"--constraints={constraints.as_uri()}")
            stdin = "\n".join(request.requirements)
            return self._run(["pip", *arguments, *flags], failure, variables, stdin)

    def _index_variables(self, sources: Sources) -> dict[str, str]:
        """Return the indexes as variables, since `ps` would show the credentials in a flag."""
        settings = self.settings
        return {
            "UV_DEFAULT_INDEX": settings.index,
            "UV_INDEX": " ".join([*settings.extra_indexes, *sources.indexes]),
            "UV_FIND_LINKS": ",".join([*settings.find_links, *sources.links]),
            "UV_INDEX_STRATEGY": os.environ.get("UV_INDEX_STRATEGY", "unsafe-first-match"),
        }

    def _run(
        self,
        arguments: Sequence[str],
        failure: str,
        indexes: dict[str, str] | None = None,
        stdin: str = "",
    ) -> str:
        settings = self.settings
        ours = {
            "UV_HTTP_TIMEOUT": str(settings.stall_timeout),
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_BUILD_CONSTRAINT": Path(__file__).with_name("no-torch.txt").as_uri(),
            "SSL_CERT_FILE": str(settings.ca_bundle or ""),
            **(indexes or {}),
        }
        if self.asks_again or self.is_impatient:
            ours |= {
                "UV_HTTP_RETRIES": "1",
                "UV_HTTP_TIMEOUT": str(min(settings.stall_timeout, 15)),
            }
        variables = _inherited() | {name: value for name, value in ours.items() if value}
        with Hold(settings, "uv"):
            variables["UV_CACHE_DIR"] = str(settings.cache("uv"))
            return run_program([find_uv_bin(), *arguments], failure, self.cancel, variables, stdin)


def export_lock(project: Path, extras: Sequence[str], groups: Sequence[str]) -> str:
    """Return a project's uv.lock as lines of requirements, less the project itself.

    For a pylock.toml, uv would download each wheel that the lock has no hash for.
    """
    command = [find_uv_bin(), "export", f"--directory={project}", f"--python={sys.executable}"]
    command += ["--frozen", "--offline", "--no-cache", "--quiet"]
    command += ["--no-hashes", "--no-header", "--no-annotate", "--no-emit-project"]
    command += [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
    return run_program(command, f"uv cannot read {project / 'uv.lock'}", Cancel(), _inherited())


def _inherited() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "VIRTUAL_ENV", "CONDA_PREFIX")) or name.startswith(_KEPT)
    }


def _is_offline() -> bool:
    return os.environ.get("UV_OFFLINE", "").lower() in ("1", "true", "yes", "on")


def _python_flags(python: Python) -> list[str]:
    flags = ["--python", python.program]
    if python.version:
        flags += ["--python-version", python.version]
    if python.platform:
        flags += ["--python-platform", python.platform]
    return flags


def _request_flags(request: PackageRequest) -> list[str]:
    flags = [f"--prerelease-package={name}=allow" for name in request.prereleases]
    flags += [f"--upgrade-package={name}" for name in request.upgrade]
    if request.no_deps:
        flags.append("--no-deps")
    if request.before:
        flags.append(f"--exclude-newer={request.before}")
        flags += [f"--exclude-newer-package={name}=false" for name in request.undated]
    if request.only_wheels:
        flags.append("--only-binary=:all:")
    return flags


def _empty_metadata(pin: str) -> str:
    version = "0" if " @ " in pin else pin.partition("==")[2]
    return f'[[dependency-metadata]]\nname="{package_name(pin)}"\nversion="{version}"\n'


@contextmanager
def _file_with(text: str) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        yield Path(file.name)
