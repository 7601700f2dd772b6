"""Searches for a path on which a function ends while its task still runs."""

import ast
import math
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    argument,
    cleanup_clause,
    guards,
    is_constant,
    last_name,
    spelling,
)
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import Role, Step, Way, branches, own_code, path_to, reachable, truth
from cancel_lint.analysis.control.suspension import closing_points
from cancel_lint.analysis.source.outline import Assigned
from cancel_lint.analysis.tasks.handles import Act, Trail, Use
from cancel_lint.analysis.tasks.reaping import cancelling_call
from cancel_lint.analysis.tasks.spawns import Spawn, owning_stores, spawn_at

MAX_GUARDS = 6
_Guards = tuple[tuple[cst.BaseExpression, bool], ...]


class Leak(NamedTuple):
    way: Way | None  # None where the variable is given another task
    node: cst.CSTNode | None  # where the function is left; None at its end


def find_leak(spawn: Spawn) -> Leak | None:
    frame, trail = spawn.frame, spawn.trail
    nearest = islice(guards(spawn.call, frame.body), MAX_GUARDS)
    repeated = tuple(guard for guard in nearest if _is_tested_again(frame, guard[0]))
    if not trail.uses and all(len(frame.body.names.get(name, ())) == 1 for name in trail.carriers):
        trail = _empty_trail(frame)
    search = _search_for(frame, trail, spawn.is_threadsafe, repeated)
    # A collection that was handed over before the spawn has its owner from the start.
    if search.first_handover < frame.body.order(spawn.call) or Act.SHIELD in trail.acts:
        return None
    return search.run(spawn.call)


@remembered(on_recursion=None)
def _empty_trail(frame: Frame) -> Trail:
    return Trail(frame)


def _is_tested_again(frame: Frame, test: cst.BaseExpression) -> bool:
    return _test_counts(frame)[_words(test, frame)] > 1


@remembered(on_recursion=None)
def _test_counts(frame: Frame) -> Counter[tuple[str, ...]]:
    return Counter(_words(branch.test, frame) for branch in frame.body.find(cst.If))


def _words(test: cst.CSTNode, frame: Frame) -> tuple[str, ...]:
    literals = (*frame.body.find(cst.Integer, test), *frame.body.find(cst.SimpleString, test))
    return (
        *map(spelling, frame.body.references(test)),
        *(str(getattr(each, "value", "")) for each in literals),
    )


@remembered(on_recursion=None)
def _search_for(frame: Frame, trail: Trail, is_threadsafe: bool, guards: _Guards) -> "_Search":
    """Spawns into the same variable share one, which keeps a long function linear."""
    return _Search(trail, owning_stores(trail, is_threadsafe), guards)


@remembered(on_recursion=False)
def _is_set_by_wait_alone(frame: Frame, name: str) -> bool:
    stores = [bound for bound in frame.scope.bindings.get(name, ()) if isinstance(bound, Assigned)]
    others = [ast.unparse(bound.value) for bound in stores if bound.unpacking != (1,)]
    is_filled = any(f"{name}{way}" in frame.scope.text for way in (".add(", ".append(", ".update(", " |= "))
    return len(others) < len(stores) and not is_filled and set(others) <= {"set()", "[]", "()", "None"}


