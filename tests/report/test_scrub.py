import json

import pytest

from tests.report.samples import cell, run_of
from torch_matrix.report import FORMATS, render
from torch_matrix.report.scrub import Scrubber


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ('File "/home/jdoe/a.py"', 'File "~/a.py"'),
        ("/Users/jdoe/a and /gpfs/fs1/home/jdoe", "~/a and ~"),
        (r"C:\Users\jdoe\a.py", r"~\a.py"),
        ("PATH=/root/bin:/home/jdoe/bin -I/home/jdoe/inc", "PATH=~/bin:~/bin -I~/inc"),
        ("/home/jdoe: /scratch/jdoe/x by jdoe", "~: /scratch/USER/x by USER"),
        ("/tmp/torchinductor_jdoe/x", "/tmp/torchinductor_USER/x"),
        ("https://me:token@example.org/simple", "https://example.org/simple"),
        ("/root/a: root cause", "~/a: root cause"),
        ("/home/weight/x: weight in /nn/weight_norm.py", "~/x: weight in /nn/weight_norm.py"),
        (
            "jdoe@box ~jdoe/x /tmp/ray_jdoe ajdoe jdoe2",
            "USER@box ~USER/x /tmp/ray_USER ajdoe jdoe2",
        ),
        ("/tmp/pytest-of-rroe/x", "/tmp/pytest-of-USER/x"),
        ("postgres://u:pw/x@h/db?password=abc", "postgres://h/db"),
        ("https://example.org/users/guide /rootfs", "https://example.org/users/guide /rootfs"),
    ],
)
def test_text(text, clean, monkeypatch):
    monkeypatch.setenv("LOGNAME", "jdoe")
    assert Scrubber().text(text) == clean


def test_a_generic_account_name_stays_a_word(monkeypatch):
    monkeypatch.setenv("LOGNAME", "test")
    assert Scrubber().text("/home/test/a: the test failed") == "~/a: the test failed"


def test_this_machines_home_and_user_go_wherever_they_are(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/x17")
    monkeypatch.setenv("LOGNAME", "jdoe")
    assert Scrubber().text("/srv/people/x17/a /srv/people/x170 jdoe") == "~/a /srv/people/x170 USER"


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_names_the_user(format, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "jdoe")
    path = "/home/jdoe/project"
    (tmp_path / "a.log").write_text("x" * 5000 + f"{path}\n" * 400 + "owner: jdoe")
    fields = {"message": f"{path} of jdoe", "signature": path, "params": {"data": path}}
    broken = cell("fail", env="e", stack="s", log="a.log", folder=tmp_path, **fields)
    run = run_of(
        broken,
        cell(env="f"),
        settings={"e": {"interpreter": f"{path}/python"}},
        stacks={"s": {"libraries": [f"{path}/libcudnn.so"]}},
        matrix_file=f"{path}/matrix.yaml",
        warnings=[path],
    )
    text = render(run, format, against=run_of(cell(env="e", params={"data": path})))
    assert "jdoe" not in text and ("/project" in text or format in ("svg", "badge"))


def test_parameters_that_differ_only_by_user_stay_two_cells():
    run = run_of(*(cell(params={"data": f"/home/{name}/x"}) for name in ("jdoe", "rroe")))
    cells = json.loads(render(run, "json"))["cells"]
    assert [c["params"]["data"] for c in cells] == ["~/x", "~/x (2)"]
