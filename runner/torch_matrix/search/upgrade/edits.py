"""Applies rules to a file's syntax tree. Comments, spacing, line ends and encoding all stay."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from torch_matrix.search.upgrade import names
from torch_matrix.search.upgrade.rules import OPERATORS, Rule

_SIGNS: dict[type, str] = {cst.Divide: "/", cst.FloorDivide: "//", cst.DivideAssign: "/="}
#: These need no brackets before a dot or beside an operator.
_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.List, cst.BaseString)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
#: A dotted name in a rule's own text. A single letter is a variable of the rule's.
_MODULE_NAME = re.compile(r"(?<![\w.{}])[A-Za-z]\w+(?:\.\w+)+")
_DOTTED = re.compile(r"\w+(\.\w+)+")


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to some nodes of one file."""

    rule: Rule
    nodes: tuple[cst.CSTNode, ...]
    #: Returns what takes a node's place, or None if the rule does not fit it.
    change: Callable[[Any], Any]
    lines: range
    #: The modules that the new code needs, and that the file does not import.
    imports: tuple[str, ...] = ()


class Code:
    """One file of Python. Raises ValueError for one that cannot be written back as it was."""

    def __init__(self, data: bytes) -> None:
        tree = names.parse(data)
        try:
            self._module = cst.parse_module(data)
        except (cst.ParserSyntaxError, SyntaxError, UnicodeError) as error:
            raise ValueError(str(error)) from None
        if tree is None or self._module.bytes != data:
            raise ValueError("its form would not be kept")
        wrapper = MetadataWrapper(self._module, unsafe_skip_copy=True)
        self._spans = wrapper.resolve(PositionProvider)
        self._aliases = names.aliases_in(ast.walk(tree))
        self._shorthands = names.shorthands_in(tree)
        self._top_imports = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
        self._used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}

    def _lines(self, node: cst.CSTNode) -> range:
        return range(self._spans[node].start.line, self._spans[node].end.line + 1)

    def _nodes_at(self, line: int | None) -> list[cst.CSTNode]:
        return [node for node in self._spans if line is None or line in self._lines(node)]

    def _name_of(self, node: cst.CSTNode) -> str:
        return names.qualified(_dotted(node), self._aliases)

    def names_at(self, line: int) -> list[str]:
        """Return the imported names that a line uses."""
        return list(dict.fromkeys(filter(None, map(self._name_of, self._nodes_at(line)))))

    def calls_at(self, line: int) -> list[str]:
        """Return the imported functions that a line calls."""
        called = (node.func for node in self._nodes_at(line) if isinstance(node, cst.Call))
        return list(dict.fromkeys(filter(None, map(self._name_of, called))))

    def imports_at(self, line: int) -> list[str]:
        """Return the names that an import statement on this line asks for."""
        statement = self._import_at(line)
        return [name for _, name in _imported(statement.body[0])] if statement else []

    def edits(self, rule: Rule, line: int | None) -> list[Edit]:
        """Return the ways to apply a rule on a line, or anywhere, which runs must choose from."""
        if not rule.has_edit:
            return []
        change = partial(self._changed, rule)
        nodes = [n for n in self._nodes_at(line) if self._is_found(rule, n) and change(n)]
        # A call over several lines may hold another, whose own line is the one that is named.
        nodes = [node for node in nodes if line in self._own_lines(node)] or nodes
        groups = [nodes] if nodes else []
        if len(nodes) > 1 and (rule.silent or rule.find == "*"):
            groups = [[node] for node in nodes] + groups * (len(nodes) == 2)
        texts = _PLACEHOLDER.sub("{}", f"{rule.to} {rule.add} {rule.moved.replace('*', 'x')}")
        if rule.rename and any(isinstance(getattr(n, "func", n), cst.Name) for n in nodes):
            texts += f" {rule.renamed}"
        imports = tuple(filter(None, map(self._lacking, _MODULE_NAME.findall(texts))))
        return [Edit(rule, tuple(group), change, self._span_of(group), imports) for group in groups]

    def _own_lines(self, node: cst.CSTNode) -> set[int]:
        head = node.func if isinstance(node, cst.Call) else node
        return {self._lines(head)[0], self._lines(head)[-1]}

    def _span_of(self, nodes: Sequence[cst.CSTNode]) -> range:
        spans = list(map(self._lines, nodes))
        return range(min(span.start for span in spans), max(span.stop for span in spans))

    def _is_found(self, rule: Rule, node: cst.CSTNode) -> bool:
        if rule.moved:
            return isinstance(node, cst.Attribute) and self._name_of(node) == rule.find
        if rule.find in OPERATORS:
            is_operation = isinstance(node, cst.BinaryOperation | cst.AugAssign)
            return is_operation and _SIGNS.get(type(getattr(node, "operator", 0))) == rule.find
        if not isinstance(node, cst.Call):
            return False
        name = self._name_of(node.func) or self._shorthands.get(_dotted(node.func), "")
        if rule.find.startswith("."):
            return (
                not name
                and isinstance(node.func, cst.Attribute)
                and (node.func.attr.value == rule.name)
            )
        return fnmatchcase(name, rule.find)

    def _changed(self, rule: Rule, node: Any) -> cst.CSTNode | None:
        if rule.moved:
            return self._filled(rule.new_name(rule.find), {}, node)
        if isinstance(node, cst.AugAssign):
            new = self._filled(rule.to, {"left": node.target, "right": node.value}, cst.Name("_"))
            return new and cst.Expr(new, node.semicolon)
        if isinstance(node, cst.BinaryOperation):
            return self._filled(rule.to, {"left": node.left, "right": node.right}, node)
        call = self._with_arguments(rule, node) if isinstance(node, cst.Call) else None
        if call is None or not rule.to:
            return call
        parts = _bound(rule.takes, call) if rule.takes is not None else {}
        if parts is None:
            return None
        parts |= {"call": call.with_changes(lpar=(), rpar=()), "function": call.func}
        parts["self"] = getattr(call.func, "value", call.func)
        template = rule.to
        for name, texts in rule.spell.items():
            if (value := self._module.code_for_node(parts[name])) not in texts:
                return None
            template = template.replace(f"{{{name}}}", texts[value])
        return self._filled(template, parts, node)

    def _with_arguments(self, rule: Rule, call: cst.Call) -> cst.Call | None:
        arguments = list(call.args)
        given = [argument.keyword.value if argument.keyword else "" for argument in arguments]
        if rule.rename:
            if not isinstance(call.func, cst.Attribute):
                return call.with_changes(func=cst.parse_expression(self._spelled(rule.renamed)))
            return call.with_changes(func=call.func.with_changes(attr=cst.Name(rule.rename)))
        if rule.add:
            if rule.add.partition("=")[0] in given:
                return None
            added: Any = cst.parse_expression(f"_({self._spelled(rule.add)})")
            arguments = _inserted(arguments, len(arguments), added.args[0])
        elif rule.insert:
            if not arguments or getattr(arguments[0].value, "raw_value", "") != rule.first:
                return None
            arguments = _inserted(arguments, 1, cst.Arg(cst.parse_expression(rule.insert)))
        elif rule.drop or rule.keyword or rule.value:
            if (name := rule.drop or (rule.keyword or rule.value)[0]) not in given:
                return None
            at = given.index(name)
            if rule.value:
                value = self._filled(rule.value[1], {"value": arguments[at].value}, cst.Name("_"))
                arguments[at] = arguments[at].with_changes(value=value)
            elif rule.keyword:
                arguments[at] = arguments[at].with_changes(keyword=cst.Name(rule.keyword[1]))
            elif (dropped := arguments.pop(at)) and arguments and at == len(arguments):
                arguments[-1] = _ending_like(arguments[-1], dropped)
        return call.with_changes(args=arguments)

    def _filled(
        self, template: str, parts: Mapping[str, cst.BaseExpression], old: cst.BaseExpression
    ) -> cst.BaseExpression | None:
        """Return a template's expression, within the brackets that the `old` one had."""
        used = _PLACEHOLDER.findall(template)
        if any(used.count(name) > 1 and not _dotted(parts[name]) for name in used):
            return None  # It would be evaluated twice.

        def text_of(found: re.Match[str]) -> str:
            part, whole = parts[found[1]], found.string
            stands_alone = whole[: found.start()].endswith(("(", ", ", "=")) and (
                whole[found.end() :].startswith((",", ")"))
            )
            text = self._module.code_for_node(part)
            is_safe = stands_alone or part.lpar or isinstance(part, (*_ATOMS, cst.Integer))
            return text if is_safe else f"({text})"

        text = _PLACEHOLDER.sub(text_of, self._spelled(template))
        try:
            new = cst.parse_expression(f"({text})", self._module.config_for_parsing)
        except cst.ParserSyntaxError:
            return None
        lpar, rpar = (old.lpar, old.rpar) if old.lpar else (new.lpar[1:], new.rpar[:-1])
        return new.with_changes(lpar=lpar, rpar=rpar)

    def _spelled(self, text: str) -> str:
        """Write the dotted names in a rule's text as this file does: `np.nan` for `numpy.nan`."""

        def spell(found: re.Match[str]) -> str:
            local, name = self._alias_for(found[0])
            return local + found[0].removeprefix(name) if local else found[0]

        return _MODULE_NAME.sub(spell, text)

    def _alias_for(self, dotted: str) -> tuple[str, str]:
        aliases = names.aliases_in(self._top_imports).items()
        fitting = [(local, name) for local, name in aliases if dotted.startswith(f"{name}.")]
        return max(fitting, key=lambda pair: len(pair[1]), default=("", ""))

    def _lacking(self, dotted: str) -> str:
        """Return the module that must be imported for a name, or ""."""
        if self._alias_for(dotted)[0]:
            return ""
        return "torch" if dotted.startswith("torch.") else dotted.rpartition(".")[0]

    def _import_at(self, line: int) -> cst.SimpleStatementLine | None:
        for node in self._nodes_at(line):
            is_one = isinstance(node, cst.SimpleStatementLine) and len(node.body) == 1
            if isinstance(node, cst.SimpleStatementLine) and is_one and _imported(node.body[0]):
                return node
        return None

    def import_edit(
        self, line: int, moved: Mapping[str, Rule | None], may_drop: Callable[[str], bool]
    ) -> list[Edit]:
        """Return the edit of an import whose `moved` names are gone. Unused ones need no rule."""
        statement = self._import_at(line)
        if statement is None:
            return []
        original: Any = statement.body[0]
        kept, texts = [], []
        for alias, name in _imported(original):
            is_bare = isinstance(original, cst.Import) and not alias.asname
            local = alias.evaluated_alias or alias.evaluated_name.partition(".")[0]
            if name not in moved:
                kept.append(alias)
            elif (rule := moved[name]) and rule.moved and not is_bare:
                texts.append(_import_of(rule.new_name(name), local))
            elif local in self._used or not may_drop(local):
                return []
        config = self._module.config_for_parsing
        new: list[Any] = [cst.parse_statement(text + "\n", config).body for text in texts]
        if kept:
            last = kept[-1].with_changes(comma=original.names[-1].comma)
            new.insert(0, [original.with_changes(names=[*kept[:-1], last])])
        lines = [statement.with_changes(body=body) for body in new[:1]]
        lines += [cst.SimpleStatementLine(body) for body in new[1:]]
        replacement = cst.FlattenSentinel[Any](lines or statement.leading_lines)
        rule = next(filter(None, moved.values()), Rule())
        return [Edit(rule, (statement,), lambda _: replacement, self._lines(statement))]

    def edited(self, edits: Sequence[Edit]) -> bytes:
        module = self._module.visit(_Applier(edits))
        for name in sorted({name for edit in edits for name in edit.imports}, reverse=True):
            body, at = list(module.body), _place_for_imports(module)
            body.insert(at, cst.parse_statement(f"import {name}\n"))
            module = module.with_changes(body=body)
        return module.bytes


