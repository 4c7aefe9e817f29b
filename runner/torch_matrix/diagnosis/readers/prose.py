"""Reads versions from the reporter's sentences, lists and issue templates."""

import re

from torch_matrix.catalog import load, split_arch_list
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.readers.package_lists import is_command
from torch_matrix.diagnosis.readers.wording import revises, says_fixed, trust_in
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.diagnosis.values import DRIVER, NUMBER, VERSION, build_cuda, normalise
from torch_matrix.model.build import Build
from torch_matrix.util.versions import in_series

_LABEL = (
    r"version(?:s|en)?|versi[oó]n|vers[aã]o|versione|wersja|ver\.?|版本号?|バージョン|버전|версия"
    r"|is|was|of|i use|used|installed|currently|lts|stable|nightly|toolkit|gpu|package|\("
    r"|[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]"
)
#: What may stand between a name and its version: `torch==`, `PyTorch Version (e.g., 1.0): v`.
_LINK = rf"(?:[ :=,\"'_-]{{1,4}}|{_LABEL}|\((?:e\.g|if |gpu|version)[^)]{{0,40}}\)){{0,6}}?[(\[]?v?"
_START = r"(?<![a-z0-9_./\\-])(?:- ?)?"
_WHOLE = r"(?!\d|\.\d| ?[gm]i?b|%)"

_TORCH = rf"(?:{_START}|(?<=\d[/-]))(?:py ?)?torch{_LINK}(?P<value>{VERSION}){_WHOLE}"
#: `1.4, 1.4.0`: the second says more.
_REPEATED = rf"torch{_LINK}(?P<series>{NUMBER}), (?P<value>(?P=series)\.\d{{1,2}})"
_MOVE = rf"from (?:py)?torch ?v?(?P<old>{VERSION}) to (?:(?:py)?torch ?)?v?(?P<new>{VERSION})"
_OTHER_PACKAGE = re.compile(r"(?:audio|vision|mmcv\S*|vllm|torch[\w-]+)\W*(?:version\W*)?$")
_CUDA = (
    rf"(?:{_START}|(?<=\d[/_-]))(?:cuda(?:toolkit|/cudnn)?{_LINK}(?P<value>{NUMBER}){_WHOLE}"
    r"|cu(?:da)?(?P<tag>1[0-3]\d|9[02])(?![\w.]\w))"
)
_CUDNN = rf"{_START}(?:cudnn{_LINK}|cuda/cudnn{_LINK}{NUMBER} ?/ ?v?)(?P<value>{NUMBER}|\d{{4,5}})"
_DRIVER_WORDS = (
    "driver", "驱动", "驅動", "ドライバ", "드라이버", "драйвер", "treiber", "pilote", "controlador",
)  # fmt: skip

_IN_USE = r"(?<![\w.])\d{1,3}(?:\.\d+)? ?(?:gi?b? )?(?:out )?of (?:the |its |my )?\d{1,3} ?gi?b\b"
_TORCHS_OWN = re.compile(
    r"(?:torch\S{0,4} ?(?:里的|中的|的|'s)?|(?:built|compiled) (?:with|for|against)) ?$"
)
_OF_THE_DRIVER = re.compile(r"nvidia-smi|driver|驱动")
_OF_NVCC = re.compile(r"nvcc|cuda_home|compil(?:er|ation)|runtime version|detected cuda")
_OF_THE_SYSTEM = re.compile(r"\b(?:host|system|system-wide|global|server has)\b|本机|系统")
#: Lines of tools that other readers understand, and that name versions other than those in use.
_OF_A_TOOL = re.compile(
    r"(?:\(|but )you(?:'ll)? have|^file \"|requirement already|^collecting |from versions|uninstall"
    r"(?:ed|ing)? torch-|existing installation|has cuda version|built against|cuda compiler"
    r"|^from \S+:|used to build|with kernel driver version"
)
_IN_A_MESSAGE = re.compile(r"[a-z]warning: |\bwarning[:\]\[]|://\S*$|error: .*\bin $")


def read(paste: Paste, facts: ReportedFacts) -> None:
    torch_lines = _read_torch(paste, facts)
    forms = dict.fromkeys(known_packages().keys() - {"torch"}, VERSION)
    for name, form in (forms | {"python": r"[23]\.\d{1,2}|(?<=python)3\d{1,2}"}).items():
        pattern = rf"{_START}{name.replace('-', '[-_]')}{_LINK}(?P<value>{form})(?![\d/\\])"
        for line, match in paste.scan(name.rpartition("-")[2], pattern):
            if not is_command(line):
                facts.add(name, match["value"], line, _trust(paste, line, match))
    for word in _DRIVER_WORDS:
        pattern = rf"{word}[^\d,.;]{{0,24}}?(?<![a-z]{{2}})(?P<value>{DRIVER})(?! ?[gm]i?b)"
        for line, match in paste.scan(word, pattern):
            facts.add("driver", match["value"], line, _trust(paste, line, match))
    for line, match in paste.scan("driver", rf"(?<![\w.])(?P<value>{DRIVER}) (?:nvidia )?driver"):
        facts.add("driver", match["value"], line, _trust(paste, line, match))
    for line, match in paste.scan("capability", r"compute capability(?: of| is|:)? (\d+\.\d)\b"):
        facts.add("gpu_arch", match[1], line, min(_trust(paste, line, match), Trust.REQUESTED))
    for line, match in paste.scan(" of ", _IN_USE):
        if not re.search(r"free|available|disk|\bram\b|swap|/dev/shm", line.lower):
            facts.add("gpu_memory", match[0], line, Trust.WRITTEN)
    _read_cuda(paste, facts, torch_lines)


