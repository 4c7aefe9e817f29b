"""A cell sees the project as it lies on disk, and what it writes stays with it."""

import os
import subprocess

import pytest

from torch_matrix.backends.overlays import overlays_for
from torch_matrix.project import listing
from torch_matrix.project.project import SECRET, TOO_LARGE, Project

RUN = ("run", "--gpu", "none")


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.truncate(size)


def state(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "reports" not in p.parts)
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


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


@pytest.mark.real
def test_a_local_cell_reads_any_amount_of_data_with_no_copy(project, plain):
    if not overlays_for([Project(project.folder)]):
        pytest.skip("needs overlays in a mount namespace")
    sparse(project.folder / "data/huge.bin", 100 << 30)
    project.write(".env", "A=1")
    project.write("../outside.txt", "1")
    project.case(
        "a", "for name in 'data/huge.bin', '.env', '../outside.txt': open('../' + name).read(1)"
    )
    project.matrix(plain)
    project.call(*RUN, status=0)


@pytest.mark.real
def test_a_container_says_what_stayed_out_and_how_to_bring_it(project, torch_image):
    sparse(project.folder / "data/huge.bin", 100 << 30)
    project.write(".env", "A=1")
    project.write("../outside/x.txt", "1")
    project.case("data", "import glob\nfor name in glob.glob('../data/*.bin'): open(name).read(1)")
    project.case("secret", "open('../.env')")
    project.case("outside", "open('../../outside/x.txt')")
    project.matrix({"image": torch_image("1.7.1")})
    done = project.call(*RUN, status=1, COLUMNS="200")
    assert "data (it is too large)" in done.stderr and "list data under `mounts`" in done.stdout
    data, outside, secret = (cell["message"] for cell in project.cells())
    assert "data/huge.bin was left out" in data and "set `project: ..`" in outside
    assert "it looks like a secret" in secret and "`bring`" in secret
    project.matrix({"image": torch_image("1.7.1")}, bring=".env", mounts=["data", "../outside"])
    project.call(*RUN, status=0)


def test_what_is_copied(tmp_path):
    secrets = [".env", ".env.local", "a/prod.env", "id_rsa", "tls/a.key", ".aws/config", "deploy"]
    plain = [".env.example", "id_rsa.pub", "secrets.py", "token.py", "tokens.txt", "a/keys.json"]
    for name in secrets + plain + ["venv/pyvenv.cfg", ".git/config"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("-----BEGIN RSA PRIVATE KEY-----" if name == "deploy" else "")
    sparse(tmp_path / "big.pt", 3 << 30)
    (tmp_path / "loop").symlink_to(tmp_path)
    copy = Project(tmp_path).copy
    assert {os.path.relpath(path, tmp_path) for path in copy.files} == set(plain)
    reasons = {os.path.relpath(path, tmp_path): why for path, why in copy.left_out.items()}
    tools = dict.fromkeys(["venv", ".git"], listing.TOOL_FOLDER)
    assert reasons == dict.fromkeys(secrets, SECRET) | tools | {"big.pt": TOO_LARGE}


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
