"""Recognises tests by which code tells a cancellation of its own making from anybody else's."""

import ast
import re

import libcst as cst

from cancel_lint.analysis.code.calls import callees
from cancel_lint.analysis.code.names import assignments, binding_frame, lineage
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import is_constant, last_name, receiver_of, spelling
from cancel_lint.analysis.control.paths import Step, branches, truth
from cancel_lint.analysis.source.outline import Assigned

# What each says when the cancellation comes from outside.
_ANSWERS = {
    "cancelled": False,
    "done": False,
    "expired": False,
    "cancel_called": False,
    "cancelled_caught": False,
    "__aexit__": False,
    "__exit__": False,
}
_COUNTS = re.compile(r"\b(cancelling|uncancel)\b")


def route_from_outside(step: Step, frame: Frame, trusts_flags: bool) -> list[Step]:
    """Where a test sends a cancellation from outside: both ways, unless it is such a test."""
    if _reads_cancel_count(step.node, frame):
        # Beyond a comparison with zero, the arithmetic varies too much. Code that asks knows the protocol.
        verdict = truth(step.node, _while_being_cancelled)
        return [] if verdict is None else branches(step, verdict)
    return branches(step, truth(step.node, lambda atom: _from_outside(atom, frame, trusts_flags)))


def _while_being_cancelled(atom: cst.CSTNode) -> bool | None:
    match atom:
        case cst.Call(func=cst.Attribute(attr=cst.Name("cancelling"))):
            return True
        case cst.Comparison(left=count, comparisons=[cst.ComparisonTarget(operator, cst.Integer("0"))]):
            return _while_being_cancelled(count) and not isinstance(operator, cst.Equal | cst.LessThanEqual)
    return None


def _reads_cancel_count(test: cst.CSTNode, frame: Frame) -> bool:
    for part in frame.body.references(test):
        if _COUNTS.fullmatch(last_name(part)):
            return True
        stores = frame.scope.bindings.get(spelling(part), ())
        if any(_COUNTS.search(ast.unparse(store.value)) for store in stores if isinstance(store, Assigned)):
            return True
    helpers = (callee.frame for call in frame.body.find(cst.Call, test) for callee in callees(call, frame))
    return any(_COUNTS.search(helper.scope.text) for helper in helpers)


def _from_outside(atom: cst.CSTNode, frame: Frame, trusts_flags: bool) -> bool | None:
    atom = atom.expression if type(atom) is cst.Await else atom
    name = last_name(atom.func if type(atom) is cst.Call else atom)
    if name == "done" and type(atom) is cst.Call and not _is_awaited_in_try(receiver_of(atom), frame):
        return None  # that some other future has finished says nothing of who cancelled
    if name in _ANSWERS and (type(atom) is cst.Call or name.startswith("cancel_")):
        return _ANSWERS[name]
    stores = frame.scope.bindings.get(spelling(atom), ())
    if (
        len(stores) == 1
        and isinstance(stores[0], Assigned)
        and isinstance(stores[0].value, ast.Call | ast.Await)
    ):
        return _from_outside(frame.expression(stores[0].value), frame, trusts_flags=False)
    if not trusts_flags:
        return None
    if type(atom) is cst.Comparison and is_constant(atom.comparisons[0].comparator, "None", "True", "False"):
        held = _from_outside(atom.left, frame, trusts_flags)
        is_positive = type(atom.comparisons[0].operator) in (cst.Is, cst.Equal)
        return (
            None
            if held is None
            else (held == is_constant(atom.comparisons[0].comparator, "True")) == is_positive
        )
    if type(atom) is cst.Call and name == "is_set" and (event := receiver_of(atom)):
        is_set = re.compile(rf"\b{last_name(event)}\.set\(")
        return False if any(is_set.search(each.scope.text) for each in _cancellers(event, frame)) else None
    if type(atom) is cst.Name or type(atom) is cst.Attribute:
        raised = {
            not is_constant(store.node, "False", "None")
            for store in assignments(atom, frame)
            if store.frame in _cancellers(atom, frame)
        }
        return not raised.pop() if len(raised) == 1 else None
    return None


def _cancellers(flag: cst.BaseExpression, frame: Frame) -> list[Frame]:
    """The other functions that can reach the flag, and that cancel something."""
    if type(flag) is cst.Name:
        home = binding_frame(flag.value, frame)
        holders = [home] if home else []
    else:
        holders = lineage(frame.owner) if frame.owner else [frame.module]
    return [
        function for holder in holders for function in _cancelling_functions(holder) if function is not frame
    ]


@remembered(on_recursion=[])
def _cancelling_functions(holder: Frame) -> list[Frame]:
    cancels = re.compile(r"cancel\w*\(")
    scopes = (scope for scope in holder.scope.descendants() if scope.is_function and scope.name != "__init__")
    return [holder.program.frame(scope) for scope in scopes if cancels.search(scope.text)]


def _is_awaited_in_try(task: cst.BaseExpression | None, frame: Frame) -> bool:
    body = frame.body
    attempt = body.enclosing(task, cst.Try) if task and frame.holds(task) else None
    waits = body.find(cst.Await, attempt.body) if attempt else []
    return any(spelling(part) == spelling(task) for wait in waits for part in body.references(wait))
