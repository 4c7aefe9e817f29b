"""Reads the listings, install plans and install commands of pip, uv and conda."""

import re

from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.diagnosis.values import NUMBER, VERSION, normalise

_KNOWN = "|".join(name.replace("-", "[-_]") for name in known_packages())
_NAME = rf"(?<![\w./\\-])(?P<name>pytorch(?:-(?:nightly|cpu|gpu))?|{_KNOWN})"
#: conda's build string: py3.8_cuda11.1_cudnn8.0.5_0, cuda100py36h53c1284_0, cpu_mkl_py311h5
_BUILD = r"(?:py[23]|cuda\d|cpu_|gpu_|mkl_)[\w.]*"
_CONDA = (
    r"(?<![\w.-])(?P<name>pytorch(?:-nightly)?|torchvision|torchaudio)"
    rf"(?:: |[- =]+)(?P<version>{VERSION})[- =]+(?P<build>{_BUILD})"
)
_CONDA_UPDATE = (
    rf"^(?P<name>pytorch):? .*--> (?:\S*pytorch-)?(?P<version>{VERSION})-(?P<build>{_BUILD})"
)
_ROW = (
    rf"(?:^|\[pip3?\] |\[conda\] |^[+-] ){_NAME}(?: |==| \()(?P<version>{VERSION})"
    r"(?:\)|$| (?:pypi_0|<pip>|py\w+|[/\\]\S+))"
)
_WHEEL = rf"\b(?P<name>{_KNOWN})-(?P<version>{VERSION})(?:-\d)?-cp(?P<python>\d+)(?P<abi>-abi3)?"
_INSTALLED = rf"{_NAME}-(?P<version>{VERSION})"
_SATISFIED = rf"already satisfied: {_NAME}(?:[=<>!~]\S*)? in .*\((?P<version>{VERSION})\)$"
_PINNED = rf"{_NAME} ?={{1,3}} ?(?P<version>{VERSION})"
_COMMAND = r"\b(?:pip3?|conda|mamba|micromamba)(?:\.exe)? (?:-\S+ )*(?:install|create)\b"
_TOOLKIT = rf"(?:cudatoolkit|pytorch-cuda)(?:=+|[- ])(?P<cuda>{NUMBER})"
_VARIANT = r"(?:/whl/(?:nightly/)?cu| cuda)(?P<cuda>\d{2,3})\b"


def read(paste: Paste, facts: ReportedFacts) -> None:
    removed = _removed_by_conda(paste)
    for line, match in paste.scan(".", _ROW):
        pinned = "==" in line.lower and "[pip" not in line.lower
        _add(facts, match, line, Trust.WRITTEN if pinned else Trust.LISTED)
    for line, match in paste.scan("torch", _CONDA):
        if "-->" not in line.lower[match.end() :] and line.number not in removed:
            _add_conda(facts, match, line)
    for line, match in paste.scan("-->", _CONDA_UPDATE):
        _add_conda(facts, match, line)
    for line, match in paste.scan("successfully installed", _INSTALLED):
        _add(facts, match, line, Trust.LISTED)
    for line, match in paste.scan("already satisfied", _SATISFIED):
        _add(facts, match, line, Trust.WRITTEN)
    for line, match in paste.scan("-cp", _WHEEL):
        _add(facts, match, line, Trust.REQUESTED)
        facts.add("python", "" if match["abi"] else match["python"], line, Trust.REQUESTED)
    _read_pip_show(paste, facts)
    for index in sorted({*paste.lines_with("install"), *paste.lines_with("create")}):
        if is_command(paste.lines[index]):
            _read_command(facts, paste.command_at(index))


def is_command(line: Line) -> bool:
    return re.search(_COMMAND, line.lower) is not None


def _fact_name(package: str) -> str:
    return re.sub(r"^pytorch(-nightly|-[cg]pu)?$", "torch", package.replace("_", "-"))


def _add(facts: ReportedFacts, match: re.Match[str], line: Line, trust: Trust) -> None:
    facts.add(_fact_name(match["name"]), match["version"], line, trust)


def _add_conda(facts: ReportedFacts, match: re.Match[str], line: Line) -> None:
    _add(facts, match, line, Trust.LISTED)
    name, build = _fact_name(match["name"]), match["build"]
    found = re.search(r"cu(?:da)?(\d+\.\d|\d{2,3})|(cpu)", build)
    cuda = (found[1] or found[2]) if found else ""
    if name != "torch":
        facts.add(f"{name}_cuda", cuda, line, Trust.LISTED)
        return
    torch = normalise("torch", match["version"])
    facts.add("installer", "conda", line, Trust.LISTED)
    facts.add("cuda", cuda, line, Trust.LISTED, torch)
    if cudnn := re.search(r"cudnn([\d.]+)", build):
        facts.add("cudnn", cudnn[1], line, Trust.LISTED, torch)
    if python := re.search(r"py([23]\.?\d+)", build):
        facts.add("python", python[1], line, Trust.WRITTEN)
    if channel := re.search(r"conda-forge|pytorch-lts|pkgs/main|defaults", line.lower):
        facts.add("channel", channel[0].replace("pkgs/main", "defaults"), line, Trust.LISTED)


def _removed_by_conda(paste: Paste) -> set[int]:
    """Return the numbers of the lines that list packages which conda will remove."""
    numbers = set()
    for index in paste.lines_with("will be removed:"):
        for line in paste.lines[index + 1 : index + 200]:
            if " " in line.lower:
                break
            numbers.add(line.number)
    return numbers


def _read_pip_show(paste: Paste, facts: ReportedFacts) -> None:
    for index in paste.lines_with("name"):
        if named := re.search(rf"\bname ?[:=] ?\"?{_NAME}(?![\w-])", paste.lines[index].lower):
            for line in paste.lines[index : index + 2]:
                if version := re.search(rf"\bversion ?[:=] ?\"?({VERSION})", line.lower):
                    facts.add(_fact_name(named["name"]), version[1], line, Trust.LISTED)


def _read_command(facts: ReportedFacts, line: Line) -> None:
    text, trust = line.lower, Trust.REQUESTED
    torch = ""
    for match in re.finditer(_PINNED, text):
        _add(facts, match, line, trust)
        if _fact_name(match["name"]) == "torch":
            torch = normalise("torch", match["version"])
    if not re.search(r" [\"']?(?:py)?torch(?![\w-])", text):
        return
    if found := re.search(_TOOLKIT, text) or re.search(_VARIANT, text):
        facts.add("cuda", found["cuda"], line, trust, torch)
    elif re.search(r"\bcpuonly\b|/whl/cpu", text):
        facts.add("cuda", "cpu", line, trust, torch)
    conda = re.search(r"(?:conda|mamba) (?:install|create)", text)
    facts.add("installer", "conda" if conda else "pip", line, trust)
    if conda:
        channel = re.search(r"(?:-c|--channel)[ =](pytorch-lts|pytorch|conda-forge)\b", text)
        facts.add("channel", channel[1] if channel else "defaults", line, trust)
