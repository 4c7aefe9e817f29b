"""Findings point to `matrix trace` where one call may be to blame."""

import pytest

from tests.report.samples import cell, run_of
from torch_matrix.report.summary import Summary

IMPORT = "ModuleNotFoundError: No module named 'six'"


@pytest.mark.parametrize(
    ("cells", "command"),
    [
        (
            [cell(torch="1.7.1"), cell("fail")],
            "matrix trace torch1.7.1-docker torch2.1.2-docker --case conv",
        ),
        ([cell("wrong")], "matrix trace torch2.1.2-docker --case conv"),
        (
            [cell(), cell("crash", gpu="V100")],
            "matrix trace torch2.1.2-docker --case conv --gpu V100",
        ),
        ([cell(torch="1.7.1"), cell("fail", signature=IMPORT, message=IMPORT)], ""),
        ([cell("timeout")], ""),
    ],
)
def test_the_command_under_a_finding(cells, command):
    summary = Summary(run_of(*cells))
    assert [summary.call_command(finding) for finding in summary.findings] == [command]