class _Search:
    """Explores only the world in which the task has not finished by itself."""

    def __init__(self, trail: Trail, owning: list[Use], guards: _Guards) -> None:
        self._trail = trail
        self._frame = trail.frame
        self._body = trail.frame.body
        self._flow = flow_of(trail.frame)
        self._guards = guards
        self._released: set[Step] = set()
        self._watched: set[Step] = set()  # released once the step completes
        self._glanced: set[Step] = set()
        self._cancelling_clauses: set[cst.CSTNode | None] = set()
        self._verdicts: dict[Step, Leak | None] = {}
        for use in trail.uses:
            self._note(use)
        self._released.update(step for use in owning for step in self._flow.steps_at(use.node))
        self._verdicts.update(
            (step, Leak(None, step.node)) for step in self._overwrites() if step not in self._released
        )
        handovers = [*owning, *(use for use in trail.uses if use.act is Act.ESCAPE)]
        self.first_handover = min((self._body.order(use.node) for use in handovers), default=math.inf)

    def _overwrites(self) -> list[Step]:
        """The steps that put a new task in the only variable that holds this one."""
        trail = self._trail
        if (
            len(trail.carriers) != 1
            or not trail.acts <= {Act.CANCEL, Act.JOIN}
            or any(use.loop for use in trail.uses)
        ):
            return []
        stores = [store for name in trail.carriers for store in self._body.stores(name)]
        spawns = [
            store for store in stores if type(store.value) is cst.Call and spawn_at(store.value, self._frame)
        ]
        return [step for store in spawns for step in self._flow.steps_at(store)]

    def run(self, spawn: cst.Call) -> Leak | None:
        starts = [
            following
            for step in self._flow.steps_at(spawn)
            if step not in self._released
            # The spawn's own statement suspends with the task running only if it waits for it.
            for following in (
                [step]
                if step in self._watched or step in self._glanced
                else branches(step, self._verdict(step))
            )
        ]
        flow, verdicts = self._flow, self._verdicts
        ways = {flow.thrown[way]: way for way in (Way.CANCEL, Way.CLOSE, Way.RAISE)} | {
            flow.returned: Way.NEXT
        }

        def is_settled(step: Step) -> bool:
            """A cancellation is the way out that matters most, so the search ends at the first."""
            return step is flow.thrown[Way.CANCEL] or verdicts.get(step) is not None

        came_from = reachable(
            starts, lambda step: [] if step in verdicts else self._successors(step), is_settled
        )
        ends = [step for step in (*filter(is_settled, came_from), *ways) if step in came_from]
        if not ends:
            verdicts.update(dict.fromkeys(came_from))
            return None
        path = list(path_to(ends[0], came_from))
        leak = self._leak_on(path, ways.get(ends[0], Way.NEXT), verdicts.get(ends[0]))
        # The steps before the way out lead to it whichever spawn they follow.
        for step in reversed(path):
            verdicts[step] = leak
            if step.follow(Way.CANCEL, Way.CLOSE):
                break
        return leak

    def _leak_on(self, path: list[Step], way: Way, beyond: Leak | None) -> Leak:
        for later, step in pairwise(path):
            own = own_code(step)
            if later in step.follow(Way.CANCEL):
                return Leak(Way.CANCEL, self._flow.points(step)[0])
            if own and later in step.follow(Way.CLOSE):
                return Leak(Way.CLOSE, closing_points(self._frame, own)[0])
        jump = next((step.node for step in path if isinstance(step.node, cst.Return | cst.Raise)), None)
        return beyond or Leak(Way.NEXT if way is Way.NEXT else Way.RAISE, jump)

    def _note(self, use: Use) -> None:
        steps = self._flow.steps_at(use.loop if type(use.loop) is cst.For else use.node)
        if self._needs_finished_wait(use):
            steps = [step for step in steps if step.unwinding is not Way.CANCEL]
        match use.act:
            case Act.JOIN if use.loop is not None or any(self._waits_before(step, use) for step in steps):
                self._watched.update(steps)
            case Act.WATCH:
                self._watched.update(steps)
            case Act.GLANCE:
                self._glanced.update(steps)
            case Act.CANCEL | Act.JOIN | Act.ESCAPE | Act.RETURN | Act.RESULT:
                self._released.update(steps, self._conditions_of(use))
        if use.act is Act.CANCEL:
            self._cancelling_clauses.add(self._body.enclosing(use.node, cst.Finally))

    def _needs_finished_wait(self, use: Use) -> bool:
        """Whether it goes by a `pending` that is empty until `asyncio.wait` has returned."""
        source = use.loop.iter if type(use.loop) is cst.For else use.node
        names = {name.value for name in self._body.find(cst.Name, source)} if source in self._body else set()
        held = names & self._trail.carriers
        return (
            bool(held)
            and bool(self._trail.finished)
            and all(_is_set_by_wait_alone(self._frame, name) for name in held)
        )

    def _waits_before(self, step: Step, use: Use) -> bool:
        """As in `await first, await second`."""
        body = self._body
        points = self._flow.points(step)
        return any(
            body.order(point) < body.order(use.node) and not body.encloses(point, use.node)
            for point in points
        )

    def _conditions_of(self, use: Use) -> list[Step]:
        """Cleanup that releases the task depending on some state is trusted to know when it must."""
        clause = cleanup_clause(use.node, self._body)
        tests = [
            test for test, _ in guards(use.node, self._body) if clause and self._body.encloses(clause, test)
        ]
        return [step for test in tests if self._is_state(test) for step in self._flow.steps_at(test)]

    def _is_state(self, test: cst.BaseExpression) -> bool:
        """As opposed to an argument, or a question about whether some task is done."""
        parts = self._body.references(test)
        is_argument = all(
            type(part) is cst.Name and part.value in self._frame.scope.arguments for part in parts
        )
        return not is_argument and not any(last_name(part) == "done" for part in parts[-1:])

    def _successors(self, step: Step) -> list[Step]:
        if step in self._released:
            return []
        is_watched = step in self._watched
        # A second cancellation, on top of the one being handled, is not this rule's concern.
        is_handling = step.unwinding in (Way.CANCEL, Way.CLOSE)
        thrown = step.follow(Way.CANCEL, Way.CLOSE)
        # Any call can fail. That counts only where the code expects it to, or waits for something.
        failures = step.follow(Way.ERROR) if thrown or self._is_guarded_closely(step) else []
        if thrown and not self._is_sure_to_raise(step) and (is_handling or self._reaps_a_sibling(step)):
            thrown = []
        if is_watched:
            return thrown + step.follow(Way.TRUE) if step.role is Role.ITERATE else thrown
        return thrown + branches(step, self._verdict(step)) + failures

    def _is_guarded_closely(self, step: Step) -> bool:
        """Alone in a `try`."""
        block = self._body.enclosing(step.node, cst.IndentedBlock) if step.follow(Way.ERROR) else None
        return block is not None and len(block.body) == 1 and type(self._body.parent(block)) is cst.Try

    def _is_sure_to_raise(self, step: Step) -> bool:
        """Awaiting a cancelled task raises its cancellation."""
        awaited = (point.expression for point in self._flow.points(step) if type(point) is cst.Await)
        return any(type(task) is not cst.Call and cancelling_call(task, self._frame) for task in awaited)

    def _reaps_a_sibling(self, step: Step) -> bool:
        """In a `finally` that goes on to cancel this task too."""
        final = self._body.enclosing(step.node, cst.Finally)
        return (
            final is not None
            and final in self._cancelling_clauses
            and all(
                type(point) is cst.Await and cancelling_call(point.expression, self._frame)
                for point in self._flow.points(step)
            )
        )

    def _verdict(self, step: Step) -> bool | None:
        """Of a test about the task, or of one that repeats a test that led to the spawn."""
        if step.role is not Role.TEST:
            return None
        repeats = (
            outcome for test, outcome in self._guards if test is not step.node and test.deep_equals(step.node)
        )
        verdict = truth(step.node, self._while_running)
        return next(repeats, None) if verdict is None else verdict

    def _while_running(self, atom: cst.CSTNode) -> bool | None:
        carriers = self._trail.carriers
        match atom:
            case cst.Name() if atom.value in carriers:
                return True
            case cst.Call(func=cst.Attribute(value=task, attr=cst.Name("done" | "cancelled"))):
                return False if spelling(task).removesuffix("[]") in carriers else None
            case cst.Call() if last_name(atom.func) == "len":
                return spelling(argument(atom, 0)) in carriers or None
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator, right)]):
                if not truth(left, self._while_running):
                    return None
                is_positive = type(operator) in (cst.Is, cst.In, cst.Equal)
                if is_constant(right, "None") or getattr(right, "value", None) == "0":
                    return not is_positive
                if spelling(right) in self._trail.finished:
                    return not is_positive
                if spelling(right) in carriers and type(operator) in (cst.In, cst.NotIn):
                    return is_positive
        return None
