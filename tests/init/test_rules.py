"""The search's rules, with nothing installed."""

import os
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.tags import parse_tag
from packaging.version import Version

from torch_matrix import catalog
from torch_matrix.build.index_pages import ReleaseFile
from torch_matrix.model.platform import X86
from torch_matrix.search.init import torch_choice
from torch_matrix.search.init.choice import Choice, Want
from torch_matrix.search.init.failure import Failure
from torch_matrix.search.init.lifetimes import bound_for
from torch_matrix.search.init.pins import Resolved, with_installable
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.init.repairs import Repairs
from torch_matrix.search.init.repository import Repository
from torch_matrix.search.init.start import Given, Start
from torch_matrix.search.init.stops import MissingData, missing_data
from torch_matrix.spec.declared import read_project

CATALOG = catalog.load(machine=X86)
EVERY = torch_choice.releases_of(CATALOG)
#: For each package: a version, its wheel's tag or "" for a source, and its day.
FILES = {
    "torch": [("1.7.1", "cp38-cp38-manylinux1_x86_64", "2020-12-10")],
    "numpy": [
        ("1.15.0", "cp36-cp36m-manylinux1_x86_64", "2018-07-23"),
        ("1.15.0", "", "2018-07-23"),
        ("1.19.0", "cp38-cp38-manylinux1_x86_64", "2020-06-20"),
    ],
    "protobuf": [(v, "py2.py3-none-any", "2020-01-01") for v in ("3.19.0", "3.20.3", "4.21.0")],
    "timm": [(v, "py3-none-any", "2020-01-01") for v in ("0.3.0", "0.4.0", "0.5.0")],
    "windows": [("1.0", "cp38-cp38-win_amd64", "2020-01-01"), ("1.0", "", "2020-01-01")],
}


def files_of(name):
    return [
        ReleaseFile(
            name, Version(v), parse_tag(tag) if tag else frozenset(), "", True, "", False, day
        )
        for v, tag, day in FILES.get(name, ())
    ]


def start_in(project, files, day="2021-01-15", **given):
    for name, text in ({"train.py": "import torch"} | files).items():
        stamp = datetime.fromisoformat(f"{day}T12:00").timestamp()
        os.utime(project.write(name, text), (stamp, stamp))
    repository = Repository(read_project(project.folder), ["python", "train.py"])
    return Start(repository, Given(**given), CATALOG, Releases(files_of, X86))


@pytest.mark.parametrize(
    ("files", "torch", "python"),
    [
        ({}, "1.7.1", "3.8"),
        ({"README.md": "Install PyTorch 1.1 and python=3.6"}, "1.3.1", "3.6"),
        ({"README.md": "Needs PyTorch 1.0+"}, "1.7.1", "3.8"),
        ({"README.md": "pytorch 1.5", "requirements.txt": "torch==1.6.0+cu101"}, "1.6.0", "3.8"),
        ({"requirements.txt": "torchvision==0.5.0"}, "1.4.0", "3.8"),
        ({"requirements.txt": "pytorch>=1.9\npython==3.8"}, "1.9.1", "3.8"),
        ({"requirements.txt": "torch<1.0"}, "1.3.1", "3.7"),
        ({"requirements.txt": "numpy==1.15.0"}, "1.7.1", "3.6"),
        ({"environment.yml": "dependencies: [python=3.7, pytorch=1.5, mkl]"}, "1.5.1", "3.7"),
        ({"train.py": "import torch.fx"}, "1.8.1", "3.8"),
        (
            {"README.md": "torch 2.0", "train.py": "from torch._six import int_classes"},
            "1.8.1",
            "3.8",
        ),
    ],
)
def test_the_first_torch_and_python(project, files, torch, python):
    choice, _ = start_in(project, files).first_choice()
    assert (choice.torch, choice.python) == (torch, python)


def test_what_is_declared_outranks_the_table_and_the_readme_names_the_rest(project):
    files = {
        "requirements.txt": "opencv-python==4.1.0.25\nsklearn==0.0\n"
        "torchvision==0.8.2\ntriton\nnot a line",
        "README.md": "pip install 'rare_lib>=2' apex unused -r a.txt\nFor `timm==0.3.0`.",
        "train.py": "import cv2, rare_lib, apex, unknown, sklearn, timm\nx.cuda()",
    }
    choice, _ = start_in(project, files).first_choice()
    assert {want.requirement for want in choice.wants} == {
        "opencv-python==4.1.0.25",
        "scikit-learn",
        "torchvision",
        "rare_lib>=2",
        "timm==0.3.0",
    }
    assert choice.cuda_on_cpu and choice.day == date(2021, 1, 15)


@given(st.dates(date(2015, 1, 1), date(2026, 1, 1)))
def test_the_torch_of_a_day_has_a_python_and_is_older_than_its_packages(day):
    torch = torch_choice.torch_for_day(EVERY, day)
    assert torch_choice.day_of(torch) <= day or torch == "1.3.1"
    assert torch_choice.packages_day(torch, day) >= max(day, torch_choice.day_of(torch))
    build = CATALOG.find_build(torch)
    assert torch_choice.pythons_for(build, day, SpecifierSet(), "2.7")[0] in build.pythons


def test_a_source_is_usable_unless_its_release_has_wheels_for_other_pythons():
    releases = Releases(files_of, X86)
    assert [str(one.version) for one in releases.usable("numpy", "3.8")] == ["1.19.0"]
    assert releases.usable("windows", "3.8")
    assert releases.nearest("numpy", "3.6", Version("1.19")) == Version("1.15.0")


