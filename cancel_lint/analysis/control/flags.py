"""What a call rules out in its callee by passing `True`, `False` or `None`, or leaving them as defaults."""

import ast
from collections.abc import Collection

import libcst as cst

from cancel_lint.analysis.code.calls import given_for
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import spelling
from cancel_lint.analysis.code.values import Function
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import THROWS, Role, Step, branches, reachable, truth

Flags = frozenset[tuple[str, str]]  # a parameter's name and its constant
NO_FLAGS: Flags = frozenset()

_CONSTANTS = ("True", "False", "None")


def flags_of(call: cst.Call | None, callee: Function) -> Flags:
    scope, found = callee.frame.scope, []
    if call is None or scope.decorators or any(given.star for given in call.args):
        return NO_FLAGS
    for parameter in scope.arguments.values():
        if given := None if parameter.star else given_for(parameter, call, callee):
            value = spelling(given)
        else:
            value = repr(parameter.default.value) if isinstance(parameter.default, ast.Constant) else ""
        if value in _CONSTANTS and _is_never_assigned(parameter.name, callee.frame):
            found.append((parameter.name, value))
    return frozenset(found)


def can_run(node: cst.CSTNode, function: Frame, flags: Flags) -> bool:
    if not flags or not _is_any_tested(function, flags):
        return True
    steps = flow_of(function).steps_at(node)
    return not steps or any(step in _live_steps(function, flags) for step in steps)


def _is_never_assigned(name: str, function: Frame) -> bool:
    scope = function.scope
    is_updated = any(
        isinstance(node, ast.AugAssign) and getattr(node.target, "id", "") == name
        for node in scope.statements
    )
    return len(scope.bindings[name]) == 1 and not is_updated and not scope.rebinders


@remembered(on_recursion=False)
def _is_any_tested(function: Frame, flags: Flags) -> bool:
    """Spares building the flow graph."""
    body = function.body
    tests = [branch.test for branch in body.find(cst.If)]
    return any(name.value in dict(flags) for test in tests for name in body.find(cst.Name, test))


@remembered(on_recursion=())
def _live_steps(function: Frame, flags: Flags) -> Collection[Step]:
    values = dict(flags)

    def of_atom(atom: cst.CSTNode) -> bool | None:
        match atom:
            case cst.Name(value=name) if name in values:
                return values[name] == "True"
            case cst.Comparison(left=cst.Name(value=name), comparisons=[target]) if name in values:
                other = spelling(target.comparator)
                if isinstance(target.operator, cst.Is | cst.IsNot) and other in _CONSTANTS:
                    return (values[name] == other) == isinstance(target.operator, cst.Is)
        return None

    def successors(step: Step) -> list[Step]:
        verdict = truth(step.node, of_atom) if step.role is Role.TEST else None
        return branches(step, verdict) + step.follow(*THROWS)

    return reachable([flow_of(function).entry], successors)
