"""Which releases of a package can be installed on which Python, by the index's own pages."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cache
from multiprocessing.pool import ThreadPool

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.version import Version

from torch_matrix.build.index_pages import ReleaseFile
from torch_matrix.model.platform import ARM, INTEL_MAC, MAC, X86
from torch_matrix.util.versions import numbers

#: How the platform tags of wheels start, and how they may end.
_TAGS = {
    X86: ("manylinux", ("x86_64",)),
    ARM: ("manylinux", ("aarch64",)),
    MAC: ("macosx", ("arm64", "universal2")),
    INTEL_MAC: ("macosx", ("x86_64", "universal2", "intel")),
}


@dataclass(frozen=True)
class Release:
    """A release, as it is for one Python on one platform."""

    version: Version
    has_wheel: bool
    #: It has a wheel, or it never had one for this platform. The source of a release with wheels
    #: for other Pythons is compiled code that was not written for this one.
    is_usable: bool
    is_yanked: bool
    #: The day of its first upload, in ISO form; "" where the index does not say.
    day: str

    def is_out_by(self, day: date | None) -> bool:
        return day is None or "" < self.day <= day.isoformat()


class Releases:
    """Reads each package's page once."""

    def __init__(self, files_of: Callable[[str], list[ReleaseFile]], platform: str) -> None:
        self._files_of, self._platform = cache(files_of), platform
        self.of = cache(self._of)

    def fetch(self, names: Iterable[str]) -> None:
        """Read many pages at once."""
        with ThreadPool(8) as pool:
            pool.map(self._files_of, list(names))

    def _of(self, name: str, python: str) -> list[Release]:
        """Return all releases, the oldest first."""
        by_version = defaultdict(list)
        for file in self._files_of(name):
            by_version[file.version].append(file)
        return [self._release(by_version[version], python) for version in sorted(by_version)]

    def _release(self, files: list[ReleaseFile], python: str) -> Release:
        suiting = [file for file in files if file.suits(f"{python}.99")]
        has_wheel = any(self._fits(tag, python) for file in suiting for tag in file.tags)
        has_source = any(not file.tags for file in suiting)
        is_compiled = any(self._is_for_platform(tag) for file in files for tag in file.tags)
        return Release(
            files[0].version,
            has_wheel,
            is_usable=has_wheel or (has_source and not is_compiled),
            is_yanked=all(file.is_yanked for file in files),
            day=min(file.uploaded[:10] for file in files),
        )

    def _is_for_platform(self, tag: Tag) -> bool:
        start, ends = _TAGS[self._platform]
        return tag.platform.startswith(start) and tag.platform.endswith(ends)

    def _fits(self, tag: Tag, python: str) -> bool:
        if tag.platform != "any" and not self._is_for_platform(tag):
            return False
        own, digits = numbers(python)[1], tag.interpreter[3:]
        if tag.interpreter.startswith("py3") or tag.abi == "abi3":
            return not digits.isdecimal() or int(digits) <= own
        return tag.interpreter == f"cp3{own}"

    def matching(self, name: str, python: str, specifier: SpecifierSet) -> list[Release]:
        """Return the releases that pip would consider for a specifier."""
        is_pin = any(part.operator in ("==", "===") for part in specifier)
        found = {r.version: r for r in self.of(name, python) if is_pin or not r.is_yanked}
        return [found[version] for version in specifier.filter(found)]

    def usable(self, name: str, python: str, specifier: str = "") -> list[Release]:
        found = self.matching(name, python, SpecifierSet(specifier))
        return [release for release in found if release.is_usable and not release.is_yanked]

    def nearest(
        self, name: str, python: str, version: Version, needs_wheel: bool = False
    ) -> Version | None:
        """Return the next usable release after a version, else the last one before it."""
        found = [r.version for r in self.usable(name, python) if r.has_wheel or not needs_wheel]
        later, earlier = [v for v in found if v > version], [v for v in found if v < version]
        return later[0] if later else earlier[-1] if earlier else None
