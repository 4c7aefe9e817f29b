"""Installs Pythons and conda builds of torch with micromamba, which is fetched on first use."""

import asyncio
import os
import platform
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from runner.build.downloads import Download, fetch, locked
from runner.build.programs import remedy_for, run_program
from runner.errors import BuildError
from runner.settings import Settings
from runner.util.cancel import Cancel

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
            archive = fetch(newest_micromamba(settings, target), settings, cancel, lambda _: None)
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


def newest_micromamba(settings: Settings, target: str) -> Download:
    async def query() -> Download:
        import rattler

        gateway = rattler.Gateway(cache_dir=settings.cache("tools") / "index")
        channels = [settings.channel("conda-forge")]
        found = await gateway.query(channels, [target], ["micromamba 2.*"], recursive=False)  # type: ignore[list-item]
        records = [r for channel in found for r in channel if r.file_name.endswith(".tar.bz2")]
        record = max(records, key=lambda record: (record.version, record.build_number))
        return Download(record.url, record.sha256.hex() if record.sha256 else "")

    try:
        return asyncio.run(asyncio.wait_for(query(), 5 * settings.stall_timeout))
    except Exception as error:  # rattler's errors have no common base.
        cause = str(error) or "timed out"
        raise BuildError(
            f"could not reach conda-forge: {cause}", remedy_for(cause) or remedy_for("timeout")
        ) from None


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
