"""What must work wherever a cell runs: files sent back, searches, and the verbose log."""

import json
import os

import pytest

from tests.machines.helpers import SMALL
from tests.support import servers
from tests.support.index import Index
from tests.support.packages import write_package
from torch_matrix.agent.protocol import MOST_KEPT_BYTES

real = pytest.mark.real
WRITES = f"""
import os
os.makedirs("out/deep")
open("out/deep/weights.bin", "wb").write(bytes(range(256)))
open("out/large.bin", "wb").truncate({MOST_KEPT_BYTES + 1})
open("other.txt", "w").write(os.environ["API_TOKEN"])
open("dropped.bin", "wb").truncate({MOST_KEPT_BYTES + 1})
os.makedirs(".pytest_cache")
open(".pytest_cache/lastfailed", "w").close()
raise SystemExit("it fails, and its files are kept all the same")
"""


@pytest.fixture(
    params=["local", *(pytest.param(name, marks=real) for name in ("ssh", "apptainer", "slurm"))]
)
def site(request):
    """A project, the keys of an environment that runs there, and the keys for the whole file."""
    fixture = request.getfixturevalue
    if request.param == "local":
        return fixture("project"), fixture("plain"), {}
    if request.param == "ssh":
        server = fixture("sshd")(fixture("engines")[0])
        return fixture("project"), {"image": SMALL}, {"hosts": [server.url]}
    project = fixture("user_project")
    if request.param == "apptainer":
        servers.require("apptainer")
        return project, {"image": str(fixture("small_root"))}, {}
    fixture("slurm")
    return project, {"interpreter": str(project.python)}, {"slurm": {}}


def test_what_a_cell_writes_is_kept_or_named_as_dropped(site):
    project, env, keys = site
    project.matrix(env | {"env": {"API_TOKEN": "made-up-0123456789"}}, **keys)
    project.case("writes", WRITES, description="writes")
    done = project.call("run", "--gpu", "none", "--repeat", 1, "--artifacts", "out/l*", status=1)
    stored = project.stored()[-1]
    kept = {
        path.split("/", 2)[2]: project.folder / "reports" / path for path in stored["artifacts"]
    }
    assert set(kept) == {"out/deep/weights.bin", "out/large.bin", "other.txt"}
    assert kept["out/deep/weights.bin"].read_bytes() == bytes(range(256))
    assert kept["out/large.bin"].stat().st_size == MOST_KEPT_BYTES + 1
    assert kept["other.txt"].read_text() == "***"
    assert stored["dropped_files"] == ["dropped.bin"]
    assert f"reports/artifacts/{stored['key']}" in done.stdout and "dropped.bin" in done.stdout
    assert not (project.folder / "cases/writes/out").exists()


def test_large_data_is_seen_or_the_cell_is_unavailable(site):
    project, env, keys = site
    project.matrix(env, **keys)
    project.write("data/deploy.pem", "-----BEGIN RSA PRIVATE KEY-----\nMIIBOgIBAAJBAKj34GkxFhD90")
    os.truncate(project.write("data/huge.bin", "1"), 5 << 30)
    project.case("reads", "import glob\nfor name in glob.glob('../data/*.bin'): open(name).read(1)")
    project.case("secret", "assert 'BEGIN' in open('../data/deploy.pem').read()")
    project.call("run", "--gpu", "none")
    statuses = [cell["status"] for cell in project.cells()]
    data = "unavailable" if "hosts" in keys else "pass"
    assert statuses == [data, "unavailable" if "image" in env else "pass"], project.cells()


def test_artifacts_outside_the_folder_are_refused(project, plain):
    project.matrix(plain)
    project.case("writes", "pass", artifacts="../*")
    assert "case.yaml:1: " in project.call("run", status=2).stderr


def test_the_project_is_built_and_installed_there(site):
    project, env, keys = site
    write_package(project, top="src/")
    project.matrix(env, install=".", **keys)
    project.case("uses", "import pkg.core, subprocess; subprocess.check_call('pkg-tool')")
    project.call("run", "--gpu", "none", status=0, UV_OFFLINE="1")
    assert "the tool ran" in project.log("uses")


def test_diff_runs_its_trials_there(site):
    project, env, keys = site
    project.matrix(env | {"name": "a"}, env | {"name": "b", "env": {"MODE": "1"}}, **keys)
    project.case(
        "mode",
        f"""
        import os
        assert ("SLURM_JOB_ID" in os.environ) == {"slurm" in keys}
        assert "MODE" not in os.environ
        """,
    )
    done = project.call("diff", "a", "b", "--repeat", 3, "--json", "--verbose", status=0)
    assert json.loads(done.stdout)["causes"] == ["MODE"]
    if "hosts" in keys:
        assert "$ ssh " in done.stderr and "/containers/create: 201" in done.stderr
    if "slurm" in keys:
        assert "$ sbatch " in done.stderr


@real
def test_bisect_runs_its_trials_in_slurm_jobs(project, slurm, tmp_path):
    project.variables |= slurm.variables | {"MATRIX_CACHE_DIR": str(tmp_path / "cache")}
    index = Index()
    for release in ("2.1.1", "2.1.2"):
        index.add_torch(release, "12.1")
    project.matrix({"torch": "2.1.1"}, slurm={})
    project.case(
        "late",
        """
        import os, torch
        assert "SLURM_JOB_ID" in os.environ and torch.__version__ == "2.1.1"
        """,
    )
    ends = "--good", "2.1.1", "--bad", "2.1.2", "--python", "3.11"
    done = project.call("bisect", "late", *ends, "--json", UV_DEFAULT_INDEX=index.url)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["good"], found["bad"], found["confirmed"]) == ("2.1.1", "2.1.2", True)
