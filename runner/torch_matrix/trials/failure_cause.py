"""Finds the error that made a command fail: its own, a child's, or the first failing rank's.

What is read from the log here only words the message. It never decides a status.
"""

import re
import signal
from dataclasses import dataclass

from torch_matrix.agent.observation import Error
from torch_matrix.agent.protocol import Done
from torch_matrix.analysis import error_text
from torch_matrix.analysis.error_text import last_exception, last_line

_LAUNCHER_ERROR = re.compile(r"\bChildFailedError\b")
#: These only say that another process has failed.
_ABOUT_A_CHILD = re.compile(r"[\w.]*(ChildFailedError|CalledProcessError)\b")
#: What the other ranks say once one has died.
_LOST_PEER = re.compile(
    r"Connection (reset|closed) by peer|Socket closed|Broken pipe|ncclRemoteError"
    r"|communicator was aborted|Failed to recv|SignalException|KeyboardInterrupt"
)
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank +: (\d+).*?exitcode +: (-?\d+)", re.DOTALL)
#: argparse's. Any other last line may be that of a rank which is well.
_USAGE_ERROR = re.compile(r"(?m)^\S+: error: .{0,300}")
#: How pytest and its plug-ins say why a run fails in which no test does.
_PYTEST_REASON = re.compile(r"(?m)^(?:FAIL .*|ERROR: (?!usage:).*|\S+: error: .*|!+ .* !+)$")


@dataclass(frozen=True)
class Cause:
    """Why a command's exit status is not 0."""

    message: str
    #: The exception, where a probe saw it.
    error: Error | None = None
    rank: str = ""
    #: A rank was killed by a signal.
    is_crash: bool = False


def cause_of_failure(done: Done, script: str) -> Cause:
    """Return what ended the command, and never an error that it caught and got past."""
    if rank := _first_failing_rank(done):
        return rank
    status, errors = f"exit status {done.code}", done.seen.errors
    own = next((e for e in reversed(errors) if e.is_own and e.ends_process), None)
    if done.seen.exit_text:
        return Cause(f"{status}: {done.seen.exit_text.strip()}", own)
    others = [error for error in errors if not error.is_own]
    if own:
        exception = last_exception(own.text)
        ended = [error for error in others if error.ends_process]
        if ended and _ABOUT_A_CHILD.match(exception):
            exception, own = last_exception(ended[-1].text), ended[-1]
        own = _raised_as(exception, others) or own  # `spawn` and notebooks hand an error on.
    else:
        # A child's error counts if the command said nothing of its own after it.
        exception = error_text.child_exception(done.log, script)
        own = _raised_as(exception, others)
        if own is None and done.seen.has_ended:
            exception = ""
    if exception:
        return Cause(exception if done.code == 1 else f"{status}: {exception}", own)
    if error_text.ends_with_traceback(done.log) and done.seen.tests is None:
        return Cause(f"{status}, after an exception that it caught and printed")
    words = _last_words(done)
    return Cause(f"{status}: {words}" if words else status)


def _raised_as(exception: str, errors: list[Error]) -> Error | None:
    line = exception.partition("\n")[0]
    alike = (e for e in reversed(errors) if last_exception(e.text).partition("\n")[0] == line)
    return next(alike, None) if line else None


def _last_words(done: Done) -> str:
    end = done.log[-20_000:]
    is_pytest = done.seen.tests is not None or "\n  rootdir: " in end
    reasons = _PYTEST_REASON.findall(end) if is_pytest else []
    return str(reasons[-1]).strip("! ")[:300] if reasons else last_line(done.log)


def _first_failing_rank(done: Done) -> Cause | None:
    """Return the failure that set off the others, or None if no launcher failed."""
    ranks = [e for e in done.seen.errors if e.rank and e.ends_process and not e.is_own]
    failures = [Cause(last_exception(error.text), error, error.rank) for error in ranks]
    for failure in failures:
        if not _LOST_PEER.search(failure.message):
            return failure
    end = done.log[-50_000:]
    if _LAUNCHER_ERROR.search(end) and (root := _ROOT_CAUSE.search(end)):
        rank, code = root[1], int(root[2])
        if code < 0:
            return Cause(f"killed by {signal_name(-code)}", rank=rank, is_crash=True)
        printed = "\n".join(re.findall(rf"(?m)^\[rank{rank}\]: ?(.*)", done.log))
        status = ": ".join([f"exit status {code}", *_USAGE_ERROR.findall(end)[-1:]])
        unseen = Cause(last_exception(printed) or status, rank=rank)
        return next((failure for failure in failures if failure.rank == rank), unseen)
    return failures[0] if failures else None


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