def _trust(paste: Paste, line: Line, match: re.Match[str]) -> Trust:
    before = line.lower[: match.start()]
    if _OF_A_TOOL.search(line.lower) or _IN_A_MESSAGE.search(before[-600:]):
        return Trust.OTHER_SETUP
    # A program gives the version that it found in full. A short one is part of its explanation.
    if line.number in paste.in_messages and not re.search(r"\d\.\d+[.+]\w|\d{3}", match[0]):
        return Trust.OTHER_SETUP
    trust = trust_in(line.lower, match.start(), match.end())
    return min(trust, Trust.REQUESTED) if "error: " in before else trust


def _read_torch(paste: Paste, facts: ReportedFacts) -> set[int]:
    """Record torch's version, and return the numbers of the lines that name it."""
    for line, match in paste.scan(" to ", _MOVE):
        facts.add("torch", match["old" if says_fixed(line.lower) else "new"], line, Trust.WRITTEN)
    numbers: set[int] = set()
    for line, match in paste.scan("torch", _TORCH):
        if is_command(line):
            continue
        trust = _trust(paste, line, match)
        if trust == Trust.WRITTEN and revises(line.lower, match.start()):
            trust = Trust.CORRECTED
            numbers.clear()
        elif trust == Trust.WRITTEN and "+" in match["value"]:
            trust = Trust.LISTED  # Nobody types a local version from memory.
        if facts.add("torch", match["value"], line, trust) and trust > Trust.OTHER_SETUP:
            numbers.add(line.number)
    for line, match in paste.scan("torch", _REPEATED):
        facts.add("torch", match["value"], line, _trust(paste, line, match))
    # A bare 1.13.0+cu117 is torch's, unless it follows the name of another package.
    for line, match in paste.scan("+c", rf"(?<![\w.=/-])(?=[12]\.)({VERSION})"):
        if build_cuda(match[1]) and not _OTHER_PACKAGE.search(line.lower[: match.start()][-30:]):
            facts.add("torch", match[1], line, min(_trust(paste, line, match), Trust.REQUESTED))
    return numbers


def _read_cuda(paste: Paste, facts: ReportedFacts, torch_lines: set[int]) -> None:
    """Record each CUDA. It is torch's if said to be, or if near it and such a build exists."""
    torch = facts.value("torch")
    builds = [b for b in load().all_builds if in_series(b.torch, torch)]
    # A dump or a local version has settled it, and any other number belongs to the system.
    settled = (known := facts.get("cuda")) is not None and known.trust > Trust.WRITTEN
    settled = settled or bool(paste.lines_with("not compiled with cuda"))
    stated = facts.get("torch")
    corrected_at = stated.line.number if stated and stated.trust == Trust.CORRECTED else 0
    # Where torch lists its own code, a build with other code is not the one that ran.
    if listed := split_arch_list(facts.value("arch_list").split())[0]:
        builds_that_ran = [build for build in builds if build.sass[-1:] == listed[-1:]]
    else:
        builds_that_ran = builds
    beside_torch = {number + step for number in torch_lines for step in range(-5, 6)}

    for line, match in paste.scan("cu", _CUDA):
        trust = _trust(paste, line, match)
        replaced = "torch" in line.lower and line.number < corrected_at
        if is_command(line) or replaced or trust == Trust.OTHER_SETUP:
            continue
        cuda = normalise("cuda", match["value"] or match["tag"])
        before = line.lower[max(0, match.start() - 40) : match.start()]
        after = line.lower[match.end() : match.end() + 14].partition(",")[0]
        said = match["tag"] or _TORCHS_OWN.search(before)
        before = re.split(r"torch|[;(]|\. ", before)[-1]
        exists = not builds or any(build.cuda == cuda for build in builds_that_ran)
        if _OF_NVCC.search(before) or "(nvcc" in after:
            name = "nvcc_cuda"
        elif "nvidia-smi" in before + after or (
            _OF_THE_DRIVER.search(before) and line.number not in torch_lines
        ):
            name = "driver_cuda"
        elif settled or _OF_THE_SYSTEM.search(f"{before} {after}"):
            name = "system_cuda"
        else:
            name = "cuda" if said or (exists and line.number in beside_torch) else "system_cuda"
        if name == "cuda" and not said and line.number not in torch_lines:
            trust = min(trust, Trust.REQUESTED)
        facts.add(name, cuda, line, trust)

    _read_cudnn(paste, facts, builds, settled)


def _read_cudnn(paste: Paste, facts: ReportedFacts, builds: list[Build], settled: bool) -> None:
    """Record each cuDNN. It is torch's if it is near torch's CUDA and that build has it."""
    cuda = facts.get("cuda")
    bundled = {b.cudnn for b in builds if cuda and b.cuda == cuda.value and b.cudnn}
    for line, match in paste.scan("cudnn", _CUDNN):
        cudnn, trust = normalise("cudnn", match["value"]), _trust(paste, line, match)
        printed = match["value"].isdigit()  # as only torch.backends.cudnn.version() writes it
        fits = not bundled or any(in_series(known, cudnn) for known in bundled)
        listed = cuda and not settled and abs(cuda.line.number - line.number) <= 5
        facts.add("cudnn" if printed or (listed and fits) else "system_cudnn", cudnn, line, trust)
