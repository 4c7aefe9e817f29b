"""Observes the Python processes that a command starts, such as the ranks of a launcher."""

import glob
import marshal
import os
import shutil
import sys
import time
from contextlib import suppress
from typing import Any, Dict, List

from . import observer

_HERE = os.path.dirname(os.path.abspath(__file__))
#: pytest finds a plugin by its package's metadata, so a shell script's tests are recorded too.
_PYTEST_PLUGIN = {
    "matrix_tests-0.dist-info/METADATA": "Metadata-Version: 2.1\nName: matrix-tests\nVersion: 0\n",
    "matrix_tests-0.dist-info/entry_points.txt": "[pytest11]\nmatrix_tests = _matrix_recorders\n",
}


def watch(scratch: str) -> None:
    """Make every Python that this process starts from now on write a report as it exits."""
    site = os.path.join(scratch, "site")
    for name, text in _PYTEST_PLUGIN.items():
        os.makedirs(os.path.dirname(os.path.join(site, name)), exist_ok=True)
        with open(os.path.join(site, name), "w") as stream:
            stream.write(text)
    shutil.copyfile(os.path.join(_HERE, "child_site.py"), os.path.join(site, "sitecustomize.py"))
    shutil.copyfile(os.path.join(_HERE, "recorders.py"), os.path.join(site, "_matrix_recorders.py"))
    os.environ["PYTHONPATH"] = ":".join(filter(None, [site, os.environ.get("PYTHONPATH")]))


def write_report(scratch: str) -> None:
    """Write what this process loaded, and the exception that ended it. Called as it exits."""
    error = getattr(sys, "last_value", None)
    name = os.path.join(scratch, f"child-{time.monotonic():020.6f}-{os.getpid()}")
    report = observer.devices(os.environ.get("MATRIX_DEVICE") == "cuda")
    report.update(
        rank=os.environ.get("RANK", os.environ.get("LOCAL_RANK", "")),
        exception=observer.last_frame_of(error)[-20_000:] if error else "",
        torch_file=observer.torch_file(),
        libraries=observer.mapped_code(os.getpid()),
    )
    with open(name, "wb") as stream:
        marshal.dump(report, stream, 2)


def read_reports(scratch: str) -> List[Dict[str, Any]]:
    """Return the reports, in the order in which their processes ended."""
    reports = []
    for path in sorted(glob.glob(os.path.join(glob.escape(scratch), "child-*"))):
        with suppress(OSError, ValueError, EOFError), open(path, "rb") as stream:
            reports.append(marshal.load(stream))
    return reports
