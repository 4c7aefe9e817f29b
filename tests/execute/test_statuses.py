import sys

import pytest

from tests.support.project import processes_marked

UNRULY = {
    "fine": ("pass", "", ""),
    "raises": ("fail", "raise ValueError('at /some/where.py:12')", "ValueError: at"),
    "exits": ("fail", "print('bye'); raise SystemExit(77)", "exit status 77: bye"),
    "segfault": ("crash", "import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
    "wrong": ("wrong", "print('::matrix::wrong y is NaN')", "y is NaN"),
    "skips": ("skipped", "print('::matrix::skip not today')", "not today"),
    "reads": ("fail", "input()", "EOFError"),
    "stubborn": (
        "timeout",
        "import signal, time; signal.signal(15, signal.SIG_IGN)\n"
        "print('::matrix::stage the first kernel'); time.sleep(600)",
        "no end after 3 s during: the first kernel",
    ),
    "leaves": (
        "pass",
        "import subprocess\nfor alone in (False, True):\n"
        "    subprocess.Popen(['sleep', '600'], start_new_session=alone)",
        "",
    ),
    "regicide": (
        "crash",
        "import os, time; os.kill(os.getppid(), 9); time.sleep(600)",
        "the case killed the agent",
    ),
    "floods": (
        "fail",
        "import os; print('first words')\nfor _ in range(256): os.write(1, b'\\xff' * 2**20)\n"
        "print(); raise KeyError('last words')",
        "KeyError: 'last words'",
    ),
    "forges": ("fail", """print('{"message": ["Lost", 1]}'); 1 / 0""", "ZeroDivisionError"),
}


def test_unruly_cases_harm_only_their_own_cells(project, torch_env, tmp_path):
    for name, (_, code, _) in UNRULY.items():
        project.case(name, f"import torch\n{code}", timeout=3 if name == "stubborn" else 120)
    project.matrix(torch_env, env={"MATRIX_TEST_MARK": str(tmp_path)})
    project.call("run", "--gpu", "none", "--jobs", "3", "--repeat", "1", status=1)
    cells = project.by_case()
    for name, (status, _, words) in UNRULY.items():
        assert (name, cells[name]["status"]) == (name, status), cells[name]["message"]
        assert words in cells[name]["message"]
    assert cells["raises"]["signature"] == "ValueError: at <path>"
    log = project.log("floods")
    assert log.startswith("first words") and "bytes left out" in log and len(log) < 300_000
    assert processes_marked(str(tmp_path)) == []


@pytest.mark.real
def test_a_case_that_is_killed_for_memory(project, torch_image):
    project.case("greedy", "import torch\nkept = [torch.ones(2**24) for _ in range(64)]")
    project.case("modest", "import torch")
    project.matrix({"image": torch_image("1.7.1"), "memory": "600m"})
    project.call("run", "--gpu", "none", status=1)
    greedy, modest = project.cells()
    assert (greedy["status"], greedy["signature"]) == ("crash", "killed for memory")
    assert modest["status"] == "pass"


def test_repeats_that_disagree_are_flaky(project, plain, tmp_path):
    code = f"""
        with open({str(tmp_path / "count")!r}, "a") as stream:
            assert stream.tell() != 1, stream.write("x")
            stream.write("x")
    """
    project.case("a", code)
    project.matrix(plain)
    project.call("run", "--gpu", "none", "--repeat", "3", status=1)
    [cell] = project.cells()
    assert (cell["status"], cell["attempts"]) == ("flaky", ["pass", "fail", "pass"])


@pytest.mark.parametrize(
    ("code", "expectation", "status"),
    [
        ("raise ValueError('the old bug')", "still_broken", 0),
        ("raise ValueError('a new one')", "broken_otherwise", 1),
        ("", "fixed", 1),
    ],
)
def test_expected_failures(project, plain, code, expectation, status):
    expect = {"signature": "old bug", "when": {"device": "cpu", "params": {"n": 1}}}
    script = f"import os\nif '1' in os.environ['MATRIX_PARAMS']:\n    {code or 'pass'}"
    project.case("a", script, params={"n": [1, 2]}, expect=expect)
    project.matrix(plain)
    project.call("run", "--gpu", "none", status=status)
    assert [cell["expectation"] for cell in project.cells()] == [expectation, ""]


def test_a_run_in_which_nothing_ran_is_no_success(project, plain):
    project.case("a", "", needs={"gpus": 1})
    project.case("b", "", needs={"packages": "no-such-package"})
    project.matrix(plain)
    assert "No case ran" in project.call("run", "--gpu", "none", status=3).stdout
    assert [cell["status"] for cell in project.cells()] == ["skipped", "skipped"]


def test_environments_that_cannot_be_had(project, plain):
    project.case("a", "import torch")
    project.matrix(plain, {"interpreter": "/no/python"}, {"torch": "1.7.9", "backend": "local"})
    project.call("run", "--gpu", "none", status=3)
    assert {(cell["status"], cell["message"]) for cell in project.cells()} == {
        ("unavailable", "plain has no torch"),
        ("unavailable", "there is no interpreter at /no/python"),
        ("unavailable", "there is no wheel of torch 1.7.9"),
    }


def test_without_an_engine_local_is_the_default_and_docker_is_an_error(project):
    project.case("a", "")
    project.variables["DOCKER_HOST"] = f"unix://{project.folder}/none.sock"
    project.matrix({"torch": "1.7.1"})
    assert "torch1.7.1-cu102-py3.8-local" in project.call("plan", status=0).stdout
    project.matrix({"torch": "1.7.1", "backend": "docker"})
    project.call("run", "--gpu", "none", status=3)
    [cell] = project.cells()
    assert (cell["status"], "does not answer" in cell["message"]) == ("error", True)


def test_cells_side_by_side_share_no_file_or_port(project, plain):
    code = """
        import os, socket, tempfile, time
        for path in ("out.txt", os.path.join(tempfile.gettempdir(), "out.txt")):
            open(path, "x").close()
        with open("data.txt", "a") as stream:
            assert stream.tell() == 1
            stream.write("more")
        with socket.socket() as server:
            server.bind(("127.0.0.1", int(os.environ["MASTER_PORT"])))
            time.sleep(0.3)
    """
    project.case("a", code, params={"n": [1, 2, 3, 4]})
    project.write("cases/a/data.txt", "1")
    project.matrix(plain)
    project.call("run", "--gpu", "none", "--jobs", "4", status=0)
    assert sorted(path.name for path in (project.folder / "cases/a").iterdir()) == [
        "case.yaml",
        "data.txt",
        "repro.py",
    ]


@pytest.mark.parametrize("jobs", [1, 3])
def test_writes_to_large_files_or_the_project_reach_no_other_cell(project, torch_env, jobs):
    code = """
        import os, mylib
        assert os.path.getsize("weights.bin") == 9 << 20
        open("weights.bin", "ab").write(b"x")
        os.mkdir("../../outputs/run")
        open(os.path.dirname(mylib.__file__) + "/cache", "x")
    """
    project.case("writes", code, params={"n": [1, 2, 3]})
    looks = "import os, time; time.sleep(0.2); assert os.listdir('../../outputs') == ['kept']"
    project.case("looks", looks, params={"n": [1, 2]})
    weights = project.write("cases/writes/weights.bin", "w" * (9 << 20))
    project.write("outputs/kept", "")
    project.write("mylib/__init__.py", "")
    project.matrix(torch_env, project=".")
    project.call("run", "--gpu", "none", "--jobs", jobs, status=0)
    assert len(project.stored()) == 5 and weights.stat().st_size == 9 << 20


@pytest.mark.parametrize("isolation", ["auto", "fresh"])
def test_a_cell_sees_the_same_files_as_plain_python(project, torch_env, isolation):
    code = """
        import torch, os, pathlib, shutil, mylib
        root = pathlib.Path(__file__).resolve().parents[2]
        assert pathlib.Path(mylib.__file__).relative_to(root).parts == ("mylib", "__init__.py")
        assert len(list(root.rglob("*.txt"))) == 401
        shutil.rmtree("data/3")
        open("checkpoints/a.pt", "x"), open(".hidden/x")
    """
    project.case("a", code, params={"n": [1, 2]})
    for name in ("mylib/__init__.py", "configs/deep/a.txt", "cases/a/.hidden/x"):
        project.write(name, "")
    for number in range(400):
        project.write(f"cases/a/data/{number % 4}/{number}.txt", "")
    (project.folder / "cases/a/checkpoints").mkdir()
    project.matrix(torch_env, project=".")
    project.call("run", "--gpu", "none", "--isolation", isolation, status=0)


def test_pytest_files(project, plain):
    ending = "\nif __name__ == '__main__': raise SystemExit(pytest.main([__file__]))"
    project.case("fails", f"import pytest\ndef test_a(): assert 1 + 1 == 3{ending}")
    project.case("skips", f"import pytest\ndef test_a(): pytest.skip(){ending}")
    project.matrix(plain)
    project.call("run", "--gpu", "none", status=1)
    fails, skips = project.cells()
    assert (fails["signature"], skips["status"]) == ("test_a: assert (N + N) == N", "skipped")


def test_a_value_that_turns_to_nan_does_not_keep_its_last_number(project, plain):
    project.case("a", "for v in 'a=1', 'b=1', 'b=nan', 'a=2': print('::matrix::value', v)")
    project.matrix(plain)
    project.call("run", "--gpu", "none", status=0)
    assert project.cells()[0]["values"] == {"a": 2}


def test_bare_asserts_are_told_apart(project, plain):
    code = """
        import os
        assert "1" in os.environ["MATRIX_PARAMS"] or 1.6 < 0
        assert "2" in os.environ["MATRIX_PARAMS"] or 1.7 < 0
    """
    project.case("a", code, params={"n": [1, 2]})
    project.matrix(plain)
    project.call("run", "--gpu", "none", status=1)
    assert [cell["signature"] for cell in project.cells()] == [
        'AssertionError in `assert "2" in os.environ["MATRIX_PARAMS"] or 1.7 < 0`',
        'AssertionError in `assert "1" in os.environ["MATRIX_PARAMS"] or 1.6 < 0`',
    ]


def test_a_torch_that_was_asked_for_must_be_there(project, plain):
    project.case("a", "")
    project.matrix(plain | {"torch": "1.6.0"})
    project.call("run", "--gpu", "none", status=3)
    assert project.cells()[0]["message"] == "asked for torch 1.6.0, but it has no torch"


@pytest.mark.skipif(sys.platform != "linux", reason="uses an abstract socket")
def test_a_collision_that_was_not_foreseen_is_run_again_alone(project, plain, tmp_path):
    code = f"""
        import socket, time
        server = socket.socket(socket.AF_UNIX)
        server.bind("\\0{tmp_path!s}")
        time.sleep(0.5)
    """
    project.case("a", code, params={"n": [1, 2, 3]})
    project.matrix(plain)
    project.call("run", "--gpu", "none", "--jobs", "3", status=0)
    assert len(project.cells()) == 3


def test_secrets_reach_the_case_but_not_the_results(project, plain):
    project.case("a", "import os\nraise OSError(os.environ['HF_TOKEN'] + os.environ['MY_KEY'])")
    project.matrix(plain, env={"MY_KEY": "in-the-file-12345"})
    done = project.call("run", "--gpu", "none", status=1, HF_TOKEN="in-the-shell-12345")
    stored = [path.read_text() for path in (project.folder / "reports").rglob("*.*")]
    assert project.cells()[0]["message"] == "OSError: ******"
    assert "-12345" not in "".join([done.stdout, done.stderr, *stored])
