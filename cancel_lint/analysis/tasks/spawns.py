"""Recognises the calls that start a task, and what becomes of each."""

from functools import cached_property

import libcst as cst

from cancel_lint.analysis.code.calls import as_functions, callees, with_arguments
from cancel_lint.analysis.code.configured import is_configured
from cancel_lint.analysis.code.library import GROUPS, LOOP, PARTIAL, SPAWNS
from cancel_lint.analysis.code.names import decorators, is_external, resolve, type_names
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import argument, guards, last_name, spelling, targets_of
from cancel_lint.analysis.code.values import External, Instance
from cancel_lint.analysis.control.flags import can_run, flags_of
from cancel_lint.analysis.project.mentions import SEEDS
from cancel_lint.analysis.tasks.handles import Act, Trail, Use, is_scheduler, trail_from
from cancel_lint.analysis.tasks.owners import OWNING, is_reached

_FUTURES = ("asyncio.Task()", "asyncio.Future()", "asyncio.gather()", f"{LOOP}.run_in_executor()")


class Spawn:
    def __init__(
        self, call: cst.Call, frame: Frame, handle: cst.CSTNode | None, position: int | None = None
    ) -> None:
        self.call = call
        self.frame = frame
        self._position = position  # of the task in the tuple that a wrapper returns
        self._handle = handle  # None where a scheduler makes the call and keeps nothing

    @cached_property
    def trail(self) -> Trail:
        if self._handle is None:
            return Trail(self.frame)
        match targets_of(statement := self.frame.body.parent(self._handle)):
            case [cst.Tuple(elements=elements)] if statement and self._position in range(len(elements)):
                return Trail(self.frame).assigned(elements[self._position or 0].value, statement)
        return trail_from(self._handle, self.frame)

    @cached_property
    def is_threadsafe(self) -> bool:
        return bool(self.trail.stores) and is_external(self.call, self.frame, ["concurrent.futures.Future()"])

    @property
    def is_owned(self) -> bool:
        """Kept somewhere from which it is cancelled or awaited."""
        return bool(owning_stores(self.trail, self.is_threadsafe))

    @property
    def is_dropped(self) -> bool:
        return self.trail.acts <= {Act.DROP} and self.trail.carriers <= {"_"}

    @property
    def is_only_stored(self) -> bool:
        """Kept beyond the function, and neither cancelled nor waited for within it."""
        return bool(self.trail.stores) and self.trail.acts <= {Act.STORE, Act.DROP, Act.RESULT}


def owning_stores(trail: Trail, is_threadsafe: bool) -> list[Use]:
    return _owning_stores(trail.frame, trail, is_threadsafe)


@remembered(on_recursion=[])
def _owning_stores(frame: Frame, trail: Trail, is_threadsafe: bool) -> list[Use]:
    # Only the future of another thread's loop can be waited for with `result()`.
    acts = OWNING | {Act.RESULT} if is_threadsafe else OWNING
    return [use for use in trail.stores if use.place and is_reached(use.place, acts)]


@remembered(on_recursion=None)
def _spawn_at(frame: Frame, call: cst.Call) -> Spawn | None:
    if is_scheduler(call):
        callbacks = [_unwrap_partial(given.value, frame) for given in call.args[:2]]
        return Spawn(call, frame, None) if any(_is_spawner(each, frame) for each in callbacks) else None
    if spelling(call.func) == "map":
        return Spawn(call, frame, call) if call.args and _is_spawner(call.args[0].value, frame) else None
    if _is_spawner(call.func, frame):
        is_wrapping = last_name(call.func) == "ensure_future" and _is_future(argument(call, 0), frame)
        return None if is_wrapping else Spawn(call, frame, call)
    for wrapper in _wrappers(call.func, frame):
        handle = frame.body.parent(call) if wrapper.scope.is_async else call
        if (handle is call or type(handle) is cst.Await) and not _is_told_not_to_spawn(wrapper, call, frame):
            positions = set(_handovers(wrapper))
            return Spawn(call, frame, handle, positions.pop() if len(positions) == 1 else None)
    return None


def _is_future(awaitable: cst.BaseExpression | None, frame: Frame) -> bool:
    """Also from a plain function that returns nothing else, however vaguely it is annotated."""
    makers = [each.frame for each in callees(awaitable, frame)] if type(awaitable) is cst.Call else []
    results = [
        (maker, result) for maker in makers if not maker.scope.is_async for result in maker.scope.results
    ]
    if results and all(is_external(maker.expression(result), maker, _FUTURES) for maker, result in results):
        return True
    return is_external(awaitable, frame, _FUTURES)


