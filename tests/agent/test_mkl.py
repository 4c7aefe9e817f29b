"""conda's NumPy shares MKL with torch, and whichever is imported first picks MKL's threading.

So there a script that imports NumPy first cannot be a fork of a process that has imported torch.
https://github.com/pytorch/pytorch/issues/37377
"""

import pytest

from tests.support.compiler import shared_library

NUMPY = "import sys\n__version__ = '1.26.4'\nCAME_FIRST = 'torch' not in sys.modules\n"
TORCH = "import numpy\n__version__ = '2.1.2'\nclass version:\n    cuda = None\n"
LOADS_MKL = {
    "no MKL": "",
    "mkl-service": "import mkl",
    "the library": "import ctypes; ctypes.CDLL(__file__.replace('numpy.py', 'libmkl_rt.so.2'))",
}


@pytest.mark.parametrize("way", LOADS_MKL)
def test_only_a_numpy_with_mkl_keeps_its_place_before_torch(project, plain, tmp_path, way):
    site = tmp_path / "site"
    site.mkdir()
    (site / "numpy.py").write_text(NUMPY + LOADS_MKL[way])
    (site / "torch.py").write_text(TORCH)
    (site / "mkl.py").touch()
    shared_library("int mkl_get_max_threads(void) { return 1; }", site / "libmkl_rt.so.2")
    project.case(
        "a", "import numpy, torch\nprint('first:', numpy.CAME_FIRST)", params={"n": [1, 2]}
    )
    project.matrix(plain)
    project.call("run", "--gpu", "none", status=0, PYTHONPATH=str(site))
    assert project.log("a") == f"first: {way != 'no MKL'}\n"
