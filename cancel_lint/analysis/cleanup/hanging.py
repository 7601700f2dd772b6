"""Which waits can last for ever."""

from typing import Self

import libcst as cst

from cancel_lint.analysis.cleanup.drains import drained_by
from cancel_lint.analysis.cleanup.prompt_libraries import is_prompt
from cancel_lint.analysis.cleanup.waits import Unset, Wait, WaitSearch, Witness, is_in_memory, waits_in
from cancel_lint.analysis.code.backend import backend_of
from cancel_lint.analysis.code.calls import as_functions, callees, is_placeholder
from cancel_lint.analysis.code.configured import is_configured
from cancel_lint.analysis.code.library import (
    GROUPS,
    LOCKS,
    LOG_METHODS,
    LOOP,
    RUNTIME,
    THREAD_CALLS,
    each,
)
from cancel_lint.analysis.code.names import assignments, external_names, is_external, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    argument,
    enclosing_items,
    guards,
    last_name,
    receiver_of,
    spelling,
    string_value,
)
from cancel_lint.analysis.code.values import Code, Container, External, Parameter
from cancel_lint.analysis.control.paths import truth
from cancel_lint.analysis.control.scopes import has_deadline, is_finite, is_shield
from cancel_lint.analysis.tasks.spawns import group_of

_SLEEPS = each("{}.{}", "asyncio anyio trio", "sleep sleep_until") | {f"{RUNTIME}.Token().sleep"}
_LOCAL_WORK = (
    *each("{}.", "builtins io os shutil pathlib tempfile json pickle gzip zlib hashlib"),
    *("typing.IO", "typing.BinaryIO"),
)
_BLOCKING_WORK = ("builtins.input", "os.wait", "os.read", "os.system")
_PRIMITIVES = each("{}", "wait wait_closed get put join drain read readline readexactly recv receive")
_QUEUES = each("asyncio.{}()", "Queue LifoQueue PriorityQueue")
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


