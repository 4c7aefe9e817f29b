"""Starts the probes in a new Python. Each cell has a copy of this file, as `sitecustomize.py`.

Python finds that through PYTHONPATH. A shell script may set PYTHONPATH anew, so where matrix may
write to the environment, `observation.PATH_HOOK` runs it too. Any Python may import it, even 2.7.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_probes():  # type: () -> None
    with open(os.path.join(_HERE, "agent-root")) as stream:
        sys.path.insert(0, stream.read())
    try:
        __import__("_matrix_agent.probes").probes.start()
    finally:
        sys.path_importer_cache.pop(sys.path.pop(0), None)


def _import_the_hidden_one():  # type: () -> None
    """Leave the module search path, and run the environment's own sitecustomize if it has one."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this_module


if sys.version_info >= (3, 6):  # noqa: UP036
    _start_probes()
if __name__ == "sitecustomize":
    _import_the_hidden_one()
