"""What a reader should know about cells that are no failure of a case."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch_matrix.analysis.curves import never_printed
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.wording import some
from torch_matrix.model.result import MEASURED, NEEDS_GPU, RETRIED, Result, Retry, Run
from torch_matrix.report.marks import whole_reason
from torch_matrix.util.text import counted, one_line


@dataclass(frozen=True)
class Remark:
    """Points out some cells, with one of them to look at."""

    sentence: str
    detail: str
    example: Result


def troubles(cells: list[Result]) -> Iterator[Remark]:
    """List expected failures that are gone, cells that could not run, and missing numbers."""
    fixed = (cell for cell in cells if cell.expectation == "fixed")
    for case, own in grouped(fixed, lambda cell: cell.case).items():
        sentence = f"{case} is fixed in {_environments(own)}: it was expected to fail, and passes."
        yield Remark(sentence, "", own[0])
    troubled = (cell for cell in cells if cell.status in RETRIED)
    for (status, message), own in grouped(troubled, lambda c: (c.status, c.message)).items():
        what = "Unavailable" if status == "unavailable" else "Not run, as matrix had an error"
        sentence = f"{what}: {_environments(own)} ({counted(len(own), 'cell')})."
        yield Remark(sentence, whole_reason(message), own[0])
    for (case, name), own in never_printed(cells).items():
        detail = "No line has a number where its pattern under `values` looks for one."
        yield Remark(f"{case} never printed {name} in {_environments(own)}.", detail, own[0])


def caveats(run: Run) -> list[list[Remark]]:
    """List what the table's signs leave unsaid, kind by kind, so that no kind hides another."""
    kinds = (
        _added_pins(run),
        _skipped_on_gpus(run),
        _retried_tests(run),
        _retries(run),
        _stopped(run),
        _cuda_on_cpu(run),
        _skipped_for_cuda(run),
    )
    return [own for own in map(list, kinds) if own]


def pins_of(run: Run, env: str) -> dict[str, str]:
    """Return the requirements that matrix added to an environment, each with its reason."""
    return run.environments[env].added_pins if env in run.environments else {}


def say_retry(retry: Retry) -> str:
    return f"{retry.status} ({retry.cause}): {one_line(retry.message)}".removesuffix(": ")


def _added_pins(run: Run) -> Iterator[Remark]:
    ran = {cell.env: cell for cell in run.cells if cell.status in MEASURED}
    ran |= {cell.env: cell for cell in run.cells if cell.status == "pass"}
    pins = ((pin, why, cell) for env, cell in ran.items() for pin, why in pins_of(run, env).items())
    for pin, own in grouped(pins, lambda row: row[0]).items():
        where = _environments(cell for *_, cell in own)
        sentence = f"matrix added {pin} to {where}. The project's users do not get this pin."
        yield Remark(sentence, own[0][1], own[0][2])


def _skipped_on_gpus(run: Run) -> Iterator[Remark]:
    skipped = (cell for cell in run.cells if cell.status == "skipped" and cell.gpu != "cpu")
    for (gpu, message), own in grouped(skipped, lambda cell: (cell.gpu, cell.message)).items():
        sentence = f"Skipped on {gpu}: {_places(own)} ({counted(len(own), 'cell')})."
        yield Remark(sentence, whole_reason(message), own[0])


def _stopped(run: Run) -> Iterator[Remark]:
    stopped = [cell for cell in run.cells if cell.status == "pass" and cell.was_stopped]
    for own in grouped(stopped, lambda cell: cell.case).values():
        steps = counted(min(cell.training.steps for cell in own if cell.training), "step")
        sentence = f"Stopped after {steps}: {_places(own)}. The rest of the command did not run."
        yield Remark(sentence, "", own[0])


def _cuda_on_cpu(run: Run) -> Iterator[Remark]:
    if own := [cell for cell in run.cells if cell.cuda_on_cpu and cell.status in MEASURED]:
        sentence = f"With --cuda-on-cpu: {_places(own)}. That says nothing about a GPU."
        yield Remark(sentence, "", own[0])


def _skipped_for_cuda(run: Run) -> Iterator[Remark]:
    """A case that declares its need is left in peace, where it did run on a GPU."""
    on_gpu = {cell.case for cell in run.cells if cell.gpu != "cpu" and cell.status in MEASURED}
    skipped = [
        cell
        for cell in run.cells
        if cell.status == "skipped" and cell.message.startswith(NEEDS_GPU)
        if cell.message != NEEDS_GPU or cell.case not in on_gpu
    ]
    for has_tried, own in grouped(skipped, lambda cell: cell.cuda_on_cpu).items():
        sentence = f"Skipped on the CPU, for want of a GPU: {_places(own)}."
        advice = "To run it on the CPU, give --cuda-on-cpu."
        yield Remark(sentence, whole_reason(own[0].message) if has_tried else advice, own[0])


def _retried_tests(run: Run) -> Iterator[Remark]:
    tests = ((test, cell) for cell in run.cells for test in cell.tests if "retried" in test)
    for name, own in grouped(tests, lambda pair: pair[0]["id"]).items():
        where = _environments(cell for _, cell in own)
        sentence = f"{name} passed only when the command tried it again, in {where}."
        yield Remark(sentence, one_line(own[0][0]["retried"]), own[0][1])


def _retries(run: Run) -> Iterator[Remark]:
    retries = ((retry, cell) for cell in run.cells for retry in cell.retries)
    for own in grouped(retries, lambda pair: pair[0].cause).values():
        where = _places([cell for _, cell in own])
        sentence = f"{counted(len(own), 'attempt')} did not count: {where}."
        yield Remark(sentence, say_retry(own[0][0]), own[0][1])


def _places(cells: list[Result]) -> str:
    cases = list(dict.fromkeys(cell.case for cell in cells))
    return f"{some(cases, 2)} in {_environments(cells)}"


def _environments(cells: Iterable[Result]) -> str:
    return some(list(dict.fromkeys(cell.env for cell in cells)), 2)
