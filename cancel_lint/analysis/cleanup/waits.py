"""Looks through a wait, and the project functions behind it, for a primitive wait of some bad kind."""

import ast
import re
from collections.abc import Callable, Iterable
from copy import copy
from typing import NamedTuple, Self

import libcst as cst

from cancel_lint.analysis.code.calls import (
    as_functions,
    call_sites,
    callees,
    given_for,
    has_known_callers,
    is_placeholder,
    overrides,
    with_arguments,
)
from cancel_lint.analysis.code.library import each
from cancel_lint.analysis.code.names import (
    assignments,
    binding_frame,
    decorators,
    external_bases,
    is_context_manager,
    member,
    resolve,
)
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    Comprehension,
    Sequence,
    enclosing_items,
    is_constant,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.code.values import Code, External, Function, Instance, Parameter, Value
from cancel_lint.analysis.control.flags import NO_FLAGS, Flags, can_run, flags_of
from cancel_lint.analysis.control.scopes import is_shield, scopes_entered
from cancel_lint.analysis.source.outline import Argument
from cancel_lint.analysis.tasks.reaping import is_finished

Wait = cst.Await | cst.WithItem | cst.For | cst.CompFor
Unset = frozenset[str] | None  # the parameters that a caller left to their defaults; None for all

MAX_DEPTH = 12  # of calls; a deeper wait counts as unknown

_WORK_TYPE = re.compile("Awaitable|Coro|Future|Task|Callable")
_AWAITED = re.compile(
    r"(?:await +|(?:ensure_future|create_task|shield|wait_for|gather)\(\s*)(?=(\w++)(?!\.))"
)


class Witness(NamedTuple):
    node: cst.CSTNode
    frame: Frame


def waits_in(frame: Frame, extent: cst.CSTNode | None = None) -> list[Wait]:
    body = frame.body
    found: list[Wait] = [*body.find(cst.Await, extent)]
    found += [item for block in body.find(cst.With, extent) if block.asynchronous for item in block.items]
    found += [loop for loop in body.find(cst.For, extent) if loop.asynchronous]
    found += [loop for loop in body.find(cst.CompFor, extent) if loop.asynchronous]
    return sorted(found, key=body.order)


