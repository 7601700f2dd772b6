"""What every rule has: one function to look at, and a way to report."""

import ast
import copy
import os
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import spelling
from cancel_lint.analysis.code.tree import Tree
from cancel_lint.analysis.tokens.uses import given_tokens
from cancel_lint.findings import Finding, Fix, Related, Span

MAX_QUOTED = 40  # characters of the user's code in a message


class Note(NamedTuple):
    """The other place involved in a finding."""

    node: cst.CSTNode
    message: str
    frame: Frame | None = None  # where it is in another function


class Rule(cst.CSTVisitor):
    """A visitor of one scope's own statements. Only `visit_` methods are called, from the body's index."""

    def __init__(self, frame: Frame, code: str) -> None:
        self.frame = frame
        self.body = frame.body
        self.findings: list[Finding] = []
        self._code = code

    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        """Asked before the body is parsed."""
        return True

    def visit_scope(self) -> None:
        """For a rule about the function as a whole."""

    def report(
        self, node: cst.CSTNode | ast.expr, message: str, note: Note | None = None, fix: Fix | None = None
    ) -> None:
        related = None
        if note:
            frame = note.frame or self.frame
            path = None if frame.module is self.frame.module else frame.outline.path
            related = Related(_span_of(note.node, frame), note.message, path)
        if isinstance(node, ast.expr):  # from the outline
            span, anchor = self.frame.outline.span(node), _anchor(node)
        else:
            span, anchor = self.body.span(node), _anchor(self.body.twin(node))
        self.findings.append(
            Finding(self._code, message, span, related, fix, self.frame.scope.qualified_name, anchor)
        )

    def cite(self, node: cst.CSTNode, frame: Frame | None = None) -> str:
        """`line 12`, or `pool.py:12` for another file."""
        frame = frame or self.frame
        line = _span_of(node, frame).line
        return (
            f"line {line}"
            if frame.module is self.frame.module
            else f"{os.path.basename(frame.outline.path)}:{line}"
        )


class TokenRule(Rule):
    """Applies only where there can be a token: one from the caller, or that of an open scope."""

    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        if not frame.vocabulary.has_tokens:
            return False
        text = frame.scope.text
        may_open_scope = "with" in text and any(word in text for word in frame.vocabulary.words["runtime"])
        return may_open_scope or bool(given_tokens(frame))


def quoted(node: cst.CSTNode | None, otherwise: str) -> str:
    text = spelling(node)
    return f"`{text}`" if 0 < len(text) <= MAX_QUOTED else otherwise


def _span_of(node: cst.CSTNode, frame: Frame) -> Span:
    if frame.holds(node):
        return frame.body.span(node)
    # An expression from the outline, or a part of one.
    outline = frame.outline
    for written, parsed in outline.parsed.items():
        if isinstance(written, ast.expr) and written.lineno in frame.scope.lines and node in Tree(parsed):
            return outline.span(written)
    line = frame.scope.lines.start
    return Span(line, 0, line, len(outline.lines[line - 1]))


def _anchor(twin: ast.AST) -> str:
    """The code without its layout, and without any block that it heads."""
    match twin:
        case ast.ExceptHandler():
            return f"except {ast.unparse(twin.type)}" if twin.type else "except"
        case ast.With() | ast.AsyncWith():
            return f"with {', '.join(map(ast.unparse, twin.items))}"
        case ast.For() | ast.AsyncFor():
            return f"for {ast.unparse(twin.target)} in {ast.unparse(twin.iter)}"
        case ast.While() | ast.If():
            return f"{type(twin).__name__.lower()} {ast.unparse(twin.test)}"
    # How an f-string is parsed and printed depends on the Python that we run on.
    return ast.unparse(_WithoutFormattedStrings().visit(copy.deepcopy(twin)))


class _WithoutFormattedStrings(ast.NodeTransformer):
    def visit_JoinedStr(self, node: ast.AST) -> ast.AST:
        return ast.Constant("")

    visit_TemplateStr = visit_JoinedStr
