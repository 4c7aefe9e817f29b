"""Writes a call of a compiled function or module as source, with the script's own definitions.

A graph would not do: where Dynamo is at fault, the graph is what is wrong.
"""

import argparse
import ast
import dataclasses
import inspect
import re
import sys
import textwrap
import types
from typing import Any, Dict, List

import torch

from . import settings, tensors
from .patches import Function
from .source import NoSourceError, SourceWriter
from .watcher import Watcher

#: A call with more numbers in its inputs and weights is only tried with made-up ones.
_MOST_NUMBERS = 500_000
_COMPILES = re.compile(r"^ *@.*\bcompile\b.*\n", re.MULTILINE)
#: By its id, each module with the arguments that made it.
_made: Dict[int, Any] = {}


def remember_constructions() -> None:
    def __new__(kind: Any, *args: Any, **kwargs: Any) -> Any:
        module = object.__new__(kind)
        _made[id(module)] = module, args, kwargs
        return module

    torch.nn.Module.__new__ = staticmethod(__new__)


class _Writer(SourceWriter):
    """Also writes modules, functions and settings, and collects the definitions that they need."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher
        self.imports = {"import torch"}
        #: By name, each after those that it uses.
        self.definitions: Dict[str, str] = {}

    def of(self, value: Any) -> str:
        if isinstance(value, Function):
            return value.path
        if isinstance(value, torch.nn.Module):
            _, args, kwargs = _made[id(value)]
            return f"{self.of(type(value))}({self.arguments(args, kwargs)})"
        if inspect.ismethod(value):
            return f"{self.of(value.__self__)}.{value.__name__}"
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._named(inspect.unwrap(value))
        if isinstance(value, dict):
            return f"{{{', '.join(f'{self.of(k)}: {self.of(v)}' for k, v in value.items())}}}"
        if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
            self.imports.add("import types")
            return f"types.SimpleNamespace({self.arguments([], vars(value))})"
        if dataclasses.is_dataclass(value):
            return f"{self.of(type(value))}({self.arguments([], vars(value))})"
        return super().of(value)

    def _named(self, value: Any) -> str:
        name, home = value.__name__, sys.modules[value.__module__]
        if getattr(torch.nn, name, None) is value:
            return f"torch.nn.{name}"
        if not self._is_users(home):
            self.imports.add(f"import {home.__name__}")
            return f"{home.__name__}.{name}"
        if name not in self.definitions:
            self.definitions[name] = ""
            source = _COMPILES.sub("", textwrap.dedent(inspect.getsource(value)))
            self._add_what_is_used(source, value, home)
            del self.definitions[name]
            self.definitions[name] = source.rstrip()
        return str(name)

    def _is_users(self, module: Any) -> bool:
        return self._watcher.is_users(getattr(module, "__file__", None) or "<built in>")

    def _add_what_is_used(self, source: str, owner: Any, home: Any) -> None:
        nodes, known = list(ast.walk(ast.parse(source))), dict(vars(home))
        if inspect.isfunction(owner):
            known.update(inspect.getclosurevars(owner).nonlocals)
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        for name in sorted({node.id for node in names} & set(known) - local):
            value = known[name]
            if inspect.ismodule(value):
                alias = "" if value.__name__ == name else f" as {name}"
                self.imports.add(f"import {value.__name__}{alias}")
            elif getattr(value, "__module__", "") == "typing":
                self.imports.add(f"from typing import {name}")
            elif name not in self.definitions:
                written = self.of(value)
                if written != name:
                    self.definitions[name] = f"{name} = {written}"


def write(watcher: Watcher, part: Any, args: Any, kwargs: Any, options: Any) -> Dict[str, Any]:
    """Return what the runner's `CapturedCall` holds."""
    writer = _Writer(watcher)
    try:
        made, compiling = writer.of(part), writer.arguments([], options)
        is_tensor_kept = bool(writer.tensors)
        arguments = writer.arguments(args, kwargs)
    except (KeyError, OSError, SyntaxError, TypeError, ValueError, RecursionError):
        raise NoSourceError from None
    if is_tensor_kept:  # Only a call's own tensors are written.
        raise NoSourceError
    is_module = isinstance(part, torch.nn.Module)
    state = part.state_dict() if is_module else {}
    weights = [one for one in tensors.tensors_in(state) if one.is_floating_point()]
    if weights and (weights[0].is_cuda or weights[0].dtype != torch.float32):
        made += f'.to("{weights[0].device.type}", {weights[0].dtype})'
    values = dict(state, **dict(writer.tensors))
    is_small = all(tensors.is_plain(one) and not one.is_complex() for one in values.values())
    is_small = is_small and sum(one.numel() for one in values.values()) <= _MOST_NUMBERS
    return {
        "imports": sorted(writer.imports),
        "definitions": list(writer.definitions.values()),
        "made": made + (".eval()" if is_module and not part.training else ""),
        "is_module": is_module,
        "arguments": arguments,
        "options": compiling,
        "inputs": [_outline(name, tensor) for name, tensor in writer.tensors],
        "values": {name: one.tolist() for name, one in values.items()} if is_small else None,
        "grad": torch.is_grad_enabled(),
        "autocast": settings.autocast(),
    }


def _outline(name: str, tensor: Any) -> Dict[str, Any]:
    is_whole = tensor.numel() and not tensors.has_fractions(tensor)
    span: List[int] = [int(tensor.min()), int(tensor.max())] if is_whole else []
    return dict(tensors.outline(tensor), name=name, span=span)
