"""Reads whether the reporter wants an NVIDIA GPU at all, or could have one."""

import re

from runner.diagnose.facts import Facts, Trust
from runner.diagnose.text import Line, Paste
from runner.util.versions import numbers

_I = r"\b(?:i|we)(?:'m|'re|'d| am| are| would)?"
_A_GPU = (
    r"(?:(?:an?|the|my|our|any) )?(?:nvidia |dedicated |discrete |cuda )?"
    r"(?:gpus?|cuda|(?:graphics |video )?card)\b"
)
_CHOSEN = (
    ("cpu", r"\b(?:want|need|like|intend|plan|prefer|trying)(?: only| just)? to (?:\w+ ){1,5}?"
            r"(?:on|with|using) (?:the |my |a )?cpu\b"),
    ("cpu", r"\b(?:want|need|like|intend|plan|prefer)(?: to use)? (?:only |just )?(?:the )?cpu\b"),
    ("cpu", rf"{_I} (?:only|just|deliberately) (?:us|run|train)\w*(?: on)? (?:the )?cpu"),
    ("cpu", r"\bcpu\b[^.,]{0,30}(?:on purpose|deliberate|intentional|by choice|by design)"),
    ("cpu", r"(?:deliberately|intentionally) [^.,]{0,30}\bcpu\b"),
    ("cpu", r"(?:\bthis is|\b(?:my|our) \w+ is|\b(?:on|to|in) a) cpu[- ]only\b"
            r"(?! (?:version|build|wheel))"),
    ("cpu", r"\bcpu(?: \w+)? is (?:fine|enough|ok|okay) for (?:me|us|my|our)\b"),
    ("cpu", r"\bhow (?:to|do i|can i) (?:\w+ ){1,5}?on (?:the |a )?cpu\b"),
    ("cpu", r"只(?:想|需要?)(?:用|使用|在) ?cpu"),
    ("gpu", rf"{_I} (?:do not|don't|not) (?:use|using|need|want|want to use|need to use) {_A_GPU}"),
)  # fmt: skip
_HAS_NONE = (
    rf"{_I} (?:(?:do not|don't) (?:have|own)|have no) {_A_GPU}(?! (?:access|avail|memory|err|inst))"
    r"|\b(?:laptop|machine|pc|computer|server|vm|box|runners?) "
    rf"(?:without|with no|has no|have no|(?:does not|doesn't) have) {_A_GPU}(?! (?:access|memory))"
    r"|没有(?:独立|独显)?显卡"
)
#: "No GPU" is then the complaint, and not a description of the machine.
_OUT_OF_REACH = r"\b(?:in|inside|within) (?:the |my |a )?(?:pod|container|docker|wsl|job)|although"
_AS_A_TEST = re.compile(r"\b(?:if|when|unless|works?|worked|fine|not|never)\b[^.,;]*$|n't [^.,;]*$")
_WANTS_A_GPU = (
    r"(?<!not )(?<!n't )\b(?:want|need|like|trying|how) (?:to|do i|can i) "
    rf"(?:use|enable|(?:\w+ ){{1,3}}?(?:on|with)) {_A_GPU}"
)
_MAC = (
    r"\b(?:macbook|imac|mac ?os|os ?x|mac (?:mini|studio|pro|m\d)|(?:my|a|on|m\d) mac"
    r"|apple (?:silicon|m\d))\b"
)


def read(paste: Paste, facts: Facts) -> None:
    nvidia = facts.get("gpu_arch") or facts.get("driver") or facts.get("driver_cuda")
    stated = [line for word, pattern in _CHOSEN for line in _stated_outright(paste, word, pattern)]
    if not nvidia and not any(paste.scan("have", _OUT_OF_REACH)):
        stated += [
            line
            for word in ("gpu", "card", "显卡")
            for line in _stated_outright(paste, word, _HAS_NONE)
        ]
    if stated and not any(paste.scan(" to ", _WANTS_A_GPU)):
        facts.add("wants_cpu", "yes", min(stated), Trust.WRITTEN)
    # Beside anything of NVIDIA's, the Mac is only where the reporter sits.
    if nvidia or (numbers(facts.value("cuda")) and facts.all("cuda")[0].trust > Trust.WRITTEN):
        return
    for word in ("mac", "apple", "osx", "os x"):
        for line, _ in paste.scan(word, _MAC):
            if not re.search(r"\b(?:ssh|remote|server|cluster|colab|works|fine)\b", line.lower):
                facts.add("os", "mac", line, Trust.TAGGED)
    if (system := facts.get("os")) and system.value == "macos":
        facts.add("mac", "yes", system.line, system.trust)


def _stated_outright(paste: Paste, word: str, pattern: str) -> list[Line]:
    """Return the lines that say it outright, unlike "it works if I don't use the GPU"."""
    return [
        line
        for line, match in paste.scan(word, pattern)
        if not _AS_A_TEST.search(line.lower[max(0, match.start() - 40) : match.start()])
    ]