class WaitSearch:
    """Finds any suspension at all. Subclasses excuse some primitives, and all that some blocks hold."""

    # Calls that wait for exactly what they are given.
    forwarding = each("asyncio.{}", "gather wait wait_for")

    def __init__(self) -> None:
        self._depth = 0
        self._plain = self
        self._excused: frozenset[Parameter] = frozenset()  # the caller passes something harmless for these

    def excusing(self, parameters: frozenset[Parameter]) -> Self:
        search = copy(self)
        search._depth, search._excused = 0, parameters
        return search

    def is_cover(self, item: cst.WithItem, wait: Wait, frame: Frame, unset: Unset) -> bool:
        return False

    def is_harmless_call(self, call: cst.Call, frame: Frame, unset: Unset) -> bool:
        """Whatever it resolves to."""
        return False

    def is_harmless_library_call(self, callee: External, call: cst.Call, frame: Frame) -> bool:
        return False

    def is_harmless_manager(self, manager: External, item: cst.WithItem, frame: Frame) -> bool:
        return False

    def find(
        self, wait: Wait, frame: Frame, extent: cst.CSTNode | None = None, unset: Unset = None
    ) -> Witness | None:
        """Only covers opened inside `extent` count."""
        for item in enclosing_items(wait, frame.body, extent):
            if self.is_cover(item, wait, frame, unset):
                return None
            if is_shield(item, frame):
                break  # it hides the deadlines outside it
        if type(wait) is cst.Await:
            is_bad = self._awaitable(wait.expression, frame, unset)
        elif type(wait) is cst.WithItem:
            is_bad = self._manager(wait, frame, unset)
        else:
            assert isinstance(wait, cst.For | cst.CompFor)
            is_bad = self._awaitable(wait.iter, frame, unset)
        return is_bad if type(is_bad) is Witness else Witness(wait, frame) if is_bad else None

    def _awaitable(self, node: cst.BaseExpression, frame: Frame, unset: Unset) -> Witness | bool:
        """True where the expression itself is the bad wait."""
        if is_constant(node, "None") or is_finished(node, frame) or self._is_excused(node, frame):
            return False
        if type(node) is cst.Call:
            return self._call(node, frame, unset)
        if type(node) is cst.IfExp:
            parts = [Code(node.body, frame), Code(node.orelse, frame)]
        elif isinstance(node, Sequence) and node.elements:
            parts = [Code(element.value, frame) for element in node.elements]
        elif isinstance(node, Comprehension) and not isinstance(node, cst.DictComp):
            parts = [Code(node.elt, frame)]
        else:
            is_given = any(type(value) is Parameter for value in resolve(node, frame))
            parts = [] if is_given else assignments(node, frame)
            if all(is_constant(part.node, "None") for part in parts):
                return True
        return self._deeper(lambda: _first(self._awaitable(part.node, part.frame, unset) for part in parts))

    def _call(self, call: cst.Call, frame: Frame, unset: Unset) -> Witness | bool:
        if self.is_harmless_call(call, frame, unset) or self._is_excused(call.func, frame):
            return False
        targets = resolve(call.func, frame)
        if all(map(_says_nothing, targets)):
            given = tuple(
                each for each in targets if type(each) is Parameter and has_known_callers(each.frame)
            )
            targets = () if any(map(_is_given_something_unknown, given)) else with_arguments(given)
        known = [target for target in targets if not _says_nothing(target)]
        return not known or _first(self._target(target, call, frame, unset) for target in known)

    def _target(self, target: Value, call: cst.Call, frame: Frame, unset: Unset) -> Witness | bool:
        if type(target) is External and target.name in self.forwarding:
            given = call.args if target.name == "asyncio.gather" else call.args[:1]
            return _first(self._awaitable(part.value, frame, unset) for part in given if not part.keyword)
        if type(target) is External and target.name == "outcome.acapture" and call.args:
            return self._call(call.with_changes(func=call.args[0].value, args=call.args[1:]), frame, unset)
        if type(target) is External:
            return not self.is_harmless_library_call(target, call, frame)
        if type(target) is Instance:
            methods = member(target, "__call__")
            return not methods or _first(self._target(method, call, frame, unset) for method in methods)
        if type(target) is Code and type(target.node) is cst.Lambda:
            result = target.node.body
            return self._deeper(lambda: self._awaitable(result, target.frame, None))
        return self._with_its_arguments(target, call, frame, unset) if type(target) is Function else True

    def _with_its_arguments(
        self, callee: Function, call: cst.Call, frame: Frame, unset: Unset
    ) -> Witness | bool:
        """A helper that runs the work it is given waits only as long as this caller's work does."""
        verdict = self.in_method(callee, call)
        harmless = frozenset(
            Parameter(callee.frame, parameter.name)
            for parameter in (_work_parameters(callee.frame) if verdict else ())
            if (work := given_for(parameter, call, callee)) and self._is_harmless_work(work, frame, unset)
        )
        return _excusing(callee.frame, self._plain, harmless).in_method(callee, call) if harmless else verdict

    def _is_harmless_work(self, work: cst.BaseExpression, frame: Frame, unset: Unset) -> bool:
        """It is an awaitable, or a function that gives one."""
        return not self._deeper(
            lambda: (
                self._awaitable(work, frame, unset)
                and (_is_coroutine(work, frame) or self._call(cst.Call(work), frame, unset))
            )
        )

    def _is_excused(self, node: cst.BaseExpression, frame: Frame) -> bool:
        if not self._excused or type(node) is not cst.Name:
            return False
        home = binding_frame(node.value, frame)
        is_excused = home is not None and Parameter(home, node.value) in self._excused
        return is_excused and not assignments(node, frame)

    def in_method(self, callee: Function, call: cst.Call | None = None) -> Witness | bool:
        """In a function, or in whatever overrides it."""
        if self._is_hook(callee, call):
            return True
        if not is_placeholder(callee.frame):
            return self._in_function(callee, call) or _first(
                self._in_function(o, call) for o in overrides(callee)
            )
        replacements = overrides(callee)
        return (_is_abstract(callee.frame) and not replacements) or _first(
            self._in_function(o, call) for o in replacements
        )

    @staticmethod
    def _is_hook(callee: Function, call: cst.Call | None) -> bool:
        """A method that its class calls for users to override, in subclasses that we cannot see."""
        scope = callee.frame.scope
        if call is None or spelling(receiver_of(call)) != scope.receiver or scope.name.startswith("_"):
            return False
        assert not isinstance(scope.node, ast.Module)
        invites = scope.name.startswith("on_") or "overrid" in (ast.get_docstring(scope.node) or "").lower()
        return invites or (is_placeholder(callee.frame) and not _is_abstract(callee.frame))

    def _in_function(self, callee: Function, call: cst.Call | None) -> Witness | bool:
        parameters = callee.frame.scope.arguments.values()
        unset = frozenset(
            parameter.name
            for parameter in parameters
            if parameter.default
            and (call is None or is_constant(given_for(parameter, call, callee) or _NONE, "None"))
        )
        return self._deeper(lambda: _remembered_search(callee.frame, self, unset, flags_of(call, callee)))

    def search_function(self, function: Frame, unset: Unset, flags: Flags) -> Witness | bool:
        scope = function.scope
        if any(
            waits_in(wrapper) and not _remembered_search(wrapper, self, None, NO_FLAGS)
            for wrapper in _wrappers_of(function)
        ):
            return False  # a decorator covers the whole call
        if not scope.is_async:  # it returns the awaitable
            results = [function.expression(result) for result in scope.results]
            return (not results and bool(scope.decorators or scope.receiver)) or _first(
                self._awaitable(result, function, unset) for result in results
            )
        if "await" not in scope.text and scope.text.count("async") == 1:
            return False
        if not function.is_readable():
            return True
        waits = (wait for wait in waits_in(function) if can_run(wait, function, flags))
        return _first(self.find(wait, function, None, unset) or False for wait in waits)

    def _manager(self, item: cst.WithItem, frame: Frame, unset: Unset) -> Witness | bool:
        manager = item.item
        if scopes := scopes_entered(item, frame):
            return not all(self.is_harmless_manager(scope, item, frame) for scope in scopes)
        if type(manager) is cst.Call:
            if self.is_harmless_call(manager, frame, unset):
                return False
            makers = [value for value in resolve(manager.func, frame) if type(value) is Function]
            if makers and all(is_context_manager(maker.frame) for maker in makers):
                return _first(self.in_method(maker, manager) for maker in makers)
        values = [value for value in resolve(manager, frame) if type(value) is not Parameter]
        return not values or _first(self._managed_by(value, item, frame) for value in values)

    def _managed_by(self, manager: Value, item: cst.WithItem, frame: Frame) -> Witness | bool:
        if type(manager) is External:
            return not self.is_harmless_manager(manager, item, frame)
        methods = [*member(manager, "__aenter__"), *member(manager, "__aexit__")]
        return not methods or _first(
            type(method) is not Function or self.in_method(method) for method in methods
        )

    def _deeper(self, search: Callable[[], Witness | bool]) -> Witness | bool:
        if self._depth >= MAX_DEPTH:
            return True
        self._depth += 1
        try:
            return search()
        finally:
            self._depth -= 1


