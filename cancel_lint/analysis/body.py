"""The CST of one scope's own statements, indexed by one read-only traversal."""

import ast
import dataclasses
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeVar

import libcst as cst

from cancel_lint.analysis.outline import Scope
from cancel_lint.analysis.parsing import parse_block
from cancel_lint.findings import Span

N = TypeVar("N", bound=cst.CSTNode)
Twin = ast.stmt | ast.expr | ast.ExceptHandler

_TRIVIA = (
    "whitespace",
    "lpar",
    "rpar",
    "lbra",
    "rbra",
    "comma",
    "colon",
    "semicolon",
    "dot",
    "equal",
    "star",
    "operator",
    "asynchronous",
    "leading_lines",
    "trailing_whitespace",
    "header",
    "footer",
    "indent",
)
_SOURCE_ORDER: dict[type[cst.CSTNode], tuple[str, ...]] = {
    cst.Name: (),
    cst.SimpleString: (),
    cst.Attribute: ("value",),
    cst.Arg: ("value",),
    cst.IfExp: ("body", "test", "orelse"),
    cst.ExceptHandler: ("type", "body"),
    cst.ExceptStarHandler: ("type", "body"),
    cst.MatchCase: ("pattern", "guard", "body"),
    cst.Lambda: ("params", "body"),
    cst.Parameters: ("posonly_params", "params", "star_arg", "kwonly_params", "star_kwarg"),
    cst.Param: ("default",),
    cst.Import: (),
    cst.ImportFrom: (),
    cst.TypeAlias: (),
}
_TWIN_TYPES: dict[type[cst.CSTNode], tuple[type[ast.AST], ...]] = {
    cst.Call: (ast.Call,),
    cst.Await: (ast.Await,),
    cst.Yield: (ast.Yield, ast.YieldFrom),
    cst.Lambda: (ast.Lambda,),
    cst.ListComp: (ast.ListComp,),
    cst.SetComp: (ast.SetComp,),
    cst.DictComp: (ast.DictComp,),
    cst.ExceptHandler: (ast.ExceptHandler,),
    cst.ExceptStarHandler: (ast.ExceptHandler,),
    cst.With: (ast.With, ast.AsyncWith),
    cst.For: (ast.For, ast.AsyncFor),
    cst.While: (ast.While,),
    cst.Try: (ast.Try,),
    cst.If: (ast.If,),
    cst.Return: (ast.Return,),
    cst.Raise: (ast.Raise,),
    cst.Break: (ast.Break,),
    cst.Continue: (ast.Continue,),
    cst.Assign: (ast.Assign,),
    cst.AnnAssign: (ast.AnnAssign,),
    cst.Expr: (ast.Expr,),
}
# libcst spends as long on a comment as on code. One without these marks cannot be part of a string's end.
_FILLER = re.compile(r"[ \t]*#[^\"'{}\\]*")
_STRINGS = (cst.FormattedString, cst.TemplatedString)


class _ChildFields(dict[type[cst.CSTNode], tuple[str, ...]]):
    """Last first, as a stack wants them."""

    def __missing__(self, kind: type[cst.CSTNode]) -> tuple[str, ...]:
        fields = (field.name for field in dataclasses.fields(kind) if not field.name.startswith(_TRIVIA))
        self[kind] = _SOURCE_ORDER.get(kind, tuple(fields))[::-1]
        return self[kind]


_CHILD_FIELDS = _ChildFields()


