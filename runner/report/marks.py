"""The signs and words for statuses, predictions and expectations, shared by every format."""

from typing import NamedTuple

from runner.model.result import Expectation, Status


class Mark(NamedTuple):
    sign: str
    #: For terminals without Unicode.
    ascii: str
    meaning: str


#: In the order in which a status stands for a group of cells: the worst first.
MARKS: dict[Status, Mark] = {
    "crash": Mark("!", "!", "killed by a signal, or for memory"),
    "wrong": Mark("≠", "W", "ran, but gave NaN or numbers off the reference"),
    "fail": Mark("✗", "X", "an exception or another exit status"),
    "timeout": Mark("T", "T", "past its deadline"),
    "flaky": Mark("~", "~", "repeats disagree"),
    "error": Mark("E", "E", "the runner's own trouble"),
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
    "jit": Prediction("PTX", "can run via PTX", "The build can run on this GPU only through PTX."),
    "unsupported": Prediction("no", "cannot run", "The build cannot run on this GPU."),
    "driver_too_old": Prediction("no", "driver too old", "The build cannot run on this driver."),
    "cpu_only": Prediction("no", "CPU build", "A CPU build cannot run on a GPU."),
    "unknown": Prediction("?", "unknown", "It is not known whether the build can run on this GPU."),
}

EXPECTATIONS: dict[Expectation, str] = {
    "fixed": "fixed",
    "broken_otherwise": "broken otherwise",
    "still_broken": "still broken",
}


def prediction_of(verdict: str | None) -> Prediction:
    return PREDICTIONS.get(verdict or "", PREDICTIONS["unknown"])
