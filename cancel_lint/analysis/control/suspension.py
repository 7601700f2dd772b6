"""Where a cancellation can arrive."""

import re

import libcst as cst

from cancel_lint.analysis.code.body import Body
from cancel_lint.analysis.code.calls import is_placeholder
from cancel_lint.analysis.code.library import GROUPS, RUNTIME
from cancel_lint.analysis.code.names import decorators, is_context_manager, is_external, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import last_name, receiver_of
from cancel_lint.analysis.code.values import Function, Instance
from cancel_lint.analysis.control.scopes import scopes_entered

_WAIT = re.compile(r"\bawait\b|\basync\s+(?:with|for)\b")
_RUNTIME_TOKEN = [f"{RUNTIME}.Token()"]


def cancellation_points(
    frame: Frame, node: cst.CSTNode, own: cst.CSTNode | None, is_leaving: bool
) -> list[cst.CSTNode]:
    """Those of one step: `node` is its statement, test, loop or `with` item, and `own` what it evaluates."""
    body = frame.body
    points: list[cst.CSTNode] = []
    if type(node) is cst.For and node.asynchronous:
        points.append(node)
    elif type(node) is cst.WithItem and getattr(body.parent(node), "asynchronous", None):
        scopes = scopes_entered(node, frame)
        if any(scope.name in GROUPS for scope in scopes) if is_leaving else not scopes:
            points.append(node)
    if own is None:
        return points
    points += [wait for wait in body.find(cst.Await, own) if may_suspend(wait.expression, frame)]
    points += [loop for loop in body.find(cst.CompFor, own) if loop.asynchronous and not _is_lazy(loop, body)]
    if (pauses := body.find(cst.Yield, own)) and is_context_manager(frame):
        points += pauses  # the block's cancellation is thrown in here
    if frame.vocabulary.has_tokens:
        points += [call for call in body.evaluated(cst.Call, own) if _checks_token(call, frame)]
    return points


def closing_points(frame: Frame, own: cst.CSTNode) -> list[cst.Yield]:
    """The yields at which a consumer can drop the generator. A framework that drives it does not."""
    pauses = frame.body.find(cst.Yield, own)
    return pauses if pauses and not is_driven(frame) else []


@remembered(on_recursion=False)
def is_driven(generator: Frame) -> bool:
    """Whether a generator is a context manager or a fixture, which is resumed once, when its block ends."""
    for decorator in decorators(generator):
        text = decorator.frame.scope.text if type(decorator) is Function else getattr(decorator, "name", "")
        if re.search("context_?manager|fixture|as_safe_channel|hookimpl|context_teardown", text):
            return True
    return generator.scope.is_decorated("contextmanager", "asynccontextmanager")


def may_suspend(awaited: cst.BaseExpression, frame: Frame) -> bool:
    """False only for a call of a nearby coroutine that awaits nothing and that nothing overrides."""
    if type(awaited) is not cst.Call:
        return True
    if is_runtime_cleanup(awaited, frame):
        return False
    if type(awaited.func) is not cst.Name and last_name(awaited.func) not in frame.outline.function_names:
        return True  # another module's method: finding out would mean reading the module of every type
    targets = resolve(awaited.func, frame)
    return not targets or not all(
        type(target) is Function and _runs_straight_through(target) for target in targets
    )


def is_runtime_cleanup(call: cst.Call, frame: Frame) -> bool:
    return frame.vocabulary.has_tokens and is_external(call.func, frame, [f"{RUNTIME}.cleanup"])


def _runs_straight_through(callee: Function) -> bool:
    scope = callee.frame.scope
    is_hook = isinstance(callee.receiver, Instance) and (scope.name[0] != "_" or is_placeholder(callee.frame))
    is_stub = is_placeholder(callee.frame) and not scope.results
    return scope.is_async and not (scope.decorators or is_hook or is_stub or _WAIT.search(scope.text))


def _checks_token(call: cst.Call, frame: Frame) -> bool:
    if last_name(call.func) in ("check", "sleep_sync"):
        return is_external(receiver_of(call), frame, _RUNTIME_TOKEN)
    if any(
        name.startswith(RUNTIME)
        for name in (getattr(value, "name", "") for value in resolve(call.func, frame))
    ):
        return False
    # In a coroutine the call is awaited, which is a point already, or it only builds a child's coroutine.
    is_statement = type(frame.body.parent(call)) is cst.Expr
    hands_on = any(is_external(given.value, frame, _RUNTIME_TOKEN) for given in call.args)
    return hands_on and (is_statement or not frame.scope.is_async)


def _is_lazy(loop: cst.CompFor, body: Body) -> bool:
    return type(body.parent(loop)) is cst.GeneratorExp
