"""A failing cell leads to its log, and a cell that could not run says why."""

import pytest

from tests.report.samples import cell, run_of
from tests.report.test_formats import terminal
from torch_matrix.cli.progress import Lines
from torch_matrix.report import render


def progress_line(result, capsys):
    Lines().finished(result)
    return capsys.readouterr().err


def test_a_failing_cell_names_its_log(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = {"folder": tmp_path / "reports", "log": f"logs/{'a' * 90}.log"}
    path = f"reports/{log['log']}"
    assert progress_line(cell("fail", **log), capsys).endswith(f"boom (log: {path})\n")
    assert "log" not in progress_line(cell("pass", **log), capsys)
    assert f"  Log: {path}\n" in terminal(run_of(cell("fail", **log)))
    assert "Log:" not in terminal(run_of(cell("fail")))


@pytest.mark.parametrize("packages", [40, 4000])
def test_a_build_error_keeps_its_reason(packages, capsys):
    message = f"could not install {'some-package ' * packages}: unsatisfiable\nDrop a pin."
    result = cell("unavailable", message=message)
    texts = [render(run_of(result), format) for format in ("md", "junit")]
    texts.append(render(run_of(result), "html").partition("<script")[0])
    for text in (*texts, terminal(run_of(result)), progress_line(result, capsys)):
        assert "could not install" in text and "unsatisfiable" in text
        assert text.count("some-package") < 150