class _Applier(cst.CSTTransformer):
    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        for edit in self._edits:
            if any(node is original_node for node in edit.nodes):
                changed = edit.change(updated_node)
                updated_node = updated_node if changed is None else changed
        return updated_node


def _dotted(node: cst.CSTNode) -> str:
    if isinstance(node, cst.Attribute):
        return (start := _dotted(node.value)) and f"{start}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def _imported(node: cst.CSTNode) -> list[tuple[cst.ImportAlias, str]]:
    if isinstance(node, cst.Import):
        return [(alias, alias.evaluated_name) for alias in node.names]
    if not isinstance(node, cst.ImportFrom) or node.relative or node.module is None:
        return []
    aliases = () if isinstance(node.names, cst.ImportStar) else node.names
    return [(alias, f"{_dotted(node.module)}.{alias.evaluated_name}") for alias in aliases]


def _import_of(name: str, local: str) -> str:
    if not _DOTTED.fullmatch(name):
        return f"{local} = {name}"
    module, _, last = name.rpartition(".")
    return f"from {module} import {last}" + ("" if last == local else f" as {local}")


def _place_for_imports(module: cst.Module) -> int:
    """Return the place after the docstring and the imports with which a file starts."""

    def is_opening(statement: cst.CSTNode) -> bool:
        first = statement.body[0] if isinstance(statement, cst.SimpleStatementLine) else None
        is_text = isinstance(first, cst.Expr) and isinstance(first.value, cst.SimpleString)
        return is_text or isinstance(first, cst.Import | cst.ImportFrom)

    return next((at for at, one in enumerate(module.body) if not is_opening(one)), 0)


