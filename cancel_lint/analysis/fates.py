"""Follows a caught cancellation to its fate: raised again, swallowed or replaced."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.calls import callees, is_placeholder, parameter_for
from cancel_lint.analysis.catching import Takes, is_cancellation, taken_as, taken_by
from cancel_lint.analysis.flow import Role, Step, Way, branches, flow_of, own_code, truth
from cancel_lint.analysis.library import CHECKPOINTS, RUNTIME
from cancel_lint.analysis.names import is_external, member, resolve
from cancel_lint.analysis.program import Frame, remembered
from cancel_lint.analysis.protocol import route_from_outside
from cancel_lint.analysis.syntax import (
    alias_of,
    argument,
    cleanup_clause,
    is_constant,
    last_name,
    receiver_of,
    spelling,
    targets_of,
)
from cancel_lint.analysis.values import Class, External, Function, Instance

MAX_STATES = 20_000
_CURRENT_EXCEPTION = ("sys.exception()", "sys.exc_info()")
# These raise the same cancellation again.
_STICKY_CHECKS = CHECKPOINTS | {f"{RUNTIME}.Token().check"}


class Fact(Enum):
    """What a variable is known to hold."""

    CANCELLATION = auto()  # the exception, or a collection with it
    ITS_CLASS = auto()
    TRUE = auto()
    FALSE = auto()


Facts = frozenset[tuple[str, Fact]]
_EXC_INFO = (Fact.ITS_CLASS, Fact.CANCELLATION, Fact.TRUE)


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
    """The paths through `extent`, a handler or a whole function, while a cancellation is in hand."""

    def __init__(self, frame: Frame, extent: cst.CSTNode, *, is_exit: bool = False) -> None:
        self._frame = frame
        self._body = frame.body
        self._flow = flow_of(frame)
        self._extent = extent
        self._is_exit = is_exit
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
        step, facts, node = state.step, state.facts, state.step.node
        known = dict(facts)
        outcome = self._sealed_by(step, known) if step.role is Role.RUN else None
        if step.role is Role.LEAVE and type(node) is cst.WithItem and self._reraises_on_exit(node):
            outcome = Outcome(Fate.RERAISED, node)
        if outcome and (outcome.fate is not Fate.RERAISED or not self._goes_on_within(step)):
            self.outcomes.append(outcome._replace(was_tested=state.was_tested or outcome.was_tested))
            return
        targets = branches(step, None)
        if step.role is Role.TEST:
            verdict = truth(node, lambda atom: self._truth(atom, known))
            targets = branches(step, verdict)
            if verdict is None and self._is_exit and self._is_decided_elsewhere(node, known):
                return
            if verdict is None:
                # In `__exit__`, a flag cannot rule out an outside cancellation in the same moment.
                targets = route_from_outside(step, self._frame, trusts_flags=not self._is_exit)
            state = state._replace(was_tested=state.was_tested or self._asks(node))
        elif step.role is Role.RUN:
            facts = frozenset(self._after(node, known).items())
        for target in targets:
            if self._is_within(target):
                yield _State(target, facts, state.was_tested)
            elif step.role is not Role.JOIN and target is not self._flow.thrown[Way.ERROR]:
                self._leave(step, target, dict(facts), state.was_tested)
        # A failure inside the handler matters only if the handler deals with it too.
        for target in step.follow(Way.ERROR):
            if target.role is Role.JOIN and self._is_within(target):
                yield _State(target, facts, state.was_tested)

    def _is_decided_elsewhere(self, test: cst.CSTNode, known: dict[str, Fact]) -> bool:
        """Whether it rests on what some call that we cannot follow makes of the exception."""
        body = self._body
        tested = {name.value for name in body.find(cst.Name, test)}
        stores = [store for store in body.find(cst.Assign) if spelling(store.targets[0].target) in tested]
        calls = [call for code in (test, *stores) for call in body.find(cst.Call, code) if call.args]
        return any(self._truth(call, known) is None for call in calls)

    def _is_within(self, step: Step) -> bool:
        return (
            step.role is not Role.END
            and self._body.encloses(self._extent, step.node)
            and (step.role is not Role.JOIN or step.node is not self._extent)
        )

    def _goes_on_within(self, step: Step) -> bool:
        """Whether a `raise` meets another handler before it leaves the extent."""
        return any(target.role is Role.JOIN and self._is_within(target) for target in step.follow(Way.NEXT))

    def _sealed_by(self, step: Step, known: dict[str, Fact]) -> Outcome | None:
        node = step.node
        if type(node) is cst.Raise:
            if node.exc is None:
                is_other = step.unwinding in (Way.ERROR, Way.RAISE)
                return Outcome(Fate.RERAISED, None if is_other else node)
            is_same = self._is_or_may_be_cancellation(node.exc, known)
            return Outcome(Fate.RERAISED if is_same else Fate.REPLACED, node)
        own = own_code(step)
        for call in self._body.evaluated(cst.Call, own) if own else ():
            if fate := self._fate_in(call, known):
                return Outcome(fate, call)
        if type(node) is cst.Return and self._extent is self._body.block:
            returns = truth(node.value, lambda atom: self._truth(atom, known)) if node.value else False
            return (
                Outcome(Fate.SWALLOWED, node, returns, self._asks(node))
                if not self._raises_later(step, known)
                else None
            )
        return None

    def _reraises_on_exit(self, item: cst.WithItem) -> bool:
        """`with safe_reraise():`, around the cleanup in a handler."""
        exits = [each for manager in resolve(item.item, self._frame) for each in member(manager, "__exit__")]
        methods = [
            each.frame for each in exits if type(each) is Function and "raise" in each.frame.scope.text
        ]
        if not methods:
            return "reraise" in spelling(item.item)
        return all(outcome.fate is not Fate.SWALLOWED for outcome in outcomes_of(methods[0], frozenset()))

    def _fate_in(self, call: cst.Call, known: dict[str, Fact]) -> Fate | None:
        """Where a call cannot return: a helper raises, or the code cancels itself again."""
        name = last_name(call.func)
        if name == "uncancel" or (
            name == "cancel" and is_external(receiver_of(call), self._frame, ["asyncio.current_task()"])
        ):
            return Fate.RERAISED
        if type(self._body.parent(call)) not in (cst.Expr, cst.Await, cst.Return):
            return None
        if name.startswith("check") and is_external(call.func, self._frame, _STICKY_CHECKS):
            return Fate.RERAISED
        passes_it = any(self._fact(given.value, known) is Fact.CANCELLATION for given in call.args)
        if not (passes_it or "raise" in name or name in self._frame.outline.function_names):
            return None
        helpers = callees(call, self._frame)
        if not helpers:
            return Fate.RERAISED if "raise" in name and (passes_it or "reraise" in name) else None
        helper = helpers[0]
        if "raise" not in helper.frame.scope.text:
            return None
        fates = {outcome.fate for outcome in outcomes_of(helper.frame, self._passed(call, helper, known))}
        return None if not fates or Fate.SWALLOWED in fates else min(fates, key=lambda fate: fate.value)

    def _passed(self, call: cst.Call, callee: Function, known: dict[str, Fact]) -> Facts:
        if (
            call.args
            and call.args[0].star
            and is_external(call.args[0].value, self._frame, _CURRENT_EXCEPTION)
        ):
            names = list(callee.frame.scope.arguments)[bool(callee.receiver) :]
            return frozenset(zip(names, _EXC_INFO, strict=False))
        pairs = ((parameter_for(given, call, callee), self._fact(given.value, known)) for given in call.args)
        return frozenset((parameter.name, fact) for parameter, fact in pairs if parameter and fact)

    def _leave(self, last: Step, target: Step, known: dict[str, Fact], was_tested: bool) -> None:
        if target.unwinding in (Way.ERROR, Way.RAISE) and target.role is not Role.RUN:
            return  # on its way out with a failure of the handler's own
        if target.unwinding is Way.CANCEL and target.role in (Role.JOIN, Role.FINALLY, Role.END):
            self.outcomes.append(Outcome(Fate.RERAISED, None))
            return
        jump = last.node if isinstance(last.node, cst.Return | cst.Break | cst.Continue) else None
        fate = Fate.RERAISED if self._raises_later(last, known) else Fate.SWALLOWED
        self.outcomes.append(Outcome(fate, jump, False, was_tested))

    def _raises_later(self, last: Step, known: dict[str, Fact]) -> bool:
        """Whether the cancellation, saved or only noted, is raised further on."""
        body, known = self._body, {**self._saved_anywhere(), **known}
        if isinstance(self._extent, cst.ExceptHandler):
            known.pop(alias_of(self._extent), None)  # Python unbinds it
        raises = _raises_by_name(self._frame)
        saved = (
            node for name, fact in known.items() if fact is Fact.CANCELLATION for node in raises.get(name, ())
        )
        anew = (node for node in raises.get("", ()) if self._is_unconditional_or_noted(node, known))
        if any(self._can_follow(node, last) for node in chain(saved, anew)):
            return not self._tries_again(last)
        # A handler for a second cancellation, within one that goes on to raise the first.
        outer = body.enclosing(self._extent, cst.ExceptHandler)
        if outer is None or taken_by(outer, self._frame) != Takes.CANCELLATION:
            return False
        return any(node.exc is None and self._can_follow(node, last) for node in body.find(cst.Raise, outer))

    def _tries_again(self, last: Step) -> bool:
        """A catch-all in a retry loop keeps only the last error, and a success returns without it."""
        handler, body = self._extent, self._body
        if type(handler) is not cst.ExceptHandler or taken_by(handler, self._frame) == Takes.CANCELLATION:
            return False
        loop = next(
            (above for above, _ in body.climb(handler) if isinstance(above, cst.For | cst.While)), None
        )
        return loop is not None and type(last.node) is not cst.Break and bool(body.find(cst.Return, loop))

    def _can_follow(self, node: cst.Raise, last: Step) -> bool:
        """Going by position alone."""
        body = self._body
        if body.encloses(self._extent, node) or body.order(node) < body.order(self._extent):
            return False
        clause = cleanup_clause(node, body)
        is_sibling = type(clause) is cst.ExceptHandler and not body.encloses(clause, self._extent)
        return type(clause) is cst.Finally or not (is_sibling or type(last.node) is cst.Return)

    def _saved_anywhere(self) -> dict[str, Fact]:
        """`if first is None: first = error` loses nothing, provided that every `error` is a cancellation."""
        handler = self._extent
        if type(handler) is not cst.ExceptHandler or not handler.type:
            return {}
        if taken_as(handler.type, self._frame) != Takes.CANCELLATION:
            return {}
        known = {alias_of(handler): Fact.CANCELLATION}
        for assignment in self._body.find(cst.Assign, handler):
            known = self._after(assignment, known)
        return {name: fact for name, fact in known.items() if fact is Fact.CANCELLATION}

    def _is_unconditional_or_noted(self, node: cst.Raise, known: dict[str, Fact]) -> bool:
        condition = self._body.enclosing(node, cst.If)
        if condition is None or self._body.encloses(condition, self._extent):
            return True
        changed = {spelling(t) for a in self._body.find(cst.AugAssign, self._extent) for t in targets_of(a)}
        tested = self._body.references(condition.test)
        return any(
            spelling(part) in known or spelling(part) in changed or last_name(part) == "cancelling"
            for part in tested
        )

    def _is_or_may_be_cancellation(self, raised: cst.BaseExpression, known: dict[str, Fact]) -> bool:
        if self._fact(raised, known) in (Fact.CANCELLATION, Fact.ITS_CLASS) or is_cancellation(
            raised, self._frame
        ):
            return True
        if spelling(raised).removesuffix("()") == "AssertionError":
            return True  # says that the line is never reached
        made_by = resolve(raised.func if type(raised) is cst.Call else raised, self._frame)
        if any(isinstance(value, Class | Instance | External) for value in made_by):
            return False
        # `raise translate(error)` may well hand it back.
        return any(known.get(name.value) is Fact.CANCELLATION for name in self._body.find(cst.Name, raised))

    def _after(self, node: cst.CSTNode, known: dict[str, Fact]) -> dict[str, Fact]:
        if type(node) is cst.Expr and type(call := node.value) is cst.Call:
            is_kept = (
                last_name(call.func) in ("append", "add")
                and self._fact(argument(call, 0), known) is Fact.CANCELLATION
            )
            return {**known, spelling(receiver_of(call)): Fact.CANCELLATION} if is_kept else known
        for target in targets_of(node):
            if type(target) is cst.Tuple and is_external(
                getattr(node, "value", None), self._frame, _CURRENT_EXCEPTION
            ):
                return {
                    **known,
                    **dict(zip((spelling(each.value) for each in target.elements), _EXC_INFO, strict=False)),
                }
            value = getattr(node, "value", None)
            fact = None if type(node) is cst.AugAssign else self._fact(value, known)
            if fact is None and value is not None and type(node) is not cst.AugAssign:
                verdict = truth(value, lambda atom: self._truth(atom, known))  # noqa: B023
                fact = None if verdict is None else Fact.TRUE if verdict else Fact.FALSE
            known = {name: old for name, old in known.items() if name != spelling(target)}
            if fact and spelling(target):
                known[spelling(target)] = fact
        return known

    def _fact(self, node: cst.CSTNode | None, known: dict[str, Fact]) -> Fact | None:
        name = spelling(node).removesuffix(".with_traceback()")
        if name in known:
            return known[name]
        call = node.value if type(node) is cst.Subscript else node
        if (
            type(call) is cst.Call
            and not call.args
            and "exc" in name
            and is_external(call, self._frame, _CURRENT_EXCEPTION)
        ):
            return Fact.CANCELLATION
        is_class_of = known.get(name.removesuffix(".__class__")) is Fact.CANCELLATION
        if is_class_of or (
            type(node) is cst.Call and name == "type()" and self._fact(argument(node, 0), known)
        ):
            return Fact.ITS_CLASS
        if type(node) is cst.BooleanOperation and type(node.operator) is cst.Or:
            return self._fact(node.right, known) if self._fact(node.left, known) is None else None
        if (
            type(node) is cst.Call
            and last_name(node.func).startswith("Cancel")
            and is_cancellation(node, self._frame)
        ):
            return Fact.CANCELLATION
        return None

    def _truth(self, atom: cst.CSTNode, known: dict[str, Fact]) -> bool | None:
        if fact := self._fact(atom, known):
            return fact is not Fact.FALSE
        match atom:
            case cst.Name():
                is_self = atom.value == self._frame.scope.receiver
                return True if is_self else {"True": True, "False": False, "None": False}.get(atom.value)
            case cst.Integer() | cst.SimpleString():
                return bool(atom.evaluated_value)
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator, right)]):
                return self._compared(self._fact(left, known), operator, right)
            case cst.MatchCase(pattern=cst.MatchClass(cls=classes), guard=None):
                subject = getattr(self._body.parent(atom), "subject", None)
                return self._matches(classes) if self._fact(subject, known) is Fact.CANCELLATION else None
            case cst.Call() if last_name(atom.func) in ("isinstance", "issubclass") and len(atom.args) == 2:
                is_ours = self._fact(atom.args[0].value, known) in (Fact.CANCELLATION, Fact.ITS_CLASS)
                return self._matches(atom.args[1].value) if is_ours else None
            case cst.Await() if self._is_exit:
                return self._truth(atom.expression, known)
            case cst.Call() if self._is_exit or any(self._fact(given.value, known) for given in atom.args):
                return self._answer_of(atom, known)
        return None

    def _compared(
        self, fact: Fact | None, operator: cst.BaseCompOp, right: cst.BaseExpression
    ) -> bool | None:
        is_positive = type(operator) in (cst.Is, cst.Equal, cst.In)
        if fact in (Fact.CANCELLATION, Fact.ITS_CLASS, Fact.TRUE) and is_constant(right, "None"):
            return not is_positive
        return self._matches(right) == is_positive if fact is Fact.ITS_CLASS else None

    def _matches(self, classes: cst.BaseExpression) -> bool:
        return bool(taken_as(classes, self._frame) & Takes.CANCELLATION)

    def _answer_of(self, call: cst.Call, known: dict[str, Fact]) -> bool | None:
        """What a project's predicate says of the cancellation."""
        if last_name(call.func) == "bool" and call.args:
            return self._truth(call.args[0].value, known)
        answers = {
            outcome.returns
            for callee in callees(call, self._frame)
            if not is_placeholder(callee.frame) or callee.frame.scope.results
            for outcome in outcomes_of(callee.frame, self._passed(call, callee, known))
            if outcome.fate is Fate.SWALLOWED
        }
        return answers.pop() if len(answers) == 1 else None

    def _asks(self, test: cst.CSTNode) -> bool:
        names = self._body.references(test)
        words = self._frame.vocabulary.words["catch"]
        return any(last_name(name) in words and last_name(name) != "BaseException" for name in names)