def test_a_removed_name_of_torchvision_is_a_bound_on_torch():
    assert bound_for("torchvision.models.utils.load", CATALOG) == {"torch": "<1.10.0"}
    assert bound_for("PIL.Image.ANTIALIAS", CATALOG) == {"pillow": "<10.0"}
    assert bound_for("torch.nn.Linear", CATALOG) == bound_for("", CATALOG) == {}


def traceback(error, file="train.py", code="run()"):
    frames = f'  File "train.py", line 1, in <module>\n  File "{file}", line 2, in f\n    {code}'
    return Failure(error, f"Traceback (most recent call last):\n{frames}\n{error}\n")


@pytest.mark.parametrize(
    ("failure", "first"),
    [
        (traceback("ModuleNotFoundError: No module named 'torch._six'"), "Took torch 1.13.1"),
        (
            traceback(
                "ModuleNotFoundError: No module named 'torch._six'", "site-packages/timm/a.py"
            ),
            "Took timm 0.3.0 in place of 0.4.0",
        ),
        (traceback("TypeError: Descriptors cannot be created directly."), "Took protobuf 3.20.3"),
        (traceback("ModuleNotFoundError: No module named 'imp'"), "Took Python 3.11"),
        (traceback("ImportError: run `pip install sentencepiece`"), "Added sentencepiece"),
        (traceback("ImportError: cannot import name 'A'", code="from timm import A"), "Took timm"),
        (traceback("AttributeError: module 'torch' has no attribute 'odd'"), "Took torch 1.7.1"),
        (traceback("AssertionError", code="assert torch.cuda.is_available()"), "Sent its CUDA"),
        (traceback("ImportError: run `pip install anything`"), ""),
        (traceback("AssertionError", code='assert timm.__version__ == "0.5.0"'), "Took timm 0.5.0"),
        (traceback("ValueError: bad flag"), ""),
    ],
)
def test_the_first_repair_of_an_error(project, failure, first):
    choice = Choice("2.2.2", "3.12")
    pins = {"timm": "timm==0.4.0", "protobuf": "protobuf==4.21.0", "torch": "torch==2.2.2"}
    repairs = Repairs(start_in(project, {}), Resolved(choice, pins, {}), failure)
    proposed = [one.repairs[-1] for one in (*repairs.known(), *repairs.guessed())]
    assert proposed[0].startswith(first) if first else not proposed


def test_torch_gives_way_to_a_pinned_package_that_uses_a_removed_name(project):
    error = "ImportError: cannot import name 'container_abcs' from 'torch._six'"
    choice = Choice("1.9.1", "3.8", wants=(Want("timm==0.4.0", "README.md:2"),))
    resolved = Resolved(choice, {"timm": "timm==0.4.0"}, {})
    repairs = Repairs(start_in(project, {}), resolved, traceback(error, "site-packages/timm/a.py"))
    assert [one.torch for one in repairs.known()] == ["1.8.1"]


def test_an_open_requirement_is_only_capped_at_the_last_release_for_its_python():
    want = Want("numpy", "requirements.txt:1")
    choice = with_installable(Choice("1.7.1", "3.6", wants=(want,)), want, Releases(files_of, X86))
    assert [one.requirement for one in choice.wants] == ["numpy<=1.15.0"]


def test_a_torch_that_was_given_is_kept(project):
    failure = traceback("ModuleNotFoundError: No module named 'torch._six'")
    start = start_in(project, {}, torch="2.2.2")
    repairs = Repairs(start, Resolved(Choice("2.2.2", "3.12"), {}, {}), failure)
    assert not [*repairs.known(), *repairs.guessed()]


@pytest.mark.parametrize(
    ("error", "missing"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data'", ("path", "data")),
        ("AssertionError: /data/coco is not a valid directory", ("path", "/data/coco")),
        ("OSError: Unable to open file (name = 'w.h5', errno = 2)", ("path", "w.h5")),
        ("RuntimeError: Dataset not found or corrupted.", ("path", "")),
        ("AssertionError in `assert os.path.exists(root)`", ("path", "")),
        ("ValueError: num_samples should be positive, but got num_samples=0", ("empty", "")),
        ("urllib.error.URLError: <urlopen error [Errno -3]>", ("download", "")),
        ("OSError: Can't load config for 'a/b'. See 'https://huggingface.co'", ("download", "")),
        ("OSError: libcudart.so.10.1: cannot open shared object file: No such file", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'nvcc'", None),
        ("FileNotFoundError: No such file or directory: '/e/site-packages/a/b.txt'", None),
        ("ModuleNotFoundError: No module named 'data'", None),
        ('RuntimeError: Missing key(s) in state_dict: "conv.weight"', None),
        ("ValueError: model 'resnet' not found", None),
        ("TypeError: load() missing 1 required positional argument: 'path'", None),
        ("OSError: cannot open 'here.txt'", None),
    ],
)
def test_only_missing_data_is_taken_for_it(project, error, missing):
    project.write("here.txt", "")
    assert missing_data(traceback(error), project.folder) == (missing and MissingData(*missing))


def test_a_missing_program_is_no_missing_data(project):
    error = "FileNotFoundError: [Errno 2] No such file or directory: 'sox'"
    assert missing_data(traceback(error, "/lib/python3.8/subprocess.py"), project.folder) is None
