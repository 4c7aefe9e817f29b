"""Which imports a command can reach, and which package gives each."""

import json
import shlex
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.diagnosis.modules import packages_for, proper_name, why_not_on_index
from torch_matrix.project.imports import Need, reach_of


def needs(project, command, **files):
    for name, text in files.items():
        project.write(name, textwrap.dedent(text))
    found = reach_of(shlex.split(command), project.folder).imports
    return {one.name: one.need for one in reversed(found)}


def test_an_import_is_as_sure_as_the_way_to_it(project):
    script = """
        import os, sure
        from typing import TYPE_CHECKING
        try:
            import guarded
        except ImportError:
            import fallback
        try:
            import reworded
        except ImportError:
            raise RuntimeError("install it")
        with contextlib.suppress(ModuleNotFoundError):
            import suppressed
        if TYPE_CHECKING:
            import for_types
        def later():
            import in_function, helper
        if __name__ == "__main__":
            import in_main
    """
    helper = "import through_function\nif __name__ == '__main__':\n    import demo"
    found = needs(project, "python train.py", **{"train.py": script, "helper.py": helper})
    assert found == {
        **dict.fromkeys(["sure", "reworded", "in_main"], Need.ALWAYS),
        **dict.fromkeys(["fallback", "in_function", "through_function", "demo"], Need.MAYBE),
        **dict.fromkeys(["guarded", "suppressed", "for_types"], Need.OPTIONAL),
    }


def test_own_modules_are_followed_and_unreached_files_are_not(project):
    files = {
        "tools/train.py": "import beside\nfrom datasets import voc\nimport wandb, lib.net",
        "tools/beside.py": "\ufefffrom PIL import Image\r\n",
        "datasets/voc.py": "from . import base\nfrom .base import *",
        "datasets/base.py": "import cv2, lib.net",
        "datasets/unused.py": "import unreached",
        "src/lib/__init__.py": "import yaml",
        "src/lib/net.py": "import timm\nx.cuda(async=True)\nimport datasets.voc",
        "wandb/run.log": "",
    }
    found = needs(project, "torchrun --nproc_per_node 2 tools/train.py", **files)
    assert set(found) == {"PIL.Image", "cv2", "wandb", "yaml", "timm"}
    places = {one.place for one in reach_of(["tools/train.py"], project.folder).imports}
    assert {"datasets/base.py:1", "tools/train.py:3"} <= places


def test_a_module_that_sys_path_may_lead_to_is_the_projects_own(project):
    files = {"third/transformers/__init__.py": "import regex", "a.py": "import transformers"}
    assert set(needs(project, "python a.py", **files)) == {"transformers"}
    files["a.py"] = "import sys; sys.path.append('third')\nimport transformers"
    assert set(needs(project, "python a.py", **files)) == {"regex"}


@pytest.mark.parametrize(
    ("command", "modules"),
    [
        ("python -m app", {"in_package"}),
        ("python -m runx.runx a.yml", {"runx.runx"}),
        ("bash go.sh", {"in_script"}),
        ("bash -c 'A=1 python -u a.py; true'", {"in_script"}),
        ("python -c 'import inline, a'", {"inline", "in_script"}),
        ("demo.ipynb", {"in_notebook"}),
        ("pytest -m slow tests", {"in_test", "in_conftest"}),
    ],
)
def test_every_kind_of_command_is_read(project, command, modules):
    cell = {"cell_type": "code", "source": ["%matplotlib inline\n", "import in_notebook"]}
    files = {
        "a.py": "import in_script",
        "app/__main__.py": "import in_package",
        "go.sh": "# python tests/test_a.py\nbash go.sh && python a.py",
        "demo.ipynb": json.dumps({"cells": [cell]}),
        "conftest.py": "import in_conftest",
        "tests/test_a.py": "import in_test",
        "other/test_b.py": "import elsewhere",
    }
    assert set(needs(project, command, **files)) == modules


_PIECES = ["import a", "from .", "from ....... import b", "try:", " ", "\n", "\0", "\f", "(", "\\"]


@given(st.lists(st.sampled_from(_PIECES)).map("".join))
def test_any_text_is_read_without_an_error(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "odd.py").write_text(text)
    assert all(one.file == "odd.py" for one in reach_of(["odd.py"], folder).imports)


def test_packages_come_from_the_table_and_never_from_a_name():
    assert packages_for("PIL.Image")[0] == "pillow"
    assert packages_for("torch.utils.tensorboard.SummaryWriter")[0] == "tensorboard"
    assert packages_for("torch.utils.data") == ["torch"]
    assert packages_for("apex.amp") == packages_for("utils") == packages_for("google") == []
    assert "web toolkit" in why_not_on_index("apex") and proper_name("sklearn") == "scikit-learn"


def test_a_run_names_every_missing_package_and_the_search(project, plain):
    project.write("train.py", "import yaml\nimport thop\nimport cv2")
    project.matrix(plain, cases=["train.py"])
    project.call("run", status=1)
    (cell,) = project.cells()
    assert "lacks thop and opencv-python-headless. `matrix init -- COMMAND`" in cell["message"]
    assert cell["signature"] == "ModuleNotFoundError: No module named 'thop'"
