import struct
import zipfile

import pytest

FLAGS = {"a": 0x100000, "f": 0x200000}


@pytest.fixture(autouse=True)
def shipped_catalogue_only(monkeypatch):
    monkeypatch.delenv("MATRIX_CATALOG", raising=False)


def _fat_binary(targets):
    entries = b""
    for name in targets.split():
        kind, arch = name.split("_")
        entry = bytearray(64 + 24)
        struct.pack_into("<HHIQ", entry, 0, 2 if kind == "sm" else 1, 0x101, 64, 24)
        struct.pack_into("<I", entry, 28, int(arch.rstrip("af")))
        struct.pack_into("<Q", entry, 40, 0x11 | FLAGS.get(arch[-1], 0))
        entries += entry
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def _library(*fat_binaries, flags=""):
    gencodes = [f"-gencode;arch=compute_{n.split('_')[1]},code={n}" for n in flags.split()]
    parts = [b"code", *map(_fat_binary, fat_binaries), ";".join(gencodes).encode(), b"more"]
    return b"\0\0\0".join(parts)


@pytest.fixture(scope="session")
def library():
    """Bytes laid out as nvcc does: a fat binary for each string of targets, and torch's flags."""
    return _library


@pytest.fixture
def make_wheel(tmp_path):
    def make(version="3.0.0+cu140", cuda="14.0", targets="sm_90 sm_130 compute_130"):
        path = tmp_path / f"torch-{version}-cp312-cp312-linux_x86_64.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.writestr("torch/__init__.py", "raise SystemExit('torch was imported')")
            wheel.writestr(
                "torch/version.py", f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n"
            )
            metadata = "Classifier: Programming Language :: Python :: 3.12\n"
            if cuda:
                wheel.writestr("torch/lib/libtorch_cuda.so", _library(targets, flags=targets))
                wheel.writestr("torch/lib/libcublas.so.14", _library(*["sm_35"] * 3))
                metadata += 'Requires-Dist: nvidia-cudnn-cu14==9.40.1.7; os_name == "posix"\n'
            wheel.writestr(f"torch-{version}.dist-info/METADATA", metadata)
        return path

    return make