def _bound(signature: str, call: cst.Call) -> dict[str, Any] | None:
    """Return a call's arguments by parameter, or None if they do not fit the signature."""
    parameters = dict(_parameters(signature))
    order, found = list(parameters), {}
    for at, argument in enumerate(call.args):
        name = argument.keyword.value if argument.keyword else "".join(order[at : at + 1])
        if argument.star or name not in parameters:
            return None
        found[name] = argument.value
    found = {name: cst.parse_expression(text) for name, text in parameters.items() if text} | found
    return found if len(found) == len(parameters) else None


def _parameters(signature: str) -> Iterator[tuple[str, str]]:
    for text in filter(None, signature.split(", ")):
        name, _, default = text.partition("=")
        yield name, default


def _inserted(arguments: list[cst.Arg], at: int, new: cst.Arg) -> list[cst.Arg]:
    """Insert an argument after another, whose comma and line end it takes over."""
    if not at:
        return [new, *arguments]
    before = arguments[at - 1]
    plain = _ending_like(before, new)
    if isinstance(before.value, cst.GeneratorExp) and not before.value.lpar:
        brackets = {"lpar": [cst.LeftParen()], "rpar": [cst.RightParen()]}
        plain = plain.with_changes(value=before.value.with_changes(**brackets))
    return [*arguments[: at - 1], plain, _ending_like(new, before), *arguments[at:]]


def _ending_like(argument: cst.Arg, other: cst.Arg) -> cst.Arg:
    return argument.with_changes(comma=other.comma, whitespace_after_arg=other.whitespace_after_arg)
