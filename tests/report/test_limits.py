"""A pass under `--steps` or `--cuda-on-cpu` says so in every format."""

import json
from dataclasses import replace

import jsonschema
import pytest

from tests.report.samples import H100, cell, run_of
from torch_matrix import load
from torch_matrix.model.result import Deprecation, Training
from torch_matrix.report.document import SCHEMA
from torch_matrix.search.timer import Turns
from torch_matrix.store.folder import write_run

STOPPED = Training(20, True, 0.002, (1.0, None))


@pytest.fixture
def results(tmp_path):
    def of(*cells):
        write_run(tmp_path, run_of(*cells))
        return load(tmp_path)

    return of


@pytest.mark.parametrize(
    ("format", "words"),
    [
        ("md", ["pass, CUDA on CPU, 20 steps only", "says nothing about a GPU"]),
        ("html", ['"CUDA on CPU, 20 steps only"', "says nothing about a GPU"]),
        ("csv", ["steps,stopped,cuda_on_cpu", "20,true,true"]),
        ("junit", ["conv on cpu with --cuda-on-cpu", 'name="stopped_after_steps" value="20"']),
    ],
)
def test_the_marks(results, format, words):
    marked = results(cell(training=STOPPED, cuda_on_cpu=True)).report(format)
    plain = results(cell(training=Training(20))).report(format)
    assert all(text in marked for text in words) and words[-1] not in plain


def test_the_terminal_and_json(results, tmp_path, capsys):
    warning = Deprecation("app.py", 7, "FutureWarning", "it goes")
    marked = results(cell(training=STOPPED, cuda_on_cpu=True, deprecations=(warning,)))
    marked.show()
    assert "pass, CUDA on CPU, 20 steps only" in capsys.readouterr().out
    (tmp_path / "report.json").write_text(marked.report("json"))
    jsonschema.validate(json.loads(marked.report("json")), json.loads(SCHEMA.read_text()))
    for (read,) in (marked.cells, load(tmp_path / "report.json").cells):
        assert (read.training, read.cuda_on_cpu, read.deprecations) == (STOPPED, True, (warning,))


def test_a_skip_suggests_the_flag_unless_a_gpu_ran_the_case(results):
    skipped = cell("skipped", message="needs a GPU")
    assert "give --cuda-on-cpu" in results(skipped).report("md")
    assert "cuda-on-cpu" not in results(skipped, cell(gpu=H100)).report("md")


def test_time_is_that_of_a_step(results):
    """The side that starts more quickly has the slower steps."""
    sides = [
        [
            cell(torch=torch, seconds=whole, training=Training(20, True, step * (1 + n / 100)))
            for n in range(5)
        ]
        for torch, whole, step in (("1.7.1", 1.0, 0.004), ("2.6.0", 9.0, 0.002))
    ]
    turns = Turns(sides)
    assert turns.are_settled() and turns.difference().value == pytest.approx(0.5)
    timed = results(*(replace(own[0], timing=turns.timing(n)) for n, own in enumerate(sides)))
    text = timed.report("md")
    assert "| One step |" in text and "4.08 ms, 2.00 times" in text
    assert "The fastest is torch2.6.0-docker" in text
    first, _ = json.loads(timed.report("json"))["times"]
    assert (first["seconds"], first["per_step"]) == (pytest.approx(0.00204), True)
