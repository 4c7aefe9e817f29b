"""Reads what a process has loaded."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterable, List


def mappings(pid: int) -> "List[bytes]":
    """Return the lines of a process's memory map; none if it is gone."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as stream:
            return stream.read().splitlines()
    except OSError:
        return []


def code_among(lines: "List[bytes]") -> "List[str]":
    """Return the programs and shared libraries of a memory map."""
    code = [line for line in lines if b" r-xp " in line and b"/" in line]
    return sorted({os.fsdecode(line[line.find(b"/") :]) for line in code})


def mapped_code(pid: int) -> "List[str]":
    return code_among(mappings(pid))


def tf32_flags(torch: "Any") -> "Dict[str, bool]":
    flags = {}
    for name, getter in (("matmul", "_get_cublas_allow_tf32"), ("cudnn", "_get_cudnn_allow_tf32")):
        try:
            flags[name] = bool(getattr(torch._C, getter)())
        except Exception:
            continue
    return flags


def torch_file(torch: "Any") -> str:
    """Return the `__init__.py` of an imported torch, or "" if it is no package."""
    file = getattr(torch, "__file__", None)
    is_package = isinstance(file, str) and file.endswith("/torch/__init__.py")
    return os.path.realpath(str(file)) if is_package else ""


def torch_libraries(paths: "Iterable[str]") -> "List[str]":
    return [path for path in paths if path.endswith("/torch/lib/libtorch_python.so")]
