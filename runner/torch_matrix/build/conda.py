"""Installs Pythons and conda builds of torch with micromamba, which is fetched on first use."""

import json
import os
import platform
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from torch_matrix.build.downloads import fetch, locked
from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import remedy_for, run_program
from torch_matrix.uv import File

#: Lets a CUDA build be installed where there is no GPU, as on a login node or in an image build.
ANY_DRIVER = "99"


def subdir(system: str = sys.platform, machine: str = platform.machine()) -> str:
    """Return conda's name for a platform, such as `linux-64`."""
    bits = {"x86_64": "64", "amd64": "64"}.get(machine.lower(), machine)
    return f"{'osx' if system == 'darwin' else system}-{bits}"


def micromamba(settings: Settings, cancel: Cancel, target: str) -> Path:
    """Return the path of micromamba for a platform. It needs only glibc, so images can use it."""
    path = settings.cache("tools") / f"micromamba-{target}"
    with locked(path, cancel):
        if path.exists():
            return path
        partial = path.with_suffix(".part")
        try:
            download = newest_micromamba(settings, cancel, target)
            archive = fetch(download, settings, cancel, lambda _: None)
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


def newest_micromamba(settings: Settings, cancel: Cancel, target: str) -> File:
    """Look micromamba up in conda-forge's index."""
    cache, timeout = settings.cache("tools") / "index", 5 * settings.stall_timeout
    question = json.dumps([settings.channel("conda-forge"), target, str(cache), timeout])
    command = [sys.executable, str(Path(__file__).with_name("conda_index.py"))]
    try:
        answer = run_program(command, "could not reach conda-forge", cancel, stdin=question)
    except BuildError as error:
        raise BuildError(error.message, error.remedy or remedy_for("timeout")) from None
    return File(*json.loads(answer))


def create_prefix(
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
