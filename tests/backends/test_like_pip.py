"""An environment holds what pip would install today: real uv, against indexes on loopback."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging import tags

from tests.support.index import COMPILED, Index, TorchIndex
from tests.support.packages import write_package
from tests.support.planning import expanded
from torch_matrix.build.pins import added_pins
from torch_matrix.uv.locked import File, wheel_rank

PYTHON = "{}.{}".format(*sys.version_info)
TORCH = {"torch": "2.6.0", "python": PYTHON, "backend": "local"}
LIST = """
import importlib.metadata, json
found = {d.metadata["Name"]: d.version for d in reversed(list(importlib.metadata.distributions()))}
print("installed", json.dumps(found))
"""


@pytest.fixture
def indexes(project, tmp_path):
    """PyPI and PyTorch's index, each with its own builds of torch 2.6.0 and its torchvision."""
    default, own = Index(), TorchIndex()
    default.seconds_cached = 600
    for index, tag in ((default, ""), (own, "+cpu"), (own, "+rocm6.2")):
        index.add_torch(f"2.6.0{tag}", "12.4" if not tag else None)
        index.add("torchvision", f"0.21.0{tag}", requires=[f"torch==2.6.0{tag}"])
    default.add("models", "0.1")
    default.add("models", "1.0", requires=["torchvision"])
    project.variables |= {
        "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
        "UV_DEFAULT_INDEX": default.url,
        "MATRIX_TORCH_INDEX": own.url,
    }
    project.case("list", LIST)
    yield default, own
    default.close()
    own.close()


def installed(project, *flags):
    project.call("run", "--gpu", "none", *flags, status=0)
    return json.loads(project.log("list").partition("installed ")[2].splitlines()[0])


def a_day_passes(project):
    for file in Path(project.variables["MATRIX_CACHE_DIR"], "installs").iterdir():
        os.utime(file, (0, file.stat().st_mtime - 24 * 3600))


PLATFORMS = ["manylinux_2_28_x86_64", "manylinux2014_x86_64", "manylinux1_x86_64", "linux_x86_64"]
IN_PIPS_ORDER = [
    tag
    for tag in (
        *tags.cpython_tags((3, 12), ["cp312"], PLATFORMS),
        *tags.compatible_tags((3, 12), "cp312", PLATFORMS),
    )
    if not tag.interpreter.startswith("py3") or tag.interpreter == "py3"
    if (tag.interpreter, tag.abi) != ("cp312", "none")
]


@given(st.lists(st.sampled_from(IN_PIPS_ORDER), min_size=1, max_size=4, unique=True))
def test_the_best_wheel_is_the_one_that_pip_takes(offered):
    best = max((File(f"https://h.test/a-1-{tag}.whl") for tag in offered), key=wheel_rank)
    assert best.name == f"a-1-{min(offered, key=IN_PIPS_ORDER.index)}.whl"


def test_the_compiled_wheel_and_the_torchvision_that_a_package_brings(project, indexes):
    default, _ = indexes
    default.add("fast", "1.0", code="KERNELS = True", tag=COMPILED)
    default.add("fast", "1.0", code="KERNELS = False")
    project.case("list", f"import fast\nassert fast.KERNELS\n{LIST}")
    project.matrix(TORCH | {"cuda": "cpu", "packages": ["fast", "models"]})
    found = installed(project)
    assert (found["models"], found["torchvision"]) == ("1.0", "0.21.0+cpu")


def test_the_torchvision_that_the_project_brings_and_its_needs_tomorrow(project, indexes):
    default, _ = indexes
    write_package(project, requires=["models"])
    project.matrix(TORCH | {"cuda": "cpu"}, install=".")
    found = installed(project)
    assert (found["models"], found["torchvision"]) == ("1.0", "0.21.0+cpu")
    default.add("models", "2.0")
    a_day_passes(project)
    found = installed(project)
    assert (found["models"], "torchvision" in found) == ("2.0", False)


def test_a_page_with_every_variant_gives_no_other_makers_build(project, indexes):
    _, own = indexes
    project.write("r.txt", f"-f {own.url}/torch_stable.html\nmodels\n")
    project.matrix(TORCH, requirements="r.txt")
    found = installed(project)
    assert (found["torch"], found["torchvision"]) == ("2.6.0", "0.21.0")


