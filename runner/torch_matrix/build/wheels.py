"""Resolves a recipe with uv, and brings its wheels into the cache."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from torch_matrix.build.downloads import cache_path, fetch, with_size
from torch_matrix.build.recipe import Step, link_pages, recipe_for
from torch_matrix.build.unhashed import with_local_wheels
from torch_matrix.build.unpacked import cached_wheel, fetch_unpacked, stub_path
from torch_matrix.cache.holds import Hold
from torch_matrix.cache.removal import remove_unless_held
from torch_matrix.errors import BuildError
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import show_size
from torch_matrix.util.programs import Report
from torch_matrix.uv import File, Locked, Python, Sources, Uv

_DOWNLOADS_AT_ONCE = 4
_SIZES_AT_ONCE = 8


@dataclass(frozen=True)
class Wheels:
    paths: list[Path]
    #: False where some package must still be built from source, with the index's help.
    complete: bool


def uses_wheel_cache(env: Environment) -> bool:
    """Return whether all of an environment's packages are resolved and downloaded here."""
    is_wheel = env.build is not None and env.build.source == "wheel"
    return is_wheel and not env.is_users_own and not env.conda


class Downloader:
    """Brings the wheels of one environment into the cache, and holds them there until closed."""

    def __init__(
        self,
        env: Environment,
        python: Python,
        settings: Settings,
        cancel: Cancel,
        report: Report = lambda _: None,
        keeps_wheels: bool = False,
        make_room: Callable[[Sequence[File]], None] = lambda _: None,
    ) -> None:
        """Without `keeps_wheels`, a wheel is removed once it is unpacked.

        `make_room` is told all the wheels that are known so far, before any is downloaded.
        """
        self.env, self.python, self.settings = env, python, settings
        self.cancel, self.report, self._keeps_wheels = cancel, report, keeps_wheels
        self._hold, self._make_room = Hold(settings), make_room
        self._known: dict[File, None] = {}

    def close(self) -> None:
        self._hold.release()

    def fetch_all(self, wanted: Sequence[File]) -> list[Path]:
        """Return the files to install: wheels for an image, and else mostly stubs."""
        path_of = cache_path if self.env.kind.is_container else stub_path
        self._hold.keep(*(path_of(download, self.settings) for download in wanted))
        with ThreadPool(_SIZES_AT_ONCE) as pool:
            wanted = pool.map(self._with_size, wanted, chunksize=1)
        if wanted and not self._known.keys() >= set(wanted):
            self._known |= dict.fromkeys(wanted)
            self._make_room(list(self._known))
        downloads = dict.fromkeys(wanted, 0)
        total = sum(download.size for download in downloads)

        def fetch_wheel(download: File) -> Path:
            def on_progress(size: int) -> None:
                downloads[download] = size
                done = sum(downloads.values())
                of_total = f" of {show_size(total)}" if total >= done else ""
                self.report(f"downloading wheels\t{show_size(done)}{of_total}")

            path = self._fetch(download, on_progress)
            downloads[download] = download.size
            return path

        # Unlike an executor's, these threads do not hold up Ctrl-C while stuck on the network.
        with ThreadPool(_DOWNLOADS_AT_ONCE) as pool:
            return list(pool.imap(fetch_wheel, list(downloads)))

    def _with_size(self, download: File) -> File:
        if cached := cached_wheel(download, self.env, self.settings):
            with suppress(FileNotFoundError):  # Another build has just unpacked it.
                return replace(download, size=cached.stat().st_size)
        return with_size(download, self.settings)

    def _fetch(self, download: File, on_progress: Callable[[int], None]) -> Path:
        settings, wheel = self.settings, cache_path(download, self.settings)
        if self.env.kind.is_container or download.on_disk:
            self._hold.use(wheel)
            return fetch(download, settings, self.cancel, on_progress)
        with Hold(settings) as unpacking:
            unpacking.keep(wheel, stub_path(download, settings))
            path = fetch_unpacked(download, self.python, Uv(settings, self.cancel), on_progress)
            self._hold.use(path)
        if path != wheel and not self._keeps_wheels and wheel.exists():
            remove_unless_held(f"wheels/{wheel.parent.name}", wheel.parent, settings)
        return path


def gather_wheels(downloader: Downloader) -> Wheels:
    """Resolve every step of the recipe, and download the wheels."""
    env = downloader.env
    downloader.report("resolving packages")
    steps = recipe_for(env, downloader.settings).steps
    packages = [package for step in steps for package in resolve(step, downloader)]
    _refuse_other_variants(env, packages)
    paths = [
        package.wheel.on_disk for package in packages if package.wheel and package.wheel.on_disk
    ]
    paths += downloader.fetch_all(downloads_of(packages))
    return Wheels(paths, complete=all(package.wheel for package in packages))


def _refuse_other_variants(env: Environment, packages: Sequence[Locked]) -> None:
    """Raise for a companion that the catalogue could not pin, and that a page got wrong."""
    variants = {p.name: p.version.partition("+")[2] for p in packages}
    own = variants.get("torch") or (env.build.variant if env.build else "")
    for name in COMPANIONS:
        is_asked = any("+" in text for text in env.packages.requirements if text.startswith(name))
        if own and variants.get(name, "") not in ("", own) and not is_asked:
            raise BuildError(
                f"the {name} that the index offers is built for {variants[name]}, and not {own}",
                f"Pin {name} with `===`, or take out the `-f` page that lists it.",
            )


def downloads_of(packages: Sequence[Locked]) -> list[File]:
    """Return the wheels of resolved packages, less those that are files of this machine."""
    return [package.wheel for package in packages if package.wheel and not package.wheel.on_disk]


def resolve(step: Step, downloader: Downloader) -> list[Locked]:
    """Return the packages that a step comes to."""
    env, settings = downloader.env, downloader.settings

    def attempt(links: Sequence[str]) -> list[Locked]:
        sources = Sources(tuple(links), env.packages.indexes)
        return Uv(settings, downloader.cancel).lock(step, downloader.python, sources)

    has_own_pages = len(link_pages(env, settings.torch_index)) > len(env.packages.links)
    if settings.indexes and has_own_pages:
        # A company's index may carry +cu builds while PyTorch's own is out of reach.
        with suppress(BuildError):
            found = attempt(env.packages.links)
            if any(package.name == "torch" for package in found):
                return found
    return attempt(with_local_wheels(env, settings, downloader.fetch_all))
