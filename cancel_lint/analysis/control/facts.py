"""What is known about variables on one path, while a cancellation is in hand."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

import libcst as cst

from cancel_lint.analysis.code.calls import parameter_for
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import (
    argument,
    is_constant,
    last_name,
    receiver_of,
    spelling,
    targets_of,
)
from cancel_lint.analysis.code.values import Function
from cancel_lint.analysis.control.catching import Takes, is_cancellation, taken_as
from cancel_lint.analysis.control.paths import truth


class Fact(Enum):
    CANCELLATION = auto()  # the exception, or a collection with it
    ITS_CLASS = auto()
    TRUE = auto()
    FALSE = auto()


Facts = frozenset[tuple[str, Fact]]  # by spelling

_EXC_INFO = (Fact.ITS_CLASS, Fact.CANCELLATION, Fact.TRUE)
_CURRENT_EXCEPTION = ("sys.exception()", "sys.exc_info()")
_CONSTANTS = {"True": True, "False": False, "None": False}


def as_exc_info(names: list[str]) -> Facts:
    return frozenset(zip(names, _EXC_INFO, strict=False))


class Knowledge:
    def __init__(
        self, frame: Frame, facts: Facts, answer_of: "Callable[[cst.Call, Knowledge], bool | None]"
    ) -> None:
        """`answer_of` gives the truth of a call to one of the project's functions."""
        self.known = dict(facts)
        self._frame = frame
        self._answer_of = answer_of

    def is_cancellation(self, node: cst.CSTNode | None) -> bool:
        return self.fact(node) is Fact.CANCELLATION

    def fact(self, node: cst.CSTNode | None) -> Fact | None:
        name = spelling(node).removesuffix(".with_traceback()")
        if name in self.known:
            return self.known[name]
        match node:
            case cst.Attribute(attr=cst.Name("__class__")) if self.is_cancellation(node.value):
                return Fact.ITS_CLASS
            case cst.Call(func=cst.Name("type")) if self.is_cancellation(argument(node, 0)):
                return Fact.ITS_CLASS
            case cst.BooleanOperation(operator=cst.Or()) if self.fact(node.left) is None:
                return self.fact(node.right)
            case cst.Call() if last_name(node.func).startswith("Cancel") and is_cancellation(
                node, self._frame
            ):
                return Fact.CANCELLATION
            case (cst.Call() as call) | cst.Subscript(value=cst.Call() as call) if "exc" in name:
                return Fact.CANCELLATION if self._is_current_exception(call) else None
        return None

    def truth(self, test: cst.CSTNode) -> bool | None:
        return truth(test, self._truth_of_atom)

    def after(self, statement: cst.CSTNode) -> Facts:
        known = dict(self.known)
        value = getattr(statement, "value", None)
        if (
            type(value) is cst.Call
            and last_name(value.func) in ("append", "add")
            and self.is_cancellation(argument(value, 0))
        ):
            known[spelling(receiver_of(value))] = Fact.CANCELLATION
        for target in targets_of(statement):
            known.pop(name := spelling(target), None)
            if type(target) is cst.Tuple and self._is_current_exception(value):
                known.update(as_exc_info([spelling(element.value) for element in target.elements]))
            elif name and value and type(statement) is not cst.AugAssign and (fact := self._evaluate(value)):
                known[name] = fact
        return frozenset(known.items())

    def passed(self, call: cst.Call, callee: Function) -> Facts:
        """What the callee knows about its parameters."""
        if call.args and call.args[0].star and self._is_current_exception(call.args[0].value):
            return as_exc_info(list(callee.frame.scope.arguments)[bool(callee.receiver) :])
        pairs = ((parameter_for(given, call, callee), self.fact(given.value)) for given in call.args)
        return frozenset((parameter.name, fact) for parameter, fact in pairs if parameter and fact)

    def _evaluate(self, value: cst.CSTNode) -> Fact | None:
        if fact := self.fact(value):
            return fact
        return {True: Fact.TRUE, False: Fact.FALSE, None: None}[self.truth(value)]

    def _is_current_exception(self, node: cst.CSTNode | None) -> bool:
        return type(node) is cst.Call and not node.args and is_external(node, self._frame, _CURRENT_EXCEPTION)

    def _truth_of_atom(self, atom: cst.CSTNode) -> bool | None:
        if fact := self.fact(atom):
            return fact is not Fact.FALSE
        match atom:
            case cst.Name():
                return atom.value == self._frame.scope.receiver or _CONSTANTS.get(atom.value)
            case cst.Integer() | cst.SimpleString():
                return bool(atom.evaluated_value)
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(operator, right)]):
                return self._compare(self.fact(left), operator, right)
            case cst.MatchCase(pattern=cst.MatchClass(cls=classes), guard=None):
                subject = getattr(self._frame.body.parent(atom), "subject", None)
                return self._matches(classes) if self.is_cancellation(subject) else None
            case cst.Call(func=cst.Name("isinstance" | "issubclass"), args=[subject, classes]):
                is_ours = self.fact(subject.value) in (Fact.CANCELLATION, Fact.ITS_CLASS)
                return self._matches(classes.value) if is_ours else None
            case cst.Call(func=cst.Name("bool"), args=[subject]):
                return self.truth(subject.value)
            case (cst.Call() as call) | cst.Await(expression=cst.Call() as call):
                return self._answer_of(call, self)
        return None

    def _compare(self, fact: Fact | None, operator: cst.BaseCompOp, right: cst.BaseExpression) -> bool | None:
        is_positive = type(operator) in (cst.Is, cst.Equal, cst.In)
        if fact and fact is not Fact.FALSE and is_constant(right, "None"):
            return not is_positive
        return self._matches(right) == is_positive if fact is Fact.ITS_CLASS else None

    def _matches(self, classes: cst.BaseExpression) -> bool:
        return bool(taken_as(classes, self._frame) & Takes.CANCELLATION)


def flags_on_entry(clause: cst.CSTNode, frame: Frame) -> Iterator[tuple[str, Fact]]:
    """`done = False` before the `try` still holds if only the code after its last await changes it."""
    body = frame.body
    attempt = body.parent(clause)
    tested = {name.value for branch in body.find(cst.If, clause) for name in body.find(cst.Name, branch.test)}
    if type(attempt) is not cst.Try or not tested or frame.scope.rebinders:
        return
    last = max(
        [*body.find(cst.Await, attempt.body), *body.find(cst.Yield, attempt.body)], key=body.end, default=None
    )
    if last is None or any(isinstance(above, cst.For | cst.While) for above, _ in body.climb(last)):
        return
    on_success = [block for block in (attempt.body, attempt.orelse) if block]
    for name in tested - frame.scope.arguments.keys():
        stores = body.stores(name)
        is_kept = all(
            body.end(store) > body.end(last) and any(body.encloses(block, store) for block in on_success)
            for store in stores[1:]
        )
        if (
            stores
            and is_kept
            and body.order(stores[0]) < body.order(last)
            and is_constant(stores[0].value, *_CONSTANTS)
        ):
            yield name, Fact.TRUE if is_constant(stores[0].value, "True") else Fact.FALSE
