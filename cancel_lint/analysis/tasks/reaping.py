"""Tells a wait for tasks that are finished, or that the code has just cancelled, from any other wait."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

import libcst as cst

from cancel_lint.analysis.code.calls import call_sites, callees, given_for, has_known_callers, parameter_for
from cancel_lint.analysis.code.library import SPAWNS, each
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    Comprehension,
    Sequence,
    argument,
    guards,
    last_name,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.code.values import Code, Function
from cancel_lint.analysis.control.paths import truth
from cancel_lint.analysis.source.outline import Assigned
from cancel_lint.analysis.tasks.handles import Act, variable_uses

_WAITERS = each("asyncio.{}", "gather wait wait_for shield wrap_future")
_COPIES = each("{}", "list set tuple frozenset sorted reversed cast filter wait gather shield")


def cancelling_call(awaited: cst.BaseExpression, frame: Frame) -> cst.Call | None:
    """An earlier call that cancels the awaited task, if there is one for each task awaited."""
    if not frame.holds(awaited):
        return None
    if type(awaited) is cst.Call and _is_cancel_helper(awaited, frame):
        return awaited
    found = None
    for task in _tasks_in(awaited, frame):
        found = _last_cancel(_names_for(task, frame), awaited, frame)
        if found is None or _is_rebound(task, found, task, frame):
            return None
    return found


def cancel_behind(awaited: cst.BaseExpression, frame: Frame) -> Code | None:
    """As `cancelling_call`, or else in the callers of a private function, if they all cancel first."""
    if cancel := cancelling_call(awaited, frame):
        return Code(cancel, frame)
    tasks = _tasks_in(awaited, frame) if has_known_callers(frame) and frame.holds(awaited) else []
    if not tasks or not all(isinstance(task, cst.Name | cst.Attribute) for task in tasks):
        return None
    found = None
    for call, caller, callee in call_sites(frame):
        for task in tasks:
            cancel = _last_cancel(_callers_names_for(task, call, caller, callee), call, caller)
            parameter = frame.scope.arguments.get(spelling(task))
            given = given_for(parameter, call, callee) if parameter else None
            if cancel is None or _is_rebound(given or task, cancel, call, caller):
                return None
            found = Code(cancel, caller)
    return found


def _callers_names_for(
    task: cst.BaseExpression, call: cst.Call, caller: Frame, callee: Function
) -> Iterator[str]:
    scope = callee.frame.scope
    for name in _names_for(task, callee.frame):
        root = name.partition(".")[0]
        if name in scope.arguments:
            yield from _names_for(given_for(scope.arguments[name], call, callee), caller)
        elif root == scope.receiver and name not in scope.bindings:
            yield spelling(receiver_of(call)) + name.removeprefix(root)
        elif root not in scope.bindings and name not in scope.bindings:
            yield name


def _last_cancel(names: Iterable[str], before: cst.CSTNode, frame: Frame) -> cst.Call | None:
    order, calls = frame.body.order, _cancels(frame)
    cancels = [calls[name] for name in names if name in calls]
    earlier = [each[count - 1] for each in cancels if (count := bisect_left(each, order(before), key=order))]
    return max(earlier, key=order, default=None)


def _is_rebound(task: cst.BaseExpression, cancel: cst.Call, use: cst.CSTNode, frame: Frame) -> bool:
    """Whether the variable is given a new task between the cancel and the use."""
    body = frame.body
    mentions = (
        body.names.get(task.value, ()) if type(task) is cst.Name else body.attributes.get(last_name(task), ())
    )
    start = bisect_left(mentions, body.order(cancel), key=body.order)
    stores = (
        body.enclosing(each, cst.Assign)
        for each in mentions[start:]
        if type(body.parent(each)) is cst.AssignTarget
    )
    store = next(stores, None)
    return (
        store is not None
        and body.order(store) < body.order(use)
        and type(store.value) is cst.Call
        and is_external(store.value.func, frame, SPAWNS)
    )


def _is_cancel_helper(call: cst.Call, frame: Frame) -> bool:
    """Whether it is given tasks, and cancels every one."""
    tasks = [
        given for given in call.args if not given.keyword and not isinstance(given.value, cst.BaseNumber)
    ]
    for helper in callees(call, frame)[:1] if tasks else ():
        parameters = (
            [parameter_for(given, call, helper) for given in tasks]
            if ".cancel(" in helper.frame.scope.text
            else [None]
        )
        return all(
            each and any(use.act is Act.CANCEL for use in variable_uses(helper.frame, each.name))
            for each in parameters
        )
    return False


def is_finished(awaited: cst.BaseExpression, frame: Frame) -> bool:
    """Under `if task.done():`, taken from the `done` of `asyncio.wait`, or just given its outcome."""
    name = spelling(awaited)
    if not name or not frame.holds(awaited):
        return False

    def while_running(atom: cst.CSTNode) -> bool | None:
        if type(atom) is cst.Comparison and spelling(atom.left) == name:
            is_in = type(atom.comparisons[0].operator) is cst.In
            return False if is_in and _is_done_set(atom.comparisons[0].comparator, frame) else None
        return False if spelling(atom) in (f"{name}.done()", f"{name}.cancelled()") else None

    if any(truth(test, while_running) == (not outcome) for test, outcome in guards(awaited, frame.body)):
        return True
    loop = _loop_binding(awaited, frame)
    taken_from = receiver_of(awaited) if type(awaited) is cst.Call else loop.iter if loop else None
    return _is_done_set(taken_from, frame) or _is_resolved(awaited, frame)


def _is_resolved(future: cst.BaseExpression, frame: Frame) -> bool:
    """Whether `set_result` or `set_exception` surely comes first, if only under `if not future.done()`."""
    body, name = frame.body, spelling(future)
    once_done = {f"{name}.done()": True}
    for setter in (*body.attributes.get("set_result", ()), *body.attributes.get("set_exception", ())):
        if spelling(setter.value) != name or body.order(setter) > body.order(future):
            continue
        if body.enclosing(setter, cst.Lambda):
            continue
        statement: cst.CSTNode | None = body.enclosing(setter, cst.SimpleStatementLine)
        branch = body.enclosing(setter, cst.If)
        if branch and truth(branch.test, lambda atom: once_done.get(spelling(atom))) is False:
            statement = branch
        block = body.parent(statement) if statement else None
        if block and body.encloses(block, future) and not _is_assigned_between(setter, future, frame):
            return True
    return False


def _is_assigned_between(start: cst.CSTNode, read: cst.BaseExpression, frame: Frame) -> bool:
    body = frame.body
    return any(
        spelling(store.target) == spelling(read) and body.order(start) < body.order(store) < body.order(read)
        for store in body.find(cst.AssignTarget)
    )


def _is_done_set(node: cst.BaseExpression | None, frame: Frame) -> bool:
    return any(
        isinstance(bound, Assigned)
        and bound.unpacking == (0,)
        and is_external(frame.expression(bound.value), frame, ["asyncio.wait()"])
        for bound in frame.scope.bindings.get(spelling(node), ())
    )


def _tasks_in(awaited: cst.BaseExpression, frame: Frame) -> list[cst.BaseExpression]:
    if type(awaited) is cst.Call and is_external(awaited.func, frame, _WAITERS):
        given = awaited.args if is_external(awaited.func, frame, ["asyncio.gather"]) else awaited.args[:1]
        return [task for part in given if not part.keyword for task in _tasks_in(part.value, frame)]
    if isinstance(awaited, Sequence):
        return [task for element in awaited.elements for task in _tasks_in(element.value, frame)]
    if type(awaited) is cst.IfExp:
        return _tasks_in(awaited.body, frame) + _tasks_in(awaited.orelse, frame)
    return [awaited]


@remembered(on_recursion={})
def _cancels(frame: Frame) -> dict[str, list[cst.Call]]:
    """The calls that cancel tasks, in source order, under each name that those tasks go by."""
    found: dict[str, list[cst.Call]] = {}
    for call in (
        frame.body.evaluated(cst.Call) if "cancel" in frame.outline.text and frame.is_readable() else ()
    ):
        for name in set(_cancelled_by(call, frame)):
            found.setdefault(name, []).append(call)
    return found


def _cancelled_by(call: cst.Call, frame: Frame) -> Iterator[str]:
    name, receiver = last_name(call.func), receiver_of(call)
    if name == "cancel" and receiver:
        yield from _names_for(receiver, frame)
        return
    if _may_cancel(call, frame):
        yield from (each for given in call.args for each in _names_for(given.value, frame))
        for helper in callees(call, frame):
            yield from (each for each in _cancels(helper.frame) if "." in each)
            if _returns_what_it_cancels(helper.frame):
                yield spelling(call)


def _may_cancel(call: cst.Call, frame: Frame) -> bool:
    name, is_nearby = last_name(call.func), spelling(receiver_of(call)) in ("", frame.scope.receiver)
    return "cancel" in name or (is_nearby and name in _cancelling_helpers(frame.module))


def _returns_what_it_cancels(helper: Frame) -> bool:
    results = [helper.expression(result) for result in helper.scope.results]
    return any(name in _cancels(helper) for result in results for name in _names_for(result, helper))


@remembered(on_recursion=frozenset())
def _cancelling_helpers(module: Frame) -> frozenset[str]:
    return frozenset(frame.scope.name for frame in module.mentioning_here("cancel", "."))


def _names_for(node: cst.CSTNode | None, frame: Frame, depth: int = 5) -> Iterator[str]:
    """Spellings of a task, of the collections that it came from, and of a collection's members."""
    related: list[cst.CSTNode | None] = []
    match node:
        case cst.Name() | cst.Attribute():
            if (name := spelling(node)) and name not in ("None", frame.scope.receiver):
                yield name
                related = _sources_of(node, frame)
        case cst.Call() if last_name(node.func) in _COPIES:
            related = [given.value for given in node.args if not given.keyword]
        case cst.Call() if last_name(node.func) in (
            "values",
            "items",
            "keys",
            "copy",
            "pop",
            "get",
            "popleft",
        ):
            related = [receiver_of(node)]
        case cst.Call() if _may_cancel(node, frame):
            yield spelling(node)  # stands for the tasks that it returns
        case cst.Subscript():
            related = [node.value]
        case cst.Await():
            related = [node.expression]
        case cst.BinaryOperation() | cst.BooleanOperation():
            related = [node.left, node.right]
        case cst.IfExp():
            related = [node.body, node.orelse]
        case _ if isinstance(node, Sequence):
            related = [element.value for element in node.elements]
        case _ if isinstance(node, Comprehension):
            related = [node.for_in.iter] if type(getattr(node, "elt", None)) is not cst.Call else []
    for source in related if depth else ():
        yield from _names_for(source, frame, depth - 1)


def _sources_of(node: cst.Name | cst.Attribute, frame: Frame) -> list[cst.CSTNode | None]:
    if loop := _loop_binding(node, frame):
        return [loop.iter]
    name = spelling(node)
    bindings = frame.scope.bindings.get(name, ())[:4]
    assigned = [frame.expression(bound.value) for bound in bindings if isinstance(bound, Assigned)]
    adders = (f"{name}.append", f"{name}.add", f"{name}.extend")
    if not any(adder in frame.scope.text for adder in adders):
        return [*assigned]
    return [
        *assigned,
        *(argument(call, 0) for call in frame.body.find(cst.Call) if spelling(call.func) in adders),
    ]


def _loop_binding(node: cst.CSTNode, frame: Frame) -> cst.For | cst.CompFor | None:
    if type(node) is cst.Name and frame.holds(node):
        for above, _ in frame.body.climb(node):
            loop = above.for_in if isinstance(above, Comprehension) else above
            if not isinstance(loop, cst.For | cst.CompFor) or frame.body.encloses(loop.iter, node):
                continue
            if any(name.value == node.value for name in frame.body.find(cst.Name, loop.target)):
                return loop
    return None
