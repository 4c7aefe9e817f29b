"""Reads the errors of a run: the user's line that each arose at, and the package below it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.analysis.error_text import ends_with_traceback, last_exception
from torch_matrix.install.failures import DOES_NOT_BUILD, compiler_place
from torch_matrix.model.result import HINT, failed_tests
from torch_matrix.search.init.failure import Failure, Frame
from torch_matrix.search.upgrade.sources import Edited, Sources
from torch_matrix.trials.attempt import Outcome
from torch_matrix.util.text import without_escapes

_OF_A_STAND_IN = re.compile(r"[\w.]*RemovedError: (\S+)")
_FAILED_BUILD = re.compile(f"[^:\n]+{DOES_NOT_BUILD}")
#: torch's launcher and pytest put a margin before each line of one.
_TRACEBACK = re.compile(
    r"(?m)(?P<margin>\[rank\d+\]: ?|^E +|)(?:Original )?Traceback \(most recent call last\):\n"
    r"(?P<frames>(?:(?P=margin)(?: .*)?\n)+)(?P=margin)(?P<error>.*)"
)
#: How pytest starts its report of a test, a later error in that, and names a frame.
_TEST_TITLE = re.compile(r"(?m)^_+ (?!_ )(.+) _+$")
_CHAINED = re.compile(r"(?m)^(?:The above exception was|During handling of the above) .*")
_PYTEST_FRAME = re.compile(r"(?m)^(\S.*?\.py):(\d+): (?:in \S+|\w*)$")
#: These only pass a call on. torch marks its deprecated functions with typing_extensions.
_NO_LIBRARIES = ("", "torch", "typing_extensions")


@dataclass(frozen=True)
class Error:
    """The error that ended a command or one of its tests."""

    text: str
    #: The innermost line of the user's code, as it is without edits; None and 0 if there is none.
    file: Path | None
    line: int
    #: The installed module that was running below that line, unless it is torch.
    library: str = ""
    #: The id of the test.
    test: str = ""
    #: A dotted name that the error says does not exist.
    missing: str = ""
    #: The project does not build, so nothing ran.
    is_of_build: bool = False

    @property
    def key(self) -> tuple[Path | None, int, str]:
        """What it shares with the same error of another test or run."""
        return self.file, self.line, re.sub(r"0x\w+|\d+", "0", self.text.partition("\n")[0])[:100]


def errors_of(outcome: Outcome, sources: Sources, edited: Edited) -> list[Error]:
    """Return one error for each failing test, or else the one that ended the command."""
    log = without_escapes(outcome.log)

    def error(text: str, location: str, test: str = "") -> Error:
        name, _, number = location.rpartition(":")
        file, line, library = sources.own(name) if name else None, int(number or 0), ""
        for frames in _tracebacks_of(text, test, log):
            frames = _without_lookup(frames, _missing_name(text))
            own = [at for at, frame in enumerate(frames) if sources.own(frame.file)]
            place = (sources.own(frames[own[-1]].file), frames[own[-1]].line) if own else (None, 0)
            if file is None or place == (file, line):  # One error may arise at several lines.
                below = [frame.module for frame in frames[own[-1] if own else 0 :]]
                library = next((m for m in reversed(below) if m not in _NO_LIBRARIES), "")
                file, line = place
                break
        text = _OF_A_STAND_IN.sub(r"AttributeError: \1 was removed", text)
        line = edited.original_line(file, line) if file else 0
        return Error(text, file, line, library, test, _missing_name(text))

    if _FAILED_BUILD.match(outcome.message):
        name, line = compiler_place(log)
        file = sources.own(str(sources.root / name))
        return [Error(outcome.message, file, line if file else 0, is_of_build=True)]
    if failed := failed_tests(outcome.tests):
        return [error(t["message"], t.get("location", ""), t["id"]) for t in failed]
    text = outcome.message.partition(f"\n{HINT}")[0]
    if outcome.status == "pass" and not outcome.tests and ends_with_traceback(log):
        text = last_exception(log)  # A shell script went on after its Python had failed.
    elif outcome.status not in ("fail", "crash", "flaky"):
        return []
    return [error(text, outcome.location)]


def _tracebacks_of(error: str, test: str, log: str) -> Iterator[list[Frame]]:
    """Yield the frames of each traceback that may be an error's. A launcher's own is none."""
    parts, name = _TEST_TITLE.split(log), test.split("::", 1)[-1].replace("::", ".")
    titled = zip(parts[1::2], parts[2::2], strict=True)
    reports = [text for title, text in titled if test and f" {title}".endswith(f" {name}")]
    words = re.sub(r"^exit status \d+: | in `.*`$", "", error.partition("\n")[0])[:200]
    for text in reports or [log]:
        for found in reversed(list(_TRACEBACK.finditer(text))):
            if found["error"].startswith(words):
                yield Failure("", found["frames"]).frames
    for text in reports:
        last = _CHAINED.split(text.partition("- Captured ")[0])[-1]
        yield [Frame(file, int(line), "") for file, line in _PYTEST_FRAME.findall(last)]


def _without_lookup(frames: list[Frame], missing: str) -> list[Frame]:
    """A package may refuse a name in a `__getattr__`, but the fault is with whoever asked."""
    # pytest's frames have no source.
    is_lookup = frames and re.match(r"raise AttributeError|$", frames[-1].source)
    return frames[:-1] if is_lookup and missing.startswith(f"{frames[-1].module}.") else frames


def _missing_name(text: str) -> str:
    if found := re.search(r"`np\.(\w+)` was removed in", text):
        return f"numpy.{found[1]}"
    if found := re.search(r"'Tensor' object has no attribute '(\w+)'", text):
        return f"torch.Tensor.{found[1]}"
    failure = Failure(text)
    return failure.missing_name or "".join(failure.missing_modules[:1])
