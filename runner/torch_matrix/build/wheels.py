"""Resolves a recipe with uv, and brings its wheels into the cache."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from torch_matrix.build.downloads import Download, fetch
from torch_matrix.build.recipe import Step, link_pages, recipe_for
from torch_matrix.build.unhashed import with_local_wheels
from torch_matrix.errors import BuildError
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import show_size
from torch_matrix.util.programs import Report, run_program
from torch_matrix.util.uv import uv_program

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_DOWNLOADS_AT_ONCE = 4


@dataclass(frozen=True)
class Wheels:
    paths: list[Path]
    #: False where some package must still be built from source, with the index's help.
    complete: bool


def run_uv(
    arguments: Sequence[str | Path],
    failure: str,
    settings: Settings,
    cancel: Cancel,
    *,
    links: Sequence[str] | None = None,
    indexes: Sequence[str] = (),
    stdin: str = "",
) -> str:
    """Run uv. With `links` it gets the indexes too, in variables, which `ps` does not show."""
    kept = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST", "UV_OFFLINE", "UV_KEYRING")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("UV_", "VIRTUAL_ENV", "CONDA_PREFIX")) or name.startswith(kept)
    }
    ours = {
        "UV_CACHE_DIR": str(settings.cache("uv")),
        "UV_HTTP_TIMEOUT": str(settings.stall_timeout),
        "UV_NO_CONFIG": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_BUILD_CONSTRAINT": Path(__file__).with_name("no-torch.txt").as_uri(),
        "SSL_CERT_FILE": str(settings.ca_bundle or ""),
    }
    if links is not None:
        ours["UV_DEFAULT_INDEX"] = settings.index
        ours["UV_INDEX"] = " ".join([*settings.extra_indexes, *indexes])
        ours["UV_FIND_LINKS"] = ",".join([*settings.find_links, *links])
        ours["UV_INDEX_STRATEGY"] = os.environ.get("UV_INDEX_STRATEGY", "unsafe-first-match")
    variables |= {name: value for name, value in ours.items() if value}
    return run_program([uv_program(), *arguments], failure, cancel, variables, stdin)


def uses_wheel_cache(env: Environment) -> bool:
    """Return whether all of an environment's packages are resolved and downloaded here."""
    is_wheel = env.build is not None and env.build.source == "wheel"
    return is_wheel and not env.is_users_own and not env.conda


@contextmanager
def step_flags(step: Step) -> Iterator[list[str]]:
    """Yield uv's flags for a step. They are valid until the block ends."""
    flags = ["--no-deps"] if step.no_deps else []
    if not step.constraints:
        yield flags
        return
    with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
        file.write("\n".join(step.constraints))
        file.flush()
        yield [*flags, f"--constraints={file.name}"]


def gather_wheels(
    env: Environment, target: Sequence[str], settings: Settings, report: Report, cancel: Cancel
) -> Wheels:
    """Resolve and download wheels. `target` holds uv's flags for the Python and the platform."""
    report("resolving packages")
    packages = [
        package
        for step in recipe_for(env, settings).steps
        for package in resolve(env, step, target, settings, cancel, report)
    ]
    chosen = _chosen_wheels(packages)
    paths = [path for wheel in chosen if (path := _on_disk(wheel))]
    paths += _fetch_all(downloads_of(packages), settings, report, cancel)
    return Wheels(paths, complete=len(chosen) == len(packages))


def _fetch_all(
    wanted: Sequence[Download], settings: Settings, report: Report, cancel: Cancel
) -> list[Path]:
    downloads = dict.fromkeys(wanted, 0)
    total = sum(download.size for download in downloads)

    def fetch_wheel(download: Download) -> Path:
        def on_progress(size: int) -> None:
            downloads[download] = size
            done = sum(downloads.values())
            of_total = f" of {show_size(total)}" if total >= done else ""
            report(f"downloading wheels\t{show_size(done)}{of_total}")

        path = fetch(download, settings, cancel, on_progress)
        downloads[download] = download.size
        return path

    # Unlike an executor's, these threads do not hold up Ctrl-C while one is stuck on the network.
    with ThreadPool(_DOWNLOADS_AT_ONCE) as pool:
        return list(pool.imap(fetch_wheel, list(downloads)))


def downloads_of(packages: Sequence[dict[str, Any]]) -> list[Download]:
    """Return the wheels of resolved packages, less those that are files of this machine."""
    return [
        Download(wheel["url"], wheel.get("hashes", {}).get("sha256", ""), wheel.get("size", 0))
        for wheel in _chosen_wheels(packages)
        if not _on_disk(wheel)
    ]


def _chosen_wheels(packages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    # uv lists only wheels that suit the target; any of them will do.
    return [package["wheels"][-1] for package in packages if package.get("wheels")]


def _on_disk(wheel: dict[str, Any]) -> Path | None:
    if "path" in wheel:
        return Path(wheel["path"]).absolute()
    url = urlsplit(wheel["url"])
    return Path(unquote(url.path)) if url.scheme == "file" else None


def resolve(
    env: Environment,
    step: Step,
    target: Sequence[str],
    settings: Settings,
    cancel: Cancel,
    report: Report = lambda _: None,
) -> list[dict[str, Any]]:
    """Return the packages that a step comes to, as pylock.toml lists them."""

    def attempt(links: Sequence[str]) -> list[dict[str, Any]]:
        with step_flags(step) as flags:
            lock = run_uv(
                ["pip", "compile", "-", "--quiet", "--format", "pylock.toml", *target, *flags],
                f"could not resolve {' '.join(step.requirements):.120}",
                settings,
                cancel,
                links=links,
                indexes=env.packages.indexes,
                stdin="\n".join(step.requirements),
            )
        return list(tomllib.loads(lock).get("packages", []))

    pages = link_pages(env, settings.torch_index)
    mirrored = settings.index or settings.extra_indexes or settings.find_links
    if mirrored and len(pages) > len(env.packages.links):
        # A company's index may carry +cu builds while PyTorch's own is out of reach.
        with suppress(BuildError):
            return attempt(env.packages.links)
    fetch_all = partial(_fetch_all, settings=settings, report=report, cancel=cancel)
    return attempt(with_local_wheels(env, settings, fetch_all))
