import json
import math
import subprocess
import sys

import pytest

from tests.report.samples import H100, cell, run_of
from torch_matrix import load
from torch_matrix.errors import InputError
from torch_matrix.report.sources import read_source
from torch_matrix.store.folder import write_run


@pytest.fixture
def matrix(tmp_path):
    """Runs `matrix report` beside the run folders `laptop` and `server`."""
    write_run(
        tmp_path / "laptop",
        run_of(cell(params={"n": 1}), cell("not_run", gpu="H100", params={"n": 1})),
    )
    measured = cell("wrong", gpu=H100, params={"n": 1}, values={"error": math.inf})
    write_run(tmp_path / "server", run_of(measured))

    def run(*arguments):
        command = [sys.executable, "-m", "torch_matrix", "report", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_default_is_the_terminal_table_of_the_merge(matrix):
    done = matrix("laptop", "server")
    assert done.returncode == 0
    assert done.stdout.startswith(f"conv gives wrong numbers on {H100} only.")
    assert "predicted" not in done.stdout


def test_a_stored_report_stands_in_for_its_folders(matrix, tmp_path):
    assert matrix("laptop", "server", "--output", "out/all.json").stdout == ""
    again = matrix("out/all.json", "--format", "json").stdout
    assert again == (tmp_path / "out/all.json").read_text()
    assert "no change, in 1 cell" in matrix("server", "--against", "out/all.json").stdout


def test_the_exit_status_is_that_of_run_only_on_request(matrix):
    assert matrix("server", "--exit-code").returncode == 1
    assert matrix("server", "--exit-code", "--against", "server").returncode == 0


def test_a_readme_gets_the_picture(matrix, tmp_path):
    readme = tmp_path / "README.md"
    readme.write_text("<!-- matrix:start -->\n<!-- matrix:end -->\n")
    assert matrix("laptop", "-o", "docs/my table.svg", "--update", "README.md").stdout == ""
    assert "](docs/my%20table.svg)" in readme.read_text()
    assert "✓ pass" in (tmp_path / "docs/my table.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["."], "holds no results"),
        (["laptop/results.jsonl"], "not a JSON report"),
        (["laptop", "--format", "pdf"], "Choose from json"),
        (["laptop", "--output", "a.pdf"], "Add --format"),
        (["laptop", "--against", "server"], "nothing in common"),
        (["laptop", "--output", "a.md", "--update", "a.md"], "would replace all"),
        (["laptop", "--output", "server"], "is a folder"),
        (["laptop", "--output", "laptop/run.json/a.md"], "cannot write"),
    ],
)
def test_bad_input(matrix, arguments, cause):
    done = matrix(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "not a JSON report"),
        ({"format_version": 2, "cells": []}, "format version 2"),
        ({"format_version": 1, "cells": [{"env": 3}]}, "cells.0.env"),
    ],
)
def test_a_bad_stored_report(tmp_path, document, cause):
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        read_source(tmp_path / "a.json")


def test_a_stored_report_cannot_name_a_file_to_read(tmp_path):
    (tmp_path / "secret").write_text("secret")
    record = dict.fromkeys(["env", "torch", "backend", "gpu", "case"], "x")
    record |= {"params": {}, "status": "fail", "folder": str(tmp_path), "log": "secret"}
    (tmp_path / "a.json").write_text(json.dumps({"format_version": 1, "cells": [record]}))
    assert read_source(tmp_path / "a.json").cells[0].read_log() == ""


def test_dataframe(matrix, tmp_path):
    frame = load(tmp_path / "laptop", str(tmp_path / "server")).dataframe().set_index("gpu")
    assert frame["status"].to_dict() == {"cpu": "pass", H100: "wrong"}
    assert frame.loc[H100, ["param.n", "value.error", "measured"]].tolist() == [1, math.inf, True]


def test_the_terminal_and_the_page_do_without_pandas():
    modules = "torch_matrix.report.terminal, torch_matrix.report.html"
    code = f"import sys, {modules}; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
