"""From what the agent saw of a process to a status, a message and a signature."""

import math
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from runner.analysis.error_text import LONGEST_MESSAGE, last_exception, last_line, signature
from runner.store.results import FAILING, MEASURED, Stack, Status, show_statuses

_NOTE = re.compile(r"(?m)^::matrix::(skip|wrong|stage|value)\b ?(.*?)\r?$")
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded")
#: A small /dev/shm is the environment's own fault, and a finding.
_SHARED_MEMORY = re.compile(r"(?i)\bshm\b|</torch_|shared.memory|SemLock|/multiprocessing/heap")
_ALL_SKIPPED = re.compile(r"=* ?\d+ skipped(, \d+ (warnings?|deselected))* in [\d.]+s.*")
_CONTENTION = re.compile(
    r"(?i)address already in use|EADDRINUSE|out of memory|cannot allocate memory|MemoryError"
    r"|shared memory|bus error|No space left|Resource temporarily unavailable"
)


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    signature: str = ""
    seconds: float = 0.0
    log: str = ""
    values: dict[str, float] = field(default_factory=dict)
    stack: Stack = field(default_factory=dict)
    attempts: tuple[Status, ...] = ()
    #: A neighbour could have caused this, by taking a port, memory or the processors.
    maybe_crowded: bool = False


def judge_exit(done: dict[str, Any], timeout: float) -> Outcome:
    """`done` is the agent's reply."""
    if "error" in done:
        return Outcome("error", f"the agent could not start the cell: {done['error']}")
    log = done["log"]
    notes = _NOTE.findall(log)
    status, message, mark = _verdict(done, timeout, notes)
    starved = done["timed_out"] and (done["starved"] is None or done["starved"] > timeout / 10)
    crowded = starved or done["out_of_memory"] or _CONTENTION.search(log[-20_000:])
    return Outcome(
        status,
        message[:LONGEST_MESSAGE],
        mark,
        round(done["seconds"], 3),
        log,
        _values([text for kind, text in notes if kind == "value"]),
        maybe_crowded=status in FAILING and bool(crowded),
    )


def _verdict(
    done: dict[str, Any], timeout: float, notes: list[tuple[str, str]]
) -> tuple[Status, str, str]:
    code, log = done["code"], done["log"]
    said = dict(notes)
    during = f" during: {said['stage']}" if "stage" in said else ""
    if done["timed_out"]:
        return "timeout", f"no end after {timeout:g} s{during}", signature(f"timeout{during}")
    if code == -signal.SIGKILL and done["out_of_memory"]:
        return "crash", f"killed for memory (SIGKILL){during}", "killed for memory"
    if code and (done["disk_full"] or _ran_out_of_space(log)):
        return "error", "the disk that holds the cell's files is full", ""
    if code < 0:
        cause = f"killed by {signal_name(-code)}"
        words = last_line(log)
        # The allocator words one corruption in many ways, so only the signal is the signature.
        return "crash", f"{cause}{during}{f' ({words})' if words else ''}", cause
    if "wrong" in said:
        first = next(text for kind, text in notes if kind == "wrong")
        return "wrong", first, re.sub(r"(?<![\w.])\d[\d,]*\b", "N", signature(first))
    if code == 0:
        if "skip" in said:
            return "skipped", said["skip"], ""
        if _ALL_SKIPPED.fullmatch(last_line(log)):
            return "skipped", "pytest skipped every test", ""
        return "pass", "", ""
    if code == 1 and (exception := last_exception(log)):
        return "fail", exception, signature(exception)
    words = last_exception(log) or last_line(log)
    message = f"exit status {code}{f': {words}' if words else ''}"
    return "fail", message, signature(message)


def _ran_out_of_space(log: str) -> bool:
    return bool(_NO_SPACE.search(log[-2000:])) and not _SHARED_MEMORY.search(log[-20_000:])


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _values(texts: list[str]) -> dict[str, float]:
    """The last value of each name. JSON has no NaN, so one that ends so is left out."""
    values = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        with suppress(ValueError):
            values[name.strip()[:200]] = float(number)
    kept = [(name, value) for name, value in values.items() if name and math.isfinite(value)]
    return dict(kept[:1000])


def combine(repeats: Sequence[Outcome]) -> Outcome:
    """One outcome for a cell's repeats: `flaky` where they disagree."""
    attempts = tuple(repeat.status for repeat in repeats)
    if trouble := next((repeat for repeat in repeats if repeat.status not in MEASURED), None):
        return trouble
    shown = next((repeat for repeat in repeats if repeat.status != "pass"), repeats[0])
    if len(set(attempts)) == 1:
        return replace(shown, attempts=attempts)
    message = f"{show_statuses(attempts)} in {len(attempts)} runs: {shown.message}"
    return replace(shown, status="flaky", message=message, attempts=attempts)
