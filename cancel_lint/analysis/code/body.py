"""The CST of one scope's own statements, indexed by one read-only traversal."""

import ast
import re
from functools import cached_property
from typing import Any

import libcst as cst

from cancel_lint.analysis.code.tree import Tree
from cancel_lint.analysis.source.outline import Scope
from cancel_lint.analysis.source.parsing import parse_block
from cancel_lint.findings import Span

Twin = ast.stmt | ast.expr | ast.ExceptHandler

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
