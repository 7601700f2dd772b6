"""Tasks, threads and jobs, as the token rules see them: children that need a token."""

from typing import Literal

import libcst as cst

from cancel_lint.analysis.code.library import RUNTIME
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import cleanup_clause, last_name, spelling, targets_of
from cancel_lint.analysis.control.catching import Takes, taken_by
from cancel_lint.analysis.project.mentions import POOL_METHODS
from cancel_lint.analysis.tasks.spawns import spawn_at
from cancel_lint.analysis.threads.submissions import submission_at
from cancel_lint.analysis.tokens.uses import carries_token, is_linked, is_token, tokens_in


def child_started_by(call: cst.Call, frame: Frame) -> Literal["task", "thread", "job"] | None:
    if spawn_at(call, frame):
        return "task"
    if submission_at(call, frame):
        return "job" if last_name(call.func) in ("submit", "run_in_executor", *POOL_METHODS) else "thread"
    return None


def is_told_to_stop(call: cst.Call, frame: Frame) -> bool:
    """Whether the child gets a token, is linked to one, or is labelled as one to leave alone."""
    body = frame.body
    tokens = tokens_in(call, frame)
    is_snapshot = tokens and all(_is_only_read(token, call, frame) for token in tokens)
    if (carries_token(call, frame) and not is_snapshot) or is_labelled(call, frame):
        return True
    holder = next((above for above, _ in body.climb(call) if isinstance(above, cst.BaseSmallStatement)), None)
    names = [spelling(target) for target in targets_of(holder)]
    if any(is_linked(name, frame) for name in names):
        return True
    if any(is_labelled(read, frame) for name in names for read in body.names.get(name, ())):
        return True
    outer = body.enclosing(call, cst.Call)
    return bool(outer and type(outer.func) is cst.Attribute and is_token(outer.func.value, frame))


def is_labelled(node: cst.CSTNode, frame: Frame) -> bool:
    """Cleanup must run although the token is cancelled, and an abandoned wait is meant to."""
    labels = (f"{RUNTIME}.abandon_on_cancel", f"{RUNTIME}.cleanup", "asyncio.shield")
    calls = (above for above, _ in frame.body.climb(node) if type(above) is cst.Call)
    return is_in_cleanup(node, frame) or any(is_external(call.func, frame, labels) for call in calls)


def is_in_cleanup(node: cst.CSTNode, frame: Frame) -> bool:
    clause = cleanup_clause(node, frame.body)
    while clause:
        if isinstance(clause, cst.Finally) or taken_by(clause, frame) & Takes.CANCELLATION:
            return True
        clause = cleanup_clause(clause, frame.body)
    return frame.scope.name in ("__aexit__", "__exit__")


def _is_only_read(token: cst.BaseExpression, call: cst.Call, frame: Frame) -> bool:
    """`token.cancelled` as an argument gives the child one answer for ever."""
    function = frame.body.enclosing(token, cst.Lambda)
    is_deferred = function is not None and frame.body.encloses(call, function)
    return last_name(frame.body.parent(token)) in ("cancelled", "reason") and not is_deferred
