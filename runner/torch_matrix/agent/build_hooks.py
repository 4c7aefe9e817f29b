"""Calls a project's build backend, as PEP 517 describes, in the current folder.

Usage: python build_hooks.py OUT TASK
It writes OUT/result.json: the wheel's name, or else the packages that the backend asks for first.
"""

import functools
import importlib
import json
import os
import sys
from typing import Any, Dict, Set


def main() -> None:
    out, task = sys.argv[1], json.loads(sys.argv[2])
    sys.path[:1] = [os.path.abspath(folder) for folder in task["backend_path"]]
    del sys.argv[1:]
    read: Set[str] = set()
    _record_variables(read)
    result: Dict[str, Any] = {"requires": [], "imported_torch": False}
    try:
        module, _, attribute = task["backend"].partition(":")
        names = filter(None, attribute.split("."))
        backend: Any = functools.reduce(getattr, names, importlib.import_module(module))
        if task["may_ask"] and hasattr(backend, "get_requires_for_build_wheel"):
            result.update(_ask_in_fork(backend.get_requires_for_build_wheel, out))
        if not result["requires"] and not (result["imported_torch"] and task["stop_for_torch"]):
            result["wheel"] = backend.build_wheel(out)
    finally:
        result["variables"] = sorted(read)
        result["imported_torch"] |= "torch" in sys.modules
        with open(os.path.join(out, "result.json"), "w") as stream:
            json.dump(result, stream)


def _ask_in_fork(hook: Any, out: str) -> Any:
    """Return what the backend requires. It expects a process of its own for each hook."""
    path = os.path.join(out, "hook.json")
    if os.fork() == 0:
        try:
            with open(path, "w") as stream:
                json.dump({"requires": hook(), "imported_torch": "torch" in sys.modules}, stream)
        finally:
            os._exit(0)
    os.wait()
    if not os.path.getsize(path):
        return {}  # It failed. The build will fail in the same way, and say why.
    with open(path) as stream:
        return json.load(stream)


def _record_variables(read: Set[str]) -> None:
    """Note the variables that the project's own code asks for, such as a switch in setup.py."""
    kind: Any = type(os.environ)
    lookup, here = kind.__getitem__, os.getcwd() + "/"

    def recording(environ: Any, name: Any) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_code.co_name in ("get", "getenv", "__contains__") and frame.f_back:
            frame = frame.f_back
        file = frame.f_code.co_filename
        if file in ("<string>", "setup.py") or file.startswith(here):
            read.add(os.fsdecode(name))
        return lookup(environ, name)

    kind.__getitem__ = recording


if __name__ == "__main__":
    main()
