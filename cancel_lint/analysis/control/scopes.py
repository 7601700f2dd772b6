"""Recognises cancel scopes, groups, deadlines and shields in `with` statements."""

import libcst as cst

from cancel_lint.analysis.code.calls import callees
from cancel_lint.analysis.code.library import CANCEL_SCOPES, GROUPS, SHIELD, TIMEOUTS, each
from cancel_lint.analysis.code.names import assignments, is_context_manager, is_external, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    alias_of,
    argument,
    enclosing_items,
    is_constant,
    last_name,
    spelling,
    string_value,
)
from cancel_lint.analysis.code.values import Class, Code, External, Parameter

INFINITY = each("{}.inf", "math numpy")
_LIMIT_KEYWORDS = ("delay", "timeout", "seconds", "when", "deadline", "relative_deadline")


def scopes_entered(item: cst.WithItem, frame: Frame) -> list[External]:
    """The library scopes that a `with` item opens around its block, also through a project's wrapper."""
    return _scopes_entered(frame, item)


@remembered(on_recursion=[])
def _scopes_entered(frame: Frame, item: cst.WithItem) -> list[External]:
    manager = item.item
    if type(manager) is cst.Call and last_name(manager.func).endswith("ExitStack"):
        enters = [f"{alias_of(item)}.enter_context", f"{alias_of(item)}.enter_async_context"]
        calls = frame.body.find(cst.Call, frame.body.parent(item))
        stacked = (call.args[0].value for call in calls if call.args and spelling(call.func) in enters)
        return [scope for each in stacked for scope in _scopes_of(each, frame)]
    return _scopes_of(manager, frame)


def _scopes_of(manager: cst.BaseExpression, frame: Frame) -> list[External]:
    if type(manager) is cst.Call and last_name(manager.func) not in frame.vocabulary.words["scope"]:
        return []
    found = [
        value for value in resolve(manager, frame) if type(value) is External and value.name in CANCEL_SCOPES
    ]
    for callee in callees(manager, frame) if type(manager) is cst.Call and not found else ():
        found += _scopes_around_yield(callee.frame)
    return found


@remembered(on_recursion=[])
def _scopes_around_yield(function: Frame) -> list[External]:
    if not (is_context_manager(function) and function.is_readable()):
        return []
    body = function.body
    items = [item for pause in body.find(cst.Yield) for item in enclosing_items(pause, body)]
    return [scope for item in items for scope in scopes_entered(item, function)]


def is_group(item: cst.WithItem, frame: Frame) -> bool:
    return any(scope.name in GROUPS for scope in scopes_entered(item, frame))


def is_runtime_shielded(node: cst.CSTNode, frame: Frame) -> bool:
    items = enclosing_items(node, frame.body)
    return any(scope.name == SHIELD for item in items for scope in scopes_entered(item, frame))


def is_shield(item: cst.WithItem, frame: Frame, at: cst.CSTNode | None = None) -> bool:
    for scope in scopes_entered(item, frame):
        flag = _given(scope, None, "shield")
        if scope.name == SHIELD or (flag and not is_constant(flag.node, "False")):
            return True
    if type(item.item) is cst.Call and "shield" in last_name(item.item.func).lower():
        classes = [value.frame for value in resolve(item.item.func, frame) if type(value) is Class]
        return any("shield=True" in cls.scope.text for cls in classes)
    order = frame.body.order
    earlier = [value for value in _settings(item, frame, "shield") if at is None or order(value) < order(at)]
    return bool(earlier) and not is_constant(earlier[-1], "False")


def has_deadline(item: cst.WithItem, frame: Frame, unset: frozenset[str] | None = None) -> bool:
    for scope in scopes_entered(item, frame):
        limit = _given(scope, 0 if scope.name in TIMEOUTS else None, *_LIMIT_KEYWORDS)
        if scope.name == SHIELD or (scope.name in TIMEOUTS and not scope.made_by):
            return True  # an infinite Shield is a label
        if limit and limit.frame is not frame and type(item.item) is cst.Call and item.item.args:
            limit = Code(item.item.args[0].value, frame)  # a wrapper passes on what it is given
        if limit and is_finite(limit.node, limit.frame, unset if limit.frame is frame else None):
            return True
    is_rescheduled = bool(alias_of(item)) and f"{alias_of(item)}.reschedule(" in frame.scope.text
    return is_rescheduled or bool(
        _settings(item, frame, "deadline") or _settings(item, frame, "relative_deadline")
    )


def is_finite(limit: cst.BaseExpression | None, frame: Frame, unset: frozenset[str] | None = None) -> bool:
    """Whether a time limit is one by default.

    `unset` holds the parameters that the caller left out; None stands for all of them.
    """
    return limit is not None and _is_finite(frame, limit, unset)


@remembered(on_recursion=True)
def _is_finite(frame: Frame, limit: cst.BaseExpression, unset: frozenset[str] | None) -> bool:
    if is_constant(limit, "None") or is_external(limit, frame, INFINITY):
        return False
    if type(limit) is cst.Call:
        return not (spelling(limit.func) == "float" and "inf" in (string_value(argument(limit, 0)) or ""))
    if type(limit) is cst.IfExp:
        return is_finite(limit.body, frame, unset) or is_finite(limit.orelse, frame, unset)
    sources = [
        is_finite(code.node, code.frame, unset if code.frame is frame else None)
        for code in assignments(limit, frame)
    ]
    for value in resolve(limit, frame) if type(limit) is cst.Name else ():
        if type(value) is Parameter and value.name == spelling(limit):
            default = value.frame.scope.arguments[value.name].default
            is_given = unset is not None and value.name not in unset
            sources.append(
                default is None or is_given or is_finite(value.frame.expression(default), value.frame.module)
            )
    return any(sources) or not sources


def _given(scope: External, position: int | None, *keywords: str) -> Code | None:
    if scope.made_by and type(call := scope.made_by.node) is cst.Call:
        for keyword in keywords:
            if value := argument(call, position, keyword):
                return Code(value, scope.made_by.frame)
    return None


def _settings(item: cst.WithItem, frame: Frame, attribute: str) -> list[cst.BaseExpression]:
    """What the block assigns to an attribute of its scope."""
    name = alias_of(item) or spelling(item.item)
    if f".{attribute}" not in frame.scope.text:
        return []
    wanted = (f"{name}.{attribute}", f"{name}.cancel_scope.{attribute}")
    return [
        statement.value
        for statement in frame.body.find(cst.Assign)
        if spelling(statement.targets[0].target) in wanted
        and (not alias_of(item) or frame.body.encloses(frame.body.parent(item) or item, statement))
    ]
