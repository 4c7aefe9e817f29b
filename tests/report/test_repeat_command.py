import shlex

import pytest

from tests.report.samples import cell, run_of
from tests.report.test_formats import terminal
from torch_matrix.plan.exclude import globbed
from torch_matrix.report import render
from torch_matrix.report.commands import repeat_command
from torch_matrix.util.text import one_line


def test_a_repeated_cell_is_repeated_as_often():
    run = run_of(
        cell("flaky", attempts=("pass", "fail", "pass")), cell(case="b", attempts=("pass",))
    )
    for text in (terminal(run), *(render(run, format) for format in ("md", "json", "junit"))):
        assert "--repeat 3" in text
    assert repeat_command(run, run.cells[1]).endswith("--rerun")


VALUES = ["*", "a*", "abc", "[1, 2]", "a\nb", "two  spaces", "it's", ""]


@pytest.mark.parametrize("value", VALUES)
def test_a_parameter_is_no_glob(value):
    run = run_of(*(cell(params={"p": other}) for other in VALUES))
    words = shlex.split(one_line(repeat_command(run, run.cells[VALUES.index(value)])))
    pattern = words[words.index("--case") + 1]
    assert [c.params["p"] for c in run.cells if globbed(c.label, [pattern])] == [value]
