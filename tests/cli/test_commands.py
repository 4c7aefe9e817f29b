import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from torch_matrix.build.interpreter import current_python
from torch_matrix.settings import Settings

ROOT = Path(__file__).parents[2]


def test_bad_input_is_a_short_message_and_status_2(project):
    assert "matrix init" in project.call("run", status=2).stderr
    project.write("matrix.yaml", "matrix:\n  trch: 2.1\n")
    for command in ("run", "plan", "render"):
        done = project.call(command, status=2)
        assert done.stderr == "matrix: matrix.yaml:2: unknown key 'trch'\nDid you mean 'torch'?\n"


def test_init_writes_a_matrix_that_plans_and_never_overwrites(project):
    project.call("init", status=0)
    assert "2 to build" in project.call("plan", MATRIX_CACHE_DIR=str(project.folder / "c")).stdout
    assert not (project.folder / "reports").exists()
    project.write("matrix.yaml", "mine")
    project.call("init", status=2)
    assert (project.folder / "matrix.yaml").read_text() == "mine"


def test_the_matrix_that_ships_has_the_incidents_columns(project):
    plan = json.loads(project.call("plan", "-f", ROOT / "matrix.yaml", "--json", status=0).stdout)
    cuda = {env["name"]: env["cuda"] for env in plan["environments"]}
    assert {("10.1", "V100"), ("10.2", "sm_86")} <= {
        (cuda[cell["env"]], cell["gpu"]) for cell in plan["cells"]
    }
    assert len(cuda) == 11 and not plan["dropped"]


def test_json_is_all_of_standard_output(project, plain):
    project.case("a", "print('noise')", params={"shape": [[1, 2], [3]]})
    project.case(
        "b", "import os\nassert '3' in os.environ['MATRIX_PARAMS']", params={"s": [[3], {}]}
    )
    project.matrix(plain)
    done = project.call("run", "--gpu", "none", "--json", status=1)
    assert json.loads(done.stdout)["format_version"] == 1
    assert "[4/4]" in done.stderr and "\x1b" not in done.stderr
    for format in ("md", "csv", "junit", "html"):
        assert project.call("report", "reports", "--format", format, status=0).stdout


def test_help_and_check_import_nothing_heavy():
    code = """
import sys
from torch_matrix.cli.main import main
try: main()
except SystemExit: pass
assert not {"pandas", "pydantic", "docker", "jinja2", "rich", "torch"} & set(sys.modules)
"""
    for arguments in (["--help"], ["check", "--torch", "1.7.1", "--gpu", "V100"]):
        subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(("interrupt", "finalized"), [(False, ""), (True, "finalized")])
