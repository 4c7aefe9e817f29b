"""Finds uv, and tells it which Python to resolve for."""

import sys


def uv_program() -> str:
    """Return the uv that was installed with matrix, else the one on PATH."""
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return "uv"


def flags_for_python(version: str, platform: str = "") -> list[str]:
    """Return the flags that resolve for a Python which need not be on this machine."""
    # Without --python, uv would try every interpreter on PATH first.
    flags = ["--python", sys.executable, "--python-version", version]
    return [*flags, "--python-platform", platform] if platform else flags
