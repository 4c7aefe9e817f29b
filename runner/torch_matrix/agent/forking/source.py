"""Recognises a script that does nothing before `import torch` but import standard modules.

Its prelude needs no watching, which is quicker, and is the only way to fork before Python 3.8.
"""

import ast
import warnings
from typing import List

from .preload import Preload

HARMLESS_MODULES = frozenset(
    """__future__ abc argparse array atexit base64 bisect collections concurrent contextlib copy csv
    ctypes dataclasses datetime decimal enum errno faulthandler fractions functools gc glob gzip
    hashlib heapq importlib inspect io itertools json logging math multiprocessing numbers operator
    os pathlib pickle platform pprint queue random re resource shutil signal socket statistics
    string struct subprocess sys tempfile textwrap threading time timeit traceback types typing
    unittest uuid warnings weakref zipfile""".split()  # noqa: SIM905
)


def begins_with_torch(script: str, preload: Preload) -> bool:
    try:
        with open(script, "rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(stream.read()).body
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    for statement in body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            for module in _imported(statement):
                if module == "torch":
                    return True
                if not _is_harmless(module, preload):
                    return False
        elif not _is_literal(statement):
            return False
    return False


def _is_harmless(module: str, preload: Preload) -> bool:
    if module in preload.packages:
        return preload.packages[module].may_come_first
    return module in HARMLESS_MODULES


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
