"""Brings each fact's value to one spelling. A value that does not fit becomes ""."""

import re
from collections.abc import Callable

from torch_matrix.catalog import cudnn_from_int
from torch_matrix.diagnosis.known_packages import known_packages

#: A package's version with its suffixes: 1.7.1+cu101, 2.4.0a0+07cecf, 2.5.0.dev20240720.
VERSION = (
    r"\d{1,2}\.\d{1,2}(?:\.\d{1,2})?(?!\d)(?:(?:a|b|rc)\d{1,2})?(?:\.?(?:post|dev)\d{1,8})?"
    r"(?: ?(?:\+|%2b) ?(?:cu(?:da)? ?\d[\d.]{1,3}|cpu)|[-_.](?:cu\d{2,3}|cpu)\b|\+[a-z0-9.]{1,40})?"
)
NUMBER = r"\d{1,2}\.\d{1,2}(?:\.\d{1,4}){0,2}"
DRIVER = r"[3-9]\d\d(?:\.\d{2,3}(?:\.\d{2})?)?(?!\d)"

_RELEASE = re.compile(
    r"\d{1,2}\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,2})?(?:\.?(?:post|dev)\d{1,8})?"
)
_TORCH_SERIES = re.compile(r"(?:0\.[1-4]|1\.(?:1[0-3]|\d)|[23]\.[1-3]?\d)(?!\d)")


def normalise(name: str, text: str) -> str:
    """Return the standard spelling of a fact's value, or "" if the fact cannot have it."""
    if name in _SPELLINGS:
        return _SPELLINGS[name](text)
    if name in known_packages():
        # A local version is kept where it names the torch that the package was built for.
        built_for = re.search(r"\+[a-z0-9.]*(?:torch|pt)\d[a-z0-9.]*", text)
        return _release(text) + (built_for[0] if built_for else "")
    return _cuda(text) if name.endswith("_cuda") else text.strip()


def gibibytes(size: str) -> float:
    """Return 8 for `8g` and 0.0625 for `64 m`. A bare number counts bytes."""
    match = re.fullmatch(r"(\d+) ?([kmg]?)", size)
    return int(match[1]) / 1024 ** "gmk ".index(match[2] or " ") if match else 0.0


def build_cuda(version: str) -> str:
    """Return the CUDA in a version's local part: `10.1` for `1.7.1+cu101`, `cpu` for `+cpu`."""
    match = re.search(r"cu(?:da)? ?(\d[\d.]{1,3})|cpu", version)
    return _cuda(match[1] or "cpu") if match else ""


def _release(text: str) -> str:
    match = _RELEASE.match(text)
    return match[0] if match else ""


def _torch(text: str) -> str:
    return _release(text) if _TORCH_SERIES.match(text) else ""


def _cuda(text: str) -> str:
    if text in ("cpu", "none"):
        return "cpu"
    match = re.match(r"(1\d|[7-9])\.(\d)(?!\d)|(1\d|[7-9])(\d)\.?$", text)
    return ".".join(part for part in match.groups() if part) if match else ""


def _cudnn(text: str) -> str:
    if re.fullmatch(r"[5-8]\d{3}|9\d{4}", text):
        return cudnn_from_int(int(text))
    parts = re.findall(r"\d+", text)[:3]
    if len(parts) < 2 or not 5 <= int(parts[0]) <= 12:
        return ""
    if len(parts[0]) == 2 and parts[0] != "10":
        return ""
    return ".".join(parts)


def _python(text: str) -> str:
    match = re.match(r"(2)\.?(7)(?!\d)|(3)\.?([12]\d|[4-9])(?!\d)", text)
    return ".".join(part for part in match.groups() if part) if match else ""


def _arch(text: str) -> str:
    digits = re.sub(r"\D", "", text)
    return f"sm_{digits}" if re.fullmatch(r"(?:1[0-4]|[2-9])\d", digits) else ""


def _driver_cuda(text: str) -> str:
    """Read the driver's CUDA, which torch reports as an integer: 11040 is 11.4."""
    if re.fullmatch(r"\d{4,5}", text):
        return _cuda(f"{int(text) // 1000}.{int(text) % 1000 // 10}")
    return _cuda(text)


def _arch_list(text: str) -> str:
    """Return names like `sm_70` from torch's list, nvcc's -gencode flags or `7.0, 7.5+ptx`."""
    text = re.sub(r"arch=compute_\d+", "", text)
    found = re.findall(r"(?:sm|compute)_\d{2,3}(?!\d)", text)
    for major, minor, ptx in re.findall(r"(?<![\d.])(\d{1,2})\.(\d)(?![\d.])(\+ptx)?", text):
        found.append(f"sm_{major}{minor}")
        if ptx:
            found.append(f"compute_{major}{minor}")
    return " ".join(dict.fromkeys(found))


def _yes_no(text: str) -> str:
    return "yes" if text in ("true", "yes") else "no"


def _system(text: str) -> str:
    if re.search(r"darwin|mac", text):
        return "macos"
    return "windows" if re.search(r"win|msc|^nt$|\\", text) else "linux"


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "torch": _torch,
    "torch_needed": _torch,
    "cuda": _cuda,
    "driver_cuda": _driver_cuda,
    "cudnn": _cudnn,
    "system_cudnn": _cudnn,
    "python": _python,
    "gpu_arch": _arch,
    "arch_list": _arch_list,
    "torchvision_arch_list": _arch_list,
    "extension_arch_list": _arch_list,
    "cuda_available": _yes_no,
    "os": _system,
}
