"""Builds the edits that fixes are made of. Each touches as little of the file as it can."""

import ast
from bisect import bisect_right
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, TypeGuard

import libcst as cst

from cancel_lint.analysis.code.names import binding_frame
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.findings import Edit, Span

MAX_WRAPPED_LINES = 200  # indenting more is no small edit


def insert(line: int, column: int, text: str) -> Edit:
    return Edit(Span(line, column, line, column), text)


def surround(frame: Frame, node: ast.expr, before: str, after: str) -> list[Edit]:
    span = frame.outline.span(node)
    return [insert(span.line, span.column, before), insert(span.end_line, span.end_column, after)]


def import_name(frame: Frame, module: str, member: str) -> tuple[str, list[Edit]]:
    """How to spell `module.member` in this function, and the import that this needs, if any."""
    name, edits = _import_name(frame, module, member)
    return name, list(edits)


@remembered(on_recursion=None)
def _import_name(frame: Frame, module: str, member: str) -> tuple[str, list[Edit]]:
    for statement in _top_level_imports(frame.module):
        for alias in statement.names:
            name = alias.asname or alias.name
            if not _is_only_binding(name.partition(".")[0], frame):
                continue
            if isinstance(statement, ast.Import) and alias.name == module:
                return f"{name}.{member}", []
            if isinstance(statement, ast.ImportFrom) and (statement.module, statement.level, alias.name) == (
                module,
                0,
                member,
            ):
                return name, []
    wanted = member if "." in module else module
    name = wanted
    while binding_frame(name, frame):
        name += "_"
    line = f"from {module} import {member}" if "." in module else f"import {module}"
    line += "" if name == wanted else f" as {name}"
    return (name if "." in module else f"{name}.{member}"), [_import_edit(frame, line)]


@remembered(on_recursion=[])
def _top_level_imports(module: Frame) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in module.scope.node.body if isinstance(node, ast.Import | ast.ImportFrom)]


def _is_only_binding(name: str, frame: Frame) -> bool:
    """A function that opens by repeating the module's import binds nothing new."""
    home = binding_frame(name, frame)
    if home is None or (home is not frame.module and not _opens_with_import_of(name, home)):
        return False
    bindings = [*frame.module.scope.bindings.get(name, ()), *home.scope.bindings.get(name, ())]
    return all(bound == bindings[0] for bound in bindings)


def _opens_with_import_of(name: str, function: Frame) -> bool:
    """A later import would leave the name unbound until then."""
    opening = takewhile(
        lambda node: isinstance(node, ast.Import | ast.ImportFrom) or _is_docstring(node),
        function.scope.node.body,
    )
    return any(
        name == (alias.asname or alias.name) for node in opening for alias in getattr(node, "names", ())
    )


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _import_edit(frame: Frame, line: str) -> Edit:
    """In order among the imports that open the file."""
    scope = frame.module.scope
    for index, statement in enumerate(scope.node.body):
        is_docstring = (
            not index and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        )
        if is_docstring or getattr(statement, "module", None) == "__future__":
            continue
        if isinstance(statement, ast.Import) and ast.unparse(statement) < line and line.startswith("import"):
            following = scope.node.body[index + 1]
            if following.lineno == (statement.end_lineno or 0) + 1:
                continue
            if following.lineno > (statement.end_lineno or 0):
                return append_lines(frame, statement, "", [line])
        span = frame.outline.span(statement)
        if frame.outline.lines[span.line - 1][: span.column].strip():  # after a semicolon
            return insert(span.line, span.column, f"{line}; ")
        inner = scope.innermost_at(span.line)
        return insert(inner.lines.start if inner.node is statement else span.line, 0, f"{line}\n")
    raise AssertionError("a fix was made for a file without code")


def add_keyword(frame: Frame, call: cst.Call, text: str) -> list[Edit]:
    twin = frame.body.twin(call)
    if not isinstance(twin, ast.Call) or not is_located(call, frame):
        return []
    span = frame.outline.span(twin)
    given = _argument_values(twin)
    if not given:
        return [insert(span.end_line, span.end_column - 1, text)]
    last = call.args[-1]
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        return []  # it borrows the call's parentheses
    if last.value.rpar:  # `ast` leaves parentheses out of a span
        separator = "" if isinstance(last.comma, cst.Comma) else ", "
        return [insert(span.end_line, span.end_column - 1, f"{separator}{text}")]
    end = frame.outline.span(given[-1])
    return [insert(end.end_line, end.end_column, f", {text}")]


