"""The fix that lets a caught cancellation go on."""

import ast

import libcst as cst

from cancel_lint.analysis.code.backend import Backend, backend_of
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import Handler
from cancel_lint.analysis.control.catching import Takes, taken_by
from cancel_lint.analysis.control.fates import Outcome
from cancel_lint.analysis.tasks.handles import Act
from cancel_lint.analysis.tasks.spawns import may_spawn, spawns_in
from cancel_lint.findings import Edit, Fix
from cancel_lint.rules.editing import append_lines, import_name, indent_unit, insert, margin_of

_CLASSES = {
    Backend.ASYNCIO: "CancelledError",
    Backend.TRIO: "Cancelled",
    Backend.ANYIO: "get_cancelled_exc_class",
}


def reraise_fix(handler: Handler, outcomes: list[Outcome], frame: Frame) -> Fix | None:
    if _skips_a_release(handler, frame):
        return None
    twin = frame.body.twin(handler)
    assert isinstance(twin, ast.ExceptHandler)
    if taken_by(handler, frame) == Takes.CANCELLATION:
        edits = _raise_within(handler, twin, outcomes, frame)
    else:
        edits = _raise_ahead(handler, twin, frame)
    return Fix("Re-raise the cancellation", False, tuple(edits)) if edits else None


def _raise_within(
    handler: Handler, twin: ast.ExceptHandler, outcomes: list[Outcome], frame: Frame
) -> list[Edit]:
    edits, outline, last = [], frame.outline, twin.body[-1]
    for end in dict.fromkeys(outcome.node for outcome in outcomes):
        if end is None:
            if isinstance(last, ast.Pass) or (
                isinstance(last, ast.Expr) and isinstance(last.value, ast.Constant)
            ):
                edits.append(Edit(outline.span(last), "raise"))
            elif (margin := margin_of(frame, twin.body[0])) is not None:
                edits.append(append_lines(frame, last, margin, ["raise"]))
            else:
                span = outline.span(last)
                edits.append(insert(span.end_line, span.end_column, "; raise"))
        elif type(end) is cst.Call or frame.body.enclosing(end, type(handler)) is not handler:
            return []  # a bare `raise` there would not raise this exception
        else:
            edits.append(Edit(frame.body.span(end), "raise"))
    return edits


def _raise_ahead(handler: Handler, twin: ast.ExceptHandler, frame: Frame) -> list[Edit]:
    margin = margin_of(frame, twin)
    if margin is None:
        return []
    backend = backend_of(frame)
    name, imports = import_name(frame, backend.value, _CLASSES[backend])
    name += "()" if backend is Backend.ANYIO else ""
    keyword = "except*" if type(handler) is cst.ExceptStarHandler else "except"
    return [
        *imports,
        insert(twin.lineno, 0, f"{margin}{keyword} {name}:\n{margin}{indent_unit(margin, frame)}raise\n"),
    ]


def _skips_a_release(handler: Handler, frame: Frame) -> bool:
    """Whether a task that is now cancelled or awaited after the handler would be left running."""
    body = frame.body
    is_kept = taken_by(handler, frame) == Takes.CANCELLATION  # its own statements still run
    return any(
        body.order(use.node) > body.order(handler)
        and not (body.enclosing(use.node, cst.Finally) or (is_kept and body.encloses(handler, use.node)))
        for spawn in (spawns_in(frame) if may_spawn(frame) else ())
        if body.order(spawn.call) < body.order(handler) and not spawn.is_owned
        for use in spawn.trail.uses
        if use.act in (Act.CANCEL, Act.JOIN, Act.WATCH)
    )
