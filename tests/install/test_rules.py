"""What a failed build is blamed on, and the version that a project takes from git."""

import pytest

from torch_matrix.errors import CompileError
from torch_matrix.install.failures import failure_of, needs_cuda
from torch_matrix.install.source import Source, version_from

GCC = "csrc/ops.cpp:7:21: error: 'AT_CHECK' was not declared in this scope\n"
NVCC = 'csrc/ops.cu(12): error: identifier "THCState" is undefined\n'
ENDING = "error: command '/usr/bin/g++' failed with exit code 1\n"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (GCC + ENDING, "ops.cpp: error: 'AT_CHECK' was not declared in this scope"),
        (NVCC + ENDING, 'ops.cu: error: identifier "THCState" is undefined'),
        ("HTTP Error 404: no prebuilt wheel, so compiling\n" + GCC, "ops.cpp: error: 'AT_CHECK'"),
        ("Traceback (most recent call last):\nImportError: no torch._six\n", "ImportError: no"),
    ],
)
def test_the_projects_own_error_is_a_result(log, cause):
    error = failure_of("pkg", log, 1)
    assert isinstance(error, CompileError) and f"pkg does not build: {cause}" in error.message


@pytest.mark.parametrize(
    ("log", "code", "remedy"),
    [
        ("a.cpp:1:10: fatal error: Python.h: No such file or directory\n", 1, "python3-dev"),
        ("g++: fatal error: Killed signal terminated program cc1plus\n" + ENDING, 1, "MAX_JOBS"),
        ("urllib.error.URLError: <urlopen error [Errno -3]>\n", 1, "network: true"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'cmake'\n", 1, "`apt`"),
        ("building\n", -9, "memory"),
    ],
)
def test_the_machines_trouble_is_not(log, code, remedy):
    error = failure_of("pkg", log, code)
    assert not isinstance(error, CompileError) and remedy in error.remedy


def test_a_warning_about_cuda_is_no_need_of_it():
    assert needs_cuda("OSError: CUDA_HOME environment variable is not set.\n")
    assert not needs_cuda("No CUDA runtime is found, using CUDA_HOME='/usr'\n" + GCC + ENDING)


@pytest.mark.parametrize(
    ("described", "version"),
    [
        ("v1.2-0-gabc1234", "1.2"),
        ("v1.2-4-gabc1234", "1.3.dev4+gabc1234"),
        ("release/2.0.0rc1-3-gabc1234", "2.0.0.dev3+gabc1234"),
        ("abc1234", "0.1.dev1+gabc1234"),
    ],
)
def test_the_version_from_git(described, version):
    assert version_from(described) == version


def test_what_the_users_own_builds_left_is_not_built_from(project):
    for name in ("setup.py", "build/lib.linux/old.py", "pkg.egg-info/PKG-INFO", "build/tool.py"):
        project.write(name, "")
    assert sorted(Source.of_project(project.folder).files) == ["build/tool.py", "setup.py"]
