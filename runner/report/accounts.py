"""Where in a text a user's name stands for that user, and is not just a word."""

import re
from collections.abc import Collection, Iterable

STAND_IN = "USER"

#: Account names that are also everyday words in a log, and everyday names of folders.
_WORDS = frozenset(
    """admin agent app apptainer base build builder cache ci code conda cpu cublas cuda cudnn data
    ddp debian default demo deploy dev developer docker driver env error fail fsdp gpu guest home
    host input jenkins lib linux llm local lstm main mark matrix max me min mkl mnist model nccl
    nobody node none nvidia output pass public python pytorch ray rnn root run runner service
    shared src student sum system temp tensor test tester tests tmp torch train ubuntu user users
    vscode will work worker workspace""".split()  # noqa: SIM905
)
_NUMBERED_TERM = re.compile(
    r"(?:v|py|cu|sm_?|fp|bf|tf|u?int|float|conv|layer|rank|epoch|gpt|vgg|\w*net)?\d+d?"
)
#: How English words are spelt: `input` and `alice` fit, `jdoe` and `ab123` do not.
_SPELLING = re.compile(
    r"(?:[b-df-hj-np-tv-z]|[bcfgps]l|[bcdfgptw]r|[cgprstw]h|s[ckmnpqtw]|[dt]w|[gk]n|ps"
    r"|s[cpt]r|spl|sch|[cpst]hr)?[aeiouy][a-z]*"
)
_PATH = re.compile(r"/(?<![\w.]/)[^\s'\":,;]+")
_BEFORE_AN_ACCOUNT = (
    r"(?i:(?:user(?:_?name)?|logname|login|owner|account)['\"]?(?: ?[:=] ?['\"]?| ['\"])"
    r"|\b(?:owned by|(?:for|as) user|logged in as) ['\"]?)"
    r"|\b[ug]id=\d{1,10}\(|(?<![\w~])~(?=[\w.-]+/)"
)


def _is_common(name: str) -> bool:
    name = name.lower()
    return len(name) < 3 or name in _WORDS or bool(_NUMBERED_TERM.fullmatch(name))


def _could_be_a_word(name: str) -> bool:
    parts = re.split("[_-]", name.lower())
    return all(_is_common(p) or not p.isascii() or _SPELLING.fullmatch(p) for p in parts)


class Accounts:
    """`own` is certain. `guessed` come from paths, and may be any folder's name."""

    def __init__(self, own: str, guessed: Collection[str]) -> None:
        names = {own, *guessed}
        uncommon = {name for name in names if not _is_common(name)}
        unmistakable = {name for name in uncommon if name == own or not _could_be_a_word(name)}
        everyone = _any_of(names)
        self._any = re.compile(everyone)
        self._account = re.compile(
            rf"({_BEFORE_AN_ACCOUNT})(?:{everyone})\b"
            rf"|(?<![^\W_])(?:{_any_of(unmistakable)})(?![^\W_])"
            rf"|\b(?:{everyone})(?=@\w)"
            rf"|(?<=/)(?:{_any_of(uncommon)})(?=/)"
        )
        self._folder = re.compile(rf"(?<=[/_-])(?:{_any_of(uncommon)})(?![\w-]|\.\w)")

    def hide(self, text: str) -> str:
        if not self._any.search(text):
            return text
        text = self._account.sub(rf"\1{STAND_IN}", text)
        return _PATH.sub(lambda path: self._folder.sub(STAND_IN, path[0]), text)


def could_stand_for(published: str, text: str) -> bool:
    """Whether `published` is `text` with some names hidden. Machines know different names."""
    if STAND_IN not in published:
        return published == text
    first, *parts = map(re.escape, published.split(STAND_IN))
    if not parts[-1]:
        parts[-1] = r"\Z"
    # Atomic groups, as Python 3.10 can spell them: a stranger's report must not make this slow.
    groups = (rf"(?=(?P<g{n}>[\w.@-]{{1,64}}?{part}))(?P=g{n})" for n, part in enumerate(parts))
    return bool(re.fullmatch(first + "".join(groups), text))


def _any_of(names: Iterable[str]) -> str:
    longest_first = sorted(filter(None, names), key=len, reverse=True)
    return "|".join(map(re.escape, longest_first)) or "(?!)"
