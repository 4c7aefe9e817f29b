"""Turns a cell into the request that its agent gets."""

import json
import os
from collections.abc import Collection, Sequence

from torch_matrix.agent.probes.gpu import TIMED_VARIABLE
from torch_matrix.agent.protocol import Request
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import failed_tests
from torch_matrix.spec.arguments import filled
from torch_matrix.spec.commands import runs_pytest
from torch_matrix.trials.attempt import Attempt
from torch_matrix.trials.options import Options


def request_for(cell: Cell, options: Options) -> Request:
    """Return the request that runs a cell's command."""
    case, command = cell.case, list(cell.case.command)
    if case.file.fills_parameters:
        command = filled(command, cell.params)
    variables = {"MATRIX_PARAMS": json.dumps(cell.params)}
    if cell.is_timed:
        variables[TIMED_VARIABLE] = "1"
    keeps_files = options.artifacts is not None or bool(case.file.artifacts)
    request = Request(
        command=command,
        folder=str(case.folder),
        projects=[str(project.root) for project in case.projects],
        timeout=case.timeout,
        variables=variables,
        gpus=[],
        keep=[*case.file.artifacts, *(options.artifacts or ())] if keeps_files else None,
        helper=case.uses_helper,
        skip_tests=cell.skip_tests,
        patterns=case.file.values,
        steps=case.file.steps or 0,
        check_loss=case.file.check_loss,
        cuda_on_cpu=cell.cuda_on_cpu,
    )
    if cell.tracing is None:
        return request
    return request._replace(
        job=cell.tracing.job,
        timeout=cell.tracing.timeout,
        variables=variables | cell.tracing.variables,
        keep=None,
    )


def runs_tests(case: Case) -> bool:
    """Whether a case is known, before it runs, to be a test suite."""
    return _starts_test_runner(case.command) or case.outline.has_tests


def _starts_test_runner(command: Sequence[str]) -> bool:
    return runs_pytest(command) or list(command[:3]) == ["python", "-m", "unittest"]


def needs_test_runner(case: Case, attempt: Attempt) -> bool:
    """Whether a script passed only since it left its tests unrun, or kept quiet about them."""
    code = case.outline
    if case.script is None or attempt.status != "pass":
        return False
    if attempt.unrun_tests is None:  # It ran them. A command that the user gave ends as it ends.
        return not case.file.run and bool(failed_tests(attempt.tests))
    return code.has_tests or any(
        (is_sure or code.named_as_tests) and name not in code.used_names
        for name, is_sure in attempt.unrun_tests.items()
    )


def under_test_runner(request: Request, case: Case, packages: Collection[str]) -> Request | None:
    """Return the request that runs the script's tests; None if that takes a missing pytest."""
    _, script, *arguments = request.command
    if "pytest" in packages:
        command = ["python", "-m", "pytest", script, *arguments]
    elif case.outline.imports_runner and not case.outline.needs_pytest:
        folder, name = os.path.split(script)
        discover = ["discover", "-s", folder or ".", "-p", name]
        command = ["python", "-m", "unittest", *discover, *arguments]
    else:
        return None
    return request._replace(command=command)
