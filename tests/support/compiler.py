"""Builds real shared libraries from C."""

import shutil
import subprocess

import pytest

#: A line with which a script takes a GPU of the stand-in driver, if its cell has one.
USE_GPU = (
    "import ctypes, os; os.environ['MATRIX_DEVICE'] == 'cuda' and "
    "ctypes.CDLL('libcuda.so.1').cuDevicePrimaryCtxRetain(None, 0)"
)


def shared_library(source, path):
    """Gives the path, or skips the test."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path
