"""The table of what is supported: as a picture, as a badge, and in a README."""

import json
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import pytest

from tests.report.samples import H100, cell, hostile_run, run_of, suite, suite_run, wide_run
from tests.report.test_formats import GITHUB
from torch_matrix import InputError, Results
from torch_matrix.model.result import Run, Training
from torch_matrix.project.own_output import is_report
from torch_matrix.report import render
from torch_matrix.report.summary import Summary
from torch_matrix.report.support.readme import END, START
from torch_matrix.report.support.table import support_table

DAY = "2026-03-01T10:00:00Z"


def grid(run):
    table = support_table(Summary(run))
    return [table.columns, *([label, *(e and e.text for e in row)] for label, row in table.rows)]


def by_python():
    cells = [
        cell("fail" if pair == ("2.10.0", "3.9") else "pass", pair[0], finished=DAY)
        for pair in product(("2.10.0", "2.9.0"), ("3.10", "3.9"))
    ]
    pythons = ["3.10.4", "3.9.1"] * 2
    cells = [replace(c, env=c.env + p, python=p) for c, p in zip(cells, pythons, strict=True)]
    return run_of(*cells[:3], commits=["1a2b3c4d5e6f"])


def test_torch_by_python():
    assert grid(by_python()) == [
        ["Python 3.9", "Python 3.10"],
        ["torch 2.9.0", None, "✓ pass"],
        ["torch 2.10.0", "✗ fail", "✓ pass"],
    ]
    notes = support_table(Summary(by_python())).notes
    assert notes == ["conv on CPU. Measured 2026-03-01 at commit 1a2b3c4."]


def test_a_pin_that_matrix_added_is_named():
    run = run_of(cell())
    run.environments = {
        n: replace(e, added_pins={"numpy<2": ""}) for n, e in run.environments.items()
    }
    assert support_table(Summary(run)).notes[1] == "torch 2.1.2 ran with numpy<2."


def test_torch_by_a_package():
    assert grid(suite_run()) == [
        ["numpy 1.26.4", "numpy 2.1.3"],
        ["torch 2.2.2", "✗ 1 test fails", "✗ 25 tests fail"],
        ["torch 2.6.0", "✗ 1 test fails", "✗ 1 test fails"],
    ]


def test_torch_by_gpu_with_predictions():
    builds = [{"torch": "1.7.1", "python": "3.8"}, {"torch": "2.1.2", "python": "3.11"}]
    cells = [cell(gpu=H100, **builds[1]), cell("unavailable", gpu=H100, **builds[0])]
    run = run_of(*cells, *(cell("not_run", gpu="V100", **build) for build in builds))
    assert grid(run) == [
        ["H100 80GB HBM3", "V100"],
        ["torch 1.7.1, Python 3.8", "not tested", "(can run)"],
        ["torch 2.1.2, Python 3.11", "✓ pass", "(can run)"],
    ]
    picture = render(run, "svg")
    assert picture.count('class="predicted"') == 2 and "predicted, not measured" in picture


def test_no_two_environments_share_an_entry():
    rows = grid(run_of(cell(env="plain"), cell("fail", env="tuned")))[1:]
    assert rows == [["torch 2.1.2, plain", "✓ pass"], ["torch 2.1.2, tuned", "✗ fail"]]
    assert len(grid(wide_run())) == 1 + len(wide_run().environments)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"cuda_on_cpu": True}, "CUDA on CPU"), ({"training": Training(5, True)}, "5 steps only")],
)
def test_a_pass_with_less_behind_it_says_so(fields, words):
    run = run_of(cell(**fields), cell(case="whole"))
    assert grid(run)[1] == ["torch 2.1.2", f"✓ pass, {words}"]
    assert json.loads(render(run, "badge"))["message"] == f"2.1.2 ({words})"


