"""A bisect tries the releases that are already here first."""

import math
import sys
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

import torch_matrix
from torch_matrix.search.bisection import bisect

PYTHON = "{}.{}".format(*sys.version_info)


def search(count, first_bad, cheap):
    oracle = SimpleNamespace(judge=lambda n: n < first_bad, tells_apart=lambda *_: True)
    found = bisect([str(n) for n in range(count)], int, oracle, cheap=set(map(str, cheap)))
    assert found.boundary.bad == str(first_bad)
    return set(map(int, found.tried[1:-1]))


@given(st.data(), st.integers(2, 70))
def test_that_adds_two_steps_at_most(data, count):
    first_bad = data.draw(st.integers(1, count - 1))
    cheap = data.draw(st.sets(st.integers(0, count - 1)))
    assert len(search(count, first_bad, cheap)) <= math.ceil(math.log2(count - 1)) + 2


def test_it_spares_downloads():
    assert search(33, 11, cheap=[]) == {16, 8, 12, 10, 11}
    assert search(33, 11, cheap=[3, 9, 13, 27]) - {3, 9, 13, 27} == {10, 11}


def test_a_release_counts_as_here_if_its_wheel_is(index):
    for version in ("2.2.0", "2.2.1", "2.2.2", "2.3.0", "2.3.1"):
        weight = {"torch/weight": bytes(1_100_000)}
        index.add("torch", version, "class version: cuda = '12.1'", files=weight)
    index.add("other", "1.0")
    where = {"python": PYTHON, "backend": "local", "gpu": "none", "repeat": 1}
    torch_matrix.run(torch="2.3.0", with_=["other"], command="python -V", **where)
    command = ["python", "-c", "import torch; assert torch.__version__ < '2.3.1'"]
    found = torch_matrix.bisect(command=command, good="2.2.0", bad="2.3.1", **where)
    assert "2.3.1" in str(found) and "2.2.2" not in str(found)
