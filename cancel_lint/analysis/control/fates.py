"""Follows a caught cancellation to its fate: raised again, swallowed or replaced."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.calls import callees, is_placeholder
from cancel_lint.analysis.code.library import CHECKPOINTS, RUNTIME
from cancel_lint.analysis.code.names import is_external, member, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    Handler,
    alias_of,
    argument,
    guards,
    last_name,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.code.values import Class, External, Function, Instance
from cancel_lint.analysis.control.catching import Takes, is_cancellation, taken_as
from cancel_lint.analysis.control.deferral import is_raised_later
from cancel_lint.analysis.control.facts import Fact, Facts, Knowledge, as_exc_info, flags_on_entry
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import Role, Step, Way, branches
from cancel_lint.analysis.control.protocol import route_from_outside

MAX_STATES = 20_000
_ANY_ERROR = External("builtins.BaseException()")
# These raise the same cancellation again.
_STICKY_CHECKS = CHECKPOINTS | {f"{RUNTIME}.Token().check"}


class Fate(Enum):
    RERAISED = auto()
    SWALLOWED = auto()
    REPLACED = auto()


class Outcome(NamedTuple):
    fate: Fate
    node: cst.CSTNode | None  # the statement that seals it; None where the block just ends
    returns: bool | None = None  # the truth of what a `return` gives
    was_tested: bool = False  # the path has asked whether the exception is a cancellation


class _State(NamedTuple):
    step: Step
    facts: Facts
    was_tested: bool = False


class Walk:
    """The paths through `extent`, a clause or a whole function, while a cancellation is in hand."""

    def __init__(self, frame: Frame, extent: cst.CSTNode, *, is_exit: bool = False) -> None:
        self._frame = frame
        self._body = frame.body
        self._flow = flow_of(frame)
        self._extent = extent
        self._is_exit = is_exit  # an `__exit__` or `__aexit__`
        self.outcomes: list[Outcome] = []
        self.visited: set[Step] = set()

    def run(self, starts: list[Step], facts: Facts) -> "Walk":
        pending = [_State(step, facts) for step in starts]
        seen = set(pending)
        for state in pending:
            self.visited.add(state.step)
            for following in self._advance(state):
                if following not in seen and len(seen) < MAX_STATES:
                    seen.add(following)
                    pending.append(following)
        return self

    def _advance(self, state: _State) -> Iterator[_State]:
        step, facts, was_tested = state
        knowledge = Knowledge(self._frame, facts, self._answer_of)
        if step.role is Role.TEST or type(step.node) is cst.Return:
            was_tested = was_tested or self._asks(step.node)
        outcome = self._sealed_by(step, knowledge)
        if outcome and (outcome.fate is not Fate.RERAISED or not self._handlers_within(step, Way.NEXT)):
            self.outcomes.append(outcome._replace(was_tested=was_tested))
            return
        if step.role is Role.RUN:
            facts = knowledge.after(step.node)
        for target in self._targets(step, knowledge):
            if self._is_within(target):
                yield _State(target, facts, was_tested)
            elif step.role is not Role.JOIN and (outcome := self._on_leaving(step, target, facts)):
                self.outcomes.append(outcome._replace(was_tested=was_tested))
        # A failure inside the handler matters only if the handler deals with it too.
        yield from (_State(target, facts, was_tested) for target in self._handlers_within(step, Way.ERROR))

    def _targets(self, step: Step, knowledge: Knowledge) -> list[Step]:
        verdict = knowledge.truth(step.node) if step.role is Role.TEST else None
        if step.role is not Role.TEST or verdict is not None:
            return branches(step, verdict)
        if self._is_exit and self._is_decided_elsewhere(step.node, knowledge):
            return []
        # In `__exit__`, a flag cannot rule out an outside cancellation in the same moment.
        return route_from_outside(step, self._frame, trusts_flags=not self._is_exit)

    def _is_decided_elsewhere(self, test: cst.CSTNode, knowledge: Knowledge) -> bool:
        """Whether it rests on what some call that we cannot follow makes of the exception."""
        body = self._body
        stores = [store for name in body.find(cst.Name, test) for store in body.stores(name.value)]
        calls = [call for code in (test, *stores) for call in body.find(cst.Call, code) if call.args]
        return any(knowledge.truth(call) is None for call in calls)

    def _is_within(self, step: Step) -> bool:
        is_own_dispatch = step.role is Role.JOIN and step.node is self._extent
        return (
            step.role is not Role.END and not is_own_dispatch and self._body.encloses(self._extent, step.node)
        )

    def _handlers_within(self, step: Step, way: Way) -> list[Step]:
        return [target for target in step.follow(way) if target.role is Role.JOIN and self._is_within(target)]

    def _on_leaving(self, last: Step, target: Step, facts: Facts) -> Outcome | None:
        if target.unwinding in (Way.ERROR, Way.RAISE) and target.role is not Role.RUN:
            return None  # on its way out with a failure of the handler's own
        is_unwinding = target.unwinding is Way.CANCEL and target.role in (Role.JOIN, Role.FINALLY, Role.END)
        if is_unwinding or is_raised_later(self._extent, last.node, dict(facts), self._frame):
            return Outcome(Fate.RERAISED, None)
        jump = last.node if isinstance(last.node, cst.Return | cst.Break | cst.Continue) else None
        return Outcome(Fate.SWALLOWED, jump, returns=False)

    def _sealed_by(self, step: Step, knowledge: Knowledge) -> Outcome | None:
        node = step.node
        if step.role is Role.LEAVE and type(node) is cst.WithItem and self._reraises_on_exit(node):
            return Outcome(Fate.RERAISED, node)
        if step.role is not Role.RUN:
            return None
        if type(node) is cst.Raise:
            is_same = node.exc is None or self._may_be_cancellation(node.exc, knowledge)
            return Outcome(Fate.RERAISED if is_same else Fate.REPLACED, node)
        for call in self._body.evaluated(cst.Call, node):
            if fate := self._fate_in(call, knowledge):
                return Outcome(fate, call)
        if type(node) is cst.Return and self._extent is self._body.block:
            return Outcome(Fate.SWALLOWED, node, knowledge.truth(node.value) if node.value else False)
        return None

    def _may_be_cancellation(self, raised: cst.BaseExpression, knowledge: Knowledge) -> bool:
        if knowledge.fact(raised) in (Fact.CANCELLATION, Fact.ITS_CLASS) or is_cancellation(
            raised, self._frame
        ):
            return True
        if self._is_tested_to_be_one(raised):
            return True
        if spelling(raised).removesuffix("()") == "AssertionError":
            return True  # says that the line is never reached
        made_by = resolve(raised.func if type(raised) is cst.Call else raised, self._frame)
        if any(isinstance(value, Class | Instance | External) and value != _ANY_ERROR for value in made_by):
            return False
        # `raise translate(error)` may well hand it back, directly or through a variable.
        stores = self._body.stores(raised.value) if type(raised) is cst.Name else []
        sources = [raised, *(store.value for store in stores if self._body.encloses(self._extent, store))]
        return any(
            knowledge.is_cancellation(name) for each in sources for name in self._body.find(cst.Name, each)
        )

    def _is_tested_to_be_one(self, raised: cst.BaseExpression) -> bool:
        """Another error than the one in hand, under `if isinstance(other, CancelledError):`."""
        return any(
            holds
            and type(test) is cst.Call
            and (last_name(test.func), spelling(argument(test, 0))) == ("isinstance", spelling(raised))
            and taken_as(test.args[-1].value, self._frame) == Takes.CANCELLATION
            for test, holds in guards(raised, self._body)
        )

    @cached_property
    def _ends_in_raise(self) -> bool:
        """A bare `raise` at the end of a handler says that the calls before it are expected to return."""
        block = self._extent.body if isinstance(self._extent, Handler) else None
        line = block.body[-1] if block else None
        last = line.body[-1] if type(line) is cst.SimpleStatementLine else line
        return type(last) is cst.Raise and last.exc is None

    def _reraises_on_exit(self, item: cst.WithItem) -> bool:
        """`with safe_reraise():`, around the cleanup in a handler."""
        exits = [each for manager in resolve(item.item, self._frame) for each in member(manager, "__exit__")]
        methods = [
            each.frame for each in exits if type(each) is Function and "raise" in each.frame.scope.text
        ]
        if not methods:
            return "reraise" in spelling(item.item)
        return all(outcome.fate is not Fate.SWALLOWED for outcome in _outcomes_of(methods[0], frozenset()))

    def _fate_in(self, call: cst.Call, knowledge: Knowledge) -> Fate | None:
        """Where a call cannot return: a helper raises, or the code cancels itself again."""
        name, frame = last_name(call.func), self._frame
        cancels_itself = name == "cancel" and is_external(
            receiver_of(call), frame, ["asyncio.current_task()"]
        )
        if cancels_itself or name == "uncancel":
            return Fate.RERAISED
        if type(self._body.parent(call)) not in (cst.Expr, cst.Await, cst.Return):
            return None
        if name.startswith("check") and is_external(call.func, frame, _STICKY_CHECKS):
            return Fate.RERAISED
        passes_it = any(knowledge.is_cancellation(given.value) for given in call.args)
        if not (passes_it or "raise" in name or name in frame.outline.function_names) or self._ends_in_raise:
            return None
        helper = next(iter(callees(call, frame)), None)
        if helper is None:
            return Fate.RERAISED if "raise" in name and (passes_it or "reraise" in name) else None
        if "raise" not in helper.frame.scope.text or is_placeholder(helper.frame):
            return None
        fates = {outcome.fate for outcome in _outcomes_of(helper.frame, knowledge.passed(call, helper))}
        return None if not fates or Fate.SWALLOWED in fates else min(fates, key=lambda fate: fate.value)

    def _answer_of(self, call: cst.Call, knowledge: Knowledge) -> bool | None:
        """What a project's predicate says of the cancellation."""
        if not self._is_exit and not any(knowledge.fact(given.value) for given in call.args):
            return None
        answers = {
            outcome.returns
            for callee in callees(call, self._frame)
            if not is_placeholder(callee.frame) or callee.frame.scope.results
            for outcome in _outcomes_of(callee.frame, knowledge.passed(call, callee))
            if outcome.fate is Fate.SWALLOWED
        }
        return answers.pop() if len(answers) == 1 else None

    def _asks(self, test: cst.CSTNode) -> bool:
        words = self._frame.vocabulary.words["catch"] - {"BaseException"}
        return not words.isdisjoint(map(last_name, self._body.references(test)))


@remembered(on_recursion=[])
def _outcomes_of(function: Frame, facts: Facts) -> list[Outcome]:
    """Of a whole function, called with the cancellation in hand."""
    if not function.is_readable():
        return []
    return Walk(function, function.body.block).run([flow_of(function).entry], facts).outcomes


@remembered(on_recursion=None)
def walk_clause(frame: Frame, clause: Handler | cst.WithItem | cst.Finally) -> Walk:
    facts = dict(flags_on_entry(clause, frame))
    if isinstance(clause, Handler) and alias_of(clause):
        facts[alias_of(clause)] = Fact.CANCELLATION
    return Walk(frame, clause).run(flow_of(frame).catches(clause, Way.CANCEL), frozenset(facts.items()))


@remembered(on_recursion=None)
def walk_exit_method(method: Frame) -> Walk:
    """`__aexit__` or `__exit__`, when the block was cancelled."""
    names = [parameter.name for parameter in method.scope.arguments.values() if not parameter.star]
    return Walk(method, method.body.block, is_exit=True).run([flow_of(method).entry], as_exc_info(names[1:]))
