"""A second run does only what is new, and a run folder is never harmed."""

import json
import venv

import pytest

from tests.support.project import wait_until

RUN = ("run", "--gpu", "none", "--reuse")


def newly_run(project, *arguments, **variables):
    before = len(project.stored())
    project.call(*RUN, *arguments, **variables)
    return sorted(f"{cell['env']}:{cell['case']}" for cell in project.stored()[before:])


def test_only_what_changed_runs_again(project, plain):
    project.case("a", "", params={"n": [1]})
    project.case("b", "")
    project.matrix(plain)
    assert newly_run(project) == ["plain:a", "plain:b"]
    assert newly_run(project) == []
    project.case("a", "", params={"n": [1, 2]})
    assert newly_run(project) == ["plain:a", "plain:a", "plain:b"]
    project.matrix(plain, plain | {"name": "other", "env": {"X": "1"}})
    assert newly_run(project, "--case", "b") == ["other:b"]
    project.call(*RUN[:-1], "--env", "pl*", "--case", "a[n=2]", "--rerun")
    assert [cell["params"] for cell in project.stored()[-2:]] == [{}, {"n": 2}]
    assert newly_run(project, "--env", "plain", "--case", "b", OMP_NUM_THREADS="3") == ["plain:b"]
    assert len(project.cells()) == 4


def test_a_report_written_into_the_project_runs_nothing_again(project, plain):
    project.case("a", "")
    project.matrix(plain, project=".")
    project.call(*RUN, status=0)
    for suffix in ("json", "md", "html", "csv", "xml"):
        project.call("report", "reports", "-o", f"table.{suffix}", status=0)
    assert "0 run, 1 reused" in project.call(*RUN, status=0).stdout
    project.write("settings.json", '{"format_version": 1}')
    assert "1 run, 0 reused" in project.call(*RUN, status=0).stdout


def test_the_plan_knows_what_a_run_would_reuse(project, plain):
    project.case("a", "", params={"n": [1, 2, 3]})
    project.matrix(plain)
    project.call("plan", status=0)
    assert not (project.folder / "reports").exists()
    project.call(*RUN, "--case", "a[n=1]", "--case", "a[n=2]", status=0)
    assert "3 cells: 3 to run." in project.call("plan", "--gpu", "none").stdout
    assert "3 cells: 2 stored, 1 to run." in project.call("plan", "--reuse", "--gpu", "none").stdout
    assert (
        "3 cells: 3 to run."
        in project.call("plan", "--reuse", "--gpu", "none", "--out", "new").stdout
    )
    assert len(project.stored()) == 2


@pytest.mark.parametrize("way", ["pth", "hook"])
def test_editing_an_editable_package_runs_its_cases_again(project, tmp_path, way):
    venv.create(tmp_path / "venv")
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    module = tmp_path / "my lib/src/mylib/deep/a.py"
    module.parent.mkdir(parents=True)
    for path in (module, module.parent.with_name("__init__.py")):
        path.write_text("")
    if way == "pth":
        (site / "mylib.pth").write_text(str(tmp_path / "my lib/src"))
    else:
        origin = {"url": (tmp_path / "my lib").as_uri(), "dir_info": {"editable": True}}
        (site / "mylib-1.dist-info").mkdir()
        (site / "mylib-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    project.case("a", "")
    project.matrix({"name": "mine", "interpreter": str(tmp_path / "venv")})
    assert (newly_run(project), newly_run(project)) == (["mine:a"], [])
    module.write_text("edited = True")
    assert newly_run(project) == ["mine:a"]


def test_the_report_shows_the_current_matrix(project, plain):
    project.case("a", "")
    gone = project.case("b", "1 / 0")
    project.matrix(plain, gpus="V100")
    project.call(*RUN, status=1)
    gone.unlink()
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert [(cell["case"], cell["gpu"]) for cell in project.cells()] == [("a", "cpu")]
    project.case("a", "1 / 0")
    project.call(*RUN, status=1)
    project.case("a", "")
    project.call(*RUN, status=0)
    assert [cell["status"] for cell in project.cells()] == ["pass"]


def test_a_results_file_that_was_cut_short(project, plain):
    project.case("a", "", params={"n": [1, 2, 3]})
    project.matrix(plain)
    project.call(*RUN, status=0)
    path = project.folder / "reports/results.jsonl"
    path.write_bytes(path.read_bytes()[:-40])
    (project.folder / "reports/run.json").write_text("{")
    assert len(project.cells()) == 2
    done = project.call(*RUN, status=0)
    assert "cut short" in done.stderr and "1 run, 2 reused" in done.stdout
    assert len(project.cells()) == 3


def test_a_folder_of_a_later_release_is_left_alone(project, plain):
    project.case("a", "")
    project.matrix(plain)
    path = project.write("reports/results.jsonl", '{"format_version": 99}\n')
    assert "Upgrade matrix" in project.call(*RUN, status=2).stderr
    assert path.read_text() == '{"format_version": 99}\n'


@pytest.mark.parametrize("name", ["results.jsonl", "run.json", "report.html"])
def test_a_users_own_file_is_never_replaced(project, plain, name):
    project.case("a", "")
    project.matrix(plain)
    path = project.write(f"reports/{name}", '{"loss": 0.3}\n')
    assert "not written by matrix" in project.call(*RUN, status=2).stderr
    assert list(path.parent.iterdir()) == [path] and path.read_text() == '{"loss": 0.3}\n'


def test_a_folder_that_keeps_only_its_page_is_still_ours(project, plain):
    project.case("a", "")
    project.matrix(plain)
    project.call(*RUN, status=0)
    for name in ("results.jsonl", "run.json"):
        (project.folder / "reports" / name).unlink()
    assert newly_run(project) == ["plain:a"]


def test_two_runs_in_one_folder(project, plain):
    project.case("a", "import time; time.sleep(60)")
    project.matrix(plain)
    first = project.start(*RUN)
    wait_until((project.folder / "reports/run.json").exists)
    assert "another run is using" in project.call(*RUN, status=3).stderr
    first.terminate()
    first.communicate()


def test_excluded_and_reordered_cells(project, plain):
    project.case("a", "", params={"x": [3, "3"], "y": [1]})
    project.case("b", "")
    project.matrix(plain)
    project.call(*RUN, status=0)
    assert len(project.cells()) == 3
    project.case("a", "", params={"y": [1], "x": [3, "3"]})
    project.matrix(plain, exclude={"case": "b"})
    project.call(*RUN, status=0)
    assert [cell["case"] for cell in project.cells()] == ["a", "a"]
