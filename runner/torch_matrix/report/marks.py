"""The signs and words for statuses, predictions and expectations, shared by every format."""

from typing import NamedTuple

from torch_matrix.model.result import Expectation, Status
from torch_matrix.util.text import one_line

#: The length up to which the reason for a cell that could not run is shown whole.
MAX_REASON = 1_500


class Mark(NamedTuple):
    sign: str
    #: For terminals without Unicode.
    ascii: str
    meaning: str


#: In the order in which a status stands for a group of cells: the worst first.
MARKS: dict[Status, Mark] = {
    "crash": Mark("!", "!", "killed by a signal, or for using too much memory"),
    "wrong": Mark("≠", "W", "ran, but gave NaN or numbers that differ from the reference"),
    "fail": Mark("✗", "X", "an exception, or an exit status other than 0"),
    "timeout": Mark("T", "T", "stopped at its time limit"),
    "flaky": Mark("~", "~", "passes in some runs and fails in others"),
    "error": Mark("E", "E", "matrix itself had an error; the case is not to blame"),
    "unavailable": Mark("∅", "U", "the environment does not exist or could not be built"),
    "pass": Mark("✓", "+", "exit status 0"),
    "skipped": Mark("-", "-", "the case does not apply here"),
    "not_run": Mark("?", "?", "no such GPU here: predicted, not measured"),
}


class Prediction(NamedTuple):
    brief: str
    words: str
    meaning: str


PREDICTIONS = {
    "native": Prediction("yes", "can run", "The build can run on this GPU."),
    "partial": Prediction(
        "part", "can run in part", "torch can run on this GPU, and another library cannot."
    ),
    "jit": Prediction("PTX", "can run via PTX", "The build can run on this GPU only through PTX."),
    "unsupported": Prediction("no", "cannot run", "The build cannot run on this GPU."),
    "driver_too_old": Prediction("no", "driver too old", "The build cannot run on this driver."),
    "cpu_only": Prediction("no", "CPU build", "A CPU build cannot run on a GPU."),
    "unknown": Prediction("?", "unknown", "It is not known whether the build can run on this GPU."),
}

EXPECTATIONS: dict[Expectation, str] = {
    "fixed": "fixed",
    "broken_otherwise": "broken with another error",
    "still_broken": "still broken",
}


def prediction_of(verdict: str | None) -> Prediction:
    return PREDICTIONS.get(verdict or "", PREDICTIONS["unknown"])


def whole_reason(message: str) -> str:
    """Put a build error on one line. A very long one loses its middle: the reason comes last."""
    line = one_line(message, len(message))
    if len(line) <= MAX_REASON:
        return line
    return f"{line[:300]} ... {line[305 - MAX_REASON :]}"
