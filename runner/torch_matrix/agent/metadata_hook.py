"""Asks the build backend of the project in the current folder for its metadata, as in PEP 517.

Usage: python metadata_hook.py OUT TASK
It writes OUT/result.json: the metadata, or else the packages that the backend asks for first.

The environment has no torch, since the answer decides which one to install. So torch gets a
stand-in, and so does every other module whose absence stops setup.py.
"""

import functools
import importlib
import importlib.machinery
import json
import os
import sys
import traceback
from typing import Any, Dict, List
from unittest import mock

#: The stand-in's version. A requirement that has it was computed from the installed torch.
TORCH_VERSION = "2.99.0"
_MOST_STAND_INS = 40
#: A setup.py reads its requirements with these, so a stand-in would make it report none.
_NEVER = ("setuptools", "pkg_resources", "distutils", "pip", "packaging", "toml", "tomli", "yaml")
_WITHOUT_CUDA: Dict[str, Any] = {
    "__version__": TORCH_VERSION,
    "cuda.is_available.return_value": False,
    "version.cuda": None,
    "version.hip": None,
    "utils.cpp_extension.CUDA_HOME": None,
    "utils.cpp_extension.ROCM_HOME": None,
}


class _StandIn(mock.MagicMock):
    """Takes any use that a module or its contents get on import, being a base class included."""

    def __mro_entries__(self, bases: Any) -> Any:
        return (type("StandIn", (), {"__init__": lambda *_, **__: None}),)


class _Importer:
    """Makes the named modules, and all within them, importable as stand-ins."""

    def __init__(self, names: List[str]) -> None:
        self.names, self.was_used = names, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not any(f"{name}.".startswith(f"{own}.") for own in self.names):
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True)

    def create_module(self, spec: Any) -> Any:
        self.was_used = True
        parent, _, name = spec.name.rpartition(".")
        is_inner = isinstance(sys.modules.get(parent), _StandIn)
        module = getattr(sys.modules[parent], name) if is_inner else _StandIn()
        module.configure_mock(**(_WITHOUT_CUDA if spec.name == "torch" else {"__version__": "99"}))
        return module

    def exec_module(self, module: Any) -> None:
        pass


def main() -> None:
    out, task = sys.argv[1], json.loads(sys.argv[2])
    sys.path[:1] = [os.path.abspath(folder) for folder in task["backend_path"]]
    del sys.argv[1:]
    stand_ins = ["torch"]
    result = _ask("requires", task, out, stand_ins) if task["may_ask"] else {}
    if not result.get("requires") and "error" not in result:
        result = _ask("metadata", task, out, stand_ins)
    with open(os.path.join(out, "result.json"), "w") as stream:
        json.dump(dict(result, stand_ins=stand_ins[1:]), stream)


def _ask(what: str, task: Dict[str, Any], out: str, stand_ins: List[str]) -> Dict[str, Any]:
    """Call a hook in a process of its own, and again with a stand-in for each missing module."""
    path = os.path.join(out, "hook.json")
    while True:
        with open(path, "w") as stream:
            if os.fork() == 0:
                try:
                    json.dump(_answer(what, task, out, stand_ins), stream)
                    stream.flush()
                finally:
                    os._exit(0)
        os.wait()
        with open(path) as stream:
            answer: Dict[str, Any] = json.loads(stream.read() or '{"error": "it ended early"}')
        missing = answer.get("missing") or _NEVER[0]
        if missing.split(".")[0] in _NEVER or missing in stand_ins or stand_ins[_MOST_STAND_INS:]:
            return answer
        stand_ins.append(missing)


def _answer(what: str, task: Dict[str, Any], out: str, stand_ins: List[str]) -> Dict[str, Any]:
    importer: Any = _Importer(stand_ins)
    sys.meta_path.insert(0, importer)
    answer: Dict[str, Any] = {}
    try:
        module, _, attribute = task["backend"].partition(":")
        names = filter(None, attribute.split("."))
        backend: Any = functools.reduce(getattr, names, importlib.import_module(module))
        if "setuptools" in sys.modules:
            _watch_setup(importer, answer)
        if what == "requires":
            answer["requires"] = getattr(backend, "get_requires_for_build_wheel", list)()
        else:
            folder = backend.prepare_metadata_for_build_wheel(out)
            with open(os.path.join(out, folder, "METADATA"), encoding="utf-8") as stream:
                answer["metadata"] = stream.read()
    except BaseException as error:  # A setup.py may also call sys.exit.
        answer["error"] = traceback.format_exception_only(type(error), error)[-1].strip()
        answer["missing"] = error.name if isinstance(error, ModuleNotFoundError) else ""
    return answer


def _watch_setup(importer: _Importer, answer: Dict[str, Any]) -> None:
    """Note `tests_require`, which no metadata has, and drop what was made of stand-ins."""
    setuptools: Any = sys.modules["setuptools"]
    setup = setuptools.setup

    def watched(**keywords: Any) -> Any:
        listed = keywords.get("tests_require") or []
        listed = listed.splitlines() if isinstance(listed, str) else listed
        answer["tests_require"] = [text for text in listed if isinstance(text, str)]
        for name in ("ext_modules", "cmdclass", "include_dirs") if importer.was_used else ():
            keywords.pop(name, None)
        return setup(**keywords)

    setuptools.setup = watched


if __name__ == "__main__":
    main()
