"""Tells work, which should not start after a cancellation, from validation, logging and set-up."""

import re
import sys
from collections.abc import Callable, Collection, Iterator

import libcst as cst

from cancel_lint.analysis.cleanup.waits import never_suspends
from cancel_lint.analysis.code.calls import as_functions, callees, is_placeholder
from cancel_lint.analysis.code.library import LOG_METHODS, LOOP, RUNTIME_SCOPES, SPAWNS, each
from cancel_lint.analysis.code.names import is_external, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import last_name, receiver_of, spelling, targets_of
from cancel_lint.analysis.code.values import Class, Code, Container, External, Parameter
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import Role, Step, Way, branches, own_code, reachable, truth
from cancel_lint.analysis.control.scopes import scopes_entered
from cancel_lint.analysis.tokens.uses import (
    Kind,
    carries_token,
    is_linked,
    is_token,
    keeps_its_arguments,
    kind_of,
    tokens_in,
)

_EFFECTS = (
    *("builtins.open", "builtins.input", "time.sleep", "subprocess.", "socket.", "shutil.", "sqlite3."),
    *(
        "urllib.request.",
        "requests.get",
        "requests.post",
        "httpx.get",
        "httpx.post",
        "smtplib.",
        "ftplib.",
        "tempfile.",
        "os.system",
        "os.remove",
        "os.unlink",
        "os.rename",
    ),
    *("os.replace", "os.makedirs", "os.mkdir", "os.write", "os.kill", "os.walk", "threading.Thread().start"),
    *("concurrent.futures.ThreadPoolExecutor().", "queue.Queue().get", "io.IOBase().", f"{LOOP}.run_"),
)
_FILE_METHODS = each("{}", "open read_text read_bytes write_text write_bytes unlink mkdir rmdir rename touch")
_QUIET_LIBRARIES = sys.stdlib_module_names | each(
    "{}", "cancel_lint cantok loguru structlog opentelemetry pydantic attr"
)
# Methods of strings and collections, and other names that only ever look or describe.
_QUIET_METHODS = each(
    "{}",
    "append extend insert add discard remove pop popleft update setdefault get keys values items copy clear"
    " sort reverse index count join split rsplit splitlines partition rpartition strip lstrip rstrip lower"
    " upper title replace format encode decode startswith endswith removeprefix removesuffix find isoformat"
    " total_seconds bind model_dump model_dump_json model_copy model_validate dict json done cancelled cancel"
    " group set_attribute inc observe",
)
_WINDING_DOWN = re.compile("close|stop|cancel|shutdown|clean|exit|release|dispose|abort|rollback")
_QUIET_PREFIXES = ("is", "has_", "to_", "as_", "validate", "assert", "log_")


def first_work(step: Step, frame: Frame) -> cst.CSTNode | None:
    """What the step does that has an effect or can take long."""
    if step.role is Role.ITERATE:
        return step.node if getattr(step.node, "asynchronous", None) else None
    own = own_code(step)
    if own is None or type(own) in (cst.Raise, cst.Assert):
        return None
    if type(own) is cst.WithItem and scopes_entered(own, frame):
        return None
    if type(own) is cst.WithItem and step.follow(Way.CANCEL) and type(own.item) is cst.Call:
        return own.item
    return next(work_in(own, frame), None)


def work_in(code: cst.CSTNode, frame: Frame) -> Iterator[cst.Await | cst.Call]:
    body = frame.body
    for wait in body.find(cst.Await, code):
        runs = callees(wait.expression, frame) if type(wait.expression) is cst.Call else []
        if not never_suspends(wait, frame) or any(_body_does_work(each.frame, False) for each in runs):
            yield wait
    yield from (
        call for call in body.evaluated(cst.Call, code) if _is_work(call, frame, frame.scope.is_async)
    )


def _is_work(call: cst.Call, frame: Frame, is_async: bool) -> bool:
    """In async code slow work is awaited, so a plain call whose result is used is taken for set-up."""
    targets, name, receiver = resolve(call.func, frame), last_name(call.func), receiver_of(call)
    if name in LOG_METHODS or "logger" in spelling(receiver).lower():
        return False
    if functions := as_functions(targets):
        return any(_does_work(function.frame, is_async) for function in functions)
    names = [target.name for target in targets if type(target) is External]
    if any(_has_effect(each, name) for each in names):
        return True
    if any(each.partition(".")[0] in _QUIET_LIBRARIES for each in names) or name[:1].isupper():
        return False
    holders = (*targets, *resolve(receiver, frame))
    if any(type(value) in (Class, Code, Container) for value in holders) and not any(
        type(v) is Parameter for v in targets
    ):
        return False
    is_for_effect = type(frame.body.parent(call)) is cst.Expr
    is_given = any(type(value) is Parameter for value in holders)
    if name in _QUIET_METHODS:
        return (
            is_given
            and is_for_effect
            and name in ("update", "insert", "remove", "copy", "get", "join", "index")
        )
    return not name.lstrip("_").startswith(_QUIET_PREFIXES) and (is_for_effect or not is_async)


def _has_effect(name: str, method: str) -> bool:
    if name.startswith("pathlib."):
        return method in _FILE_METHODS
    return (
        name.startswith(_EFFECTS) or name in SPAWNS or name.endswith((".start_soon", "Group().create_task"))
    )


def _does_work(function: Frame, is_async: bool) -> bool:
    scope = function.scope
    is_only_built = scope.is_async or scope.is_generator or scope.name == "__init__"
    return not is_only_built and _body_does_work(function, is_async)


