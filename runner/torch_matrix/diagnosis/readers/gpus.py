"""Reads GPU names wherever they occur, from `Tesla V100-PCIE-32GB` to "my 3060ti"."""

import re
from collections.abc import Iterator
from functools import lru_cache

from torch_matrix.catalog import load
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.readers.wording import trust_in
from torch_matrix.diagnosis.text import Line, Paste

_EDITION = r"(?: ?(?:ti|super)(?![a-z]))*(?: (?:laptop|mobile))?"
_NAME = re.compile(
    r"(?<![a-z0-9_./\\=#:])(?:(?:\d{1,2}x|nvidia|geforce|gpu[:=]?|:)[ _-]?)?(?:"
    rf"(?P<branded>(?:rtx|gtx|gt|mx|geforce)[ _-]?(?:pro |a)?\d{{3,4}}(?:mx?|d|s)?"
    rf"{_EDITION}(?: ada)?"
    r"|(?:tesla|quadro|grid)[ _-]?(?:rtx ?)?[a-z]{0,2}\d{1,4}[a-z]?"
    r"|gtx tit(?=\.\.\.)|(?:jetson (?:agx )?|agx |(?<=\())(?:orin|xavier)|jetson (?:nano|tx2)"
    r"|tegra x[12]|dgx spark"
    r"|(?:gtx )?titan[ _-]?(?:rtx|xp|v|x(?: \(?pascal\)?)?|black))"
    r"|(?P<server>[ahv][128]00s?|g?[bh][23]00|gb10|p100|p40|k80|k40[cm]?|l40s?|a10g|a[2-6][05]00)"
    r"|(?P<short>t4|l4|l20|h20|a10|a16|a30|a40|m40|m60|t\d{3,4})"
    rf"|(?P<number>(?:10|16|[2-5]0)[5-9]0d?{_EDITION})"
    r")(?:x\d|rtx|gtx)?(?![a-z0-9]|\.\d)",
    re.ASCII,
)
_CANDIDATE = re.compile(r"\d0|[tl]4|a16|titan|tesla|gtx|mx|orin|xavier|jetson|tegra|spark")
_ABOUT_GPUS = re.compile(r"gpu|nvidia|card\b|cuda:\d|graphics|colab|显卡|卡|グラ|그래픽|видеокарт")
_OWNED = re.compile(r"(?:(?<![\w/])(?:a|an|my|our|on|two|four|dual|single|\dx?)|[的是用在]) ?$")
_COUNTED = re.compile(r"(?:line|port|pid|step|epoch|iter\w*|size|of|[\[(,x]) ?$")
_UNIT = re.compile(
    r" ?(?:[kmg]i?b|(?:[cg]|c\+g) |ms|px|x ?\d{3}|[,/] ?\d|images|samples|steps|lines|\]|%)"
)
_FROM_A_TOOL = re.compile(
    r"\bgpu ?\d[\d,]*:? |cuda:\d|\b(?:on|off) [0-9a-f]{4,8}:|capability|_name|name[=:]"
)
_INDEXES = r"(\d{1,2}(?:, ?\d{1,2}){0,15})(?![\w-]|\.\d)"
#: The first of these that occurs decides: `cuda:0` counts within the visible devices.
_SELECTIONS = (
    ("visible_devices", rf"(?:cuda|nvidia)_visible_devices[\"'\]]* ?[=:] ?[\"']?{_INDEXES}"),
    ("--gpus", rf"--gpus[ =][\"']*device={_INDEXES}"),
    ("device", rf"(?:--device[ =](?:cuda:)?|set_device\(|device ?[=(] ?[\"']cuda:){_INDEXES}"),
    ("cuda:", rf"(?:\.to\([\"']|\b(?:use|using|run on|train on) )cuda:{_INDEXES}"),
)
_LISTED_AS = re.compile(r"(?:\bgpu ?(\d{1,2}(?:,\d{1,2})*):?|^(\d{1,2})) (?:[a-z]+ ){0,3}$")


def read(paste: Paste, facts: ReportedFacts) -> None:
    cards = [
        (line, match, arch, _listed_indexes(line.lower, match.start()))
        for line, match, arch in _cards(paste)
    ]
    selected = _selected_indexes(paste) if cards else set()
    # A listing without the selected card shows only the visible ones, numbered afresh.
    selected &= {index for *_, indexes in cards for index in indexes}
    for line, match, arch, indexes in cards:
        if selected and indexes:
            trust = Trust.LISTED if indexes & selected else Trust.OTHER_SETUP
        elif _FROM_A_TOOL.search(line.lower):
            trust = Trust.LISTED
        else:
            trust = trust_in(line.lower, *match.span())
        facts.add("gpu_arch", arch, line, trust)


def _selected_indexes(paste: Paste) -> set[int]:
    for word, pattern in _SELECTIONS:
        if lists := [match[1] for _, match in paste.scan(word, pattern)]:
            return {int(index) for text in lists for index in text.split(",")}
    return set()


def _listed_indexes(text: str, start: int) -> set[int]:
    """Return the numbers that a listing gives the card at `start`, as in `GPU 0,1: Tesla T4`."""
    match = _LISTED_AS.search(text, max(0, start - 60), start)
    return {int(index) for index in (match[1] or match[2]).split(",")} if match else set()


def _cards(paste: Paste) -> Iterator[tuple[Line, re.Match[str], str]]:
    for line in paste.lines:
        if not _CANDIDATE.search(line.lower):
            continue
        for match in _NAME.finditer(line.lower):
            name = match[match.lastgroup or 0]
            if line.lower.startswith("...", match.end()) and re.search(r"tx \d{3}$", name):
                name += "0"  # nvidia-smi cuts "RTX 2080 Ti" to "RTX 208..."
            if _is_a_gpu(match) and (arch := arch_of(name)):
                yield line, match, arch


@lru_cache(maxsize=512)
def arch_of(name: str) -> str:
    name = re.sub(r"[_-]", " ", name)
    if not re.search(r"\dm", name) and (model := load().find_gpu(name)):
        return model.arch
    series = read_table("gpu_series.yaml").items()
    return next((arch for pattern, arch in series if re.search(pattern, name)), "")


def _is_a_gpu(match: re.Match[str]) -> bool:
    """Return whether a match names a GPU. For a bare `T4` or `2080`, nearby words decide."""
    if match.lastgroup in ("branded", "server"):
        return not re.fullmatch(r"rtx ?[2-5]000s?", match[0])  # also the name of a whole series
    text, start = match.string, match.start(match.lastgroup or 0)
    before = text[max(0, start - 12) : start]
    near = _ABOUT_GPUS.search(text, max(0, start - 40), match.end() + 25)
    if match.lastgroup == "short":
        return bool(near or _OWNED.search(before))
    if not match["number"].isdigit():
        return True
    if _UNIT.match(text, match.end()) or (_COUNTED.search(before) and not _OWNED.search(before)):
        return False
    return bool(near or (_OWNED.search(before) and not before.rstrip()[-1:].isdigit()))
