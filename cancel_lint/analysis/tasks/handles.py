"""Follows a task's handle through one function: into variables, collections, calls and attributes."""

from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.calls import as_functions, is_placeholder, parameter_for
from cancel_lint.analysis.code.library import LOG_METHODS, each
from cancel_lint.analysis.code.names import binding_frame, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    Comprehension,
    argument,
    last_name,
    receiver_of,
    spelling,
    targets_of,
)
from cancel_lint.analysis.code.values import Class, External, Function, Instance
from cancel_lint.analysis.control.scopes import is_finite
from cancel_lint.analysis.tasks.places import Place, container_root, field_for, homes_of, place_of


class Act(Enum):
    CANCEL = auto()
    JOIN = auto()  # waits for the task, and passes a cancellation on to it
    WATCH = auto()  # waits for the task, but passes nothing on
    GLANCE = auto()  # may stop waiting while the task still runs
    RESULT = auto()  # `result()`, which blocks only on a future from another thread
    SHIELD = auto()
    RETURN = auto()
    STORE = auto()
    ESCAPE = auto()  # handed to code that we cannot see
    DROP = auto()


class Use(NamedTuple):
    act: Act
    node: cst.CSTNode
    loop: cst.For | Comprehension | None = None  # that takes the task out of a collection
    place: Place | None = None


_PASSING = (
    each("asyncio.{}", "gather wait_for ensure_future wrap_future")
    | each("builtins.{}", "list set frozenset tuple dict sorted reversed iter next enumerate zip filter")
    | {"typing.cast", "itertools.chain", "itertools.chain.from_iterable", "copy.copy", "collections.deque"}
)
_TAKING = each("{}", "values keys items copy pop popitem popleft get get_nowait union difference")
_PUTTING = each("{}", "add append appendleft extend update insert setdefault put put_nowait")
_IGNORING = each("{}", "discard remove index count difference_update format") | LOG_METHODS
# These call their callback and throw its result away.
_SCHEDULERS = each(
    "{}",
    "call_soon call_soon_threadsafe call_later call_at add_done_callback add_signal_handler add_reader"
    " add_writer signal Timer Thread finalize register",
)


def is_scheduler(call: cst.Call) -> bool:
    return last_name(call.func) in _SCHEDULERS


