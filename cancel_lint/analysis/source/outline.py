"""A module's scopes and what each name in them is bound to, read lazily from its `ast`."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, NamedTuple

from cancel_lint.findings import Span

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Unpacking = tuple[Literal["iterate", "enter"] | int, ...]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# By name, since the oldest Python that we run on lacks some of these.
_OPAQUE = frozenset(
    {
        "Name",
        "Constant",
        "Load",
        "Store",
        "JoinedStr",
        "TemplateStr",
        "TypeAlias",
        "NoneType",
        "str",
        "int",
        "bool",
    }
    | {kind.__name__ for kind in _DEFINITIONS}
)
_TRY_BLOCKS = ("body", "handlers", "orelse", "finalbody")
_BLOCKS: dict[type[ast.AST], tuple[str, ...]] = {
    ast.If: ("body", "orelse"),
    ast.For: ("body", "orelse"),
    ast.AsyncFor: ("body", "orelse"),
    ast.While: ("body", "orelse"),
    ast.With: ("body",),
    ast.AsyncWith: ("body",),
    ast.Try: _TRY_BLOCKS,
    ast.TryStar: _TRY_BLOCKS,
    ast.ExceptHandler: ("body",),
    ast.Match: ("cases",),
    ast.match_case: ("body",),
}


class Imported(NamedTuple):
    module: str
    level: int = 0
    member: str | None = None


class Assigned(NamedTuple):
    """`a, b = value` binds `b` with the unpacking (1,), and `for a in value` with ("iterate",)."""

    value: ast.expr
    scope: Scope
    unpacking: Unpacking = ()


class Declared(NamedTuple):
    annotation: ast.expr
    scope: Scope


class Argument(NamedTuple):
    name: str
    position: int | None  # None for a keyword-only parameter
    star: Literal["", "*", "**"]
    annotation: ast.expr | None
    default: ast.expr | None


class Scope:
    """A module, class or function."""

    def __init__(self, node: ast.Module | Definition, parent: Scope | None, outline: Outline) -> None:
        self.node = node
        self.parent = parent
        self.outline = outline
        self.name = "" if isinstance(node, ast.Module) else node.name
        self.is_class = isinstance(node, ast.ClassDef)
        self.is_async = isinstance(node, ast.AsyncFunctionDef)
        self.is_function = self.is_async or isinstance(node, ast.FunctionDef)

    @cached_property
    def qualified_name(self) -> str:
        return f"{self.parent.qualified_name}.{self.name}".lstrip(".") if self.parent else ""

    @property
    def decorators(self) -> list[ast.expr]:
        return [] if isinstance(self.node, ast.Module) else self.node.decorator_list

    @cached_property
    def lines(self) -> range:
        """Line numbers, decorators included."""
        if isinstance(self.node, ast.Module):
            return range(1, len(self.outline.lines) + 1)
        first = self.node.lineno
        if self.decorators:
            first = self.decorators[0].lineno
            while first > 1 and not self.outline.lines[first - 1].lstrip().startswith("@"):
                first -= 1
        return range(first, (self.node.end_lineno or first) + 1)

    @cached_property
    def text(self) -> str:
        """The source, nested scopes included."""
        if self.parent is None:
            return self.outline.text
        return "\n".join(self.outline.lines[self.lines.start - 1 : self.lines.stop - 1])

    @cached_property
    def statements(self) -> list[ast.AST]:
        """Every statement and handler in source order, without entering nested scopes."""
        found: list[ast.AST] = []
        pending: list[ast.AST] = list(reversed(self.node.body))
        while pending:
            found.append(node := pending.pop())
            if fields := _BLOCKS.get(type(node)):
                for field in reversed(fields):
                    pending += reversed(getattr(node, field))
        return found

    @cached_property
    def expressions(self) -> list[ast.AST]:
        """Every node of the statements, in no order. Names, constants and f-strings are left out."""
        found: list[ast.AST] = []
        pending: list[Any] = list(self.node.body)
        while pending:
            node = pending.pop()
            if type(node) is list:
                pending += node
            elif type(node).__name__ not in _OPAQUE:
                found.append(node)
                pending += [getattr(node, field, None) for field in node._fields]
        return found

    @cached_property
    def calls(self) -> dict[str, list[ast.expr]]:
        """What is called, or handed to a call, by its last name."""
        found = defaultdict(list)
        for node in self.expressions:
            if type(node) is ast.Call:
                for part in chain.from_iterable(map(_choices, (node.func, *node.args[:2]))):
                    if name := getattr(part, "attr", None) or getattr(part, "id", None):
                        found[name].append(part)
        return dict(found)

    @cached_property
    def children(self) -> list[Scope]:
        return [Scope(node, self, self.outline) for node in self.statements if isinstance(node, _DEFINITIONS)]

    def descendants(self) -> Iterator[Scope]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def shift(self, lines: int) -> None:
        """An edit above has moved this definition down by that many lines."""
        if lines:
            for node in self._located_nodes:
                node.lineno += lines
                node.end_lineno += lines

    @cached_property
    def _located_nodes(self) -> list[Any]:
        return [node for node in ast.walk(self.node) if hasattr(node, "lineno")]

    def move_under(self, parent: Scope) -> None:
        """Join the outline of an edited file, and forget what depends on the place in it."""
        self.parent, self.outline = parent, parent.outline
        for name in ("lines", "qualified_name", "receiver"):
            vars(self).pop(name, None)
        for child in vars(self).get("children", ()):
            child.move_under(self)

    def innermost_at(self, line: int) -> Scope:
        before = bisect_right(self.children, line, key=lambda child: child.lines.start)
        if before and line in (child := self.children[before - 1]).lines:
            return child.innermost_at(line)
        return self

    def scopes_at(self, offsets: list[int]) -> list[Scope]:
        """The innermost scope at each offset into `text`, each scope once."""
        found: dict[Scope, None] = {}
        line, counted = self.lines.start, 0
        for offset in sorted(offsets):
            line += self.text.count("\n", counted, offset)
            counted = offset
            found[self.innermost_at(line)] = None
        return list(found)

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        if isinstance(self.node, ast.Module | ast.ClassDef):
            return {}
        spec = self.node.args
        positional = [*spec.posonlyargs, *spec.args]
        defaults = [*[None] * (len(positional) - len(spec.defaults)), *spec.defaults]
        found = [
            Argument(arg.arg, position, "", arg.annotation, defaults[position])
            for position, arg in enumerate(positional)
        ]
        if spec.vararg:
            found.append(Argument(spec.vararg.arg, len(positional), "*", None, None))
        for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True):
            found.append(Argument(arg.arg, None, "", arg.annotation, default))
        if spec.kwarg:
            found.append(Argument(spec.kwarg.arg, None, "**", None, None))
        return {argument.name: argument for argument in found}

    def is_decorated(self, *names: str) -> bool:
        """By spelling, which is enough for builtins such as `property`."""
        return any(getattr(node, "id", getattr(node, "attr", "")) in names for node in self.decorators)

    @cached_property
    def receiver(self) -> str | None:
        """What a method calls `self` or `cls`."""
        if self.parent and self.parent.is_class and not self.is_decorated("staticmethod"):
            return next((arg.name for arg in self.arguments.values() if not arg.star), None)
        return None

    @cached_property
    def outer_names(self) -> frozenset[str]:
        """Names declared `global` or `nonlocal`."""
        declarations = [node for node in self.statements if isinstance(node, (ast.Global, ast.Nonlocal))]
        return frozenset(name for node in declarations for name in node.names)

    @cached_property
    def rebinders(self) -> list[Scope]:
        """The functions within that may assign this scope's variables."""
        if self.parent:
            return list(self.descendants()) if "nonlocal" in self.text else []
        return self.scopes_at([match.start() for match in re.finditer("global ", self.text)])

    @cached_property
    def is_generator(self) -> bool:
        return "yield" in self.text and any(
            type(node) in (ast.Yield, ast.YieldFrom) for node in self.expressions
        )

    @cached_property
    def results(self) -> list[ast.expr]:
        return [node.value for node in self.statements if isinstance(node, ast.Return) and node.value]

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        """By name. A store on an attribute of a name is listed too, as `self.task` for example."""
        found: dict[str, list[Binding]] = defaultdict(list)
        bind = partial(_bind, found)
        has_walrus = self.is_function and ":=" in self.text
        for argument in self.arguments.values():
            found[argument.name].append(argument)
        for child in self.children:
            found[child.name].append(child)
        for node in self.statements:
            match node:
                case ast.Assign():
                    for target in node.targets:
                        bind(target, Assigned(node.value, self))
                case ast.AnnAssign():
                    bind(node.target, Declared(node.annotation, self))
                    if node.value:
                        bind(node.target, Assigned(node.value, self))
                case ast.ImportFrom():
                    for alias in node.names:
                        found[alias.asname or alias.name].append(
                            Imported(node.module or "", node.level, alias.name)
                        )
                case ast.Import():
                    for alias in node.names:
                        top = alias.name.partition(".")[0]
                        found[alias.asname or top].append(Imported(alias.name if alias.asname else top))
                case ast.For() | ast.AsyncFor():
                    bind(node.target, Assigned(node.iter, self, ("iterate",)))
                case ast.With() | ast.AsyncWith():
                    for item in node.items:
                        if item.optional_vars:
                            bind(item.optional_vars, Assigned(item.context_expr, self, ("enter",)))
                case ast.ExceptHandler(name=str(name)):
                    found.setdefault(name, [])
                case ast.If() | ast.While() if has_walrus:
                    for part in ast.walk(node.test):
                        if isinstance(part, ast.NamedExpr):
                            bind(part.target, Assigned(part.value, self))
        return dict(found)


