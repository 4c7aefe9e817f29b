"""Finds the first failing rank's own error behind a launcher's, such as torchrun's."""

import re
from dataclasses import dataclass

from torch_matrix.agent.protocol import Done
from torch_matrix.analysis.error_text import last_exception

_LAUNCHER_ERROR = re.compile(r"\bChildFailedError\b")
#: What the other ranks say once one has died.
_LOST_PEER = re.compile(
    r"Connection (reset|closed) by peer|Socket closed|Broken pipe|ncclRemoteError"
    r"|communicator was aborted|Failed to recv|SignalException|KeyboardInterrupt"
)
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank +: (\d+).*?exitcode +: (-?\d+)", re.DOTALL)
_TRACEBACK = "Traceback (most recent call last):"


@dataclass(frozen=True)
class RankFailure:
    #: "" where the log does not say.
    rank: str
    #: Its exception, or else how it exited: negative for a signal.
    exception: str = ""
    code: int = 1


def first_failing_rank(done: Done) -> RankFailure | None:
    """Return the failure that set off the others, or None if no launcher failed."""
    failures = [RankFailure(rank, last_exception(text)) for rank, text in done.children.rank_errors]
    is_launcher = _LAUNCHER_ERROR.search(done.log[-50_000:])
    if not failures and is_launcher:
        failures = _failures_in(done.log)
    for failure in failures:
        if not _LOST_PEER.search(failure.exception):
            return failure
    if is_launcher and (cause := _ROOT_CAUSE.search(done.log[-50_000:])):
        own = [failure for failure in failures if failure.rank == cause[1]]
        return own[0] if own else RankFailure(cause[1], code=int(cause[2]))
    return failures[0] if failures else None


def _failures_in(log: str) -> list[RankFailure]:
    """Read the ranks' tracebacks, for ranks that could not be observed."""
    by_rank: dict[str, list[str]] = {}
    for rank, line in re.findall(r"(?m)^\[rank(\d+)\]: ?(.*)", log):
        by_rank.setdefault(rank, []).append(line)
    found = [RankFailure(rank, last_exception("\n".join(text))) for rank, text in by_rank.items()]
    if not any(failure.exception for failure in found):
        # Before torch 2.2 lines have no rank. A traceback that starts at the top ended a process.
        parts = re.split(rf"(?m)^{re.escape(_TRACEBACK)}", log)[1:]
        tops = [part for part in parts if re.match(r"\s+File .*, in <module>\n", part)]
        found = [RankFailure("", last_exception(_TRACEBACK + part)) for part in tops]
    return [f for f in found if f.exception and not _LAUNCHER_ERROR.search(f.exception)]
