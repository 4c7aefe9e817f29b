"""From what the agent saw of a process to a status, a message and a signature."""

import math
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from torch_matrix.agent.protocol import Done
from torch_matrix.agent.series import Series
from torch_matrix.analysis import error_text
from torch_matrix.analysis.error_text import LONGEST_MESSAGE, last_exception, last_line, signature
from torch_matrix.execute.launchers import RankFailure, first_failing_rank
from torch_matrix.execute.outcome import Outcome
from torch_matrix.model.case import Case
from torch_matrix.model.result import HINT, Status, Test, failed_tests, test_message

_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|file write failed")
#: A small /dev/shm is the environment's own fault, and a finding.
_SHARED_MEMORY = re.compile(r"(?i)\bshm\b|</torch_|shared.memory|SemLock|/multiprocessing/heap")
_ALL_SKIPPED = re.compile(r"=* ?\d+ skipped(, \d+ (warnings?|deselected))* in [\d.]+s.*")
# torch's words where there is no GPU, and then those of a script that checks for itself.
_ASKS_FOR_GPU = re.compile(
    r"Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|no CUDA-capable device|CUDA driver version is insufficient|deserialize object on a CUDA"
    r"|ProcessGroupNCCL is only supported with GPUs|doesn't have NCCL|Cannot access accelerator"
    r"|No supported gpu backend|no attribute '_cuda_\w+'|0 active drivers|Invalid device id"
    r"|assert (torch\.)?cuda\.(is_available|device_count)\(\)"
    r"|(?i:\b(needs?|requires?|no) (an? |any |at least \w+ )?(nvidia |cuda )?(gpus?|cuda)"
    r"( devices?)?( (was |is )?(found|available|detected))?(\.?$|[,;!]|\. | to )"
    r"|\b(gpu|cuda)( device)? (is )?(not available|unavailable|required|not found))",
    re.MULTILINE,
)


def with_secrets_hidden(done: Done, hide: Callable[[str], str]) -> Done:
    """Hide secrets in every text of a reply. This must come before any of them is cut."""
    notes, observed = done.notes, done.observed
    notes = notes._replace(
        wrong=notes.wrong and hide(notes.wrong),
        skip=notes.skip and hide(notes.skip),
        stage=notes.stage and hide(notes.stage),
        values={hide(name): number for name, number in notes.values.items()},
        series={hide(name): points for name, points in notes.series.items()},
    )
    if observed:
        observed = observed._replace(
            exception=hide(observed.exception), exit_text=hide(observed.exit_text)
        )
    tests = done.tests and [{key: hide(text) for key, text in t.items()} for t in done.tests]
    ranks = [[rank, hide(text)] for rank, text in done.children.rank_errors]
    children = done.children._replace(rank_errors=ranks)
    return done._replace(
        log=hide(done.log), notes=notes, observed=observed, tests=tests, children=children
    )


def judge(done: Done, case: Case) -> Outcome:
    """Return the outcome that a reply stands for."""
    if done.setup_error:
        return Outcome("error", f"could not prepare the cell: {done.setup_error}", log=done.log)
    if done.start_error:
        return _not_started(case.command[0], done.start_error)
    status, message, mark = _killed(done, case.timeout) or _exited(done, case)
    if done.code and not done.timed_out and _disk_is_full(done, message):
        status, message, mark = "error", "the disk that holds the cell's files is full", ""
    series = _series(done, case)
    own_gpu_memory = done.observed.peak_gpu_memory if done.observed else 0
    return Outcome(
        status,
        message[:LONGEST_MESSAGE],
        mark,
        round(done.seconds, 3),
        done.log,
        _last_values(series, case, status) | _values(done.notes.values),
        tests=tuple(
            cast(Test, t | {"message": t["message"][:LONGEST_MESSAGE]}) for t in done.tests or ()
        ),
        artifacts=done.kept,
        series=(series,) if series else (),
        peak_memory=done.peak_memory,
        peak_gpu_memory=max(own_gpu_memory, done.children.peak_gpu_memory),
        forked=bool(done.observed and done.observed.forked),
    )


def _killed(done: Done, timeout: float) -> tuple[Status, str, str] | None:
    stage = done.notes.stage
    for test in done.tests or ():
        if test["status"] in ("crash", "timeout"):
            stage = test["id"]
    during = "" if stage is None else f" during: {stage}"
    if done.timed_out:
        return "timeout", f"no end after {timeout:g} s{during}", signature(f"timeout{during}")
    if done.code == -signal.SIGKILL and done.out_of_memory:
        return "crash", f"killed for memory (SIGKILL){during}", "killed for memory"
    if done.code < 0:
        cause, words = f"killed by {signal_name(-done.code)}", last_line(done.log)
        # The allocator words one corruption in many ways, so only the signal is the signature.
        return "crash", f"{cause}{during} ({words})" if words else f"{cause}{during}", cause
    return None


