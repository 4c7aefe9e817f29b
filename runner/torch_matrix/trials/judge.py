"""Gives an attempt its status: from what was seen of its command, or why that did not run.

In `judge`, the rules are tried in order, and the first that applies gives the verdict.
"""

import math
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from torch_matrix.agent.observation import TestRun
from torch_matrix.agent.protocol import Done, Ready
from torch_matrix.agent.series import Series
from torch_matrix.analysis.error_text import (
    LONGEST_MESSAGE,
    as_raised,
    last_exception,
    last_line,
    signature,
)
from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import (
    FAILING,
    HINT,
    NEEDS_GPU,
    Deprecation,
    Stack,
    Status,
    Test,
    failed_tests,
    test_message,
)
from torch_matrix.plan.case_rules import advice_on_cuda
from torch_matrix.project import left_out
from torch_matrix.trials.attempt import Attempt, Outcome
from torch_matrix.trials.failure_cause import cause_of_failure, signal_name
from torch_matrix.trials.losses import bad_loss, losses_by_process
from torch_matrix.trials.steps import note_on_pass, note_on_timeout, training_of

_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|file write failed")
#: A small /dev/shm is the environment's own fault, and a finding.
_SHARED_MEMORY = re.compile(r"(?i)\bshm\b|</torch_|shared.memory|SemLock|/multiprocessing/heap")
_MOST_NAMES = 100
_LONGEST_WARNING = 1000
_NEEDS_GPU = f"{NEEDS_GPU}: "


@dataclass(frozen=True)
class AttemptFacts:
    """All that an attempt is judged by."""

    cell: Cell
    done: Done
    #: What the agent found as it started.
    ready: Ready
    #: The run has a GPU column too, beside which the CPU is only a control.
    has_gpu_column: bool
    #: Asks why the driver no longer shows the cell's GPUs; "" if it does.
    driver_problem: Callable[[], str]


class Verdict(NamedTuple):
    """The status that a rule gives an attempt, and why."""

    status: Status
    message: str = ""
    #: Default: that of the message.
    signature: str = ""
    location: str = ""


def judge(facts: AttemptFacts) -> Attempt:
    """Return the attempt that a command's end stands for."""
    done, case = facts.done, facts.cell.case
    tests = tuple(_test(run, facts) for run in done.seen.tests or ())
    verdict = _not_started(done, case) or _as_it_ended(facts, tests)
    for check in (_full_disk, _lacked_a_file, _other_torch, _off_the_cpu, _off_the_gpu):
        if overruled := check(facts, verdict):
            verdict = overruled
            break
    series, is_failing = _series(done, case), verdict.status in FAILING
    return Attempt(
        verdict.status,
        verdict.message[:LONGEST_MESSAGE],
        (verdict.signature or signature(verdict.message)) if is_failing else "",
        round(done.seconds, 3),
        done.log,
        _last_values(series, case, verdict.status) | _values(done.notes.values),
        tests=tests,
        location=verdict.location,
        artifacts=done.kept,
        dropped_files=_first_names(done.dropped),
        series=(series,) if series else (),
        backward_losses=losses_by_process(done),
        training=training_of(done, case.file.steps or 0),
        cuda_on_cpu=facts.cell.cuda_on_cpu,
        deprecations=_deprecations(done),
        peak_memory=done.peak_memory,
        peak_gpu_memory=done.seen.peak_gpu_memory,
        forked=done.forked,
        unrun_tests=done.seen.defined_tests if done.seen.tests is None else None,
    )


def outcome_for_start_failure(error: MatrixError) -> Outcome:
    """Return `unavailable` if the environment failed to build, and `error` otherwise."""
    if isinstance(error, BuildError):
        return Outcome("unavailable", str(error), log=error.log)
    return Outcome("error", str(error))


def attempt_without_tool(cell: Cell, tool: str) -> Attempt:
    """Return the attempt of a cell whose environment lacks what runs it, such as pytest."""
    message = f"{cell.case.name} is run by {tool}, and {cell.env.name} has no {tool}."
    return Attempt("unavailable", f"{message}\nInstall it, or add it to `packages`.")


def attempt_with_lost_agent(code: int, log: str, stack: Stack, is_second_try: bool) -> Attempt:
    """Blame the case only on its second try, alone: a connection may just drop."""
    if not is_second_try or code > 0:
        return Attempt("error", f"the agent stopped: {last_exception(log)}", log=log)
    how = f" with {signal_name(-code)}" if code else ""
    message = f"the case killed the agent{how}"
    return Attempt("crash", message, message, log=log, stack=stack)