@remembered(on_recursion={})
def _raises_by_name(frame: Frame) -> dict[str, list[cst.Raise]]:
    """Under each variable in what they raise, and under "" if they raise a new cancellation. Last first."""
    found: dict[str, list[cst.Raise]] = {}
    for node in reversed(frame.body.find(cst.Raise)):
        names = {spelling(part) for part in frame.body.references(node.exc)} - {""} if node.exc else set()
        for name in names | (
            {""} if any("Cancel" in name for name in names) and is_cancellation(node.exc, frame) else set()
        ):
            found.setdefault(name, []).append(node)
    return found


@remembered(on_recursion=[])
def outcomes_of(function: Frame, facts: Facts) -> list[Outcome]:
    """Of a whole function, called with the cancellation in hand."""
    if not function.is_readable():
        return []
    return Walk(function, function.body.block).run([flow_of(function).entry], facts).outcomes


def _flags_on_entry(clause: cst.CSTNode, frame: Frame) -> Iterator[tuple[str, Fact]]:
    """`done = False` before the `try` still holds if only the code after its last await changes it."""
    body = frame.body
    attempt = body.parent(clause)
    tested = {name.value for branch in body.find(cst.If, clause) for name in body.find(cst.Name, branch.test)}
    if type(attempt) is not cst.Try or not tested:
        return
    waits = [*body.find(cst.Await, attempt.body), *body.find(cst.Yield, attempt.body)]
    if not waits or body.enclosing(waits[-1], cst.While) or body.enclosing(waits[-1], cst.For):
        return
    for name in tested & frame.scope.bindings.keys() - frame.scope.arguments.keys():
        targets = (each for each in body.names[name] if type(body.parent(each)) is cst.AssignTarget)
        stores = [store for each in targets if (store := body.enclosing(each, cst.Assign))]
        early = [
            s for s in stores if body.order(s) < body.order(waits[-1]) and not body.encloses(s, waits[-1])
        ]
        is_elsewhere = any(
            not body.encloses(attempt.body, s) and not (attempt.orelse and body.encloses(attempt.orelse, s))
            for s in stores[1:]
        )
        if (
            len(early) == 1
            and not is_elsewhere
            and not frame.scope.rebinders
            and is_constant(early[0].value, "True", "False", "None")
        ):
            yield name, Fact.TRUE if is_constant(early[0].value, "True") else Fact.FALSE


@remembered(on_recursion=None)
def walk_clause(
    frame: Frame, clause: cst.ExceptHandler | cst.ExceptStarHandler | cst.WithItem | cst.Finally
) -> Walk:
    is_handler = isinstance(clause, cst.ExceptHandler | cst.ExceptStarHandler)
    name = alias_of(clause) if is_handler else ""  # type: ignore[arg-type]
    facts = frozenset([*_flags_on_entry(clause, frame), *([(name, Fact.CANCELLATION)] if name else [])])
    return Walk(frame, clause).run(flow_of(frame).catches(clause, Way.CANCEL), facts)


@remembered(on_recursion=None)
def walk_exit_method(method: Frame) -> Walk:
    """`__aexit__` or `__exit__`, when the block was cancelled."""
    names = [parameter.name for parameter in method.scope.arguments.values() if not parameter.star][1:]
    facts = frozenset(zip(names, _EXC_INFO, strict=False))
    return Walk(method, method.body.block, is_exit=True).run([flow_of(method).entry], facts)
