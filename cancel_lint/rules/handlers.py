"""What the rules about caught cancellations share: finding each place that can catch one."""

from itertools import dropwhile

import libcst as cst

from cancel_lint.analysis.cleanup.waits import never_suspends
from cancel_lint.analysis.code.calls import is_entered_around_a_wait
from cancel_lint.analysis.code.syntax import Handler
from cancel_lint.analysis.code.values import Code
from cancel_lint.analysis.control.catching import Takes, taken_by
from cancel_lint.analysis.control.fates import Fate, Outcome, walk_clause, walk_exit_method
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.tasks.reaping import cancel_behind
from cancel_lint.rules.base import Rule

Catcher = Handler | cst.WithItem


class HandlerRule(Rule):
    def caught(self, catcher: Catcher, arrival: cst.CSTNode, outcomes: list[Outcome]) -> None:
        """Somebody else's cancellation can arrive at `arrival` and be caught."""

    def reaped(self, catcher: Catcher, cancel: Code, outcomes: list[Outcome]) -> None:
        """The guarded code only awaits a task that it has just cancelled."""

    def exits(self, outcomes: list[Outcome]) -> None:
        """This is an `__aexit__` or `__exit__`, and its block was cancelled."""

    def visit_scope(self) -> None:
        scope = self.frame.scope
        if scope.name == "__aexit__" or scope.name == "__exit__":
            outcomes = walk_exit_method(self.frame).outcomes
            outcomes = [o for o in outcomes if o.returns or o.fate is Fate.REPLACED]
            if (
                outcomes
                and not scope.is_async
                and not is_entered_around_a_wait(self.frame.parent or self.frame)
            ):
                outcomes = [outcome for outcome in outcomes if outcome.was_tested]
            self.exits(outcomes)

    def visit_ExceptHandler(self, node: cst.ExceptHandler) -> None:
        self._visit_catcher(node)

    def visit_ExceptStarHandler(self, node: cst.ExceptStarHandler) -> None:
        self._visit_catcher(node)

    def visit_WithItem(self, node: cst.WithItem) -> None:
        self._visit_catcher(node)

    def arrivals(self, clause: Catcher | cst.Finally) -> list[cst.CSTNode]:
        """The points from which a cancellation reaches the clause."""
        points = flow_of(self.frame).arrivals(clause)
        is_catch_all = isinstance(clause, cst.Finally) or taken_by(clause, self.frame) == Takes.EVERYTHING
        is_plain = points and is_catch_all and not self.frame.scope.is_async
        if is_plain and not (self.frame.scope.is_generator and is_entered_around_a_wait(self.frame)):
            points = [point for point in points if type(point) is not cst.Yield]
        return list(dropwhile(lambda point: never_suspends(point, self.frame), points))

    def _visit_catcher(self, catcher: Catcher) -> None:
        if not taken_by(catcher, self.frame) & Takes.CANCELLATION:
            return
        outcomes = [o for o in walk_clause(self.frame, catcher).outcomes if o.fate is not Fate.RERAISED]
        points = self.arrivals(catcher) if outcomes else []
        cancel = None
        for point in points:
            reaped = cancel_behind(point.expression, self.frame) if type(point) is cst.Await else None
            if reaped is None and not never_suspends(point, self.frame):
                self.caught(catcher, point, outcomes)
                return
            cancel = cancel or reaped
        if cancel:
            self.reaped(catcher, cancel, outcomes)
