"""Copied as `sitecustomize` onto a command's PYTHONPATH, so that each Python it starts reports.

It may be imported by any Python, so unless the command is traced, it does nothing that could fail
before that process exits.
"""

import atexit
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PATH_AT_START = list(sys.path)


def _report():  # type: () -> None
    scratch = os.path.dirname(_HERE)
    # Without the script's folder, where a file may be named like a standard module.
    sys.path[:] = [os.path.dirname(os.path.dirname(scratch))] + _PATH_AT_START  # noqa: RUF005
    try:  # noqa: SIM105
        __import__("_matrix_agent.children").children.write_report(scratch)
    except Exception:
        pass


def _import_the_hidden_one():  # type: () -> None
    """Run the environment's own sitecustomize, if it has one."""
    index, this_module = sys.path.index(_HERE), sys.modules.pop(__name__)
    del sys.path[index]
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this_module
    finally:
        sys.path.insert(index, _HERE)


def _start_tracing():  # type: () -> None
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_HERE))))
    try:
        __import__("_matrix_agent.tracing").tracing.start()
    finally:
        del sys.path[0]


atexit.register(_report)
if "MATRIX_TRACE" in os.environ and sys.version_info >= (3, 6):
    _start_tracing()
_import_the_hidden_one()
