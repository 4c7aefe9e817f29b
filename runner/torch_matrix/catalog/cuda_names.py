"""Reads the many spellings of CUDA, cuDNN and architecture versions."""

import re
from collections.abc import Iterable

from torch_matrix.util.versions import numbers

_CUDA = re.compile(
    r"(?:cuda|cu)[ -]?([1-9]\d?)(\d)|(?:cuda[ -]?|cu)?([1-9]\d?)\.(\d)(?:\.\d+){0,2}", re.ASCII
)
_ARCH = re.compile(
    r"(?:(sm|compute)[_ -]?([1-9]\d?)\.?|([1-9]\d?)\.)(\d)([af]?)(\+ptx)?",
    re.ASCII,
)


def parse_cuda(text: str) -> str:
    """Return `10.2` for `cu102`, `10.2` or `10.2.89`, and `cpu` for `cpu`."""
    word = text.strip().lower().removeprefix("+")
    if word == "cpu":
        return word
    match = _CUDA.fullmatch(word)
    if not match:
        raise ValueError(f"{text!r} is not a CUDA version; write it as 11.8, cu118 or cpu")
    return ".".join(part for part in match.groups() if part)


def variant_of(cuda: str) -> str:
    """Return `cu102` for `10.2`. `cpu` and the empty string stay as they are."""
    return cuda if cuda in ("", "cpu") else "cu" + cuda.replace(".", "")


def parse_arch(text: str) -> str | None:
    """Return the compute capability `8.6` for `sm_86` or `8.6`, and None for other text."""
    match = _ARCH.fullmatch(text.strip().lower())
    return f"{match[2] or match[3]}.{match[4]}" if match else None


def sm_name(arch: str) -> str:
    """Return `sm_90a` for `9.0a`."""
    return "sm_" + arch.replace(".", "")


def sort_archs(archs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(archs), key=lambda arch: (numbers(arch), arch)))


def split_arch_list(names: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split torch's arch list into machine code and PTX. Other names (`gfx90a`) are dropped.

    Takes `sm_70` and `compute_70`, and also `7.0+PTX` as TORCH_CUDA_ARCH_LIST has it.
    """
    sass, ptx = [], []
    for name in names:
        if match := _ARCH.fullmatch(name.strip().lower()):
            arch = f"{match[2] or match[3]}.{match[4]}{match[5]}"
            if match[1] != "compute":
                sass.append(arch)
            if match[1] == "compute" or match[6]:
                ptx.append(arch)
    return sort_archs(sass), sort_archs(ptx)


def cudnn_from_int(number: int) -> str:
    """Return `7.6.5` for 7605 and `9.10.2` for 91002: from 9 on, the minor has two digits."""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
