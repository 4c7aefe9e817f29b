import pytest

from torch_matrix.catalog import load
from torch_matrix.catalog.refresh import unmeasured
from torch_matrix.errors import InputError
from torch_matrix.util.versions import numbers


@pytest.mark.parametrize(
    ("text", "release"),
    [
        ("1.10", "1.10.2"),
        ("1.8", "1.8.1"),
        ("1.7.0", "1.7.0"),
        ("v2.1", "2.1.2"),
        ("1.7.0a0", "1.7.0a0"),
        ("1.7+cu101", "1.7.1+cu101"),
        ("9.9", "9.9.0"),
    ],
)
def test_releases_resolve(text, release):
    assert load().resolve_release(text) == release


def test_releases_are_in_version_order_and_latest_is_the_last():
    releases = load().releases()
    assert releases == sorted(releases, key=numbers)
    assert load().resolve_release("latest") == releases[-1]


@pytest.mark.parametrize(
    ("cuda", "label"),
    [("12.6", "2.14.1+cu126"), ("cu129", "2.13.0+cu129"), ("11.8", "2.7.1+cu118")],
)
def test_latest_is_the_last_release_that_was_built_for_the_cuda(cuda, label):
    assert load().find_build("latest", cuda).label == label


@pytest.mark.parametrize("release", ["2.9.0", "2.12.1", "2.13.0"])
def test_cuda_12_9_is_listed_and_not_as_measured(release):
    build = load().find_build(release, "12.9")
    assert (build.known, build.measured) == (True, False)


def test_text_that_is_no_version_is_refused():
    with pytest.raises(InputError, match="not a torch version"):
        load().find_build("newest")


@pytest.mark.parametrize(
    ("asked", "label"),
    [
        (("1.7.1",), "1.7.1+cu102"),
        (("1.7.1+cu101",), "1.7.1+cu101"),
        (("1.7.1", "cpu"), "1.7.1+cpu"),
        (("1.8.2",), "1.8.2+cu102"),
        (("1.8.2", "10.2", "conda"), "1.8.2+cu102 (conda, pytorch-lts)"),
        (("2.5.1", "", "conda"), "2.5.1+cu124 (conda, pytorch)"),
        (("1.3.1", "10.0", "conda", "defaults"), "1.3.1+cu100 (conda, defaults)"),
    ],
)
def test_listed_builds_are_found(asked, label):
    build = load().find_build(*asked)
    assert (build.label, build.known) == (label, True)


@pytest.mark.parametrize(
    "asked",
    [
        ("1.7.1", "11.8"),
        ("1.7.5",),
        ("1.14",),
        ("1.11.0", "11.1"),
        ("2.6.0", "", "conda"),
        ("2.15.0", "12.6"),
        ("2.16.0", "13.0"),
    ],
)
def test_a_build_that_never_existed_is_none(asked):
    assert load().find_build(*asked) is None


@pytest.mark.parametrize(
    "asked",
    [
        ("9.9.0",),
        ("9.9.0", "14.0"),
        ("1.7.0a0+8deb4fe",),
        ("1.1.0",),
        ("2.16.0", "cpu"),
        ("2.16.0", "13.4"),
        ("2.15.0.dev20260801", "12.6"),
        ("1.10.2", "11.2", "conda", "conda-forge"),
    ],
)
def test_what_the_catalogue_cannot_know_gets_a_stand_in_that_claims_nothing(asked):
    build = load().find_build(*asked)
    assert (build.known, build.measured, build.sass, build.cudnn) == (False, False, (), "")


def test_every_series_has_a_measured_default_wheel():
    assert unmeasured(load(), published=[]) == []


def test_every_cuda_build_has_code_that_its_toolkit_can_make():
    catalog = load()
    for build in (build for build in catalog.all_builds if build.cuda != "cpu"):
        toolkit = catalog.find_toolkit(build.cuda)
        assert toolkit.cuda == build.cuda
        assert build.sass, build
        assert numbers(build.sass[0]) >= numbers(toolkit.min_arch), build
        assert numbers(build.sass[-1]) <= numbers(toolkit.max_arch or "99.9"), build


def test_a_user_adds_and_replaces_rows(tmp_path, monkeypatch):
    (tmp_path / "wheels.csv").write_text(
        "torch,variant,default,sass\n1.7.1,cu101,yes,8.6\n\n9.0.0,cu200,yes,20.0; 21.0a\n"
    )
    (tmp_path / "gpus.csv").write_text("\ufeffname,arch\nAcme Z900,sm_200\n")
    monkeypatch.setenv("MATRIX_CATALOG", str(tmp_path))
    catalog = load()
    assert catalog.find_build("1.7.1").sass == ("8.6",)
    assert not catalog.find_build("1.7.1", "10.2").default
    assert catalog.find_build("latest").sass == ("20.0", "21.0a")
    assert catalog.find_gpu("z900").arch == "20.0"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"torch,variant,sass\n2.0.0,cu118,sm_80\n", "line 2: `sass` cannot be 'sm_80'"),
        (b"torch,variant,sas\n", "line 1: no column is called 'sas'"),
        (b"torch,variant\n,cu118\n", "line 2: `torch` is missing"),
        (b"torch,variant\n2.0.0,cu118,8.0\n", "more cells than columns"),
        (b"torch,torchvision\n2.0.0,1 --pre\n", "`torchvision` cannot be"),
        (b"\xff\xfe", "line 1: no column is called"),
    ],
)
def test_a_bad_row_is_named(tmp_path, text, complaint):
    (tmp_path / "wheels.csv").write_bytes(text)
    with pytest.raises(InputError, match=complaint):
        load(tmp_path)


def test_a_folder_without_tables_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a folder with catalogue tables"):
        load(tmp_path / "typo")