def test_new_releases_are_tried_and_torch_stays(project, indexes):
    default, _ = indexes
    default.add("old-helper", "1.0")
    default.add("lib", "1.0", requires=["old-helper"], files={"lib/dropped.py": ""})
    project.case("list", f"{LIST}import lib.dropped")
    project.matrix(matrix=TORCH | {"packages": {"lib": ["1.0", "latest"]}})
    cache = Path(project.variables["MATRIX_CACHE_DIR"])

    def run(*flags):
        done = project.call("run", "--gpu", "none", "--repeat", 1, *flags)
        return [(c["packages"]["lib"], c["status"]) for c in project.cells()], done.stderr

    assert run()[0] == [("1.0", "pass")] * 2
    built = {path: path.stat().st_mtime_ns for path in cache.glob("environments/*/.matrix-ready")}
    default.add("lib", "2.0")
    default.paths.clear()
    assert run("--reuse")[0] == [("1.0", "pass")] * 2 and not default.paths
    assert len(project.stored()) == 2  # The run that built them stored them under lasting keys.

    assert run("--rerun")[0] == [("1.0", "pass"), ("2.0", "fail")]
    logs = [
        (project.folder / "reports" / cell["log"]).read_text() for cell in project.stored()[-2:]
    ]
    assert sorted("old-helper" in log for log in logs) == [False, True]
    assert built == {
        path: path.stat().st_mtime_ns for path in cache.glob("environments/*/.matrix-ready")
    }
    assert set(default.downloads.values()) == {1}

    default.close()
    a_day_passes(project)
    cells, said = run("--reuse")
    assert cells == [("1.0", "pass"), ("2.0", "fail")]
    assert "keeps the packages of its last resolution" in said


def test_latest_outranks_our_pin_in_each_environment_of_one_build(project, indexes):
    default, _ = indexes
    default.add_torch("2.2.2", "12.1")
    default.add("numpy", "2.0.0")
    entry = TORCH | {"torch": "2.2.2"}
    latest = [entry | {"name": n, "packages": {"numpy": "latest"}, "env": {"A": n}} for n in "ab"]
    project.matrix(*latest, entry | {"name": "pinned"})
    project.call("run", "--gpu", "none", "--jobs", 1, status=0)
    assert [cell["packages"] for cell in project.cells()] == [{"numpy": "2.0.0"}] * 2 + [{}]
    assert "numpy<2" in project.call("report", "reports", status=0).stdout


def test_a_release_that_does_not_build_is_no_pass(project, indexes):
    default, _ = indexes
    default.add("lib", "1.0")
    project.matrix(TORCH, packages=["lib"])
    assert installed(project)["lib"] == "1.0"
    system = '[build-system]\nrequires = []\nbuild-backend = "absent"\n'
    default.add_source("lib", "2.0", {"pyproject.toml": system})
    project.call("run", "--gpu", "none", "--rerun", status=3)
    [cell] = project.cells()
    assert cell["status"] == "unavailable" and "lib does not build" in cell["message"]


@pytest.mark.real
def test_a_new_release_changes_a_sealed_cell_and_not_its_image(project, stand_in_index, engine):
    stand_in_index.add("lib", "1.0")
    project.case("list", LIST)
    project.matrix({"torch": "1.7.1", "backend": "docker"}, packages=["lib"])
    assert installed(project)["lib"] == "1.0"
    first = {image["Id"] for image in engine.api.images("torch-matrix:1.7.1*")}
    stand_in_index.add("lib", "2.0")
    assert installed(project, "--rerun")["lib"] == "2.0"
    assert installed(project)["lib"] == "2.0" and len(project.stored()) == 2
    assert len({cell["key"] for cell in project.stored()}) == 2
    ours = [
        i
        for i in engine.api.images("torch-matrix:1.7.1*")
        if stand_in_index.url in json.dumps(engine.api.history(i["Id"]))
    ]
    assert len(ours) == 1 and ours[0]["Id"] in first


@pytest.mark.parametrize(
    ("entry", "pins"),
    [
        ("torch: 2.2.2", ["numpy<2", "setuptools<70"]),
        ("torch: 2.2.2, packages: [numpy>=1.20, setuptools==68.0.0]", ["numpy<2"]),
        ("torch: 2.2.2, packages: [numpy<2]", ["setuptools<70"]),
        ("torch: 2.2.2, packages: {numpy: latest}", ["setuptools<70"]),
        ("torch: 2.1.2, python: 3.8", ["setuptools<70"]),
        ("torch: 1.4.0, python: 3.7", []),
        ("torch: 2.4.1, source: conda", ["mkl<2024.1"]),
        ("torch: 2.6.0", []),
        ("torch: 2.2.2, image: theirs", []),
    ],
)
def test_our_pins_are_listed_where_they_bear(tmp_path, entry, pins):
    [env] = expanded(tmp_path, f"matrix: {{{entry}}}").environments
    assert list(added_pins(env)) == pins
    assert all(f"torch {env.torch}" in reason for reason in added_pins(env).values())
