"""setuptools and torch's own build helpers compile an extension against a real torch."""

import pytest

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="sizes",
    version="1.0",
    packages=["sizes"],
    ext_modules=[CppExtension("sizes._C", ["sizes/threads.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
"""
# It includes a small header: torch/extension.h takes a minute to compile.
SOURCE = """
#include <Python.h>
#include <c10/util/thread_name.h>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", __TIME__, -1};
PyMODINIT_FUNC PyInit__C() {
  c10::setThreadName("sizes");
  return PyModule_Create(&module);
}
"""
USE = """
import torch, sizes
from sizes import _C
assert open("/proc/self/comm").read() == "sizes\\n"
print("compiled at", _C.__doc__, "answer", sizes.ANSWER)
"""


@pytest.mark.real
def test_an_edited_module_is_seen_without_compiling_again(project, torch_python):
    project.write("setup.py", SETUP)
    project.write("sizes/threads.cpp", SOURCE)
    project.write("use.py", USE)
    project.matrix({"interpreter": torch_python("1.7.1")}, install=".", cases=["use.py"])

    def printed(answer):
        project.write("sizes/__init__.py", f"ANSWER = {answer}\n")
        project.call("run", "--gpu", "none", status=0)
        return project.log("use")

    first = printed(1)
    assert "answer 1" in first and printed(2) == first.replace("answer 1", "answer 2")
    assert not list(project.folder.rglob("*.so")) and not (project.folder / "build").exists()
