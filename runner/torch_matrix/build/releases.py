"""Tells from an index's files which releases of a package there are, and which can be installed."""

from collections.abc import Sequence

from packaging import tags
from packaging.version import Version

from torch_matrix.build.index_pages import ReleaseFile, release_files
from torch_matrix.model.environment import Environment
from torch_matrix.model.platform import ARM, INTEL_MAC, MAC, X86, this_platform
from torch_matrix.settings import Settings
from torch_matrix.util.versions import numbers

#: For each platform: a word of its system in a wheel's tag, and the endings of its processor.
_PLATFORM_TAGS = {
    X86: ("linux", ("x86_64",)),
    ARM: ("linux", ("aarch64",)),
    MAC: ("macosx", ("arm64", "universal2")),
    INTEL_MAC: ("macosx", ("x86_64", "intel", "universal2")),
}


def published(files: Sequence[ReleaseFile]) -> list[Version]:
    """Return the releases that an installer chooses from, the oldest first."""
    return sorted({f.version for f in files if not f.is_yanked and not f.version.is_prerelease})


def installable(files: Sequence[ReleaseFile], python: str, machine: str) -> list[Version]:
    """Return the releases that need no compiler on this Python and platform.

    A source archive is as good as a wheel where no release of the package has compiled code.
    """
    version = numbers(python)[:2]
    suiting = {
        (tag.interpreter, tag.abi)
        for tag in (
            *tags.cpython_tags(version, platforms=["any"]),
            *tags.compatible_tags(version, f"cp{version[0]}{version[1]}", ["any"]),
        )
    }
    system, processors = _PLATFORM_TAGS[machine]

    def suits(tag: tags.Tag) -> bool:
        is_native = system in tag.platform and tag.platform.endswith(processors)
        is_here = tag.platform == "any" or (is_native and "musl" not in tag.platform)
        return is_here and (tag.interpreter, tag.abi) in suiting

    is_pure = all(tag.platform == "any" for file in files for tag in file.tags)
    usable = [file for file in files if any(map(suits, file.tags)) or (is_pure and not file.tags)]
    last_patch = python if numbers(python)[2:] else f"{python}.99"
    return published([file for file in usable if file.suits(last_patch)])


def releases_for(settings: Settings, name: str, env: Environment) -> list[Version]:
    """Return the releases that an environment can install; all, if its Python is not known."""
    files = release_files(name, env, settings)
    if not env.python:
        return published(files)
    return installable(files, env.python, env.build.machine if env.build else this_platform())
