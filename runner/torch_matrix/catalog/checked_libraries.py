"""The part of `matrix check`'s answer that is about each library."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_matrix.agent.binaries.survey import Library
from torch_matrix.catalog.cuda_names import sm_name
from torch_matrix.catalog.libraries import (
    JudgedLibrary,
    LibraryVerdict,
    is_nvidias,
    is_torchs_own,
    judge_libraries,
    verdict_of,
)
from torch_matrix.model.build import Build

#: How many files of one package the text names for one verdict.
_MOST_SHOWN = 3
_LABELS = {"unsupported": "lacks", "partial": "lacks", "jit": "PTX", "other_gpus": "other GPUs"}


@dataclass(frozen=True)
class CheckedLibrary:
    """Says whether one shared library has code for the GPU."""

    package: str
    version: str
    file: str
    verdict: LibraryVerdict
    reason: str
    #: How to get code for the GPU, where it lacks some.
    cure: str = ""
    #: It is torch's or NVIDIA's, and is not chosen apart from torch.
    comes_with_torch: bool = False


def check_libraries(
    libraries: Sequence[Library], arch: str, torch: Build | None
) -> tuple[CheckedLibrary, ...]:
    """Judge every library. torch's own get the verdict of the code that all its kernels have."""
    from torch_matrix.catalog.cures import cure_for

    judged = judge_libraries(libraries, arch, torch.cuda if torch else "")
    if torch:
        verdict = verdict_of(torch.sass, torch.ptx, arch)
        code = {"native": "machine code", "jit": "only PTX"}.get(verdict, "no code")
        own = filter(is_torchs_own, libraries)
        judged += [JudgedLibrary(one, verdict, f"has {code} for {sm_name(arch)}") for one in own]
    checked = []
    for one in judged:
        library = one.library
        is_torchs = library.package == "torch"
        cure = cure_for(library, arch, torch) if one.lacks_gpu and not is_torchs else ""
        with_torch = bool(torch) and (is_torchs or is_nvidias(library))
        checked.append(CheckedLibrary(*library[:3], one.verdict, one.detail, cure, with_torch))
    return tuple(sorted(checked, key=lambda library: (library.package, library.file)))


def library_rows(
    checked: Sequence[CheckedLibrary], with_cures: bool = True
) -> list[tuple[str, str]]:
    """Return a label and a text for each library that a user should know about."""
    groups: dict[tuple[str, str], list[CheckedLibrary]] = {}
    for label in dict.fromkeys(_LABELS.values()):
        for library in checked:
            is_news = not library.comes_with_torch or (library.cure and with_cures)
            if _LABELS.get(library.verdict) == label and is_news:
                groups.setdefault((label, library.package), []).append(library)
    rows = []
    for (label, package), group in groups.items():
        name = f"{package} {group[0].version}".strip()
        rows += [(label, f"{name}: {one.file} {one.reason}") for one in group[:_MOST_SHOWN]]
        if len(group) > _MOST_SHOWN:
            rows.append((label, f"{name}: and {len(group) - _MOST_SHOWN} more libraries"))
        if group[0].cure and with_cures:
            rows.append(("change", group[0].cure))
    return rows
