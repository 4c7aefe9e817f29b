"""Packages move in sets that fit together, and an index's pages are read in each of their forms."""

from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.build.index_pages import release_files
from torch_matrix.install.graph import PackageGraph, moving_together
from torch_matrix.install.target import Package
from torch_matrix.model.environment import Environment
from torch_matrix.search.narrowing import Narrowing
from torch_matrix.settings import load_settings

NAMES = [f"p{number}" for number in range(7)]


@st.composite
def environments(draw):
    """Packages that meet each other's requirements."""
    versions = draw(st.dictionaries(st.sampled_from(NAMES), st.integers(1, 3), min_size=2))
    packages = {}
    for name, version in versions.items():
        others = draw(st.sets(st.sampled_from(sorted(versions)), max_size=2)) - {name}
        bounds = st.sampled_from([">=", "<=", "=="])
        needs = [f"{other}{draw(bounds)}{versions[other]}" for other in sorted(others)]
        packages[name] = Package(str(version), needs, [])
    return PackageGraph(packages, "3.11.2")


def mixed(start, goal, moved):
    kept = {name: package for name, package in start.packages.items() if name not in moved}
    taken = {name: package for name, package in goal.packages.items() if name in moved}
    return PackageGraph(kept | taken, start.python)


@given(environments(), environments(), st.sampled_from(NAMES))
def test_every_probe_fits_and_the_planted_cause_is_among_those_named(start, goal, cause):
    def complete(some):
        return sorted(moving_together(some, start, goal))

    def trial(some):
        probe = mixed(start, goal, some)
        assert all(probe.meets(need) for name in probe.packages for need in probe.needs(name))
        return cause in some

    narrowing = Narrowing(trial, complete)
    found = narrowing.causes(NAMES)
    assert cause in found and set(found) <= set(complete([cause]))
    assert narrowing.tied(found) == (found if found[1:] else [])


def test_a_requirement_for_another_python_or_an_extra_binds_nothing():
    needs = ["b>=2; python_version < '3'", "b>=2; extra == 'x'", "not a requirement"]
    start = PackageGraph({"a": Package("1", [], []), "b": Package("1", [], [])}, "3.11.2")
    goal = PackageGraph({"a": Package("2", needs, ["x"]), "b": Package("2", [], [])}, "3.11.2")
    assert moving_together(["a"], start, goal) == {"a"}
    assert goal.reachable(["a[x]"]) == {"a", "b"}


def test_a_page_of_links_gives_versions_yanks_and_pythons(library, tmp_path):
    page = tmp_path / "links.html"
    page.write_text(
        '<a href="x/My_Lib-1.0%2Bcpu-py3-none-any.whl#sha256=0" data-requires-python="&gt;=3.12">'
        '<a href="my-lib-2.0.tar.gz" data-yanked><a href="my_lib-3.0.egg"><a href="my-4.0.zip"><a>'
    )
    env = Environment("any", "local").with_packages(links=(str(page),))
    files = release_files("my-lib", env, load_settings())
    found = [(str(file.version), file.is_yanked, file.suits("3.11.9")) for file in files]
    assert found == [("1.0+cpu", False, False), ("2.0", True, True)]