@remembered(on_recursion=False)
def _body_does_work(function: Frame, is_async: bool) -> bool:
    scope = function.scope
    if not function.is_readable():
        return False
    if is_placeholder(function):
        return not (is_async or scope.results or scope.name.lstrip("_").startswith(_QUIET_PREFIXES))
    body = function.body
    calls = (call for call in body.evaluated(cst.Call) if not body.enclosing(call, cst.Raise))
    return any(_is_work(call, function, is_async) for call in calls)


def consults_token(step: Step, frame: Frame) -> bool:
    """Whether the step checks a token or hands one on."""
    if type(step.node) is cst.For:
        return _iterates_under_token(step.node.iter, frame)
    own, body = own_code(step), frame.body
    if own is None:
        return False
    for token in tokens_in(own, frame):
        parent, call = body.parent(token), body.enclosing(token, cst.Call)
        if call and last_name(call.func) in (*LOG_METHODS, "print", "isinstance"):
            continue
        if type(parent) is cst.Assign and any(type(target) is cst.Subscript for target in targets_of(parent)):
            return True  # into the options of a later call
        if type(parent) is cst.Attribute:
            use = body.parent(parent)
            is_answer = type(use) is cst.Call and parent.attr.value in ("is_cancelled", "keep_on")
            is_discarded = type(body.parent(use) if use and is_answer else use) is cst.Expr
            if parent.attr.value not in ("remaining", "cancel") and not is_discarded:
                return True
        elif type(parent) in (cst.Arg, cst.Element, cst.DictElement) or body.enclosing(token, cst.Arg):
            return True
        elif step.role is Role.TEST and type(parent) is not cst.Comparison and _is_cantok(token, frame):
            return True  # a cantok token is true until it is cancelled
    is_scope_check = any(
        node.attr.value == "cancelled" and is_external(node.value, frame, RUNTIME_SCOPES)
        for node in body.find(cst.Attribute, own)
    )
    if is_scope_check or any(is_linked(spelling(target), frame) for target in targets_of(own)):
        return True
    asked = [own] if step.role is Role.TEST else body.evaluated(cst.Call, own)
    return any(carries_token(code, frame) for code in asked if not tokens_in(code, frame))


def _iterates_under_token(source: cst.BaseExpression, frame: Frame) -> bool:
    """Whether each round asks a lazy source that has the token. A list has had its one check."""
    calls = frame.body.evaluated(cst.Call, source)
    is_eager = any(callees(call, frame) and tokens_in(call, frame) for call in calls) and not any(
        keeps_its_arguments(call, frame) for call in calls
    )
    return type(source) is not cst.Await and not is_eager and carries_token(source, frame)


def _is_cantok(token: cst.BaseExpression, frame: Frame) -> bool:
    return kind_of(resolve(token, frame), frame) is Kind.CANTOK


def unchecked_steps(
    starts: list[Step], frame: Frame, is_open: Callable[[Step], bool] = lambda step: True
) -> dict[Step, list[Step]]:
    """The steps that can be reached before any token is consulted, nearest first, with their successors."""
    found: dict[Step, list[Step]] = {}

    def successors(step: Step) -> list[Step]:
        if not is_open(step) or consults_token(step, frame):
            return []
        verdict = _given_a_token(step.node, frame) if step.role is Role.TEST else None
        found[step] = branches(step, verdict) + step.follow(Way.ERROR)
        return found[step]

    reachable(starts, successors)
    return found


@remembered(on_recursion={})
def live_steps(frame: Frame) -> Collection[Step]:
    """The steps that can run while the token is not known to be cancelled."""

    def while_live(atom: cst.CSTNode) -> bool | None:
        member = atom.func if type(atom) is cst.Call else atom
        if type(member) is cst.Attribute and is_token(member.value, frame):
            return {"cancelled": False, "is_cancelled": False, "keep_on": True}.get(member.attr.value)
        return _given_a_token(atom, frame)

    def successors(step: Step) -> list[Step]:
        return branches(step, truth(step.node, while_live) if step.role is Role.TEST else None) + step.follow(
            Way.ERROR
        )

    return reachable([flow_of(frame).entry], successors)


def is_winding_down(method: Frame) -> bool:
    """Whether its name says that it is meant to run after a cancellation."""
    return bool(_WINDING_DOWN.search(method.scope.name))


def _given_a_token(test: cst.CSTNode, frame: Frame) -> bool | None:
    """The outcome of a test such as `token is not None` when there is a token."""

    def of_atom(atom: cst.CSTNode) -> bool | None:
        if type(atom) is cst.Comparison and spelling(atom.comparisons[0].comparator) == "None":
            return (type(atom.comparisons[0].operator) is cst.IsNot) if is_token(atom.left, frame) else None
        return is_token(atom, frame) or None

    return truth(test, of_atom)


def work_before_check(frame: Frame) -> Iterator[cst.CSTNode]:
    """Nearest to the entry first."""
    entry = flow_of(frame).entry
    unchecked = unchecked_steps([entry], frame)
    for step in dict.fromkeys([entry, *(target for targets in unchecked.values() for target in targets)]):
        if step in unchecked:
            yield from filter(None, [first_work(step, frame)])
        elif step.role is Role.RUN:
            # In `store(download(url), token)` the download comes first.
            given = (
                each for each in frame.body.evaluated(cst.Arg, step.node) if not carries_token(each, frame)
            )
            yield from (
                work for each in given if _is_beside_token(each, frame) for work in work_in(each, frame)
            )


def _is_beside_token(given: cst.Arg, frame: Frame) -> bool:
    call = frame.body.enclosing(given, cst.Call)
    return (
        call is not None
        and any(is_token(other.value, frame) for other in call.args)
        and not keeps_its_arguments(given.value, frame)
    )
