"""setup.py, asked through the real setuptools in a Python that has no torch."""

import pytest

from torch_matrix.errors import InputError
from torch_matrix.spec.declared import read_project
from torch_matrix.starter import SiteLookups
from torch_matrix.workspace import Workspace

pytestmark = pytest.mark.real

SETUP = """
import os, pathlib
try:
    import torch
except ImportError:
    raise SystemExit("install torch first")
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDA_HOME
from setuptools import setup
import heron

class Build(BuildExtension):
    pass

pathlib.Path("written.txt").write_text("by setup.py")
assert CUDA_HOME is None and not torch.cuda.is_available()
listed = open("needs/requirements.txt").read().split()
setup(
    name="heron",
    version=heron.__version__,
    python_requires=">=3.8",
    install_requires=[f"torch>={torch.__version__}", *listed],
    extras_require={"te" + "sts": ["mock; python_version < '4' or os_name == 'nt'"]},
    tests_require=["six", "# a comment"],
    ext_modules=[CppExtension("heron._C", ["c.cpp"])],
    cmdclass={"build_ext": Build},
    packages=["heron"],
)
"""
HERON = "import einops.layers\nfrom torch import nn\nclass A(nn.Module): pass\n__version__ = '1.0'"


def test_a_setup_py_that_imports_torch_and_its_own_package(project):
    project.write("setup.py", SETUP)
    project.write("heron/__init__.py", HERON)
    project.write("needs/requirements.txt", "einops>=0.3")
    before = sorted(project.folder.rglob("*"))
    found = read_project(project.folder, ["pytest"], SiteLookups("local"))
    assert [one.requirement for one in found.dependencies] == ["torch", "einops>=0.3"]
    assert [one.name for one in found.test_dependencies] == ["mock", "six"]
    assert (found.name, found.python, found.read) == ("heron", ">=3.8", ["setup.py"])
    keys = {"install": ".[tests]", "requirements": ["setup.py"], "packages": ["six"]}
    assert found.as_keys() == keys
    assert sorted(project.folder.rglob("*")) == before

    project.write("needs/requirements.txt", "torch<2.3 einops")
    project.write("matrix.yaml", "include: {from: 'setup.py[tests]', backend: local}")
    [env] = Workspace(project.folder / "matrix.yaml").expansion.environments
    assert (env.torch, env.packages.requirements[0]) == ("2.2.2", "einops")


def test_a_setup_py_that_fails_is_named_and_its_list_serves(project):
    project.write("setup.py", "raise SystemExit('needs nvcc')")
    project.write("requirements.txt", "six")
    found = read_project(project.folder, lookups=SiteLookups("local"))
    assert found.unread == {"setup.py": "its build backend failed: SystemExit: needs nvcc"}
    assert found.as_keys() == {"install": ".", "requirements": ["requirements.txt"]}
    project.write("matrix.yaml", "include: {from: setup.py, backend: local}")
    with pytest.raises(InputError, match=r"setup\.py are not known.*needs nvcc"):
        Workspace(project.folder / "matrix.yaml")