def _exited(done: Done, case: Case) -> tuple[Status, str, str]:
    notes, tests = done.notes, done.tests
    if notes.wrong is not None:
        return "wrong", notes.wrong, signature(notes.wrong)
    if failed := sorted(
        failed_tests(cast("list[Test]", tests or ())), key=lambda test: test["status"] != "crash"
    ):
        message = test_message(failed[0])[: LONGEST_MESSAGE - 100]
        count = f"\n{HINT}{len(failed)} of {len(tests or ())} tests fail." if failed[1:] else ""
        status: Status = "crash" if failed[0]["status"] == "crash" else "fail"
        return status, message + count, signature(message)
    if done.code == 0 and notes.skip is not None:
        return "skipped", notes.skip, ""
    if tests == [] and done.code in (0, 5):
        return "fail", "no test was collected", "no test was collected"
    if tests and done.code in (0, 5) and all(test["status"] == "skipped" for test in tests):
        return "skipped", f"every test was skipped: {tests[0]['message']}", ""
    if done.code and (rank := first_failing_rank(done)):
        return _rank_failed(rank)
    if done.code:
        message = _error(done, case.script.name if case.script else "\0")
        return "fail", message, signature(message)
    if _ALL_SKIPPED.fullmatch(last_line(done.log)):
        return "skipped", "every test was skipped", ""
    if notes.bad_loss and case.file.check_loss and tests is None:
        remedy = "If that is as it should be, set `check_loss: false` in its case.yaml."
        message = f"the last printed {notes.bad_loss}\n{HINT}{remedy}"
        return "wrong", message, "the last printed loss is not finite"
    return "pass", "", ""


def _not_started(program: str, reason: str) -> Outcome:
    if "No such file" not in reason or "/" in program:
        message = f"cannot start {program}: {reason}"
        return Outcome("fail", message, signature(message))
    remedy = "Add the package that has it to `packages` or `apt`, or with --with."
    return Outcome("unavailable", f"the command {program!r} is not found\n{remedy}")


def _rank_failed(failure: RankFailure) -> tuple[Status, str, str]:
    where = f"\n{HINT}The first to fail was rank {failure.rank}." if failure.rank else ""
    if failure.code < 0:
        cause = f"killed by {signal_name(-failure.code)}"
        return "crash", cause + where, cause
    message = failure.exception[: LONGEST_MESSAGE - 100] or f"exit status {failure.code}"
    return "fail", message + where, signature(message)


def _error(done: Done, script: str) -> str:
    """Return the error that ended the process, and never one that it caught."""
    observed, status = done.observed, f"exit status {done.code}"
    if observed and observed.exit_text:
        return f"{status}: {observed.exit_text.strip()}"
    exception = ""
    if observed and observed.exception:
        exception = last_exception(observed.exception)
    elif observed is None or observed.had_children:
        exception = error_text.child_exception(done.log, script)
    if exception:
        return exception if done.code == 1 else f"{status}: {exception}"
    if error_text.ends_with_traceback(done.log):
        return f"{status}, after an exception that it caught and printed"
    words = last_line(done.log)
    return f"{status}: {words}" if words else status


def _disk_is_full(done: Done, message: str) -> bool:
    """Go by the disk itself. A script may have freed some of it on its way out."""
    if done.least_free_bytes < 1 << 20:
        return True
    says_so = _NO_SPACE.search(message) and not _SHARED_MEMORY.search(done.log[-20_000:])
    return bool(says_so) and done.least_free_bytes < 1 << 30


def asks_for_gpu(done: Done, outcome: Outcome) -> bool:
    """Whether a cell failed for nothing else than that it has no GPU."""
    if outcome.status != "fail":
        return False
    errors = [test["message"] for test in failed_tests(outcome.tests)]
    if not errors:
        ending = done.observed.exception if done.observed else ""
        assertion = re.search(r"(?m)^ +(assert .*)\n(?: +[~^]+\n)?AssertionError", ending)
        errors = [f"{outcome.message}\n{assertion[1] if assertion else ''}"]
    return all(
        _ASKS_FOR_GPU.search(error) or "= <function is_available" in error for error in errors
    )


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _series(done: Done, case: Case) -> Series:
    """Return the printed numbers. A suite's losses are of many tests, and make no curve."""
    return {
        name: [(position, number) for position, number in points]
        for name, points in done.notes.series.items()
        if name in case.file.values or (done.tests is None and name not in done.notes.values)
    }


def _last_values(series: Series, case: Case, status: Status) -> dict[str, float]:
    """Return where each series ends. The loss at which a cell happened to stop says nothing."""
    return {
        name: last
        for name, points in series.items()
        if points and (last := points[-1][1]) is not None
        if status == "pass" or name in case.file.values
    }


def _values(texts: dict[str, str]) -> dict[str, float]:
    """Return the recorded numbers. JSON has no NaN, so one that ends so is left out."""
    values = {}
    for name, text in texts.items():
        with suppress(ValueError):
            if name.strip() and math.isfinite(float(text)):
                values[name.strip()[:200]] = float(text)
    return values
