"""Deprecation warnings are collected once for each of the user's lines, and change nothing."""

import copy
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.agent.probes.deprecations import Filters

RUN = ("run", "--gpu", "none", "--repeat", 1)
SCRIPT = """\
import multiprocessing, warnings
import torch
def old(): warnings.warn("old() goes", DeprecationWarning, stacklevel=2)
def child(): torch.nn.functional.sigmoid(torch.ones(1))
if __name__ == "__main__":
    print(warnings.filters)
    for size in 1, 2, 2: warnings.warn(f"size {size} is <b>deprecated</b>")
    warnings.warn("the data is small")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.ones(2)[torch.ones(2, dtype=torch.uint8)]
        for _ in "ab":
            process = multiprocessing.Process(target=child)
            process.start()
            process.join()
"""
SUITE = """\
import warnings, pytest
def test_shown(): warnings.warn("a goes", DeprecationWarning)
@pytest.mark.filterwarnings("error")
def test_raised(): warnings.warn("b goes", FutureWarning)
"""


def places(cell):
    return [(one["file"], one["line"], one["category"]) for one in cell["deprecations"]]


@pytest.mark.real
def test_from_every_process_and_whatever_the_filters(project, torch_python):
    project.write("app.py", SCRIPT)
    commands = {"plain": ["app.py"], "strict": ["-W", "error::UserWarning", "app.py"]}
    cases = [{"name": name, "run": ["python", *words]} for name, words in commands.items()]
    project.matrix({"interpreter": str(torch_python("1.7.1"))}, cases=cases)
    assert "lists 3 deprecation warnings" in project.call(*RUN, status=1).stdout
    report = project.report()
    plain, strict = (project.by_case()[name] for name in commands)
    assert places(plain) == [("app.py", line, "UserWarning") for line in (4, 7, 11)]
    assert (plain["status"], strict["status"]) == ("pass", "fail")
    assert places(strict) == [("app.py", 7, "UserWarning")]
    assert [len(one["cells"]) for one in report["deprecations"]] == [1, 2, 1]
    page = (project.folder / "reports/report.html").read_text()
    assert "app.py:7</button> size 1 is &lt;b&gt;deprecated" in page

    own = [torch_python("1.7.1"), "-u", "-W", "error::UserWarning", "app.py"]
    alone = subprocess.run(own, cwd=project.folder, capture_output=True, text=True)
    assert sorted(project.log("strict").splitlines()) == sorted(
        (alone.stdout + alone.stderr).splitlines()
    )


def test_pytest_reports_and_ends_as_it_would(project):
    project.write("test_old.py", SUITE)
    project.matrix({"interpreter": sys.executable})
    project.call(*RUN, "--", "python", "-m", "pytest", "-p", "no:cacheprovider", status=1)
    (cell,) = project.cells()
    assert places(cell) == [
        ("test_old.py", 2, "DeprecationWarning"),
        ("test_old.py", 4, "FutureWarning"),
    ]
    assert "1 failed, 1 passed, 1 warning" in project.log(cell["case"])


USES = [
    lambda f: f.insert(0, 7),
    lambda f: f.append(8),
    lambda f: f.__iadd__([9]),
    lambda f: f and f.pop(0),
    lambda f: 7 in f and f.remove(7),
    lambda f: f.__setitem__(slice(None), f[::-1]),
    lambda f: f.__delitem__(slice(1)),
    lambda f: (len(f), repr(f), [0] + f + [1], f[:], f[-1:], copy.deepcopy(f), f and f[0]),  # noqa: RUF005
    lambda f: pickle.dumps([*pickle.loads(pickle.dumps(f))]),
]


@given(st.lists(st.sampled_from(USES), max_size=12))
def test_the_filters_look_untouched(uses):
    plain, watched = [1, 2], Filters([1, 2])
    for use in uses:
        assert (use(plain) or None) == (use(watched) or None)
        assert plain == watched and list.__getitem__(watched, 0) is Filters._OURS
