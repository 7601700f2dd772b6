"""Searches for a path on which a function ends while its task still runs."""

from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.flow import Role, Step, Way, branches, flow_of, own_code, path_to, reachable, truth
from cancel_lint.analysis.handles import Act, Use
from cancel_lint.analysis.spawns import Spawn
from cancel_lint.analysis.suspension import closing_points
from cancel_lint.analysis.syntax import argument, cleanup_clause, guards, is_constant, last_name, spelling


class Leak(NamedTuple):
    way: Way
    node: cst.CSTNode | None  # where the function is left; None at its end


def find_leak(spawn: Spawn) -> Leak | None:
    order = spawn.frame.body.order
    handovers = [*spawn.owning_stores, *(use for use in spawn.trail.uses if use.act is Act.ESCAPE)]
    # A collection that was handed over before the spawn has its owner from the start.
    if any(order(use.node) < order(spawn.call) for use in handovers) or Act.SHIELD in spawn.trail.acts():
        return None
    return _Search(spawn).run()


class _Search:
    """Explores only the world in which the task has not finished by itself."""

    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._frame = spawn.frame
        self._body = spawn.frame.body
        self._flow = flow_of(spawn.frame)
        self._starts = self._flow.steps_at(spawn.call)
        self._guards = list(guards(spawn.call, self._body))
        self._released: set[Step] = set()
        self._watched: set[Step] = set()  # released once the step completes
        self._glanced: set[Step] = set()
        for use in spawn.trail.uses:
            self._note(use)

    def run(self) -> Leak | None:
        came_from = reachable(self._starts, self._successors)
        flow = self._flow
        for way, end in ((Way.CANCEL, flow.thrown[Way.CANCEL]), (Way.CLOSE, flow.thrown[Way.CLOSE])):
            if end in came_from:
                return self._leak_on(list(path_to(end, came_from)), way)
        for way, end in ((Way.NEXT, flow.returned), (Way.RAISE, flow.thrown[Way.RAISE])):
            if end in came_from:
                return self._leak_on(list(path_to(end, came_from)), way)
        return None

    def _leak_on(self, path: list[Step], way: Way) -> Leak:
        for later, step in pairwise(path):
            own = own_code(step)
            if later in step.follow(Way.CANCEL):
                return Leak(Way.CANCEL, self._flow.points(step)[0])
            if own and later in step.follow(Way.CLOSE):
                return Leak(Way.CLOSE, closing_points(self._frame, own)[0])
        jump = next((step.node for step in path if isinstance(step.node, cst.Return | cst.Raise)), None)
        return Leak(Way.NEXT if way is Way.NEXT else Way.RAISE, jump)

    def _note(self, use: Use) -> None:
        steps = self._flow.steps_at(use.loop if type(use.loop) is cst.For else use.node)
        match use.act:
            case Act.JOIN if use.loop is not None or any(self._waits_before(step, use) for step in steps):
                self._watched.update(steps)
            case Act.WATCH:
                self._watched.update(steps)
            case Act.GLANCE:
                self._glanced.update(steps)
            case Act.CANCEL | Act.JOIN | Act.ESCAPE | Act.RETURN | Act.RESULT:
                self._released.update(steps, self._conditions_of(use))
            case Act.STORE if use in self._spawn.owning_stores:
                self._released.update(steps)

    def _waits_before(self, step: Step, use: Use) -> bool:
        """As in `await first, await second`."""
        body = self._body
        points = self._flow.points(step)
        return any(
            body.order(point) < body.order(use.node) and not body.encloses(point, use.node)
            for point in points
        )

    def _conditions_of(self, use: Use) -> list[Step]:
        """Cleanup that releases the task under a condition is trusted to know when it must."""
        clause = cleanup_clause(use.node, self._body)
        tests = [
            test for test, _ in guards(use.node, self._body) if clause and self._body.encloses(clause, test)
        ]
        return [step for test in tests for step in self._flow.steps_at(test)]

    def _successors(self, step: Step) -> list[Step]:
        if step in self._released:
            return []
        is_watched = step in self._watched
        if step in self._starts and not is_watched and step not in self._glanced:
            return branches(step, None)
        # A second cancellation, on top of the one being handled, is not this rule's concern.
        is_handling = step.unwinding in (Way.CANCEL, Way.CLOSE)
        thrown = [] if is_handling else step.follow(Way.CANCEL, Way.CLOSE)
        if is_watched:
            return thrown + step.follow(Way.TRUE) if step.role is Role.ITERATE else thrown
        verdict = truth(step.node, self._while_running) if step.role is Role.TEST else None
        return (
            thrown
            + branches(step, self._as_at_spawn(step) if verdict is None else verdict)
            + step.follow(Way.ERROR)
        )

    def _as_at_spawn(self, step: Step) -> bool | None:
        """The outcome of a test that repeats one that led to the spawn."""
        if step.role is Role.TEST:
            return next(
                (o for test, o in self._guards if test is not step.node and test.deep_equals(step.node)), None
            )
        return None

    def _while_running(self, atom: cst.CSTNode) -> bool | None:
        carriers = self._spawn.trail.carriers
        match atom:
            case cst.Name() if atom.value in carriers:
                return True
            case cst.Call(func=cst.Attribute(value=task, attr=cst.Name("done" | "cancelled"))):
                return False if spelling(task).removesuffix("[]") in carriers else None
            case cst.Call() if last_name(atom.func) == "len":
                return spelling(argument(atom, 0)) in carriers or None
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator, right)]):
                if not self._while_running(left):
                    return None
                is_positive = type(operator) in (cst.Is, cst.In, cst.Equal)
                if is_constant(right, "None") or getattr(right, "value", None) == "0":
                    return not is_positive
                if spelling(right) in self._spawn.trail.finished:
                    return not is_positive
                if spelling(right) in carriers and type(operator) in (cst.In, cst.NotIn):
                    return is_positive
        return None
