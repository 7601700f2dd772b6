"""Waits for children that have just been cancelled: how a tree settles, and no fault."""

import libcst as cst

from cancel_lint.analysis.cleanup.waits import Wait
from cancel_lint.analysis.code.library import GROUPS
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import argument, last_name, receiver_of, spelling
from cancel_lint.analysis.code.values import Code
from cancel_lint.analysis.tasks.reaping import cancel_behind


def drained_by(wait: Wait, frame: Frame) -> Code | None:
    """The call that has just cancelled the children that this waits for."""
    if type(wait) is not cst.Await:
        return None
    awaited = wait.expression
    if type(awaited) is cst.Call and last_name(awaited.func) in ("__aexit__", "aclose"):
        # A group that is left with a cancellation passes it to its children, then waits for them.
        return Code(awaited, frame) if _holds_only_groups(receiver_of(awaited), frame) else None
    return cancel_behind(awaited, frame)


def _holds_only_groups(manager: cst.BaseExpression | None, frame: Frame) -> bool:
    """Whether it is a task group, or an exit stack on which nothing else is put."""
    if not is_external(manager, frame, ["contextlib.AsyncExitStack()"]):
        return is_external(manager, frame, GROUPS)
    stack = spelling(manager)
    entered = [
        last_name(call.func) == "enter_async_context" and is_external(argument(call, 0), user, GROUPS)
        for user in (frame.owner or frame).mentioning_here(last_name(manager))
        if "async" in user.scope.text and user.is_readable()
        for call in user.body.find(cst.Call)
        if spelling(receiver_of(call)) == stack and "async" in last_name(call.func)
    ]
    return bool(entered) and all(entered)
