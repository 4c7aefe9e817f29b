"""Decides which of the GPUs that a report names is the one in use."""

import re

from runner.diagnose.facts import Trust
from runner.diagnose.text import Paste

_INDEXES = r"(\d{1,2}(?:, ?\d{1,2}){0,15})(?![\w-]|\.\d)"
#: The first of these that occurs decides: `cuda:0` counts within the visible devices.
_SELECTIONS = (
    ("visible_devices", rf"(?:cuda|nvidia)_visible_devices[\"'\]]* ?[=:] ?[\"']?{_INDEXES}"),
    ("--gpus", rf"--gpus[ =][\"']*device={_INDEXES}"),
    ("device", rf"(?:--device[ =](?:cuda:)?|set_device\(|device ?[=(] ?[\"']cuda:){_INDEXES}"),
    ("cuda:", rf"(?:\.to\([\"']|\b(?:use|using|run on|train on) )cuda:{_INDEXES}"),
)
_LISTED_AS = re.compile(r"(?:\bgpu ?(\d{1,2}(?:,\d{1,2})*):?|^(\d{1,2})) (?:[a-z]+ ){0,3}$")

_ARTICLE = r"(?:(?:an?|my|our|the|old|older|nvidia|geforce) ){0,4}$"
_FORMER = re.compile(
    r"\b(?:(?:mov|switch|upgrad|migrat|chang|went|go|com|cam)\w* (?:\w+ ){0,3}from|replac(?:ed|ing)"
    r"|swapped(?: out)?|sold|used to (?:have|use)|previous(?:ly had)?|instead of"
    rf"|(?:colleague|friend|coworker|author)s?(?:'s| has| have| uses?)) {_ARTICLE}|从 ?$"
)
_OLD = re.compile(rf"\b(?:old|had) {_ARTICLE}")
_FOR_DISPLAY = re.compile(
    r" \(?(?:(?:is|only|just|used|that|which) ){0,4}(?:(?:for|drives?|runs?) (?:the |my )?)?"
    r"(?:display|monitor|screen|unused|not used)"
)


def selected_indexes(paste: Paste) -> set[int]:
    for word, pattern in _SELECTIONS:
        if lists := [match[1] for _, match in paste.scan(word, pattern)]:
            return {int(index) for text in lists for index in text.split(",")}
    return set()


def listed_indexes(text: str, start: int) -> set[int]:
    """Return the numbers that a listing gives the card at `start`, as in `GPU 0,1: Tesla T4`."""
    match = _LISTED_AS.search(text, max(0, start - 60), start)
    return {int(index) for index in (match[1] or match[2]).split(",")} if match else set()


def max_trust(text: str, start: int, end: int) -> Trust:
    """Return the most that a card is trusted: little if former, another's or the display's."""
    before = text[max(0, start - 60) : start]
    superseded = _OLD.search(before) and re.search(r"\b(?:new|now)\b", text[end : end + 120])
    if superseded or _FORMER.search(before) or _FOR_DISPLAY.match(text, end):
        return Trust.TAGGED
    return Trust.PRINTED