def _not_started(done: Done, case: Case) -> Verdict | None:
    if done.setup_error:
        return Verdict("error", f"could not prepare the cell: {done.setup_error}")
    if not done.start_error:
        return None
    program = case.command[0]
    if "No such file" not in done.start_error or "/" in program:
        return Verdict("fail", f"cannot start {program}: {done.start_error}")
    remedy = "Add the package that has it to `packages` or `apt`, or with --with."
    return Verdict("unavailable", f"the command {program!r} is not found\n{remedy}")


def _as_it_ended(facts: AttemptFacts, tests: tuple[Test, ...]) -> Verdict:
    done, case = facts.done, facts.cell.case
    loss = bad_loss(done) if case.file.check_loss else None
    if loss and (done.timed_out or done.code == 0) and done.notes.wrong is None:
        remedy = "If that is as it should be, set `check_loss: false` in its case."
        return Verdict("wrong", f"{loss.message}\n{HINT}{remedy}", loss.signature, loss.location)
    if killed := _killed(done, tests, case):
        return killed
    if done.notes.wrong is not None:
        return Verdict("wrong", done.notes.wrong)
    # A command that was stopped has no exit status that could outrank its tests.
    if done.code or (done.stopped and failed_tests(tests)):
        return _failed(facts, tests)
    verdict = _succeeded(done, tests)
    return verdict._replace(message=verdict.message or note_on_pass(done, case.file.steps or 0))


def _killed(done: Done, tests: tuple[Test, ...], case: Case) -> Verdict | None:
    deaths = [test["id"] for test in tests if test["status"] in ("crash", "timeout")]
    stage = deaths[-1] if deaths else done.notes.stage
    during = "" if stage is None else f" during: {stage}"
    if done.timed_out:
        message = f"no end after {case.timeout:g} s{during}"
        message += note_on_timeout(done, case.file.steps or 0)
        return Verdict("timeout", message, signature(f"timeout{during}"))
    if done.code == -signal.SIGKILL and done.out_of_memory:
        return Verdict("crash", f"killed for memory (SIGKILL){during}", "killed for memory")
    if done.code < 0:
        cause, words = f"killed by {signal_name(-done.code)}", last_line(done.log)
        # The allocator words one corruption in many ways, so only the signal is the signature.
        return Verdict("crash", f"{cause}{during} ({words})" if words else cause + during, cause)
    return None


def _succeeded(done: Done, tests: tuple[Test, ...]) -> Verdict:
    """The exit status is 0, which outranks what the command's tests did."""
    if done.notes.skip is not None:
        return Verdict("skipped", done.notes.skip)
    if failed := failed_tests(tests):
        first = test_message(failed[0])
        return Verdict("pass", f"exit status 0, with {len(failed)} failing test(s): {first}")
    if done.seen.trainings or done.seen.steps:  # It did more than run tests.
        return Verdict("pass")
    if tests and all(test["status"] == "skipped" for test in tests):
        return Verdict("skipped", f"every test was skipped: {tests[0]['message']}")
    if done.seen.test_runner == "unittest" and not tests:
        return Verdict("skipped", "no test was collected")
    return Verdict("pass")


def _failed(facts: AttemptFacts, tests: tuple[Test, ...]) -> Verdict:
    done, case = facts.done, facts.cell.case
    if failed := sorted(failed_tests(tests), key=lambda test: test["status"] != "crash"):
        message = test_message(failed[0])[: LONGEST_MESSAGE - 100]
        count = f"\n{HINT}{len(failed)} of {len(tests)} tests fail." if failed[1:] else ""
        status: Status = "crash" if failed[0]["status"] == "crash" else "fail"
        return Verdict(status, message + count, signature(message), failed[0].get("location", ""))
    if refused := [test for test in tests if test["message"].startswith(_NEEDS_GPU)]:
        where = f"\n{HINT}In {refused[0]['id']}."
        return Verdict("skipped", refused[0]["message"] + where + advice_on_cuda(facts.cell))
    if done.seen.tests is not None and done.code == 5:  # The status of pytest and unittest alike.
        if tests and all(test["status"] == "skipped" for test in tests):
            return Verdict("skipped", f"every test was skipped: {tests[0]['message']}")
        if not tests and facts.cell.skip_tests:
            return Verdict("skipped", "no other test was collected")
        if not tests:
            return Verdict("fail", "no test was collected")
    cause = cause_of_failure(done, case.script.name if case.script else "\0")
    message = cause.message[: LONGEST_MESSAGE - 100]
    if cause.error and cause.error.refused_gpu and _may_skip_for_gpu(facts, message):
        return Verdict("skipped", _NEEDS_GPU + message + advice_on_cuda(facts.cell))
    where = f"\n{HINT}The first to fail was rank {cause.rank}." if cause.rank else ""
    location = cause.error.location if cause.error else ""
    if cause.error and "cuda.is_available()" in cause.error.text and not facts.cell.column.is_gpu:
        where += "" if facts.cell.cuda_on_cpu else advice_on_cuda(facts.cell)
    return Verdict(
        "crash" if cause.is_crash else "fail", message + where, signature(message), location
    )


