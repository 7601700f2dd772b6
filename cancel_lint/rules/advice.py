"""Cures, worded and written in the terms of the library that the code already uses."""

import ast

import libcst as cst

from cancel_lint.analysis.code.backend import Backend, backend_of, uses_runtime
from cancel_lint.analysis.code.library import RUNTIME
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.tokens.uses import Held, Kind
from cancel_lint.findings import Edit, Fix
from cancel_lint.rules.editing import import_name, statement_around, surround, wrap


def task_group(frame: Frame) -> str:
    if uses_runtime(frame):
        return "a `Group`"
    return "an anyio task group" if backend_of(frame) is Backend.ANYIO else "an `asyncio.TaskGroup`"


def deadline(frame: Frame) -> str:
    if uses_runtime(frame):
        return "`await cleanup(..., timeout=...)`"
    backend = backend_of(frame)
    if backend.is_level_triggered:
        return f"`with {backend.value}.move_on_after(..., shield=True)`"
    return "`async with asyncio.timeout(...)`"


def token_check(held: Held) -> str:
    token = held.spelling
    if held.kind is Kind.CONFIGURED:
        return f"a check of `{token}`"
    if held.kind is Kind.AUTOGEN:
        return (
            f"`if {f'{token} and ' * held.is_optional}{token}.is_cancelled(): raise asyncio.CancelledError`"
        )
    return f"`{f'if {token} is not None: ' * held.is_optional}{token}.check()`"


def deadline_fix(wait: cst.CSTNode, frame: Frame) -> Fix | None:
    seconds = f"{frame.program.options.cleanup_timeout:g}"
    edits = _deadline_edits(wait, frame, seconds)
    return Fix(f"Give up after {seconds} seconds", False, tuple(edits)) if edits else None


def _deadline_edits(wait: cst.CSTNode, frame: Frame, seconds: str) -> list[Edit]:
    statement, _ = statement_around(frame, wait)
    if any(isinstance(node, ast.Yield) for node in ast.walk(statement)):
        return []  # a yield inside a timeout is a fault of its own
    backend = backend_of(frame)
    twin = frame.body.twin(wait)
    if (
        uses_runtime(frame)
        and isinstance(twin, ast.Await)
        and isinstance(statement, ast.Expr)
        and statement.value is twin
    ):
        cleanup, imports = import_name(frame, RUNTIME, "cleanup")
        return [*imports, *surround(frame, twin.value, f"{cleanup}(", f", timeout={seconds})")]
    if backend.is_level_triggered:
        move_on_after, imports = import_name(frame, backend.value, "move_on_after")
        headers = [f"with {move_on_after}({seconds}, shield=True):"]
    else:
        # A TimeoutError would take the place of the cancellation, and skip the rest of the cleanup.
        suppress, imports = import_name(frame, "contextlib", "suppress")
        timeout, more = import_name(frame, "asyncio", "timeout")
        headers = [f"with {suppress}(TimeoutError):", f"async with {timeout}({seconds}):"]
        imports = more + imports
    edits = wrap(frame, [statement], headers)
    return [*imports, *edits] if edits else []