_NONE = cst.Name("None")


@remembered(on_recursion=False)
def _remembered_search(function: Frame, search: WaitSearch, unset: Unset, flags: Flags) -> Witness | bool:
    return search.search_function(function, unset, flags)


@remembered(on_recursion=None)
def _excusing(function: Frame, search: WaitSearch, parameters: frozenset[Parameter]) -> WaitSearch:
    return search.excusing(parameters)


@remembered(on_recursion=[])
def _work_parameters(function: Frame) -> list[Argument]:
    """Those that it may await, or call and await."""
    scope = function.scope
    awaited = set(_AWAITED.findall(scope.text)) - {scope.receiver}
    return [
        parameter
        for parameter in scope.arguments.values()
        if not parameter.star
        and (
            _WORK_TYPE.search(ast.unparse(parameter.annotation))
            if parameter.annotation
            else parameter.name in awaited
        )
    ]


def _is_coroutine(work: cst.BaseExpression, frame: Frame) -> bool:
    """Names resolve through it to its result, but it cannot be called as that result could."""
    sources = assignments(work, frame) if type(work) is cst.Name else [Code(work, frame)]
    return any(
        callee.frame.scope.is_async
        for source in sources
        if type(source.node) is cst.Call
        for callee in callees(source.node, source.frame)
    )


def _first(verdicts: Iterable[Witness | bool]) -> Witness | bool:
    return next((verdict for verdict in verdicts if verdict), False)


def is_in_memory(name: str) -> bool:
    return name.startswith(("anyio.", "trio.")) and ("Memory" in name or "Object" in name)


def _is_abstract(placeholder: Frame) -> bool:
    scope = placeholder.scope
    is_protocol = placeholder.owner is not None and "typing.Protocol" in external_bases(placeholder.owner)
    return is_protocol or scope.is_decorated("abstractmethod") or "NotImplemented" in scope.text


def _is_given_something_unknown(parameter: Parameter) -> bool:
    declared = parameter.frame.scope.arguments[parameter.name]
    return any(
        given is not None and not is_constant(given, "None") and not resolve(given, caller)
        for call, caller, callee in call_sites(parameter.frame)
        for given in [given_for(declared, call, callee)]
    )


def _says_nothing(target: Value) -> bool:
    """Other values of the same expression, if it has any, tell what is really awaited."""
    if type(target) is Function:
        return is_placeholder(target.frame) and _is_abstract(target.frame) and not overrides(target)
    return type(target) is Parameter or (type(target) is External and target.name.startswith("builtins."))


def never_suspends(point: cst.CSTNode, frame: Frame) -> bool:
    """Surer than the flow graph, which does not look far into callees, and dearer."""
    return type(point) is cst.Await and _any_suspension(frame.module).find(point, frame) is None


@remembered(on_recursion=None)
def _any_suspension(module: Frame) -> WaitSearch:
    return WaitSearch()


def _wrappers_of(function: Frame) -> list[Frame]:
    """The coroutine that each of its decorators puts around it, where that is plain to see."""
    found: list[Frame] = []
    for decorator in as_functions(decorators(function)):
        inner = [scope for scope in decorator.frame.scope.descendants() if scope.is_async]
        found += map(function.program.frame, inner if len(inner) == 1 else ())
    return [wrapper for wrapper in found if wrapper is not function and wrapper.is_readable()]