def _may_skip_for_gpu(facts: AttemptFacts, error: str) -> bool:
    """Whether torch's refusal to start CUDA makes a skip. A case may expect it as a failure."""
    expected = (item.signature for item in facts.cell.case.file.expect)
    return not facts.cell.column.is_gpu and not any(text and text in error for text in expected)


def _test(run: TestRun, facts: AttemptFacts) -> Test:
    """With no GPU in the run, a test that asks for one fails, as it does under pytest."""
    message = as_raised(run.message)[:LONGEST_MESSAGE]
    test: Test = {"id": run.id, "status": run.status, "message": message}  # type: ignore[typeddict-item]
    if run.refused_gpu and facts.has_gpu_column and _may_skip_for_gpu(facts, run.message):
        return test | {"status": "skipped", "message": _NEEDS_GPU + test["message"]}
    if run.location:
        test["location"] = run.location
    if run.retried and run.status == "pass":
        test["retried"] = run.retried[:LONGEST_MESSAGE]
    return test


def _full_disk(facts: AttemptFacts, verdict: Verdict) -> Verdict | None:
    """Go by the disk itself. A script may have freed some of it on its way out."""
    done = facts.done
    says_so = _NO_SPACE.search(verdict.message) and not _SHARED_MEMORY.search(done.log[-20_000:])
    if done.code and not done.timed_out and done.least_free_bytes < (1 << (30 if says_so else 20)):
        return Verdict("error", "the disk that holds the cell's files is full")
    return None


def _lacked_a_file(facts: AttemptFacts, verdict: Verdict) -> Verdict | None:
    """A cell that read a stand-in, or could not change mounted data, did not run as it should."""
    done, projects = facts.done, facts.cell.case.projects
    has_failed = verdict.status in FAILING
    why = left_out.why_needed(done.held_back, has_failed, projects)
    if not why and has_failed and facts.cell.env.kind.is_container:
        why = left_out.why_unwritable(verdict.message, projects)
    if not why:
        return None
    ending = verdict.message.partition("\n")[0] or verdict.status
    return Verdict("unavailable", f"{why}\nAs it was, it ended with: {ending}")


def _other_torch(facts: AttemptFacts, verdict: Verdict) -> Verdict | None:
    others = set(facts.done.seen.torch_files) - set(facts.ready.torch_files)
    if not others or "torch" not in facts.ready.stack:
        return None
    folder = min(others).rpartition("/torch/")[0]
    message = f"the command loaded the torch in {folder}, and not that of {facts.cell.env.name}"
    return Verdict("unavailable", f"{message}\nLet it start plain `python`, from PATH.")


def _off_the_cpu(facts: AttemptFacts, verdict: Verdict) -> Verdict | None:
    has_run = verdict.status == "pass" or verdict.status in FAILING
    if has_run and facts.done.seen.used_gpu and not facts.cell.column.is_gpu:
        return Verdict("skipped", "the script took a GPU for itself, so this is no CPU run")
    return None


def _off_the_gpu(facts: AttemptFacts, verdict: Verdict) -> Verdict | None:
    """A pass in a GPU's column means that the GPU was used."""
    is_proven = verdict.status == "pass" and facts.done.seen.used_gpu
    if not facts.cell.column.is_gpu or is_proven:
        return None
    if problem := facts.driver_problem():
        return Verdict("error", f"the GPU was lost during the run: {problem}")
    if verdict.status != "pass":
        return None
    if problem := facts.ready.torch_problem:
        return Verdict("unavailable", f"torch cannot use this GPU, so nothing ran on it: {problem}")
    advice = "It may need a flag or a setting to choose CUDA."
    return Verdict("skipped", f"it never used the GPU.\n{advice}")


def _deprecations(done: Done) -> tuple[Deprecation, ...]:
    found = (Deprecation(*w[:3], w.message[:_LONGEST_WARNING]) for w in done.seen.deprecations)
    return tuple({warning.key: warning for warning in found}.values())


def _first_names(names: list[str]) -> tuple[str, ...]:
    more = [f"and {len(names) - _MOST_NAMES:,} more"] if names[_MOST_NAMES:] else []
    return *names[:_MOST_NAMES], *more


def _series(done: Done, case: Case) -> Series:
    """Return the printed numbers. A suite's losses are of many tests, and make no curve."""
    return {
        name: [(position, number) for position, number in points]
        for name, points in done.notes.series.items()
        if name in case.file.values or (done.seen.tests is None and name not in done.notes.values)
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
