"""Reads the errors of a run: the user's line that each arose at, and the package below it."""

import re
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.analysis.error_text import last_exception
from torch_matrix.model.result import HINT, failed_tests
from torch_matrix.search.init.failure import Failure, Frame
from torch_matrix.search.upgrade.sources import Edited, Sources
from torch_matrix.trials.attempt import Outcome
from torch_matrix.util.text import without_escapes

_OF_A_STAND_IN = re.compile(r"[\w.]*RemovedError: (\S+)")
_OF_A_WORKER = "Original Traceback (most recent call last):"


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

    @property
    def key(self) -> tuple[Path | None, int, str]:
        """What it shares with the same error of another test or run."""
        return self.file, self.line, re.sub(r"0x\w+|\d+", "0", self.text.partition("\n")[0])[:100]


def errors_of(outcome: Outcome, sources: Sources, edited: Edited) -> list[Error]:
    """Return one error for each failing test, or else the one that ended the command."""
    log = without_escapes(outcome.log)

    def error(text: str, location: str, frames: list[Frame], test: str = "") -> Error:
        text = _OF_A_STAND_IN.sub(r"AttributeError: \1 was removed", text)
        own = [at for at, frame in enumerate(frames) if sources.own(frame.file)]
        name, _, number = location.rpartition(":")
        if own:
            name, number = frames[own[-1]].file, str(frames[own[-1]].line)
        file = sources.own(name) if name else None
        below = [frame.module for frame in frames[own[-1] if own else 0 :]]
        library = next((m for m in reversed(below) if m and m != "torch"), "")
        line = edited.original_line(file, int(number)) if file else 0
        return Error(text, file, line, library, test, _missing_name(text))

    if failed := failed_tests(outcome.tests):
        return [
            error(t["message"], t.get("location", ""), _frames_of_test(t["message"], log), t["id"])
            for t in failed
        ]
    text = outcome.message.partition(f"\n{HINT}")[0]
    if _OF_A_WORKER in log and outcome.status == "fail":
        log = "Traceback (most recent call last):" + log.rpartition(_OF_A_WORKER)[2]
        text = last_exception(log) or text
    elif (
        outcome.status == "pass"
        and not outcome.tests
        and log.rstrip().endswith(last_exception(log) or "\n")
    ):
        text = last_exception(log)  # A shell script went on after its Python had failed.
    elif outcome.status not in ("fail", "crash", "flaky"):
        return []
    return [error(text, outcome.location, Failure(text, log).frames)]


def _frames_of_test(message: str, log: str) -> list[Frame]:
    """Return the innermost frame of a test's error, which pytest prints beside its text."""
    line = re.escape(message.partition("\n")[0][:60])
    below = rf"(?m)^E +{line}.*\n(?:E.*\n)*\n(\S+):(\d+): \w+$"
    above = rf"(?m)^(\S+):(\d+): in .*\n(?:    .*\n)*E +{line}"
    found = re.search(below, log) or re.search(above, log)
    frame = Frame(found[1], int(found[2]), "") if found else None
    return [frame] if frame and frame.module else []


def _missing_name(text: str) -> str:
    if found := re.search(r"'Tensor' object has no attribute '(\w+)'", text):
        return f"torch.Tensor.{found[1]}"
    failure = Failure(text)
    return failure.missing_name or "".join(failure.missing_modules[:1])
