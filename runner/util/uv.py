"""Finds uv."""


def uv_program() -> str:
    """Return the uv that was installed with matrix, else the one on PATH."""
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return "uv"
