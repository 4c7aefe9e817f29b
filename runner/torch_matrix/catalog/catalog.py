"""Looks up builds, toolkits, cuDNN releases and GPUs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from packaging.version import InvalidVersion, Version

from torch_matrix.catalog.cuda_names import parse_cuda, variant_of
from torch_matrix.catalog.gpu_names import find_model
from torch_matrix.catalog.model import Cudnn, GpuModel, Toolkit
from torch_matrix.errors import InputError
from torch_matrix.model.build import Build, Source
from torch_matrix.model.platform import ARM, X86
from torch_matrix.util.versions import numbers

#: PyTorch's own conda channels. They are closed, and the catalogue lists all of their builds.
OFFICIAL_CHANNELS = ("pytorch", "pytorch-lts")
_FIRST_CUDA_ON_ARM = (2, 4)
#: The last series with builds for CUDA 13.0 or earlier.
#: https://github.com/pytorch/pytorch/issues/190385
_LAST_WITH_CUDA_13_0 = (2, 14)


def parse_release(text: str) -> Version:
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        raise InputError(
            f"{text!r} is not a torch version", "Write it as 2.1.2, 2.1 or latest."
        ) from None


class Catalog:
    """Holds the rows of every table, sorted by version. Its builds are those of one platform."""

    def __init__(
        self,
        builds: Iterable[Build],
        toolkits: Iterable[Toolkit],
        cudnns: Iterable[Cudnn],
        gpus: Iterable[GpuModel],
        own_tables: dict[str, str] | None = None,
        machine: str = X86,
        for_machine: Callable[[str], "Catalog"] | None = None,
    ) -> None:
        self.machine = machine
        #: Returns the same catalogue with the builds of another platform.
        self.for_machine = for_machine or (lambda _: self)
        #: The text of each table that the user added, by its file's name.
        self.own_tables = own_tables or {}
        version = cache(Version)
        self.all_builds = tuple(sorted(builds, key=lambda b: (version(b.torch), numbers(b.cuda))))
        self.toolkits = tuple(sorted(toolkits, key=lambda row: numbers(row.cuda)))
        self.cudnns = tuple(sorted(cudnns, key=lambda row: numbers(row.cudnn)))
        self.gpus = tuple(gpus)
        self._by_release: dict[Version, list[Build]] = {}
        for build in self.all_builds:
            self._by_release.setdefault(version(build.torch), []).append(build)

    def releases(self) -> list[str]:
        """Return the releases, oldest first, without any pre-release that a user has added."""
        return [str(version) for version in self._by_release if not version.is_prerelease]

    def resolve_release(self, text: str, cuda: str = "") -> str:
        """Turn a series such as `1.10` into its newest patch on the default index.

        `latest` is the newest release that has a wheel for `cuda`, as pip finds on its index.
        """
        if text.strip().lower() == "latest":
            newest_first = self.releases()[::-1]
            built = (release for release in newest_first if self.find_build(release, cuda))
            return next(built, newest_first[0])
        version = parse_release(text)
        given = version.release
        if len(given) > 2 or version.public != version.base_version:
            return str(version)
        patches = [name for name in self.releases() if numbers(name)[: len(given)] == given]
        plain = [name for name in patches if any(build.default for build in self.builds(name))]
        first = ".".join(str(part) for part in (*given, 0, 0)[:3])
        return (plain or patches or [first])[-1] + (f"+{version.local}" if version.local else "")

    def builds(self, torch: str, source: str = "wheel", channel: str = "") -> list[Build]:
        """Return a release's builds, CPU first. With no channel, conda means PyTorch's own."""
        channels = (channel,) if channel else OFFICIAL_CHANNELS
        return [
            build
            for build in self._by_release.get(Version(parse_release(torch).public), [])
            if build.source == source and (source == "wheel" or build.channel in channels)
        ]

    def find_build(
        self, torch: str, cuda: str = "", source: str = "wheel", channel: str = ""
    ) -> Build | None:
        """Return the build, None if there is none, or a placeholder if the rows cannot tell."""
        version = parse_release(self.resolve_release(torch, cuda))
        try:
            cuda = parse_cuda(cuda) if cuda else _cuda_in_tag(version.local or "")
        except ValueError as error:
            raise InputError(str(error)) from None
        rows = self.builds(version.public, source, channel)
        if cuda:
            found = next((build for build in rows if build.cuda == cuda), None)
        else:
            found = self._default_build(rows)
        if found or self._is_ruled_out(version, cuda, source, channel):
            return found
        kind: Source = "conda" if source == "conda" else "wheel"
        placeholder = _placeholder(version.public, cuda, kind, channel)
        # The variants of a release are built for the same Pythons.
        return replace(placeholder, machine=self.machine, pythons=rows[0].pythons if rows else ())

    def find_gpu(self, text: str) -> GpuModel | None:
        return find_model(self.gpus, text)

    def find_toolkit(self, cuda: str) -> Toolkit | None:
        """Return a CUDA's row. An unlisted minor version gets what holds for its major one."""
        earlier = [
            row
            for row in self.toolkits
            if numbers(row.cuda)[:1] == numbers(cuda)[:1] and numbers(row.cuda) <= numbers(cuda)
        ]
        if not earlier:
            return None
        row = earlier[-1]
        return row if numbers(row.cuda) == numbers(cuda)[:2] else replace(row, max_arch="")

    def find_cudnn(self, cudnn: str) -> Cudnn | None:
        """Return a cuDNN's row. An unlisted one gets the previous row, less its newest GPU."""
        earlier = [row for row in self.cudnns if numbers(row.cudnn)[:2] <= numbers(cudnn)[:2]]
        if not earlier:
            return None
        row = next((row for row in earlier if row.cudnn == cudnn), earlier[-1])
        return row if numbers(row.cudnn)[:2] == numbers(cudnn)[:2] else replace(row, max_arch="")

    def _default_build(self, rows: list[Build]) -> Build | None:
        """Return the default wheel, else the build with its CUDA, else the oldest CUDA's."""
        if not rows:
            return None
        usual = [build.cuda for build in self.builds(rows[0].torch) if build.default]
        return min(rows, key=lambda build: (build.cuda not in usual, build.cuda == "cpu"))

    def _is_ruled_out(self, version: Version, cuda: str, source: str, channel: str) -> bool:
        """Return whether a build with no row can be taken not to exist."""
        if source == "conda" and channel and channel not in OFFICIAL_CHANNELS:
            return False
        releases = self.for_machine(X86).releases()
        if version.public != version.base_version:
            return False
        if not Version(releases[0]) <= Version(version.public) <= Version(releases[-1]):
            return False
        if version.release[:2] > _LAST_WITH_CUDA_13_0 and () < numbers(cuda) <= (13, 0):
            return True
        if self.machine == ARM:
            return source == "conda" or version.release < _FIRST_CUDA_ON_ARM
        if self.machine != X86:
            return source == "wheel"
        # Of some releases only the default wheel has been seen.
        wheels = self.builds(version.public)
        return source == "conda" or not wheels or any(not build.default for build in wheels)


def _cuda_in_tag(local: str) -> str:
    """Return the CUDA of a tag such as `cu118`, or "" for one such as a commit's hash."""
    try:
        return parse_cuda(local)
    except ValueError:
        return ""


def _placeholder(torch: str, cuda: str, source: Source, channel: str) -> Build:
    package = ""
    if source == "conda":
        channel = channel or "conda-forge"
        if cuda != "cpu" and channel not in OFFICIAL_CHANNELS:
            package = "cudnn"
    elif numbers(cuda) and numbers(torch) >= (2, 2):
        package = f"nvidia-cudnn-cu{numbers(cuda)[0]}"
    return Build(
        torch=torch,
        variant=variant_of(cuda),
        source=source,
        channel=channel if source == "conda" else "",
        cuda=cuda,
        cudnn_package=package,
        default=source == "wheel" and not cuda,
        known=False,
    )
