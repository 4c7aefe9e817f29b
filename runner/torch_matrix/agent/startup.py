"""Decides whether a script may run in a fork of a process that has imported torch already.

It may when nothing that it does before its first `import torch` could change how torch starts.
The test is by what is known to be harmless, so any doubt costs time and never an outcome.
"""

import ast
import os
import sys
import warnings
from typing import List, Set

from .probes import loaded

_HARMLESS_MODULES = frozenset(
    """__future__ abc argparse array atexit base64 bisect collections concurrent contextlib copy csv
    ctypes dataclasses datetime decimal enum errno faulthandler fractions functools gc glob gzip
    hashlib heapq importlib inspect io itertools json logging math multiprocessing numbers operator
    os pathlib pickle platform pprint queue random re resource shutil signal socket statistics
    string struct subprocess sys tempfile textwrap threading time timeit traceback types typing
    unittest uuid warnings weakref zipfile""".split()  # noqa: SIM905
)


def may_fork(script: str) -> bool:
    try:
        with open(script, "rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(stream.read()).body
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    beside = _modules_in(os.path.dirname(script))
    if beside.intersection(sys.modules) or beside & _HARMLESS_MODULES:
        return False  # A file beside the script stands in for a module that torch imports.
    for statement in body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            for module in _imported(statement):
                if module == "torch":
                    return True
                if module not in _HARMLESS_MODULES and not _is_plain_numpy(module):
                    return False
        elif not _is_literal(statement):
            return False
    return False  # It never imports torch at its top level, so it must not find it imported.


def _is_plain_numpy(module: str) -> bool:
    """Whether this is a NumPy that torch imports anyway, and that shares no MKL with it."""
    if module != "numpy" or "numpy" not in sys.modules or "mkl" in sys.modules:
        return False
    return not any("/libmkl_rt" in path for path in loaded.mapped_code(os.getpid()))


def _modules_in(folder: str) -> Set[str]:
    return {
        name.partition(".")[0]
        for name in os.listdir(folder)
        if name.endswith((".py", ".pyc", ".so"))
        or os.path.exists(os.path.join(folder, name, "__init__.py"))
    } - {"__main__"}


def _imported(statement: ast.stmt) -> List[str]:
    if isinstance(statement, ast.ImportFrom):
        return ["" if statement.level else (statement.module or "").partition(".")[0]]
    assert isinstance(statement, ast.Import)
    return [alias.name.partition(".")[0] for alias in statement.names]


def _is_literal(statement: ast.stmt) -> bool:
    """A docstring, or a constant given to a plain name."""
    if isinstance(statement, ast.Assign):
        if not all(isinstance(target, ast.Name) for target in statement.targets):
            return False
    elif not isinstance(statement, ast.Expr):
        return False
    try:
        ast.literal_eval(statement.value)
    except (ValueError, TypeError):
        return False
    return True
