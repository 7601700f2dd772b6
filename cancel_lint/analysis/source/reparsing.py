"""Outlines an edited file without parsing again the functions that the edit left alone.

Each of those is swapped for an empty tuple of the same extent. The little that remains is parsed, and the
old functions go back in. If any tuple does not come out as a statement, the edit has changed what the
lines around it mean, and the caller must parse the whole file.
"""

import ast
from collections.abc import Iterator
from typing import cast

from cancel_lint.analysis.source.outline import Outline, Scope
from cancel_lint.analysis.source.parsing import parse_as_it_is

MAX_LINES_INSERTED = 1000  # looking further for every function would be quadratic
_BLOCK_FIELDS = ("body", "handlers", "orelse", "finalbody", "cases")


def reparse(old: Outline, text: str) -> Outline | None:
    """On success the unchanged functions have left `old`, which is then fit only to be released."""
    lines = text.split("\n")
    unchanged = {} if old.is_masked else dict(_unchanged_functions(old, lines))
    if not unchanged or not (tree := parse_as_it_is(_with_placeholders(lines, unchanged))):
        return None
    slots = {block[at].lineno: (block, at) for block, at in _expression_statements(tree)}
    if not unchanged.keys() <= slots.keys():
        return None

    outline = Outline(old.path, text, tree, text)
    kept_lines = {line for function in unchanged.values() for line in function.lines}
    outline.parsed = {key: cst for key, cst in old.parsed.items() if _line_of(key) in kept_lines}
    by_node = {function.node: function for function in unchanged.values()}
    for start, function in unchanged.items():
        block, at = slots[start]
        block[at] = cast(ast.stmt, function.node)
        function.shift(start - function.lines.start)
    for parent in _containers(old.top):
        parent.children = [child for child in parent.children if child.node not in by_node]
    for parent in _containers(outline.top):
        parent.children = [by_node.get(child.node, child) for child in parent.children]
        for child in parent.children:
            child.move_under(parent)
    return outline


def _containers(scope: Scope) -> Iterator[Scope]:
    """The module and its classes, without those inside functions."""
    yield scope
    for child in scope.children:
        if child.is_class:
            yield from _containers(child)


def _unchanged_functions(old: Outline, lines: list[str]) -> Iterator[tuple[int, Scope]]:
    """Each with the number of the line on which it now starts."""
    functions = [child for parent in _containers(old.top) for child in parent.children if child.is_function]
    matched = shift = 0  # lines accounted for, and how far the last function has moved
    for function in sorted(functions, key=lambda function: function.lines.start):
        first, header = function.lines.start - 1, _line_of(function) - 1
        own = old.lines[first : function.lines.stop - 1]
        decorators = header - first
        earliest, latest = matched + decorators, header + shift + MAX_LINES_INSERTED
        try:
            start = lines.index(old.lines[header], earliest, latest) - decorators
        except ValueError:
            continue
        is_joined = any(line.endswith("\\") for line in (old.lines[first - 1], lines[start - 1], own[-1]))
        if lines[start : start + len(own)] == own and not is_joined:
            matched, shift = start + len(own), start - first
            yield start + 1, function


def _with_placeholders(lines: list[str], functions: dict[int, Scope]) -> str:
    lines = lines.copy()
    for start, function in functions.items():
        header = lines[start - 1]
        placeholder = [header.removesuffix(header.lstrip()) + "(", *[""] * (len(function.lines) - 1)]
        placeholder[-1] = placeholder[-1].ljust(getattr(function.node, "end_col_offset", 0) - 1) + ")"
        lines[start - 1 : start - 1 + len(placeholder)] = placeholder
    return "\n".join(lines)


def _expression_statements(tree: ast.Module) -> Iterator[tuple[list[ast.stmt], int]]:
    """Those outside functions, each as a block and an index into it."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        for field in _BLOCK_FIELDS:
            for at, statement in enumerate(block := getattr(node, field, [])):
                if isinstance(statement, ast.Expr):
                    yield block, at
                elif not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                    pending.append(statement)


def _line_of(part: object) -> int:
    return getattr(part.node if isinstance(part, Scope) else part, "lineno", 0)