def _bind(found: dict[str, list[Binding]], target: ast.expr, binding: Assigned | Declared) -> None:
    if isinstance(target, ast.Name):
        found[target.id].append(binding)
    elif isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
        found[f"{target.value.id}.{target.attr}"].append(binding)
    elif isinstance(target, (ast.Tuple, ast.List)) and isinstance(binding, Assigned):
        for position, element in enumerate(target.elts):
            _bind(found, element, binding._replace(unpacking=(*binding.unpacking, position)))


def _choices(node: ast.expr) -> list[ast.expr]:
    """`a` and `b`, for `a or b` and the like."""
    match node:
        case ast.NamedExpr():
            return _choices(node.value)
        case ast.IfExp():
            return _choices(node.body) + _choices(node.orelse)
        case ast.BoolOp():
            return [choice for value in node.values for choice in _choices(value)]
    return [node]


Binding = Imported | Assigned | Declared | Argument | Scope


class Outline:
    def __init__(self, path: str, text: str, tree: ast.Module, parsed_text: str) -> None:
        self.path = path
        self.text = text
        self.lines = text.split("\n")
        self.is_masked = parsed_text != text
        self._parsed_lines = parsed_text.split("\n") if self.is_masked else self.lines
        self.top = Scope(tree, None, self)
        self.parsed: dict[object, Any] = {}  # CSTs of parts of this file, for later checks to reuse
        self.blocks: dict[str, Any] = {}  # the CSTs of bodies again, by their text
        self.spare_blocks: dict[str, Any] = {}  # those of the file as it was before an edit

    @cached_property
    def function_names(self) -> frozenset[str]:
        """Of every function in the file, at any depth."""
        return frozenset(re.findall(r"def +(\w+)", self.text))

    def lines_of(self, nodes: Sequence[ast.stmt | ast.expr]) -> str:
        return "\n".join(self.lines[nodes[0].lineno - 1 : nodes[-1].end_lineno])

    def column(self, line: int, offset: int) -> int:
        """`ast` counts UTF-8 bytes; we count code points."""
        text = self._parsed_lines[line - 1]
        return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))

    def span(self, first: ast.stmt | ast.expr | ast.excepthandler, last: ast.expr | None = None) -> Span:
        end = last or first
        end_line = end.end_lineno or end.lineno
        start = self.column(first.lineno, first.col_offset)
        return Span(first.lineno, start, end_line, self.column(end_line, end.end_col_offset or 0))

    def release(self) -> None:
        """Break the cycles, so that the memory comes back without a garbage collection."""
        self.parsed, self.blocks, self.spare_blocks = {}, {}, {}
        pending = [self.top]
        while pending:
            state = vars(pending.pop())
            pending += state.get("children", ())
            state.clear()
