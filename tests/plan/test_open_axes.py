"""`lowest`, and axes that are ranges."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import torch_matrix
from tests.support.index import Index
from torch_matrix import InputError
from torch_matrix.api.arguments import as_values
from torch_matrix.plan.open_axes import series_within
from torch_matrix.util.versions import axis_requirement
from torch_matrix.workspace import Workspace


@pytest.fixture
def expand(tmp_path, monkeypatch):
    """Returns the expansion of a matrix file, in a project with these requirements."""
    monkeypatch.chdir(tmp_path)

    def expanded(text, *dependencies, python=">=3.9"):
        (tmp_path / "pyproject.toml").write_text(
            f'[project]\nname = "mine"\nversion = "1"\nrequires-python = "{python}"\n'
            f"dependencies = {json.dumps(dependencies)}\n"
        )
        (tmp_path / "matrix.yaml").write_text(text)
        with Workspace(tmp_path / "matrix.yaml", default_backend="local") as workspace:
            return workspace.expansion

    return expanded


@pytest.fixture
def index(monkeypatch):
    index = Index()
    index.add("ink", "1.0", tag="cp36-cp36m-manylinux1_x86_64")
    for version in ("1.1", "1.1.2", "2.0rc1", "2.0", "2.0.1", "2.1"):
        index.add("ink", version)
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    yield index
    index.close()


def pairs(expansion):
    return [f"{env.torch} {env.python}" for env in expansion.environments]


@pytest.mark.parametrize(
    ("axes", "declared", "expected"),
    [
        ("torch: lowest", ["torch>=2.2"], ["2.2.0 3.12"]),
        ("torch: lowest, python: lowest", ["torch>2.2.0,!=2.2.1"], ["2.2.2 3.9"]),
        ("torch: lowest", ["torch>=1.5"], ["1.7.1 3.9"]),
        ("torch: lowest, python: [3.9, 3.12]", ["torch>=2"], ["2.0.0 3.9", "2.2.0 3.12"]),
        ("torch: lowest", ["torch==2.1.2+cu118"], ["2.1.2 3.10"]),
        (
            "torch: lowest, python: [lowest, 3.11]",
            ["torch>=1.13; python_version<'3.11'", "torch>=2.1; python_version>='3.11'"],
            ["1.13.0 3.9", "2.1.0 3.11"],
        ),
        ("torch: [2.2.2, 2.9.1], python: lowest", [], ["2.2.2 3.9", "2.9.1 3.10"]),
        ("torch: 2.2.2, python: latest", [], ["2.2.2 3.12"]),
        ("torch: '>=2.4,<2.7', python: 3.12", [], ["2.4.1 3.12", "2.5.1 3.12", "2.6.0 3.12"]),
        ("torch: '>2.1.2,<=2.2.1', python: '>=3.11'", [], ["2.2.1 3.11", "2.2.1 3.12"]),
    ],
)
def test_lowest_and_ranges_come_to_releases(expand, axes, declared, expected):
    assert pairs(expand(f"matrix: {{{axes}}}", *declared)) == expected


def test_lowest_keeps_its_identity_and_can_be_excluded_as_a_range_can(expand):
    text = "matrix: {torch: [lowest, '>=2.4,<2.7']}\n"
    before, after = (expand(text, f"torch>={v}").environments[0] for v in ("2.2", "2.3"))
    assert before.name != after.name and before.identity == after.identity
    rules = "exclude: [{torch: lowest}, {torch: '>=2.5', python: '<3.13'}]"
    assert pairs(expand(text + rules, "torch>=2.2")) == ["2.4.1 3.12"]


def test_lowest_without_a_bound_says_so(expand):
    assert "declares no lower bound for torch" in " ".join(expand("matrix: {torch: lowest}").notes)


@pytest.mark.parametrize(
    ("values", "pins"),
    [
        ("[lowest, latest]", ["ink==1.1", "ink>=0"]),
        ("'>=1.1,<2.0.1'", ["ink==1.1.*", "ink==2.0.0"]),
        ("['<2', '>=2']", ["ink<2", "ink>=2"]),
    ],
)
def test_a_packages_lowest_is_the_first_with_a_wheel(expand, index, values, pins):
    found = expand(f"matrix: {{torch: 2.6.0, packages: {{ink: {values}}}}}", "ink>=1")
    assert [env.packages.requirements[-1] for env in found.environments] == pins


def test_a_lowest_that_no_index_has_is_shown_as_missing(expand, index):
    (env,) = expand("matrix: {torch: 2.6.0, packages: {ink: lowest}}", "ink>=3").environments
    assert env.missing == "no index has a release of ink>=3 for Python 3.12"
    index.close()  # An index that is down must not drop the environment from the table.
    with pytest.raises(torch_matrix.MatrixError, match="could not read"):
        expand("matrix: {torch: 2.6.0, packages: {ink: [lowest, latest]}}", "ink>=1")


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ("torch: '>=99'", "no release of torch is known to be in the range >=99"),
        ("torch: '>=two'", "is not a range of versions"),
        ("torch: lowest", "no torch in the catalogue meets torch>=99"),
    ],
)
def test_an_empty_range_is_an_error(expand, axes, words):
    with pytest.raises(InputError, match=words):
        expand(f"matrix: {{{axes}}}", "torch>=99")


def test_check_and_bisect_take_lowest(expand, index):
    expand("matrix: {torch: 2.6.0}\ncases: [{run: python -V}]", "torch>=2.6", "ink>=2")
    assert "2.6.0" in str(torch_matrix.check(torch="lowest", gpu="V100"))
    with pytest.raises(InputError, match=r"are both 2\.6\.0"):
        torch_matrix.bisect(command="python -V", good="lowest", bad="2.6", backend="local")
    with pytest.raises(InputError, match=r"are both 2\.0"):
        torch_matrix.bisect(command="python -V", package="ink", good="lowest", bad="2.0")


def test_a_comma_within_a_range_parts_no_values():
    assert as_values("lowest, >=2.4,<2.7,!=2.5.*,2.8") == ["lowest", ">=2.4,<2.7,!=2.5.*", "2.8"]
    assert as_values(">=2,<2") == [">=2", "<2"]


RELEASES = st.tuples(*[st.integers(0, 2)] * 3).map(lambda n: Version(".".join(map(str, n))))


@given(st.sets(RELEASES), RELEASES, RELEASES)
def test_a_range_gives_the_newest_allowed_patch_of_each_series(releases, low, high):
    wanted = f">={low},<{high}"
    allowed = sorted(SpecifierSet(wanted).filter(releases))
    values = series_within(wanted, releases)
    chosen = [max(SpecifierSet(axis_requirement("", v)).filter(releases)) for v in values]
    assert chosen == list({release.release[:2]: release for release in allowed}.values())
