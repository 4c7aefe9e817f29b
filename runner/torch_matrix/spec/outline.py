"""Tells files of pytest or unittest tests from scripts."""

import ast
import warnings
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeGuard

_DEFINITIONS = (
    ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign,
    ast.AnnAssign,
)  # fmt: skip


@dataclass(frozen=True)
class Outline:
    """What a Python file's syntax tells about its tests."""

    #: pytest would collect the file by its name.
    named_as_tests: bool = False
    #: It imports pytest or unittest.
    imports_runner: bool = False
    #: The tests that it defines and never calls, and the functions among them.
    tests: frozenset[str] = frozenset()
    has_test_functions: bool = False
    #: Every name that its code reads.
    used_names: frozenset[str] = frozenset()
    #: It has `if __name__ == ...`, or calls a `main` at its top level.
    has_main: bool = False
    only_defines: bool = False
    imports_pytest: bool = False

    @property
    def has_tests(self) -> bool:
        return bool(self.tests) and (
            self.named_as_tests or self.imports_runner or self.only_defines
        )

    @property
    def needs_pytest(self) -> bool:
        """Whether unittest alone would miss some of its tests."""
        return self.has_tests and (self.has_test_functions or self.imports_pytest)


def is_named_as_tests(path: Path) -> bool:
    return fnmatch(path.name, "test_*.py") or fnmatch(path.name, "*_test.py")


def outline(path: Path) -> Outline:
    """Read a file's syntax. One that this Python cannot parse is taken for a script."""
    source = path.read_bytes()
    if b"test" not in source.lower():
        return Outline(is_named_as_tests(path))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return Outline(is_named_as_tests(path))
    nodes = list(ast.walk(module))
    used = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    imported = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    imported |= {n.module or "" for n in nodes if isinstance(n, ast.ImportFrom)}
    packages = {name.partition(".")[0] for name in imported}
    functions = {n.name for n in module.body if _is_test_function(n)} - used
    classes = [n for n in module.body if isinstance(n, ast.ClassDef) and _is_test_class(n)]
    plain_classes = [n for n in classes if not n.bases]
    return Outline(
        named_as_tests=is_named_as_tests(path),
        imports_runner=bool(packages & {"pytest", "unittest"}),
        tests=frozenset(functions | ({n.name for n in classes} - used)),
        has_test_functions=bool(functions or plain_classes),
        used_names=frozenset(used),
        has_main=any(map(_starts_a_program, module.body)),
        only_defines=all(map(_is_definition, module.body)),
        imports_pytest="pytest" in packages,
    )


def only_defines(path: Path) -> bool:
    """Whether running a file would do nothing but define names, as a module of helpers does."""
    try:
        body = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError, RecursionError):
        return False
    defines = any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in body)
    return defines and all(map(_is_definition, body))


def _is_definition(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Assign):
        return not any(isinstance(inner, ast.Call) for inner in ast.walk(node))
    return is_docstring or isinstance(node, _DEFINITIONS)


def _is_test_function(node: ast.stmt) -> TypeGuard[ast.FunctionDef | ast.AsyncFunctionDef]:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name[:4] == "test"


def _is_test_class(node: ast.ClassDef) -> bool:
    names = [node.name, *map(ast.unparse, node.bases)]
    is_named = node.name.startswith("Test") or any(name.endswith("TestCase") for name in names)
    return is_named and any(map(_is_test_function, node.body))


def _starts_a_program(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return "__name__" in ast.unparse(node.test)
    if not isinstance(node, ast.Expr | ast.Raise):
        return False
    calls = (ast.unparse(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return any(name.rpartition(".")[2] == "main" for name in calls)
