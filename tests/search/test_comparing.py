"""What counts as another outcome, what counts as a difference, and what a move changes."""

from dataclasses import replace

import pytest

from torch_matrix import catalog
from torch_matrix.analysis.differences import Side, differences
from torch_matrix.model.environment import Environment, Image, Interpreter
from torch_matrix.model.result import Result
from torch_matrix.plan.expand import environment_for
from torch_matrix.search.diff import moves
from torch_matrix.search.diff.cell_runs import CellRuns, differ, flipped
from torch_matrix.search.twin import same_build

CATALOG = catalog.load()
OWN = Environment("host", "local", Interpreter("/usr/bin/python3"))
IMAGE = Environment("box", "docker", Image("theirs"))


def ending(*runs):
    """Each run is a status, `status:signature`, or the values of one that passes."""
    base = Result("env", "1.7.1", "local", "cpu", "case", {}, "pass")
    return CellRuns(
        tuple(
            replace(base, values=run)
            if isinstance(run, dict)
            else replace(base, status=run.partition(":")[0], signature=run.partition(":")[2])
            for run in runs
        )
    )


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (["pass"], ["fail:A"], True),
        (["fail:A"], ["fail:B"], True),
        (["fail:A", "crash:B"], ["pass", "pass"], True),
        (["fail:A", "fail:B"], ["fail:B", "fail:B"], False),
        (["pass", "fail:A"], ["fail:B", "fail:B"], False),
        (["pass"], ["flaky:A"], False),
        (["fail:A"], ["fail:A."], False),
        (["pass"], ["error"], False),
        (["fail:A"], ["skipped"], False),
        ([{"x": 2.0}], [{"x": 2.5}], True),
        ([{"x": 2.0}], [{}], True),
        ([{"x": 2.0}], [{"x": 2.0000001}], False),
        ([{"load_seconds": 1.0}], [{"load_seconds": 9.0}], False),
        ([{"x": 0.1}, {"x": 0.4}], [{"x": 0.5}, {"x": 0.9}], False),
        ([{"x": 0.1}, {"x": 0.4}], [{"x": 7.5}, {"x": 7.9}], True),
    ],
)
def test_outcomes(a, b, expected):
    assert differ(ending(*a), ending(*b)) is differ(ending(*b), ending(*a)) is expected


def test_a_probe_that_ends_as_neither_side_is_no_evidence():
    sides = ending("fail:A"), ending("pass")
    probes = ("pass", "fail:A", "fail:B", "error", "unavailable")
    assert [flipped(ending(p), *sides) for p in probes] == [True, False, None, None, None]
    sides = ending({"x": 2}), ending({"x": 2.5})
    assert [flipped(ending({"x": x}), *sides) for x in (2.5, 2, 3)] == [True, False, None]


def side(env, variables=(), **stack):
    usual = {"python": "3.8.18", "torch": "1.7.1", "cuda": "10.2", "packages": {}}
    return Side(env, usual | stack, dict(variables))


def test_differences_are_ranked_and_keep_noise_and_secrets_out():
    wheel = "site-packages/nvidia/cudnn/lib/libcudnn.so.9"
    host = side(
        OWN,
        {"LD_LIBRARY_PATH": "/usr/lib", "HOSTNAME": "a", "HF_TOKEN": "one", "INNOCENT": "two"},
        packages={"pip": "1", "attrs": "1", "numpy": "1.1"},
        libraries=[f"/home/{wheel}", "/usr/lib/libcudnn_cnn.so.9.14", "/lib/libgomp.so.1"],
        glibc="2.35",
        shm_size=8 << 30,
    )
    box = side(
        replace(IMAGE, network=True),
        {"HOSTNAME": "b"},
        torch="1.7.1+cu102",
        packages={"pip": "2", "numpy": "1.2"},
        libraries=[f"/opt/{wheel}", "/opt/env/lib/libgomp.so.1"],
        glibc="2.36",
        shm_size=64 << 20,
    )
    assert [(d.name, *d.shown) for d in differences(host, box)] == [
        ("libcudnn", "/usr/lib/libcudnn_cnn.so.9.14", "nvidia/cudnn/lib/libcudnn.so.9"),
        ("LD_LIBRARY_PATH", "/usr/lib", "unset"),
        ("shm_size", "8 GiB", "64 MiB"),
        ("numpy", "1.1", "1.2"),
        ("attrs", "1", "none"),
        ("glibc", "2.35", "2.36"),
        ("HF_TOKEN", "***", "unset"),
        ("INNOCENT", "***", "unset"),
    ]


def test_one_driver_under_two_names_is_no_difference():
    host = side(OWN, driver="580.1", libraries=["/usr/lib/libcuda.so.580.1"])
    box = side(replace(IMAGE, network=True), driver="580.1", libraries=["/nvidia/libcuda.so.1"])
    assert differences(host, box) == []


def test_a_secret_of_the_shell_is_taken_away_and_never_given():
    host, box = side(OWN, {"HF_TOKEN": "one"}), side(replace(IMAGE, network=True))
    found = differences(host, box)
    assert moves.run_time_changes(found, box, host) == []
    changes = moves.run_time_changes(found, host, box)
    assert moves.moved(host, box, changes, CATALOG, {}).variables == {"HF_TOKEN": None}


def test_packages_that_come_with_torch_move_with_it():
    built = environment_for("2.1.2", "docker", CATALOG).with_packages(frozen=True)
    ours = {"nvidia-cudnn-cu12": "8.9", "torchvision": "0.16.2", "numpy": "1.26.4", "six": "1"}
    theirs = {"nvidia-cudnn-cu11": "8.5", "torchvision": "0.14.1", "numpy": "1.24.0"}
    box = side(built, torch="2.1.2+cu121", cuda="12.1", python="3.10.1", packages=ours)
    host = side(OWN, torch="1.13.1+cu117", cuda="11.7", python="3.10.9", packages=theirs)
    found = differences(box, host)
    changes = moves.build_changes(found, box, host) + moves.package_changes(
        found, box, host, theirs
    )
    assert [change.name for change in changes] == ["torch", "numpy", "six"]
    env = moves.moved(box, host, changes[:1], CATALOG, ours)
    assert env.build.label == "1.13.1+cu117"
    assert env.packages.requirements == ("numpy==1.26.4", "six==1", "torchvision==0.14.1")
    env = moves.moved(box, host, changes[1:], CATALOG, ours)
    assert env.torch == "2.1.2"
    assert env.packages.requirements == (
        "numpy==1.24.0",
        "nvidia-cudnn-cu12==8.9",
        "torchvision==0.16.2",
    )


def test_a_build_from_source_is_matched_by_the_nearest_published_one():
    own = side(OWN, torch="1.7.0a0+8deb4fe", cuda="11.5")
    env = same_build(own, "docker", "3.8", CATALOG)
    assert (env.torch, env.cuda, env.python, env.missing) == ("1.7.0", "10.2", "3.8", "")
