import json

import pytest

from runner.report import FORMATS, render
from runner.report.scrub import Scrubber
from tests.report.samples import cell, run_of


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
        ("/home/test/a: the test in /src/test/b", "~/a: the test in /src/test/b"),
        ("/root/a: root cause, root@box, USER=root", "~/a: root cause, USER@box, USER=USER"),
        ("/data/users/input/a.pt: 4-dimensional input", "~/a.pt: 4-dimensional input"),
        ("/home/weight/x: weight in /nn/weight_norm.py", "~/x: weight in /nn/weight_norm.py"),
        ("/api/users/list: bad user list, a dict/list", "~: bad user list, a dict/list"),
        ("/data/users/fp16/a /data/users/train_set/b fp16 train_set", "~/a ~/b fp16 train_set"),
        ("/home/alice /scratch/alice/x /tmp/ray-alice", "~ /scratch/USER/x /tmp/ray-USER"),
        ("/home/alice alice@box ~alice/x uid=7(alice)", "~ USER@box ~USER/x uid=7(USER)"),
        ("/home/alice {'user': 'alice'} owned by alice", "~ {'user': 'USER'} owned by USER"),
        ("/home/ab123 /home/ann.lee: ab123, ann.lee", "~ ~: USER, USER"),
        ("postgres://u:pw/x@h/db?password=abc", "postgres://h/db"),
        ("/home/alice -I/opt/alice/x ../runs/alice/y", "~ -I/opt/USER/x ../runs/USER/y"),
        ("/home/ann/a: channel cannot", "~/a: channel cannot"),
        ("https://example.org/users/guide /rootfs", "https://example.org/users/guide /rootfs"),
    ],
)
def test_text(text, clean):
    assert Scrubber([text]).text(text) == clean


def test_this_machines_home_and_user_go_wherever_they_are(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/x17")
    monkeypatch.setenv("LOGNAME", "jdoe")
    assert (
        Scrubber([]).text("/srv/people/x17/a /srv/people/x170 jdoe") == "~/a /srv/people/x170 USER"
    )


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_names_the_user_of_another_machine(format, tmp_path):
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
    assert "jdoe" not in text and "/project" in text


def test_parameters_that_differ_only_by_user_stay_two_cells():
    run = run_of(*(cell(params={"data": f"/home/{name}/x"}) for name in ("jdoe", "rroe")))
    cells = json.loads(render(run, "json"))["cells"]
    assert [c["params"]["data"] for c in cells] == ["~/x", "~/x (2)"]