@pytest.mark.parametrize(
    ("cells", "message", "color"),
    [
        ([cell(torch="2.10.0+cpu"), cell(torch="2.9.0")], "2.9.0 | 2.10.0", "brightgreen"),
        (
            [cell(), cell(torch="2.6.0"), cell("crash", case="b")],
            "2.6.0 (failing: 2.1.2)",
            "yellow",
        ),
        ([cell(), cell("unavailable", "2.6.0")], "2.1.2 (not tested: 2.6.0)", "yellow"),
        ([cell(torch=f"2.{n}.0") for n in range(7)], "2.0.0 | 2.6.0 and 5 between", "brightgreen"),
        ([cell("fail", expectation="still_broken")], "failing", "red"),
        ([cell("not_run", gpu="V100")], "not tested", "lightgrey"),
        ([cell(), cell("error", case="b")], "partly tested", "lightgrey"),
    ],
)
def test_the_badge_names_only_releases_that_passed_everywhere(cells, message, color):
    badge = json.loads(render(run_of(*cells), "badge"))
    assert badge == {"schemaVersion": 1, "label": "torch", "message": message, "color": color}


@pytest.mark.parametrize("make", [hostile_run, Run])
def test_users_text_stays_text(make, tmp_path):
    tags = {e.tag.partition("}")[2] for e in ElementTree.fromstring(render(make(), "svg")).iter()}
    assert tags <= {"svg", "title", "style", "rect", "g", "text"}
    readme = tmp_path / "README.md"
    readme.write_text(f"{START}\n{END}\n")
    Results(make()).update(readme)
    page = GITHUB.render(readme.read_text())
    assert not any(tag in page for tag in ("<img", "<a ", "<code", "</script"))


@pytest.mark.parametrize(
    ("encoding", "newline", "head"),
    [
        ("utf-8", "\n", ""),
        ("utf-8", "\r\n", "\ufeff"),
        ("utf-16-le", "\r\n", "\ufeff"),
        ("cp1252", "\n", ""),
    ],
)
def test_update_changes_the_block_and_nothing_else(tmp_path, encoding, newline, head):
    before = f"{head}# Café  \n\n```\n{START}\n{END}\n```\n\n{START}\n".replace("\n", newline)
    after = f"{END}{newline}\tno last line break"
    real, link = tmp_path / "index.md", tmp_path / "README.md"
    real.write_bytes(f"{before}old{newline}{after}".encode(encoding))
    real.chmod(0o640)
    link.symlink_to(real)
    Results(by_python()).update(link)
    data = real.read_bytes()
    assert data.startswith(before.encode(encoding)) and data.endswith(after.encode(encoding))
    text = data.decode(encoding.replace("cp1252", "utf-8"), "replace")
    assert f"| torch 2.10.0 | **✗ fail** | ✓ pass |{newline}" in text and "old" not in text
    Results(by_python()).update(link)
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (
        data,
        0o640,
        True,
    )


@pytest.mark.parametrize("text", ["", START, f"{END}\n{START}", f"{START}\n{END}\n" * 2, None])
def test_a_file_without_exactly_one_block_is_left_alone(tmp_path, text):
    readme = tmp_path / "README.md"
    if text is not None:
        readme.write_text(text)
    with pytest.raises(InputError, match="Put these two lines"):
        Results(by_python()).update(readme)
    assert [file.read_text() for file in tmp_path.iterdir()] == ([] if text is None else [text])


@pytest.mark.parametrize(("name", "format"), [("a.svg", "svg"), ("a.json", "badge")])
def test_writing_them_into_the_project_makes_no_result_stale(tmp_path, name, format):
    (tmp_path / name).write_text(render(by_python(), format))
    assert is_report(tmp_path / name)


def test_a_test_that_is_skipped_everywhere_is_no_difference():
    runs = [{"never": "skipped", "some": said, "all": "pass"} for said in ("pass", "skipped")]
    run = run_of(suite(runs[0]), suite(runs[1], "2.6.0"))
    for text in (str(Results(run)), render(run, "md")):
        assert "never" not in text and "1 is skipped everywhere" in " ".join(text.split())
    assert [row.id for row in Summary(run).tests.uneven] == ["some"]