class HangSearch(WaitSearch):
    forwarding = (
        WaitSearch.forwarding
        | each("asyncio.{}", "shield create_task ensure_future")
        | {f"{LOOP}.create_task"}
    )

    def __init__(self, *, is_shielded: bool = False) -> None:
        super().__init__()
        self._behind_shield = self if is_shielded else HangSearch(is_shielded=True)

    def excusing(self, parameters: frozenset[Parameter]) -> Self:
        search = super().excusing(parameters)
        is_shielded = self._behind_shield is self
        search._behind_shield = search if is_shielded else self._behind_shield.excusing(parameters)
        return search

    def find(
        self, wait: Wait, frame: Frame, extent: cst.CSTNode | None = None, unset: Unset = None
    ) -> Witness | None:
        if self._behind_shield is not self and any(
            is_shield(item, frame) for item in enclosing_items(wait, frame.body)
        ):
            return self._behind_shield.find(wait, frame, extent, unset)
        if drained_by(wait, frame) or _is_fallback_for_no_timeout(wait, frame, unset):
            return None
        return super().find(wait, frame, extent, unset)

    def is_cover(self, item: cst.WithItem, wait: Wait, frame: Frame, unset: Unset) -> bool:
        return has_deadline(item, frame, unset)

    def is_harmless_call(self, call: cst.Call, frame: Frame, unset: Unset) -> bool:
        if is_finite(time_limit(call, frame), frame, unset) and not self._outwaits_its_timeout(call, frame):
            return not _retries_on_timeout(call, frame)
        configured = frame.program.options.bounded_calls
        if configured and is_configured(resolve(call.func, frame), frame, configured):
            return True
        name = last_name(call.func)
        if name == "run_in_executor":
            return _is_local_work(argument(call, 1), frame)
        is_offloader = name == "run_in_threadpool" or name in frame.vocabulary.words["thread"]
        if is_offloader and _is_local_work(argument(call, 0), frame):
            return True
        if (
            name in ("aclose", "send_eof")
            and self._behind_shield is not self
            and backend_of(frame).is_level_triggered
        ):
            return True  # in a cancelled scope these close at once
        return _closes_generator(call, frame) or _follows_kill(call, frame) or _is_queue_ready(call, frame)

    def is_harmless_library_call(self, callee: External, call: cst.Call, frame: Frame) -> bool:
        name = callee.name
        holder, _, method = name.rpartition(".")
        if name in _SLEEPS:
            return is_finite(argument(call, 0, "delay"), frame) and not _is_polling(call, frame)
        if name in THREAD_CALLS:
            return _is_local_work(argument(call, THREAD_CALLS[name]), frame)
        if holder in _QUEUES and method == "put":
            made = callee.made_by.node if callee.made_by else None
            return type(made) is cst.Call and getattr(argument(made, 0, "maxsize"), "value", "0") == "0"
        if holder in LOCKS and method == "acquire":
            return not self._is_held_long(receiver_of(call), frame)
        return is_prompt(callee, call) or (method == "aclose" and is_in_memory(holder))

    def is_harmless_manager(self, manager: External, item: cst.WithItem, frame: Frame) -> bool:
        if manager.name in GROUPS:
            return has_deadline(item, frame) or not self._has_slow_child(item, frame)
        if manager.name.endswith("Condition()") and manager.made_by is None:
            return True  # whoever waits on one gives it up meanwhile
        if manager.name in LOCKS:
            return not self._is_held_long(item.item, frame)
        is_scope = "timeout" in manager.name.lower() or "Scope" in manager.name
        return is_scope or is_prompt(manager) or is_in_memory(manager.name)

    def _outwaits_its_timeout(self, call: cst.Call, frame: Frame) -> bool:
        """Whether a project function that is given a timeout has a wait of its own that it leaves out."""
        for callee in callees(call, frame):
            function = callee.frame
            limits = {name for name in function.scope.arguments if name.endswith("timeout")}
            for wait in waits_in(function) if limits and function.is_readable() else ():
                context = [wait, *(test for test, _ in guards(wait, function.body))]
                is_told = any(
                    name.value in limits for code in context for name in function.body.find(cst.Name, code)
                )
                is_primitive = _called_on(wait)[1] in _PRIMITIVES
                if is_primitive and not is_told and _is_own_hang(function, wait, self):
                    return True
        return False

    def _has_slow_child(self, item: cst.WithItem, frame: Frame) -> bool:
        for call in frame.body.find(cst.Call, frame.body.parent(item)):
            if group_of(call, frame) and (child := argument(call, 0)):
                runs = as_functions(resolve(child.func if type(child) is cst.Call else child, frame))
                if not runs or any(self.in_method(function) for function in runs):
                    return True
        return False

    def _is_held_long(self, lock: cst.BaseExpression | None, frame: Frame) -> bool:
        """A lock is as slow as the slowest thing that anyone does while holding it."""
        makers = [
            each.made_by.frame for each in resolve(lock, frame) if type(each) is External and each.made_by
        ]
        if not makers or not last_name(lock):
            return True
        # Other classes in the module have locks of the same name.
        is_own = frame.owner is not None and spelling(getattr(lock, "value", None)) == frame.scope.receiver
        users = dict.fromkeys((is_own and each.owner) or each.module for each in (frame, *makers))
        return any(_is_held_long(user, last_name(lock), self) for user in users)


@remembered(on_recursion=False)
def _is_held_long(user: Frame, lock: str, search: HangSearch) -> bool:
    for holder in user.mentioning_here(lock):
        if not holder.scope.is_async:
            continue
        if not holder.is_readable():
            return True
        for wait in waits_in(holder):
            if type(wait) is cst.WithItem and last_name(wait.item) == lock:
                block = holder.body.parent(wait)
                inside = [
                    w for w in waits_in(holder, block) if holder.body.order(w) > holder.body.order(wait)
                ]
            elif _called_on(wait) == (lock, "acquire"):
                inside = [w for w in waits_in(holder) if holder.body.order(w) > holder.body.order(wait)]
            else:
                continue
            # Waiting on a condition gives its lock up.
            witnesses = (search.find(other, holder) for other in inside if _called_on(other)[0] != lock)
            # Far down a call, what we cannot see is no evidence against a lock.
            if any(
                each and (each.frame is holder or _called_on(each.node)[1] in _PRIMITIVES)
                for each in witnesses
            ):
                return True
    return False


@remembered(on_recursion=False)
def _is_own_hang(function: Frame, wait: Wait, search: HangSearch) -> bool:
    witness = search.find(wait, function, None, frozenset())
    return witness is not None and witness.node is wait


def _called_on(wait: cst.CSTNode) -> tuple[str, str]:
    call = getattr(wait, "expression", None)
    return (last_name(receiver_of(call)), last_name(call.func)) if type(call) is cst.Call else ("", "")


@remembered(on_recursion=None)
def hang_search(module: Frame) -> HangSearch:
    return HangSearch()


def time_limit(call: cst.Call, frame: Frame) -> cst.BaseExpression | None:
    limit = argument(call, 1)
    if limit and (last_name(call.func) == "wait_for" or is_external(call.func, frame, ["asyncio.wait_for"])):
        return limit
    names = ((last_name(given.keyword or given.value), given.value) for given in call.args)
    return next((value for name, value in names if name.lower().endswith(("timeout", "deadline"))), None)


