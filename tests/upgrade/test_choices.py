"""The target, the release of a dependency, and the lines that were not reached."""

import pytest

from tests.support.index import Index
from torch_matrix import catalog
from torch_matrix.build.index_pages import release_files
from torch_matrix.errors import InputError
from torch_matrix.plan.expand import environment_for
from torch_matrix.project.project import Project
from torch_matrix.search.init.choice import Choice, Want
from torch_matrix.search.init.pins import Resolver
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.upgrade import target
from torch_matrix.search.upgrade.dependencies import first_that
from torch_matrix.search.upgrade.pins import resolve_nearest
from torch_matrix.search.upgrade.sources import Sources
from torch_matrix.search.upgrade.unreached import unreached_in
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.uv import Python, Uv
from torch_matrix.uv import Sources as Indexes

CATALOG = catalog.load()


def for_gpu(torch, gpu, driver=""):
    build = target.build_for_gpu(CATALOG, CATALOG.find_build(torch), CATALOG.find_gpu(gpu), driver)
    return build and (build.torch, build.cuda)


def test_the_target_is_the_nearest_build_that_serves_the_gpu():
    assert for_gpu("1.7.1", "5090") == ("2.7.0", "12.8")
    assert for_gpu("1.7.1", "3090") == ("1.7.1", "11.0")
    assert for_gpu("2.6.0", "H100") is None
    nearest = CATALOG.find_build("2.7.0", "12.8")
    assert target.on_default_index(CATALOG, nearest, "12.0", "").torch == "2.8.0"
    with pytest.raises(InputError, match="sm_120 and runs on driver 470"):
        for_gpu("1.7.1", "5090", "470")


def test_a_named_release_gets_the_build_that_fits_the_gpu():
    assert target.named_build(CATALOG, "2.7.1", []).default
    assert target.named_build(CATALOG, "2.7.1", [("12.0", "")]).cuda == "12.8"


@pytest.mark.parametrize("release, gpu", [("2.4.1", "RTX 5090"), ("1.7.1", "H100")])
def test_a_named_release_with_no_code_for_the_gpu_is_refused(release, gpu):
    gpu = CATALOG.find_gpu(gpu)
    target.check_serves(CATALOG, target.named_build(CATALOG, "2.8.0", []), gpu, "")
    with pytest.raises(InputError, match="does not serve"):
        target.check_serves(CATALOG, target.named_build(CATALOG, release, []), gpu, "")


def test_python_moves_only_as_far_as_it_must():
    build = CATALOG.find_build("2.6.0")
    found = [target.python_for(build, old) for old in ("3.6.15", "3.10.4", "3.15")]
    assert found == ["3.9", "3.10", "3.13"]


def test_packages_that_conflict_take_the_smallest_move(tmp_path):
    index = Index()
    index.add_torch("2.6.0", "12.4", requires=["base>=3"])
    for n in range(1, 7):
        index.add("base", f"{n}.0")
        index.add("middle", f"{n}.0", requires=[f"base<={n}"])
        index.add("top", f"{n}.0", requires=[f"middle<={n + 1}"])
        index.add("aside", f"{n}.0")
    settings = load_settings({"MATRIX_CACHE_DIR": str(tmp_path), "UV_DEFAULT_INDEX": index.url})
    env = environment_for("2.6.0", "local", CATALOG)
    releases = Releases(lambda name: release_files(name, env, settings), CATALOG.machine)
    resolver = Resolver(Uv(settings, Cancel()), Python(), Indexes((), ()), releases, env.build, {})
    names = "aside", "base", "middle", "top"
    wants = tuple(Want(f"{name}==1.0", "") for name in names)
    resolved = resolve_nearest(resolver, Choice("2.6.0", "3.11", wants=wants))
    index.close()
    assert list(map(resolved.version, names)) == ["1.0", "3.0", "3.0", "2.0"]


@pytest.mark.parametrize("count", [0, 1, 2, 9, 40])
def test_the_first_release_that_cures_is_found_in_few_runs(count):
    pins = list(map(str, range(count)))
    for first in range(count + 1):
        tried = []
        found = first_that(lambda pin: tried.append(pin) or int(pin) >= first, pins)  # noqa: B023
        assert found == (str(first) if first < count else "") and len(tried) <= 11


def test_removed_names_are_sought_only_in_lines_that_did_not_run(tmp_path):
    (path := tmp_path / "a.py").write_text(
        "import numpy as np, torch\n"
        "def later(x):\n"
        '    """Doc."""\n'
        "    y = torch.fft.fft(x) + np.NaN\n"
        "    return torch.rfft(\n"
        "        np.float(y), 1)\n"
        "torch.irfft if False else 0\n"
    )
    (tmp_path / "b.py").write_text("from torch._six import inf\n")
    old, new = {"torch": "1.7.1", "numpy": "1.19.5"}, {"torch": "2.6.0", "numpy": "1.26.4"}
    sources = Sources(Project(tmp_path), tmp_path)
    ran, files, names = unreached_in(sources, {path: {1, 2, 7}}, old, new)
    assert (ran, [(f.file, f.lines) for f in files]) == (
        3,
        [("a.py", [(4, 6)]), ("b.py", [(1, 1)])],
    )
    assert [(one.place, one.message) for one in names] == [
        ("a.py:5", "torch.rfft was removed in 1.8"),
        ("a.py:6", "numpy.float was removed in NumPy 1.24"),
        ("b.py:1", "torch._six.inf was removed in 2.0"),
    ]


def test_a_loop_that_python_compiles_away_is_not_missed(tmp_path):
    (path := tmp_path / "a.py").write_text("while True:\n    step()\n")
    assert unreached_in(Sources(Project(tmp_path), tmp_path), {path: {2}}, {}, {}) == (1, [], [])