def _is_told_not_to_spawn(wrapper: Frame, call: cst.Call, frame: Frame) -> bool:
    return any(
        not any(can_run(spawn.call, wrapper, flags_of(call, callee)) for spawn in spawns_in(wrapper))
        for callee in callees(call, frame)
        if callee.frame is wrapper
    )


def spawn_at(call: cst.Call, frame: Frame) -> Spawn | None:
    """The task that `call` starts outside any group."""
    name = last_name(call.func)
    is_candidate = name in frame.vocabulary.words["spawn"] or name == "map" or is_scheduler(call)
    return _spawn_at(frame, call) if is_candidate else None


@remembered(on_recursion=True)
def may_spawn(frame: Frame) -> bool:
    """Judges from the outline, so that a namesake of a wrapper costs no parse of the body."""
    calls = frame.scope.calls
    written = (node for word in frame.vocabulary.words["spawn"] & calls.keys() for node in calls[word])
    return any(
        last_name(callee) in SEEDS["spawn"] or _is_spawner(callee, frame) or _wrappers(callee, frame)
        for callee in map(frame.expression, written)
    )


def _wrappers(function: cst.BaseExpression, frame: Frame) -> list[Frame]:
    """The functions behind a call, or behind its decorators, that hand a task over."""
    called = [each.frame for each in as_functions(resolve(function, frame))]
    decorating = [each.frame for callee in called for each in as_functions(decorators(callee))]
    inner = [
        frame.program.frame(scope) for decorator in decorating for scope in decorator.scope.descendants()
    ]
    return [each for each in (*inner, *called) if _handovers(each)]


@remembered(on_recursion=[])
def spawns_in(frame: Frame) -> list[Spawn]:
    return [spawn for call in frame.body.find(cst.Call) if (spawn := spawn_at(call, frame))]


def group_of(call: cst.Call, frame: Frame) -> cst.BaseExpression | None:
    """The group on which `call` starts a child."""
    function = call.func
    if type(function) is cst.Attribute and function.attr.value in ("create_task", "start_soon", "start"):
        return function.value if type_names(resolve(function.value, frame)) & GROUPS else None
    return None


def _unwrap_partial(callback: cst.BaseExpression, frame: Frame) -> cst.BaseExpression:
    is_partial = type(callback) is cst.Call and callback.args and is_external(callback.func, frame, [PARTIAL])
    return callback.args[0].value if isinstance(callback, cst.Call) and is_partial else callback


def _is_spawner(function: cst.BaseExpression, frame: Frame) -> bool:
    if last_name(function) not in frame.vocabulary.words["spawn"]:
        return False
    values = resolve(function, frame)
    if any(type(value) is External and value.name in SPAWNS for value in values):
        return True
    if is_configured(values, frame, frame.program.options.spawners):
        return True
    return (
        type(function) is cst.Attribute
        and function.attr.value == "create_task"
        and _is_loop(function.value, frame)
    )


def _is_loop(node: cst.BaseExpression, frame: Frame) -> bool:
    values = resolve(node, frame)
    if type_names(values) & GROUPS or any(type(value) is Instance for value in values):
        return LOOP in type_names(values)
    # Most loops come from a library's attribute or an unannotated parameter, so the name is all there is.
    if "loop" in spelling(node).rpartition(".")[2].lower():
        return True
    return LOOP in type_names(with_arguments(values))


@remembered(on_recursion=[])
def _handovers(function: Frame) -> list[int | None]:
    """For each `return` of a task of its own that nobody else looks after: its place in the tuple."""
    if not (function.scope.results and may_spawn(function) and function.is_readable()):
        return []
    return [
        _position_in(use.node.value, spawn)
        for spawn in spawns_in(function)
        if spawn.trail.acts.isdisjoint({Act.ESCAPE, Act.SHIELD, Act.JOIN})
        if not (spawn.is_owned or _returns_only_on_request(spawn))
        for use in spawn.trail.uses
        if type(use.node) is cst.Return
    ]


def _returns_only_on_request(spawn: Spawn) -> bool:
    """A function that keeps its task, and returns it only under some flag, answers for it itself."""
    body = spawn.frame.body
    returns = [use.node for use in spawn.trail.uses if use.act is Act.RETURN]
    is_optional = all(any(type(test) is cst.Name for test, _ in guards(node, body)) for node in returns)
    return is_optional and bool(spawn.trail.stores)


def _position_in(result: cst.BaseExpression | None, spawn: Spawn) -> int | None:
    values = [element.value for element in result.elements] if type(result) is cst.Tuple else []
    held = [
        index
        for index, value in enumerate(values)
        if value is spawn.call or spelling(value) in spawn.trail.carriers
    ]
    return held[0] if len(held) == 1 else None