class Trail:
    def __init__(self, frame: Frame, *, stops_at_variables: bool = False) -> None:
        self._stops_at_variables = stops_at_variables
        self.frame = frame
        self.uses: list[Use] = []
        self.carriers: set[str] = set()  # variables that hold the task, alone or with others
        self.finished: set[str] = set()  # the `done` of `done, pending = await wait(...)`
        self._body = frame.body
        self._seen: set[int] = set()
        self._variables: set[str] = set()

    @cached_property
    def acts(self) -> set[Act]:
        return {use.act for use in self.uses}

    @cached_property
    def stores(self) -> list[Use]:
        return [use for use in self.uses if use.place]

    def follow(self, node: cst.CSTNode, loop: cst.For | Comprehension | None = None) -> "Trail":
        """`node` is an expression that gives the handle, or something that holds it."""
        if id(node) in self._seen:
            return self
        self._seen.add(id(node))
        match parent := self._body.parent(node):
            case cst.Arg():
                call = self._body.parent(parent)
                assert isinstance(call, cst.Call)
                self._passed(parent, call, loop)
            case cst.Attribute():
                self._attribute(parent, loop)
            case cst.Await() | cst.From():
                self.uses.append(Use(Act.JOIN, parent, loop))
            case cst.Assign() | cst.AnnAssign() | cst.AugAssign() | cst.NamedExpr() if parent.value is node:
                for target in targets_of(parent):
                    self.assigned(target, parent)
                if isinstance(parent, cst.NamedExpr):
                    self.follow(parent, loop)
            case cst.Expr():
                self.uses.append(Use(Act.DROP, node))
            case cst.Return() | cst.Yield():
                self.uses.append(Use(Act.RETURN, parent))
            case cst.For() | cst.CompFor() if parent.iter is node:
                self._iterated(parent)
            case cst.Element() | cst.StarredElement() | cst.DictElement() | cst.StarredDictElement():
                self._collected(parent, loop)
            case cst.Index():
                self._used_as_key(parent)
            case cst.Lambda():
                self._returned_by(parent)
            case cst.Param():
                self._bind_within(parent.name, self._body.enclosing(parent, cst.Lambda), None)
            case cst.WithItem():
                self.uses.append(Use(Act.ESCAPE, parent))
            case cst.IfExp() if parent.test is node:
                pass
            case cst.BooleanOperation(operator=cst.And()) if parent.left is node:
                pass
            case cst.Subscript() | cst.IfExp() | cst.BooleanOperation() | cst.BinaryOperation():
                self.follow(parent, loop)
            case cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp():
                self.follow(parent)
        return self

    def follow_variable(self, name: str) -> "Trail":
        is_new = name not in self._variables
        self.carriers.add(name)
        self._variables.add(name)
        if is_new and not self._stops_at_variables:
            for read in self._body.names.get(name, ()):
                self.follow(read)
            if self.frame.scope.is_function:
                self._follow_into_closures(name)
        return self

    def _follow_into_closures(self, name: str) -> None:
        for child in self.frame.scope.children:
            closure = self.frame.program.frame(child)
            inner = closure.mentioning_here(name) if name in child.text else []
            acts = {
                use.act
                for frame in inner
                if binding_frame(name, frame) is self.frame
                for use in variable_uses(frame, name)
            }
            if acts <= {Act.DROP, Act.GLANCE, Act.RESULT}:
                continue
            calls = [self._body.parent(read) for read in self._body.names.get(child.name, ())]
            if calls and all(type(call) is cst.Call for call in calls):
                kept = acts & {Act.CANCEL, Act.JOIN, Act.WATCH} or {Act.ESCAPE}
                self.uses += [Use(act, call) for call in calls if call for act in kept]
            else:  # a callback, which may run at any time
                self.uses.append(Use(Act.ESCAPE, self._body.block))

    def _attribute(self, attribute: cst.Attribute, loop: cst.For | Comprehension | None) -> None:
        name, call = attribute.attr.value, self._body.parent(attribute)
        is_called = type(call) is cst.Call
        if name == "cancel" and self._is_never_run(attribute):
            return
        if name == "cancel":
            is_now = is_called and not self._body.enclosing(attribute, cst.Lambda)
            self.uses.append(Use(Act.CANCEL if is_now else Act.ESCAPE, attribute, loop))
        elif name == "__await__" or (name == "add_done_callback" and call and self._stops_loop(call)):
            self.uses.append(Use(Act.JOIN, attribute, loop))
        elif name in ("result", "exception") and is_called:
            self.uses.append(Use(Act.RESULT, attribute, loop))
        elif name in _TAKING and call and is_called:
            self.follow(call, loop)

    def _is_never_run(self, node: cst.CSTNode) -> bool:
        """A method that is named and not called, or a coroutine or generator that nothing consumes."""
        lazy = self._body.enclosing(node, cst.GeneratorExp) or node
        return type(self._body.parent(lazy)) is cst.Expr

    def _stops_loop(self, callback: cst.CSTNode) -> bool:
        """`run_until_complete`, written out."""
        stops = any("stop" in each.attr.value for each in self._body.find(cst.Attribute, callback))
        return stops and "run_forever" in self.frame.scope.text

    def _collected(self, element: cst.CSTNode, loop: cst.For | Comprehension | None) -> None:
        collection = self._body.parent(element)
        assert collection
        statement = self._body.parent(collection)
        if type(statement) is cst.Assign and type(collection) is cst.Tuple:
            target = statement.targets[0].target
            if type(target) is cst.Tuple and len(target.elements) == len(collection.elements):
                position = list(collection.elements).index(element)  # type: ignore[arg-type]
                self.assigned(target.elements[position].value, statement)
                return
        self.follow(collection, loop)

    def _iterated(self, head: cst.For | cst.CompFor) -> None:
        loop = next((above for above, _ in self._body.climb(head) if isinstance(above, Comprehension)), None)
        extent = head if isinstance(head, cst.For) else loop
        self._bind_within(head.target, extent, extent)

    def _bind_within(
        self, target: cst.CSTNode, extent: cst.CSTNode | None, loop: cst.For | Comprehension | None
    ) -> None:
        for name in self._body.find(cst.Name, target) or ([target] if type(target) is cst.Name else []):
            self.carriers.add(name.value)
            for read in self._body.names.get(name.value, ()):
                if extent and self._body.encloses(extent, read) and read is not name:
                    self.follow(read, loop)

    def _used_as_key(self, index: cst.Index) -> None:
        subscript = self._body.enclosing(index, cst.Subscript)
        if subscript and type(self._body.parent(subscript)) is cst.AssignTarget:
            self._put_into(subscript.value, subscript)

    def assigned(self, target: cst.BaseExpression, where: cst.CSTNode) -> "Trail":
        match target:
            case cst.Name():
                home = binding_frame(target.value, self.frame) or self.frame
                if home is self.frame and home.scope.is_function:
                    self.follow_variable(target.value)
                else:
                    self.uses.append(Use(Act.STORE, where, place=Place(target.value, home.module, home=home)))
            case cst.Attribute():
                self.uses.append(Use(Act.STORE, where, place=place_of(target, self.frame)))
            case cst.Subscript():
                self._put_into(target.value, where)
            case cst.Tuple() | cst.List():
                for element in target.elements:
                    self.assigned(element.value, where)
        return self

    def _put_into(self, container: cst.BaseExpression, where: cst.CSTNode) -> None:
        places, is_foreign = homes_of(self.frame, container)
        self.uses += [Use(Act.STORE, where, place=place) for place in places]
        if is_foreign:
            self.uses.append(Use(Act.ESCAPE, where))
        if type(root := container_root(container)) is cst.Name:
            self.assigned(root, where)

    def _returned_by(self, function: cst.Lambda) -> None:
        references: list[cst.CSTNode] = [function]
        if names := [spelling(target) for target in targets_of(self._body.parent(function))]:
            references = [read for name in names for read in self._body.names.get(name, ())]
        for reference in references:
            parent = self._body.parent(reference)
            call = self._body.parent(parent) if type(parent) is cst.Arg else None
            if type(parent) is cst.Call:
                self.follow(parent)
            elif type(call) is cst.Call and last_name(call.func) in ("run", "map"):
                self.follow(call)
            elif type(call) is cst.Call and (is_scheduler(call) or self._is_event_hook(parent, call)):
                self.uses.append(Use(Act.DROP, function))
            elif type(parent) is not cst.AssignTarget:
                self.uses.append(Use(Act.ESCAPE, reference))
        if not self.uses:
            self.uses.append(Use(Act.ESCAPE, function))

    @staticmethod
    def _is_event_hook(given: cst.CSTNode | None, call: cst.Call) -> bool:
        keyword = last_name(getattr(given, "keyword", None))
        name = last_name(call.func)
        return keyword in ("callback", "command") or name in ("on", "once", "connect", "subscribe", "bind")

    def _passed(self, given: cst.Arg, call: cst.Call, loop: cst.For | Comprehension | None) -> None:
        targets = resolve(call.func, self.frame)
        names = {target.name for target in targets if type(target) is External}
        method, receiver = last_name(call.func), receiver_of(call)
        records = [target for target in targets if type(target) is Class]
        if records and type(self._body.parent(call)) is cst.Return:
            self.uses.append(Use(Act.ESCAPE, call, loop))  # the caller has it now
        elif functions := as_functions(targets):
            for function in functions:
                self._passed_to_project(given, call, function, loop)
        elif records and (field := field_for(given, call, records[0].frame)):
            place = Place(field, self.frame.module, (Instance(records[0].frame),))
            self.uses.append(Use(Act.STORE, call, place=place))
        elif names & _PASSING:
            self.follow(call, loop)
        elif "asyncio.wait" in names or "concurrent.futures.wait" in names:
            self._waited(call, loop)
        elif names & each("{}.as_completed", "asyncio concurrent.futures"):
            consumer = self._body.parent(call)
            self.uses.append(Use(Act.WATCH, call, consumer if type(consumer) is cst.For else None))
        elif "asyncio.shield" in names:
            self.uses.append(Use(Act.SHIELD, call))
        elif method == "run_until_complete":
            self.uses.append(Use(Act.JOIN, call))
        elif receiver and method in _PUTTING:
            self._put_into(receiver, call)
        elif method in ("map", "setattr") or not (
            method in _IGNORING or any(n.startswith("builtins.") for n in names)
        ):
            self.uses.append(Use(Act.ESCAPE, call, loop))

    def _passed_to_project(
        self, given: cst.Arg, call: cst.Call, callee: Function, loop: cst.For | Comprehension | None
    ) -> None:
        if callee.frame.scope.is_async and not callee.frame.scope.decorators and self._is_never_run(call):
            return
        parameter = parameter_for(given, call, callee)
        if parameter is None or is_placeholder(callee.frame):
            self.uses.append(Use(Act.ESCAPE, call, loop))
            return
        for use in variable_uses(callee.frame, parameter.name):
            if use.act is Act.RETURN:
                awaited = self._body.parent(call)
                self.follow(awaited if callee.frame.scope.is_async and type(awaited) is cst.Await else call)
            elif use.act is not Act.DROP:
                self.uses.append(Use(use.act, call, loop, use.place))

    def _waited(self, call: cst.Call, loop: cst.For | Comprehension | None) -> None:
        until = argument(call, None, "return_when")
        is_partial = until is not None and last_name(until) != "ALL_COMPLETED"
        has_limit = is_finite(argument(call, None, "timeout"), self.frame)
        self.uses.append(Use(Act.GLANCE if is_partial or has_limit else Act.WATCH, call, loop))
        outcome = awaited if type(awaited := self._body.parent(call)) is cst.Await else call
        match targets_of(statement := self._body.parent(outcome)):
            case [cst.Tuple(elements=[done, pending])] if statement:
                self.finished.add(spelling(done.value))
                self.assigned(pending.value, statement)


def trail_from(handle: cst.CSTNode, frame: Frame) -> Trail:
    start = Trail(frame, stops_at_variables=True).follow(handle)
    if len(start.carriers) == 1 and start.carriers == start._variables and not start.uses:
        return _variable_trail(frame, *start.carriers) or start
    return Trail(frame).follow(handle) if start.carriers else start


def variable_uses(frame: Frame, name: str) -> list[Use]:
    if not frame.is_readable():
        return [Use(Act.ESCAPE, cst.Pass())]
    trail = _variable_trail(frame, name)
    return trail.uses if trail else []


@remembered(on_recursion=None)
def _variable_trail(frame: Frame, name: str) -> Trail | None:
    return Trail(frame).follow_variable(name)
