import zipfile

import pytest

from tests.support.gpu_code import library_with


@pytest.fixture(autouse=True)
def shipped_catalogue_only(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "surveys"))
    monkeypatch.delenv("MATRIX_CATALOG", raising=False)


@pytest.fixture(scope="session")
def library():
    return library_with


@pytest.fixture
def make_wheel(tmp_path):
    def make(version="3.0.0+cu140", cuda="14.0", targets="sm_90 sm_130 compute_130"):
        path = tmp_path / f"torch-{version}-cp312-cp312-linux_x86_64.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.writestr("torch/__init__.py", "raise SystemExit('torch was imported')")
            wheel.writestr(
                "torch/version.py", f"__version__ = {version!r}\ncuda: 'Optional[str]' = {cuda!r}\n"
            )
            metadata = "Classifier: Programming Language :: Python :: 3.12\n"
            if cuda:
                wheel.writestr("torch/lib/libtorch_cuda.so", library_with(targets, flags=targets))
                wheel.writestr("torch/lib/libcublas.so.14", library_with(*["sm_35"] * 3))
                metadata += 'Requires-Dist: nvidia-cudnn-cu14==9.40.1.7; os_name == "posix"\n'
            wheel.writestr(f"torch-{version}.dist-info/METADATA", metadata)
        return path

    return make
