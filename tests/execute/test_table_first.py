"""The table comes as soon as the cells end, and their repeats after it."""

import json

#: Its second run on the failing side waits until the test has read the table.
CASE = """
    import os, pathlib, time
    folder, side = pathlib.Path(os.environ["MARKS"]), os.environ["SIDE"]
    with open(folder / side, "a") as stream: stream.write("x")
    runs = len((folder / side).read_text())
    while runs > 1 and not (folder / "read").exists(): time.sleep(0.02)
    assert side == "new" or (runs > 1 and "MENDS" in os.environ), "old"
"""


def prepare(project, plain, tmp_path):
    project.case("a", CASE)
    sides = [plain | {"name": side, "env": {"SIDE": side}} for side in ("old", "new")]
    project.matrix(*sides, timeout=60)
    project.variables["MARKS"] = str(tmp_path)


def test_the_table_waits_for_no_repeat_and_names_no_cause(project, plain, tmp_path):
    prepare(project, plain, tmp_path)
    with project.start("run", "--gpu", "none") as process:
        assert process.stdout.readline().startswith("Environment")
        assert len(project.stored()) == 2
        (tmp_path / "read").touch()
        rest = process.stdout.read()
    assert "a fails only when" in rest
    assert "Environment" not in rest
    assert "Not confirmed" not in rest
    assert [(tmp_path / side).read_text() for side in ("old", "new")] == ["xxxx"] * 2


def test_a_table_that_a_repeat_changes_is_shown_again_and_json_stays_json(project, plain, tmp_path):
    prepare(project, plain, tmp_path)
    (tmp_path / "read").touch()
    first, second = project.call("run", "--gpu", "none", MENDS="1").stdout.split("is flaky")
    assert "fail" in first
    assert "Environment" in second
    done = project.call("run", "--gpu", "none", "--json", status=1)
    assert json.loads(done.stdout)["findings"][0]["confirmed"]
    assert "Environment" in done.stderr
