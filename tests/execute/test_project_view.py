"""A cell sees the project as it lies on disk, and what it writes stays with it."""

import os
import subprocess
import sys
import venv

import pytest

from torch_matrix.project import listing
from torch_matrix.project.project import SECRET, Project

RUN = ("run", "--gpu", "none")
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIBOgIBAAJBAKj34GkxFhD90vcNLYLInFEX6Ppy1tPf9Cnz\n"
#: What starts the runner, so that the kernel gives its cells less and less.
MACHINES = {
    "root": [],
    "user namespaces": ["unshare", "--map-user=1000", "--map-group=1000"],
    "no namespaces": [
        *("unshare", "-r", "sh", "-c"),
        'echo 1 >/proc/sys/user/max_user_namespaces; exec unshare --map-user=1000 "$@"',
        "sh",
    ],
}


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.truncate(size)


def state(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "reports" not in p.parts)
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def git(folder, *arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def use_machine(project, name):
    if sys.platform != "linux" or subprocess.run([*MACHINES[name], "true"]).returncode:
        pytest.skip("needs user namespaces")
    project.launcher = MACHINES[name]


def editable_python(tmp_path, source):
    """Return an environment whose Python imports from `source`, as after `pip install -e`."""
    venv.create(tmp_path / "project/.venv", symlinks=True)
    (site,) = tmp_path.glob("project/.venv/lib/*/site-packages")
    (site / "editable.pth").write_text(f"{source}\n")
    (site / "own.egg-link").write_text(f"{source}\n.")
    return {"name": "mine", "interpreter": str(tmp_path / "project/.venv/bin/python")}


def test_files_are_seen_and_never_changed(project, torch_env, tmp_path):
    code = """
        import os, shutil, sys, torch
        sys.path.append(os.path.join(os.path.dirname(__file__), ".."))
        import mylib
        assert open("../ignored/a.json").read() == open("../.hidden/b").read() == "kept"
        assert open("../linked/c").read() == "kept"
        for name in ("../ignored/a.json", "../linked/c", "../linked/new", "new", "../../above"):
            open(name, "w").write("changed")
        torch.save(torch.ones(1), "../.hidden/b")
        os.rename("../ignored", "../moved")
        shutil.rmtree("../mylib")
    """
    project.case("a", code)
    project.write(".gitignore", "ignored/\n")
    for name in ("mylib/__init__.py", "ignored/a.json", ".hidden/b", "../elsewhere/c"):
        project.write(name, "" if name.endswith(".py") else "kept")
    (project.folder / "linked").symlink_to(tmp_path / "elsewhere")
    project.matrix(torch_env)
    before = state(tmp_path)
    project.call(*RUN, "--repeat", 2, status=0)
    assert state(tmp_path) == before


@pytest.mark.parametrize("machine", ["root", "user namespaces"])
@pytest.mark.parametrize("ending", ["", "os.replace(tempfile.mkstemp()[1], 'moved')"])
def test_no_path_leads_to_the_users_files(project, tmp_path, machine, ending):
    """The ending cannot be done under an overlay, so that the cell is run again on a copy."""
    use_machine(project, machine)
    top, store = project.folder, tmp_path / "store"
    project.write("src/otter/__init__.py", "import os\nHERE = os.path.dirname(__file__)")
    for name in ("src/otter/best.pt", "a.txt", "b.txt", "runs/old/log", "../store/x", "../one"):
        project.write(name, "kept")
    (tmp_path / "back").symlink_to(top)
    (top / "one").symlink_to(tmp_path / "one")
    (tmp_path / "results").mkdir()
    code = f"""
        import contextlib, os, otter, shutil, tempfile
        for path in (otter.HERE + "/best.pt", "{top}/a.txt", "{tmp_path}/back/b.txt", "one"):
            open(path, "w").write("changed")
        assert open("a.txt").read() == open("b.txt").read() == "changed"
        shutil.rmtree("{top}/runs")
        assert not os.path.exists("runs")
        with contextlib.suppress(OSError):
            open("{store}/x", "w").write("changed")
        open("{tmp_path}/results/mark", "w").close()
        {ending}
    """
    project.case("a", code)
    cases = [{"run": ["sh", "-c", "python cases/a.py"]}]
    project.matrix(editable_python(tmp_path, top / "src"), cases=cases, mounts=[str(store)])
    before = state(tmp_path)
    project.call(*RUN, status=0)
    (tmp_path / "results/mark").unlink()
    assert state(tmp_path) == before


@pytest.mark.parametrize("machine", MACHINES)
def test_a_local_cell_sees_what_a_terminal_sees(project, plain, machine):
    use_machine(project, machine)
    sparse(project.folder / "data/huge.bin", 100 << 30)
    project.write("deploy.pem", KEY)
    project.write("../outside/x.txt", "1")
    git(project.folder, "init", "-q")
    git(project.folder, "commit", "-qm", "first", "--allow-empty")
    head = git(project.folder, "rev-parse", "HEAD")
    script = f"""set -e; head -c1 data/huge.bin ../outside/x.txt; grep -q BEGIN deploy.pem
        test $(git rev-parse HEAD) = {head}; git checkout -qb other
        test {machine == "no namespaces"} = True -o $(pwd -P) = {project.folder}"""
    project.write("go.sh", script)
    project.matrix(plain, cases=[{"run": "sh go.sh"}])
    done = project.call(*RUN, status=0)
    assert ("no mount namespace" in done.stderr) == (machine == "no namespaces")
    assert not git(project.folder, "branch", "--list", "other")


def test_a_read_only_mount_that_cannot_be_kept_so_is_refused(project, plain):
    use_machine(project, "no namespaces")
    file = project.write("../store/x", "kept")
    project.case("a", f"open('{file}', 'w')")
    project.matrix(plain, mounts=["../store"])
    assert project.call(*RUN).returncode != 0
    assert "read-only mount" in project.cells()[0]["message"] and file.read_text() == "kept"


@pytest.mark.parametrize("machine", MACHINES)
def test_bisect_shows_each_commit_to_an_editable_install(project, tmp_path, machine):
    use_machine(project, machine)
    env = editable_python(tmp_path, project.folder / "src")
    project.matrix(env)
    project.write(".gitignore", ".venv\nreports\n")
    project.write("go.sh", "python check.py")
    project.write("check.py", "")
    git(project.folder, "init", "-q")
    commits = []
    for number in range(6):
        project.write("src/otter/__init__.py", f"BROKEN = {number >= 3}  # {number}")
        project.write(f"src/otter/new{number}/part.py", "")
        count = f"assert len(glob.glob('src/otter/new*')) == {number + 1}"
        project.write("check.py", f"import glob, otter\n{count}\nassert not otter.BROKEN")
        git(project.folder, "add", "-A")
        git(project.folder, "commit", "-qm", f"step {number}")
        commits.append(git(project.folder, "rev-parse", "HEAD"))
    ends = "--good", commits[0], "--bad", "HEAD"
    done = project.call("bisect", "--git", *ends, "--gpu", "none", "--", "sh", "go.sh")
    if machine == "no namespaces":
        assert done.returncode and "installed as editable" in done.stdout + done.stderr
    else:
        assert f"Commit {commits[3][:10]}" in done.stdout, done
    assert not git(project.folder, "status", "--porcelain")


@pytest.mark.real
def test_a_container_says_what_stayed_out_and_how_to_bring_it(project, torch_image):
    project.write("deploy.pem", KEY)
    project.write("../outside/x.txt", "1")
    project.case("quiet", "import os\nif os.path.exists('../deploy.pem'): os.system('wc ../*.pem')")
    project.case("words", "raise SystemExit('No such file or directory: ../deploy.pem')")
    project.case("outside", "open('../../outside/x.txt')")
    project.matrix({"image": torch_image("1.7.1")})
    assert "as credentials: deploy.pem" in project.call(*RUN).stderr
    cells = project.by_case()
    assert cells["quiet"]["status"] == "unavailable" and "`bring`" in cells["quiet"]["message"]
    assert cells["words"]["status"] == "fail"
    assert "set `project: ..`" in cells["outside"]["message"]
    project.matrix({"image": torch_image("1.7.1")}, bring="deploy.pem", mounts=["../outside"])
    project.call(*RUN, "--case", "quiet", "--case", "outside", status=0)


@pytest.mark.real
def test_a_container_sees_all_data_and_can_write_beside_it(project, torch_image, tmp_path):
    for number in range(30):
        project.write(f"data/classes/{number}/label.key", str(number))
    sparse(project.folder / "data/shards/huge.bin", 100 << 30)
    sparse(tmp_path / "disk/far.bin", 100 << 30)
    (project.folder / "far").symlink_to(tmp_path / "disk")
    project.write("data/shards/deploy.pem", KEY)
    code = """
        import os
        names = [name for _, _, names in os.walk("..") for name in names]
        assert names.count("label.key") == 30 and "huge.bin" in names and "far.bin" in names
        assert open("../far/far.bin").read(1) == open("../data/shards/huge.bin").read(1) == "\\0"
        open("../data/shards/huge.index", "w").write("made")
        mounted = os.path.dirname(os.path.realpath("../data/shards/huge.bin"))
        assert "BEGIN" not in os.popen("cat %s/deploy.pem" % mounted).read()
    """
    project.case("reads", code)
    project.case("changes", "open('../data/shards/huge.bin', 'w')")
    project.matrix({"image": torch_image("1.7.1")})
    project.call(*RUN)
    cells = project.by_case()
    assert cells["reads"]["status"] == "pass", cells["reads"]["message"]
    assert cells["changes"]["status"] == "unavailable" and "`bring`" in cells["changes"]["message"]
    assert (project.folder / "data/shards/huge.bin").stat().st_size == 100 << 30
    assert not (project.folder / "data/shards/huge.index").exists()


def test_what_is_copied(tmp_path):
    plain = ["a/train.env", "data/labels.key", "data/small.bin", "secrets.py"]
    for name in [*plain, "deploy", "venv/pyvenv.cfg", ".git/config"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(KEY if name == "deploy" else "1")
    sparse(tmp_path / "data/big.bin", 3 << 30)
    (tmp_path / "loop").symlink_to(tmp_path)
    project = Project(tmp_path)
    assert {os.path.relpath(path, tmp_path) for path in project.copy.files} == set(plain)
    reasons = {os.path.relpath(path, tmp_path): why for path, why in project.copy.left_out.items()}
    assert reasons == {"deploy": SECRET} | dict.fromkeys(["venv", ".git"], listing.TOOL_FOLDER)
    assert list(project.copy.data) == [f"{tmp_path}/data/big.bin"] and not project.is_hashed_whole


def test_no_limit_of_the_quick_listing_hides_a_file_from_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FOLDERS", 10)
    files = {tmp_path / f"data/{number}/x.txt" for number in range(30)}
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    project = Project(tmp_path)
    assert set(project.copy.files.values()) == files and not project.is_hashed_whole


def test_probes_start_in_the_users_python_whatever_its_path(project, tmp_path):
    use_machine(project, "root")
    venv.create(tmp_path / "env", symlinks=True)
    project.write("go.sh", "PYTHONPATH=. python a.py")
    project.write("a.py", "\n1 / 0")
    project.matrix({"interpreter": str(tmp_path / "env/bin/python")}, cases=[{"run": "sh go.sh"}])
    before = state(tmp_path / "env")
    project.call(*RUN, status=1)
    assert project.cells()[0]["location"] == "a.py:2" and state(tmp_path / "env") == before


def test_the_users_files_in_a_run_folder_are_part_of_the_project(tmp_path):
    ours = ["run.json", "logs/a.log", "artifacts/a/b", "bisect/run.json", "bisect/logs/a.log"]
    for name in [*ours, "trace/a/repro.py", "figures/loss.svg"]:
        (tmp_path / "reports" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "reports" / name).touch()
    assert list(Project(tmp_path).copy.files) == [f"{tmp_path}/reports/figures/loss.svg"]


def test_the_digest_follows_content_and_not_time(tmp_path):
    file = tmp_path / "weights.bin"
    file.write_bytes(bytes(9 << 20))
    first, status = Project(tmp_path).content_digest, file.stat()
    file.touch()
    assert Project(tmp_path).content_digest == first
    file.write_bytes(bytes((9 << 20) - 1) + b"x")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert Project(tmp_path).content_digest != first


def test_a_data_set_does_not_crowd_out_the_code(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 100)
    names = [f"data/{kind}/{n}.png" for kind in range(30) for n in range(10)]
    for name in [*names, *(f"flat/{n}.png" for n in range(200)), "src/a/b/c/d/e.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = listing.list_project(str(tmp_path))
    assert f"{tmp_path}/src/a/b/c/d/e.py" in found.files and len(found.files) <= 100
    assert found.unlisted[f"{tmp_path}/flat"] == listing.TOO_MANY


def test_a_script_with_no_matrix_file_sees_its_repository(project, tmp_path):
    from torch_matrix.spec.cases import load_cases

    script = project.write("tools/deep/a.py", "")
    assert load_cases([script])[0].projects[0].root == script.parent
    subprocess.run(["git", "init", "-q", project.folder], check=True)
    assert load_cases([script])[0].projects[0].root == project.folder