def _is_local_work(function: cst.BaseExpression | None, frame: Frame) -> bool:
    values = resolve(function, frame)
    if helpers := as_functions(values):
        return all(_only_works_locally(helper.frame) for helper in helpers)
    is_library = any(
        name.startswith(_LOCAL_WORK) and not name.startswith(_BLOCKING_WORK)
        for name in external_names(function, frame)
    )
    return is_library or last_name(function) in ("close", "flush", "unlink", "__exit__")


@remembered(on_recursion=False)
def _only_works_locally(function: Frame) -> bool:
    if not function.is_readable() or function.body.find(cst.While) or is_placeholder(function):
        return False
    return all(
        last_name(call.func) in LOG_METHODS or _is_local_work(call.func, function)
        for call in function.body.find(cst.Call)
    )


def _closes_generator(call: cst.Call, frame: Frame) -> bool:
    """That runs the generator's own cleanup, which is judged where it is written."""
    methods = assignments(call.func, frame) if type(call.func) is cst.Name else [Code(call.func, frame)]
    return bool(methods) and all(
        any(type(value) is Container for value in resolve(_closed_by(method.node), method.frame))
        for method in methods
    )


def _closed_by(method: cst.BaseExpression) -> cst.BaseExpression | None:
    match method:
        case cst.Attribute(attr=cst.Name("aclose")):
            return method.value
        case cst.Call(func=cst.Name("getattr")) if string_value(argument(method, 1)) == "aclose":
            return argument(method, 0)
    return None


def _follows_kill(call: cst.Call, frame: Frame) -> bool:
    """A process cannot ignore `kill()`."""
    if last_name(call.func) not in ("wait", "communicate") or not frame.holds(call):
        return False
    kill, body = f"{spelling(receiver_of(call))}.kill", frame.body
    return any(
        spelling(other.func) == kill and body.order(other) < body.order(call) for other in body.find(cst.Call)
    )


def _is_queue_ready(call: cst.Call, frame: Frame) -> bool:
    """A `get()` under `while not queue.empty():`, or a `put()` under `if not queue.full():`."""
    blocker = {"get": "empty", "put": "full"}.get(last_name(call.func))
    if not blocker or not frame.holds(call):
        return False
    is_blocked = {f"{spelling(receiver_of(call))}.{blocker}()": True}
    loop = frame.body.enclosing(call, cst.While)
    tests = [*guards(call, frame.body), *([(loop.test, True)] if loop else [])]
    return any(
        truth(test, lambda atom: is_blocked.get(spelling(atom))) == (not taken) for test, taken in tests
    )


def _is_polling(sleep: cst.Call, frame: Frame) -> bool:
    """In a `while` that counts neither time nor attempts."""
    for above, _ in frame.body.climb(sleep) if frame.holds(sleep) else ():
        if isinstance(above, cst.Finally | cst.ExceptHandler):
            break
        if type(above) is cst.While:
            comparisons = frame.body.find(cst.ComparisonTarget, above)
            limits = [c for c in comparisons if isinstance(c.operator, _ORDERINGS)]
            is_counted = bool(frame.body.find(cst.AugAssign, above))
            return not any(is_counted or getattr(limit.comparator, "value", None) != "0" for limit in limits)
    return False


def _is_fallback_for_no_timeout(wait: Wait, frame: Frame, unset: Unset) -> bool:
    """`if self.timeout: ... else: await x`, where there is a timeout by default."""

    def is_set(atom: cst.CSTNode) -> bool | None:
        holds = True
        if type(atom) is cst.Comparison and spelling(atom.comparisons[0].comparator) == "None":
            holds, atom = type(atom.comparisons[0].operator) is cst.IsNot, atom.left
        if isinstance(atom, cst.BaseExpression) and last_name(atom).lower().endswith("timeout"):
            return holds if is_finite(atom, frame, unset) else None
        return None

    return any(truth(test, is_set) == (not outcome) for test, outcome in guards(wait, frame.body))


def _retries_on_timeout(call: cst.Call, frame: Frame) -> bool:
    attempt = frame.body.enclosing(call, cst.Try) if frame.holds(call) else None
    timeouts = (
        [each for each in attempt.handlers if last_name(each.type) == "TimeoutError"] if attempt else []
    )
    gives_up = any(
        frame.body.find(jump, each) for each in timeouts for jump in (cst.Break, cst.Return, cst.Raise)
    )
    return bool(attempt and timeouts) and not gives_up and _is_polling(call, frame)