class Tree:
    """Nodes in source order, with parents. It never recurses, so depth costs nothing."""

    def __init__(self, root: cst.CSTNode) -> None:
        self.nodes: list[cst.CSTNode] = []
        self._parents: list[int] = []
        self._by_type: dict[type[cst.CSTNode], list[int]] = defaultdict(list)
        nodes, parents, by_type = self.nodes, self._parents, self._by_type
        pending: list[tuple[Any, int]] = [(root, -1)]
        while pending:
            node, parent = pending.pop()
            index = len(nodes)
            nodes.append(node)
            parents.append(parent)
            by_type[type(node)].append(index)
            for field in _CHILD_FIELDS[type(node)]:
                child = getattr(node, field)
                if type(child) in (tuple, list):
                    pending += [(item, index) for item in reversed(child)]
                elif hasattr(child, "visit"):
                    pending.append((child, index))
        self._indexes = {id(node): index for index, node in enumerate(nodes)}
        self._ends = ends = list(range(1, len(nodes) + 1))
        for index in range(len(nodes) - 1, 0, -1):
            if ends[index] > ends[parents[index]]:
                ends[parents[index]] = ends[index]

    def __contains__(self, node: cst.CSTNode) -> bool:
        return id(node) in self._indexes

    def order(self, node: cst.CSTNode) -> int:
        return self._indexes[id(node)]

    def end(self, node: cst.CSTNode) -> tuple[int, int]:
        """Sorts nodes in the order in which their evaluation ends."""
        index = self._indexes[id(node)]
        return self._ends[index], -index

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        index = self._parents[self._indexes[id(node)]]
        return self.nodes[index] if index >= 0 else None

    def climb(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each ancestor, nearest first, with its child on the way to `node`."""
        index = self._indexes[id(node)]
        while (parent := self._parents[index]) >= 0:
            yield self.nodes[parent], self.nodes[index]
            index = parent

    def enclosing(self, node: cst.CSTNode, kind: type[N]) -> N | None:
        return next((above for above, _ in self.climb(node) if type(above) is kind), None)

    def encloses(self, outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
        start = self._indexes[id(outer)]
        return start <= self._indexes[id(inner)] < self._ends[start]

    def find(self, kind: type[N], within: cst.CSTNode | None = None) -> list[N]:
        """Nodes of exactly this type, `within` itself included."""
        indexes = self._by_type.get(kind)
        if not indexes:
            return []
        if within is not None:
            start = self._indexes[id(within)]
            indexes = indexes[bisect_left(indexes, start) : bisect_left(indexes, self._ends[start])]
        nodes: list[Any] = self.nodes
        return [nodes[index] for index in indexes]

    def references(self, within: cst.CSTNode) -> list[cst.Name | cst.Attribute]:
        names: list[cst.Name | cst.Attribute] = [*self.find(cst.Name, within)]
        return names + self.find(cst.Attribute, within)

    def evaluated(self, kind: type[N], within: cst.CSTNode | None = None) -> list[N]:
        """As `find`, without what a lambda only defines."""
        found = self.find(kind, within)
        lambdas = self.find(cst.Lambda, within) if found else []
        deferred = {id(node) for function in lambdas for node in self.find(kind, function)}
        return [node for node in found if id(node) not in deferred] if deferred else found

    @cached_property
    def names(self) -> dict[str, list[cst.Name]]:
        found = defaultdict(list)
        for name in self.find(cst.Name):
            found[name.value].append(name)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[cst.Attribute]]:
        found = defaultdict(list)
        for attribute in self.find(cst.Attribute):
            found[attribute.attr.value].append(attribute)
        return dict(found)

    @cached_property
    def inline_variables(self) -> dict[str, list[tuple[cst.CSTNode, cst.CompFor | cst.Param]]]:
        """Variables of comprehensions and lambdas, with the expression that each is confined to."""
        found: dict[str, list[tuple[cst.CSTNode, cst.CompFor | cst.Param]]] = defaultdict(list)
        for loop in self.find(cst.CompFor):
            extent = next(above for above, _ in self.climb(loop) if type(above) is not cst.CompFor)
            for name in self.find(cst.Name, loop.target):
                found[name.value].append((extent, loop))
        for parameter in self.find(cst.Param):
            if function := self.enclosing(parameter, cst.Lambda):
                found[parameter.name.value].append((function.body, parameter))
        return dict(found)


class Body(Tree):
    """Nested functions and classes are cut out: each is a body of its own.

    libcst's positions are slow and come from printing the tree, which is not always exact.
    So a node is located through its twin: the node of the same kind and rank in the `ast`.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        first = scope.node.body[0] if scope.node.body else None
        has_docstring = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
        self.statements = scope.node.body[has_docstring:]
        source, outline = self._source(), scope.outline
        # Taken out, so that two functions with the same text never share their nodes.
        module = outline.spare_blocks.pop(source, None) or parse_block(source)
        outline.blocks[source] = module
        self.block: cst.Module | cst.BaseSuite = module
        if module.body and isinstance(wrapper := module.body[0], cst.If) and self._is_indented():
            self.block = wrapper.body
        self._twins: dict[type[cst.CSTNode], dict[int, Twin]] = {}
        super().__init__(self.block)

    def twin(self, node: cst.CSTNode) -> Twin:
        """The `ast` node for `node`, or else for its nearest ancestor that has one."""
        for candidate in (node, *(above for above, _ in self.climb(node))):
            if type(candidate) in _TWIN_TYPES and (twin := self._pair(type(candidate)).get(id(candidate))):
                return twin
        return self.statements[0]

    def span(self, node: cst.CSTNode) -> Span:
        """For a compound statement, its header."""
        twin, outline = self.twin(node), self.scope.outline
        match twin:
            case ast.ExceptHandler(type=None):
                start = outline.span(twin)
                return Span(start.line, start.column, start.line, start.column + len("except"))
            case (
                ast.ExceptHandler(type=last)
                | ast.For(iter=last)
                | ast.AsyncFor(iter=last)
                | ast.While(test=last)
                | ast.If(test=last)
            ):
                return outline.span(twin, last)
            case ast.With(items=items) | ast.AsyncWith(items=items):
                return outline.span(twin, items[-1].context_expr)
        return outline.span(twin)

    def _is_indented(self) -> bool:
        return self.scope.parent is not None

    def _source(self) -> str:
        if not self.statements:
            return ""
        outline, first, children = self.scope.outline, self.statements[0], self.scope.children
        start = children[0].lines.start if children and children[0].node is first else first.lineno
        lines = outline.lines[start - 1 : self.scope.lines.stop - 1]
        column = outline.column(first.lineno, first.col_offset)
        if lines[0][:column].strip():  # it shares its line with the header or the docstring
            margin = outline.lines[self.statements[-1].lineno - 1]
            margin = margin[: len(margin) - len(margin.lstrip())] or " "
            lines[0] = margin * self._is_indented() + lines[0][column:]
        for child in reversed(children):
            header = lines[child.lines.start - start]
            margin = header[: len(header) - len(header.lstrip())]
            lines[child.lines.start - start : child.lines.stop - start] = [f"{margin}pass"]
        lines = [line for line in lines if not _FILLER.fullmatch(line)]
        return "\n".join(["if 1:", *lines, ""] if self._is_indented() else [*lines, ""])

    def _pair(self, kind: type[cst.CSTNode]) -> dict[int, Twin]:
        if kind not in self._twins:
            wanted = _TWIN_TYPES[kind]
            ours = [node for like in _TWIN_TYPES if _TWIN_TYPES[like] == wanted for node in self.find(like)]
            if issubclass(wanted[0], ast.expr):
                # Positions inside f-strings are unreliable before Python 3.12.
                strings = [string for like in _STRINGS for string in self.find(like)]
                hidden = {id(node) for string in strings for node in self.find(kind, string)}
                ours = [node for node in ours if id(node) not in hidden]
                pool = self.scope.expressions
            else:
                pool = [node for node in self._own_statements if isinstance(node, wanted)]
            theirs: list[Any] = [node for node in pool if isinstance(node, wanted)]
            theirs.sort(
                key=lambda node: (node.lineno, node.col_offset, -node.end_lineno, -node.end_col_offset)
            )
            self._twins[kind] = dict(zip(map(id, sorted(ours, key=self.order)), theirs, strict=False))
        return self._twins[kind]

    @cached_property
    def _own_statements(self) -> list[ast.AST]:
        return self.scope.statements[len(self.scope.node.body) - len(self.statements) :]
