"""Writes an upgrade's patch, pins, answer and page."""

from collections.abc import Mapping
from pathlib import Path

from torch_matrix.catalog import install_line
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.report.html import write_upgrade_page
from torch_matrix.report.upgrades import ANSWER, PAGE
from torch_matrix.search.upgrade.result import UpgradeResult
from torch_matrix.store.writer import now
from torch_matrix.util.files import write_atomically

PATCH, PINS = "upgrade.patch", "pins.txt"


def pins_text(versions: Mapping[str, str], python: str, build: Build | None) -> str:
    """Return a requirements file. NVIDIA's libraries are left to torch, which pins them."""
    lines = [f"# For Python {python}."]
    if build and not build.default:
        lines.append(f"# First: {install_line(build)}")
    kept = (n for n in sorted(versions) if n in ("torch", *COMPANIONS) or not is_part_of_torch(n))
    return "\n".join([*lines, *(f"{name}=={versions[name]}" for name in kept), ""])


def write_files(result: UpgradeResult, patch: bytes, pins: str, folder: Path) -> None:
    """Write into `folder`, in place of an earlier upgrade's files."""
    write_atomically(folder / PINS, pins)
    (folder / PATCH).unlink(missing_ok=True)
    if patch:
        (folder / PATCH).write_bytes(patch)
    result.pins, result.page, result.finished = str(folder / PINS), str(folder / PAGE), now()
    write_atomically(folder / ANSWER, result.to_json() + "\n")
    write_upgrade_page(folder.parent, folder / PAGE)
