"""Finds the waits that run while a cancellation is being cleaned up after."""

from bisect import bisect_left
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.cleanup.waits import Wait, waits_in
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import Handler
from cancel_lint.analysis.control.fates import walk_clause, walk_exit_method
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import Way


class CleanupWait(NamedTuple):
    wait: Wait
    clause: cst.Finally | Handler | None  # the outermost one; None for the whole of `__aexit__`

    @property
    def setting(self) -> str:
        if self.clause is None:
            return "`__aexit__`"
        return "`finally`" if type(self.clause) is cst.Finally else "a cancellation handler"


@remembered(on_recursion=[])
def cleanup_waits(frame: Frame) -> list[CleanupWait]:
    if not frame.scope.is_async:
        return []
    body, flow = frame.body, flow_of(frame)
    found: dict[int, CleanupWait] = {}
    if frame.scope.name == "__aexit__":
        visited = walk_exit_method(frame).visited
        for wait in waits_in(frame):
            if not visited.isdisjoint(flow.steps_at(wait)) or body.enclosing(wait, cst.Finally):
                found[id(wait)] = CleanupWait(wait, None)
    clauses: list[cst.Finally | Handler] = [
        *body.find(cst.Finally),
        *body.find(cst.ExceptHandler),
        *body.find(cst.ExceptStarHandler),
    ]
    for clause in sorted(clauses, key=body.order):
        waits = [wait for wait in waits_in(frame, clause) if id(wait) not in found]
        if type(clause) is cst.Finally:
            waits = waits if waits and _guards_a_suspension(clause, frame) else []
        elif waits:
            visited = walk_clause(frame, clause).visited
            waits = [wait for wait in waits if not visited.isdisjoint(flow.steps_at(wait))]
        found.update((id(wait), CleanupWait(wait, clause)) for wait in waits)
    return list(found.values())


def _guards_a_suspension(final: cst.Finally, frame: Frame) -> bool:
    body, positions = frame.body, _suspensions(frame)
    statement = body.parent(final)
    assert statement
    return bisect_left(positions, body.order(statement)) < bisect_left(positions, body.order(final))


@remembered(on_recursion=[])
def _suspensions(frame: Frame) -> list[int]:
    steps = flow_of(frame).steps
    return sorted(frame.body.order(step.node) for step in steps if step.follow(Way.CANCEL, Way.CLOSE))
