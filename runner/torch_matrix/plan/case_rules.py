"""Decides whether a case applies to a cell, and whether it is expected to fail there."""

from collections.abc import Collection, Sequence

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torch_matrix.model.cell import Cell
from torch_matrix.model.result import (
    HINT,
    MEASURED,
    NEEDS_GPU,
    Expectation,
    Result,
    Test,
    failed_tests,
    show_scalar,
)
from torch_matrix.plan.exclude import globbed, gpu_is
from torch_matrix.spec.case_file import Condition, ExpectedFailure


def in_range(version: str, wanted: str) -> bool:
    """Return whether a version, or `cpu`, satisfies a specifier."""
    if "cpu" in (version, wanted):
        return version == wanted
    try:
        parsed = Version(Version(version).public)
    except InvalidVersion:
        return False
    # 1.7.0a0 comes before 1.7.0: it is in `<1.7` and not in `>=1.7`, whatever pip says.
    return all(
        parsed < Version(clause.version)
        if clause.operator == "<"
        else clause.contains(parsed, prereleases=True)
        for clause in SpecifierSet(wanted)
    )


def why_skipped(
    cell: Cell, gpus: int, torch: str, cuda: str, packages: Collection[str] | None = None
) -> str:
    """Return why the case is skipped, or "" if it applies or that is not known yet."""
    needs = cell.case.file.needs
    if needs.gpus > 1 and not cell.column.is_gpu:
        return f"needs {needs.gpus} GPUs"
    if needs.gpus and not cell.column.is_gpu and not cell.cuda_on_cpu:
        return NEEDS_GPU
    if needs.gpus > gpus and cell.column.is_gpu:
        return f"needs {needs.gpus} GPUs of one kind; there {'is' if gpus == 1 else 'are'} {gpus}"
    if cell.column.is_gpu and cuda == "cpu":
        return "this is a CPU build of torch"
    if needs.torch and torch and not in_range(torch, needs.torch):
        return f"needs torch {needs.torch}"
    if packages is not None:
        lacking = [name for name in needs.packages if canonicalize_name(name) not in packages]
        if lacking:
            return f"needs {', '.join(lacking)}; add it to `packages`"
    return ""


def advice_on_cuda(cell: Cell) -> str:
    """Return the line to add where a cell of the CPU column asked for CUDA, and was skipped."""
    if cell.cuda_on_cpu:
        return f"\n{HINT}--cuda-on-cpu cannot stand in for this."
    return f"\n{HINT}To run it on the CPU, give --cuda-on-cpu."


def expectation(expected: list[ExpectedFailure], result: Result) -> Expectation:
    applicable = [failure for failure in expected if _holds(failure.when, result)]
    if not applicable or result.status not in MEASURED:
        return ""
    if result.status == "pass":  # The failure may need a real GPU, or a later step.
        return "" if result.cuda_on_cpu or result.was_stopped else "fixed"
    if failed_tests(result.tests) and result.status in ("fail", "crash", "flaky"):
        return (
            "broken_otherwise" if failed_tests_not_expected(applicable, result) else "still_broken"
        )
    same = any(
        not failure.test
        and failure.status in (None, result.status)
        and (failure.signature in result.message or failure.signature in result.signature)
        for failure in applicable
    )
    return "still_broken" if same else "broken_otherwise"


def failed_tests_not_expected(expected: list[ExpectedFailure], result: Result) -> list[Test]:
    """Return the failed tests that no item of `expect` covers, so that a known one hides none."""
    known = [failure for failure in expected if _holds(failure.when, result)]
    return [t for t in failed_tests(result.tests) if not any(_covers(f, t) for f in known)]


def is_test_named(test_id: str, patterns: Sequence[str]) -> bool:
    """Return whether a glob matches a test's id, or a part of it: a file, a class or a name."""
    names = {test_id, test_id.partition("[")[0]}
    for name in list(names):
        parts = name.split("::") if "::" in name else name.split(".")
        joint = "::" if "::" in name else "."
        for cut in range(1, len(parts)):
            names |= {joint.join(parts[:cut]), joint.join(parts[cut:])}
    return any(globbed(name, patterns) for name in names)


def _covers(failure: ExpectedFailure, test: Test) -> bool:
    return (
        failure.status in (None, test["status"])
        and (not failure.test or is_test_named(test["id"], failure.test))
        and failure.signature in f"{test['id']}: {test['message']}"
    )


def _holds(when: Condition, result: Result) -> bool:
    matches = [
        *(
            [in_range(getattr(result, axis), wanted) for wanted in getattr(when, axis)]
            for axis in ("torch", "cuda", "cudnn", "python", "arch")
        ),
        [(result.gpu == "cpu") == (device == "cpu") for device in when.device],
        [gpu_is(wanted, result.gpu, result.arch) for wanted in when.gpu],
        [result.backend == backend for backend in when.backend],
        *(
            [show_scalar(result.params.get(name)) == show_scalar(value) for value in values]
            for name, values in when.params.items()
        ),
    ]
    return all(any(match) for match in matches if match)