def test_only_an_interrupted_command_waits_for_finalizers(interrupt, finalized):
    code = f"""
import os, signal, sys, torch_matrix.cli.app, torch_matrix.cli.main
class Cycle:
    def __del__(self, write=os.write): write(1, b"finalized")
def app(**_):
    cycle = Cycle()
    cycle.own = cycle
    try:
        if {interrupt}: signal.raise_signal(signal.SIGTERM)
    finally: sys.exit(7)
torch_matrix.cli.app.app = app
torch_matrix.cli.main.main()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, finalized)


@pytest.mark.real
def test_doctor_says_how_to_mend_what_is_missing(project):
    done = project.call("doctor", "--json", DOCKER_HOST=f"unix://{project.folder}/none", status=0)
    findings = {finding["subject"]: finding for finding in json.loads(done.stdout)["findings"]}
    assert findings["package index"]["severity"] == "ok"
    assert "backend: local" in findings["Docker"]["remedy"]


def test_clean_removes_only_what_matrix_made(project, tmp_path):
    cache = tmp_path / "shared-cache"
    (cache / "uv").mkdir(parents=True)
    (cache / "uv/theirs").write_text("")
    for name in ("wheels", "uv"):
        (Settings(cache).cache(name) / "file").write_text("")
    variables = {"MATRIX_CACHE_DIR": str(cache), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert "Would remove" in project.call("clean", "--dry-run", **variables).stdout
    assert (cache / "wheels").exists()
    project.call("clean", status=0, **variables)
    assert not (cache / "wheels").exists() and (cache / "uv/theirs").exists()


@pytest.mark.real
def test_the_installed_wheel_works_from_another_folder(project, tmp_path, old_wheels):
    uv, venv = find_uv_bin(), tmp_path / "venv"
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "torch_matrix/report/report.schema.json" in names
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"torch_matrix"}
    assert not [name for name in names if "__pycache__" in name]
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", venv, wheel], check=True)

    def matrix(*arguments, stdin=""):
        variables = os.environ | project.variables
        command = [venv / "bin/matrix", *arguments]
        return subprocess.check_output(
            command, input=stdin, cwd=project.folder, env=variables, text=True
        )

    matrix("init")
    assert "still broken" in matrix("run", "--gpu", "none")
    assert "Dockerfile" in matrix("render")
    assert "*" in (project.folder / "reports/dockerfiles/.gitignore").read_text().split()
    matrix(
        "diagnose",
        "-",
        "--init",
        "next",
        stdin="torch 1.8.1+cu102, RTX 3080: no kernel image is available",
    )
    assert list((project.folder / "next/cases").glob("*/repro.py"))


def test_only_run_needs_cases(project, plain):
    project.matrix(plain)
    assert "plain  ready" in project.call("plan", status=0).stdout
    assert project.call("shell", "plain", "--", "echo", "hi", status=0).stdout == "hi\n"
    assert "there are no cases" in project.call("run", status=2).stderr


def test_the_command_that_repeats_a_cell_works_where_the_run_began(project, plain):
    project.write("my demo/cases/a.py", "1 / 0")
    project.write("my demo/matrix.yaml", {"include": plain})
    done = project.call("run", "-f", "my demo/matrix.yaml", status=1, COLUMNS="200")
    [command] = re.findall(r"\$ matrix (.*)", done.stdout)
    project.call(*shlex.split(command), status=1)


def test_a_folder_of_scripts_that_is_no_case_is_named(project, plain):
    project.write("cases/forgotten/repro.py", "1 / 0")
    project.write("cases/helpers/tools.py", "def tool(): pass")
    project.case("a", "import helpers.tools")
    project.matrix(plain)
    notes = json.loads(project.call("plan", "--gpu", "none", "--json").stdout)["notes"]
    assert [note.split()[0] for note in notes] == ["forgotten"]


def test_a_part_of_a_matrix_is_not_taken_for_the_whole(project, plain):
    project.case("a", "")
    project.case("b", "1 / 0")
    project.matrix(plain)
    for number, status in ((1, 0), (2, 1), (3, 3)):
        done = project.call("run", "--shard", f"{number}/3", "--out", number, status=status)
    assert "This shard has no cells" in done.stderr
    assert project.report("1", "3")["warnings"] == ["The cells of shard 2/3 are missing."]
    assert project.report("1", "2", "3")["warnings"] == []
    done = project.call("run", "--out", "2", "--case", "cases/a.py", status=0)
    assert "1 more in the table" in done.stdout


def test_matrixs_own_python_is_not_taken_for_the_users(tmp_path, monkeypatch):
    (tmp_path / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{tmp_path}")
    assert current_python() == str(tmp_path / "python3")


def test_check_refuses_two_cudas(project):
    arguments = "check", "--torch", "2.1.2+cu118", "--gpu", "T4", "--cuda"
    assert "not a CUDA 12.1 build" in project.call(*arguments, "12.1", status=2).stderr
    project.call(*arguments, "cu118", status=0)


def test_an_index_url_that_cannot_be_read_is_refused_unquoted(project, plain):
    project.matrix(plain)
    done = project.call("plan", status=2, PIP_INDEX_URL="http://bob:s3cr/et@127.0.0.1/simple")
    assert "percent-encode" in done.stderr and "s3cr" not in done.stderr
