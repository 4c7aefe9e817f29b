"""Installs Pythons and conda builds of torch with micromamba, which is fetched on first use."""

import os
import platform
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from torch_matrix.build.downloads import cache_path, fetch, locked
from torch_matrix.cache.holds import Hold
from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import run_program
from torch_matrix.uv import File

#: Lets a CUDA build be installed where there is no GPU, as on a login node or in an image build.
ANY_DRIVER = "99"
#: For each platform, a build of micromamba on conda-forge and its SHA-256. Finding the newest
#: would take the channel's whole index.
_MICROMAMBA = {
    "linux-64": ("2.9.0-0", "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd"),
    "linux-aarch64": (
        "2.9.0-0",
        "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f",
    ),
    "osx-64": ("2.5.0-1", "a3b4390290481d5ea22fe8014cb99c857117013beea05ad95fd9268239e04a26"),
    "osx-arm64": ("2.5.0-1", "1fb6b0c237ac6fa07b3d33baa56c08f51316564cd5cfa536d5ff5ecf114efadb"),
}


def subdir(system: str = sys.platform, machine: str = platform.machine()) -> str:
    """Return conda's name for a platform, such as `linux-64`."""
    bits = {"x86_64": "64", "amd64": "64"}.get(machine.lower(), machine)
    return f"{'osx' if system == 'darwin' else system}-{bits}"


def micromamba(settings: Settings, cancel: Cancel, target: str) -> Path:
    """Return the path of micromamba for a platform. It needs only glibc, so images can use it."""
    path = settings.cache("tools") / f"micromamba-{target}"
    with locked(path, cancel), Hold(settings) as hold:
        if path.exists():
            return path
        partial = path.with_suffix(".part")
        try:
            file = micromamba_file(settings, target)
            hold.use(cache_path(file, settings))
            archive = fetch(file, settings, cancel, lambda _: None)
        except BuildError:
            installed = shutil.which("micromamba")
            if installed and target == subdir():
                return Path(installed)
            raise
        with tarfile.open(archive) as tar:
            member = tar.extractfile("bin/micromamba")
            assert member is not None
            partial.write_bytes(member.read())
        partial.chmod(0o755)
        partial.replace(path)
    return path


def micromamba_file(settings: Settings, target: str) -> File:
    """Return the package of micromamba for a platform, on conda-forge or on its mirror."""
    if target not in _MICROMAMBA:
        raise BuildError(f"no micromamba is known for {target}", "Put one on PATH.")
    build, sha256 = _MICROMAMBA[target]
    from rattler import Channel  # It knows where a channel's name leads.

    channel = settings.channel("conda-forge")
    if settings.conda_mirror and "://" not in channel:
        channel = Path(channel).absolute().as_uri()
    channel = Channel(channel).base_url.rstrip("/")
    return File(f"{channel}/{target}/micromamba-{build}.tar.bz2", sha256)


def create_prefix(
    prefix: Path, channels: Sequence[str], specs: Sequence[str], settings: Settings, cancel: Cancel
) -> None:
    with Hold(settings, "conda"):
        _create(prefix, channels, specs, settings, cancel)


def _create(
    prefix: Path, channels: Sequence[str], specs: Sequence[str], settings: Settings, cancel: Cancel
) -> None:
    program = micromamba(settings, cancel, subdir())
    root = settings.cache("conda")
    variables = os.environ | {
        "MAMBA_ROOT_PREFIX": str(root),
        "CONDA_PKGS_DIRS": str(root / "pkgs"),
        "CONDA_CHANNELS": ",".join(settings.channel(name) for name in channels),
        "CONDA_OVERRIDE_CUDA": ANY_DRIVER,
        "HOME": str(root),  # Keeps the prefix out of the user's own list of environments.
    }
    verify = ["--ssl-verify", str(settings.ca_bundle)] if settings.ca_bundle else []
    with locked(root / "pkgs", cancel):  # Not --quiet: that hides errors too.
        run_program(
            [program, "create", "--no-rc", "--yes", "--prefix", prefix, *verify, *specs],
            f"could not install {' '.join(specs[:2])} from {channels[0]}",
            cancel,
            variables,
        )
        # The packages stay unpacked, and the prefix links their files.
        tidy = [str(program), "clean", "--no-rc", "--yes", "--tarballs"]
        run_program(tidy, "could not remove conda's archives", cancel, variables)