def is_located(node: cst.CSTNode, frame: Frame) -> bool:
    """False inside an f-string, where we know only the position of the statement."""
    return not any(
        isinstance(above, cst.FormattedString | cst.TemplatedString) for above, _ in frame.body.climb(node)
    )


def argument_twin(frame: Frame, call: cst.Call, value: cst.BaseExpression) -> ast.expr | None:
    twin = frame.body.twin(call)
    if not isinstance(twin, ast.Call) or not is_located(call, frame):
        return None
    values = _argument_values(twin)
    return next(
        (written for written, given in zip(values, call.args, strict=True) if given.value is value), None
    )


def statement_around(frame: Frame, node: cst.CSTNode) -> tuple[ast.stmt, list[ast.stmt]]:
    """The innermost statement with `node` in it, and those that follow it in its block."""
    twin = frame.body.twin(node)
    holder: ast.AST = frame.scope.node
    found: tuple[list[ast.stmt], int] = (frame.body.statements, 0)
    while True:
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            block = getattr(holder, field, [])
            index = bisect_right(block, _start(twin), key=_start) - 1
            if index >= 0 and _start(twin) < _end(block[index]):
                holder = block[index]
                found = (block, index) if isinstance(holder, ast.stmt) else found
                break
        else:
            block, index = found
            return block[index], block[index + 1 : index + 1 + MAX_WRAPPED_LINES]


def _start(node: Any) -> tuple[int, int]:
    node = getattr(node, "pattern", node)  # a `case` has no position of its own
    return node.lineno, node.col_offset


def _end(node: Any) -> tuple[int, int]:
    node = node.body[-1] if isinstance(node, ast.match_case) else node
    return node.end_lineno, node.end_col_offset


def margin_of(frame: Frame, statement: ast.stmt | ast.excepthandler) -> str | None:
    """Its indentation; None unless it has its first line to itself."""
    span = frame.outline.span(statement)
    line = frame.outline.lines[span.line - 1]
    before = line[: span.column]
    return None if before.strip() or line.startswith("elif", span.column) else before.rpartition("\f")[2]


def indent_unit(margin: str, frame: Frame) -> str:
    outer = frame.scope.node
    own = len(margin_of(frame, outer) or "") if isinstance(outer, ast.stmt) else 0
    first = margin_of(frame, outer.body[0]) or ""
    return "\t" if "\t" in margin else first[own:] or "    "


def append_lines(frame: Frame, after: ast.stmt, margin: str, lines: Sequence[str]) -> Edit:
    last = after.end_lineno or after.lineno
    return insert(last, len(frame.outline.lines[last - 1]), "".join(f"\n{margin}{line}" for line in lines))


def wrap(
    frame: Frame, statements: Sequence[ast.stmt], headers: Sequence[str], footer: Sequence[str] = ()
) -> list[Edit]:
    """Nest statements under `headers`. In the footer, a leading tab stands for one level."""
    first, last = statements[0], statements[-1]
    margin = margin_of(frame, first)
    end = frame.outline.span(last)
    rest_of_line = frame.outline.lines[end.end_line - 1][end.end_column :]
    is_long = end.end_line - first.lineno >= MAX_WRAPPED_LINES
    if (
        is_long
        or margin is None
        or rest_of_line.partition("#")[0].strip()
        or getattr(first, "decorator_list", None)
    ):
        return []
    unit = indent_unit(margin, frame)
    opening = "".join(f"{margin}{unit * depth}{header}\n" for depth, header in enumerate(headers))
    edits = [insert(first.lineno, 0, opening)]
    texts = (node for statement in statements for node in ast.walk(statement) if _is_text(node))
    within_strings = {line for text in texts for line in range(text.lineno + 1, (text.end_lineno or 0) + 1)}
    for number in range(first.lineno, end.end_line + 1):
        line = frame.outline.lines[number - 1]
        if number not in within_strings and line.strip():
            edits.append(insert(number, len(margin) if line.startswith(margin) else 0, unit * len(headers)))
    if footer:
        edits.append(append_lines(frame, last, margin, [line.replace("\t", unit) for line in footer]))
    return edits


def _is_text(node: ast.AST) -> TypeGuard[ast.expr]:
    return isinstance(node, ast.Constant) or type(node).__name__ in ("JoinedStr", "TemplateStr")


def _argument_values(call: ast.Call) -> list[ast.expr]:
    values = [*call.args, *(given.value for given in call.keywords)]
    return sorted(values, key=_start)
