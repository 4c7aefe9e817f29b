"""Installs the user's project on one environment: its wheel, then what the wheel requires."""

import zipfile
from email.message import Message
from email.parser import BytesHeaderParser
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from torch_matrix.errors import BuildError
from torch_matrix.install import editable
from torch_matrix.install.dependencies import build_tools
from torch_matrix.install.folders import make_once
from torch_matrix.install.source import Source
from torch_matrix.install.target import Target
from torch_matrix.install.wheel import Wheel, check_python, wheel_for
from torch_matrix.spec.document import suggest
from torch_matrix.uv import Uv


def install_project(source: Source, target: Target) -> tuple[Wheel, Path]:
    """Return the project's wheel, and the folder in which it is installed."""
    tools = partial(build_tools, target, source.name)
    wheel = wheel_for(source, target, tools, is_editable=True)
    check_python(source.name, metadata_of(wheel).get("Requires-Python", ""), target)

    def make(folder: Path) -> None:
        uv = Uv(target.settings, target.cancel)
        uv.unpack(Path(wheel.path), target.python, editable.site_of(folder))
        editable.split(folder, wheel.sources, set(wheel.copies), source)

    return wheel, make_once(Path(wheel.path).with_name("installed"), target, make)


def metadata_of(wheel: Wheel) -> Message:
    with zipfile.ZipFile(wheel.path) as archive:
        (name,) = (
            name
            for name in archive.namelist()
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        )
        return BytesHeaderParser().parsebytes(archive.read(name))


def check_extras(wheel: Wheel, extras: tuple[str, ...]) -> None:
    """Raise for an extra that the project lacks: the tests that need it might skip and pass."""
    metadata = metadata_of(wheel)
    known = [str(canonicalize_name(extra)) for extra in metadata.get_all("Provides-Extra", [])]
    for extra in extras:
        if canonicalize_name(extra) not in known:
            remedy = suggest(extra, known) if known else "It has no extras."
            raise BuildError(f"{metadata['Name']} has no extra named {extra!r}", remedy)
