"""Works out which ambient state a callable reads, through any depth of project calls."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.calls import as_functions, given_for, properties
from cancel_lint.analysis.code.configured import is_configured
from cancel_lint.analysis.code.library import LOG_METHODS, LOOP, PARTIAL, each
from cancel_lint.analysis.code.names import (
    assignments,
    decorators,
    member,
    own_attribute_bindings,
    resolve,
    type_names,
)
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    argument,
    cleanup_clause,
    guards,
    is_constant,
    last_name,
    receiver_of,
    spelling,
    string_value,
)
from cancel_lint.analysis.code.tree import Tree
from cancel_lint.analysis.code.values import Code, External, Function, Instance, Parameter, Value
from cancel_lint.analysis.project.text_memo import remembered_by_text
from cancel_lint.analysis.threads.ambient_libraries import FLASK, SETTERS, context_read_by, contexts_set_by
from cancel_lint.analysis.threads.logging_hooks import logging_hooks

# Nearest first. Past these, the work is a whole program and not a job.
MAX_FUNCTIONS = 100
MAX_MODULES = 12

_PROPERTY = re.compile(r"@property\s+def +(\w+)((?s:.)*?)(?=@|\bdef |\Z)")
_VARIABLE_READ = re.compile(r"\.get\(\s*(?:None\s*)?\)")  # a mapping's `get` takes a key
_EVERY_VARIABLE = "*"
_CONTEXT_RUN = "contextvars.Context().run"
_RUNNERS = each("{}", "asyncio.run anyio.run trio.run uvloop.run asyncio.Runner().run") | {
    f"{LOOP}.run_until_complete"
}


class Read(NamedTuple):
    what: str
    node: cst.CSTNode
    frame: Frame
    is_copyable: bool = True  # copying the `contextvars` context is the cure
    is_thread_local: bool = False


class Reach:
    """Everything that a piece of work runs in its thread."""

    def __init__(
        self,
        frame: Frame,
        work: cst.BaseExpression,
        arguments: list[cst.BaseExpression],
        *,
        is_carried: bool = False,
        limit: int = MAX_FUNCTIONS,
    ) -> None:
        self.forwarded: set[Parameter] = set()  # callables that the submitter was given itself
        self.outer_contexts: list[Code] = []  # copies made before the hand-over, as in `context.run`
        self.copies_too_late = False
        self._reads: dict[Hashable, Read] = {}
        self._written: set[Hashable] = set()
        self._queue: list[Frame] = []
        self._given: dict[Parameter, list[Code]] = {}
        self._called: set[Parameter] = set()
        self._seen: set[int] = set()
        self._lambdas: list[Tree] = []
        self._scanned = 0
        self._limit = limit
        self._modules: set[Frame] = set()
        self._carried: list[list[Code]] = []  # callables with their arguments, run in a copy of the context
        job = [Code(node, frame) for node in (work, *arguments)]
        if any(each.frame.scope.is_generator for each in as_functions(resolve(work, frame))):
            pass  # the worker only creates the generator
        elif is_carried:
            self._carried.append(job)
        else:
            self._explore(job)
        self._exposed = set(self._reads)
        forwarded = set(self.forwarded)
        for job in self._carried if frame.vocabulary.has_thread_locals else ():
            self._explore(job)
        self.forwarded = forwarded

    def _explore(self, job: list[Code]) -> None:
        self._run(job[0], job[1:])
        while self._scanned < min(len(self._queue), self._limit) and len(self._modules) <= MAX_MODULES:
            function = self._queue[self._scanned]
            self._scanned += 1
            self._modules.add(function.module)
            if function.is_readable():
                self._scan(function.body, function)

    def set_up_by(self, initializer: "Reach") -> None:
        self._written |= initializer._written

    def lost(self) -> Read | None:
        unset = ((key, read) for key, read in self._reads.items() if key not in self._written)
        is_restored = _EVERY_VARIABLE in self._written
        return next(
            (
                read
                for key, read in unset
                if read.is_thread_local or (key in self._exposed and not is_restored)
            ),
            None,
        )

    def _run(self, callee: Code, arguments: list[Code], call: cst.Call | None = None) -> None:
        values = resolve(callee.node, callee.frame)
        if any(
            type(value) is Function and value.frame.parent and value.frame.parent.scope.is_function
            for value in values
        ):
            self._bind_factory(callee)
        if is_configured(values, callee.frame, callee.frame.program.options.context_readers):
            self._read(f"`{spelling(callee.node)}`", callee)
        for function in as_functions(values):
            self._enter(function, arguments, call)
        for value in values:
            if type(value) is External:
                self._run_library(value, callee, arguments, call)
            elif type(value) is Parameter:
                self._run_parameter(value)
            elif type(value) is Code and type(value.node) is cst.Lambda and self._is_new(value.node):
                self._lambdas.append(tree := Tree(value.node.body))
                self._scan(tree, value.frame)

    def _bind_factory(self, closure: Code) -> None:
        """In `wrap(work)`, the closure that comes back calls what `wrap` was given."""
        for made in (closure, *assignments(closure.node, closure.frame)):
            if type(call := made.node) is cst.Call:
                for factory in as_functions(resolve(call.func, made.frame)):
                    self._bind(factory, [Code(given.value, made.frame) for given in call.args], call)

    def _is_new(self, node: cst.CSTNode) -> bool:
        is_new = id(node) not in self._seen
        self._seen.add(id(node))
        return is_new

    def _enter(self, function: Function, arguments: list[Code], call: cst.Call | None) -> None:
        frame = function.frame
        if _is_bound_to_context(frame):
            return
        if frame not in self._queue:
            self._queue.append(frame)
            for decorator in decorators(frame):
                self._written.update(SETTERS.get(getattr(decorator, "name", "").rpartition(".")[2], ()))
                if type(decorator) is Function:
                    wrappers = (frame.program.frame(inner) for inner in decorator.frame.scope.descendants())
                    self._queue += [wrapper for wrapper in wrappers if wrapper not in self._queue]
                elif type(decorator) is External:
                    self._read_library(
                        decorator.name, Code(frame.expression(frame.scope.decorators[0]), frame)
                    )
        self._bind(function, arguments, call)

    def _bind(self, function: Function, arguments: list[Code], call: cst.Call | None) -> None:
        frame = function.frame
        for parameter in frame.scope.arguments.values():
            position = (parameter.position or 0) - bool(function.receiver)
            given = (
                arguments[position : position + 1] if parameter.position is not None and position >= 0 else []
            )
            if call and arguments:
                node = given_for(parameter, call, function)
                given = [Code(node, arguments[0].frame)] if node else []
            key = Parameter(frame, parameter.name)
            for code in given:
                self._given.setdefault(key, []).append(code)
                if key in self._called and self._is_new(code.node):
                    self._run(code, [])

    def _run_parameter(self, parameter: Parameter) -> None:
        self._called.add(parameter)
        if parameter.frame not in self._queue and parameter not in self._given:
            self.forwarded.add(parameter)
        for code in list(self._given.get(parameter, ())):
            if self._is_new(code.node):
                self._run(code, [])

    def _run_library(
        self, value: External, callee: Code, arguments: list[Code], call: cst.Call | None
    ) -> None:
        name, made_by = value.name, value.made_by
        if name == f"{PARTIAL}()" and made_by and type(made := made_by.node) is cst.Call:
            if made.args and self._is_new(made):
                bound = [Code(given.value, made_by.frame) for given in made.args]
                self._run(bound[0], bound[1:] + arguments)
        elif name == _CONTEXT_RUN:
            if not self._is_made_in_worker(made_by):
                self.outer_contexts.append(callee)
                self._carried += [arguments] if arguments and self._is_new(callee.node) else []
            elif arguments:
                self.copies_too_late = True
                self._run(arguments[0], arguments[1:])
        elif name in _RUNNERS and arguments and call is None:
            self._run(arguments[0], arguments[1:])
            for code in (arguments[0], *assignments(arguments[0].node, arguments[0].frame)):
                if type(code.node) is cst.Call:
                    self._run(Code(code.node.func, code.frame), [])
        elif name in ("contextvars.ContextVar().get", "contextvars.ContextVar().set"):
            variable = made_by or spelling(callee.node)
            if name.endswith(".set"):
                self._written.update([] if self._comes_too_late(callee, variable) else [variable])
            elif not _has_other_source(callee):
                label = spelling(getattr(callee.node, "value", None))
                self._reads.setdefault(
                    variable, Read(f"the context variable `{label}`", callee.node, callee.frame)
                )
        elif not (call and argument(call, 0 if name.endswith(".get_current_span") else None, "context")):
            self._read_library(name, callee)

    def _comes_too_late(self, write: Code, variable: Hashable) -> bool:
        """The job itself reads the variable and then sets it, neither as a default nor to restore it."""
        read, frame = self._reads.get(variable), write.frame
        if (
            read is None
            or read.frame is not frame
            or self._queue[:1] != [frame]
            or not frame.holds(write.node)
        ):
            return False
        return not any(guards(write.node, frame.body)) and not cleanup_clause(write.node, frame.body)

    def _is_made_in_worker(self, made_by: Code | None) -> bool:
        if made_by is None or last_name(getattr(made_by.node, "func", None)) in ("copy", "Context"):
            return False  # an empty one is meant to be empty
        return made_by.frame in self._queue or any(made_by.node in tree for tree in self._lambdas)

    def _read_library(self, name: str, where: Code) -> None:
        if name.startswith("logging.") and name.rpartition(".")[2] in LOG_METHODS:
            self._reads = _logging_reads(where.frame.module) | self._reads
        elif context := context_read_by(name, where.frame):
            # A copy of Flask's would outlive the request, whose teardown has run by then.
            self._read(context, where, is_copyable=not name.startswith("flask."))

    def _read(self, what: str, where: Code, *, is_copyable: bool = True) -> None:
        self._reads.setdefault(what, Read(what, where.node, where.frame, is_copyable))

    def _scan(self, tree: Tree, frame: Frame) -> None:
        for call in sorted(tree.evaluated(cst.Call), key=tree.end):  # arguments first
            name = last_name(call.func)
            self._written.update(contexts_set_by(call, frame, is_in_worker=frame in self._queue))
            if name == "set" and call.args and _is_in_loop_over_items(call, tree):
                self._written.add(_EVERY_VARIABLE)
            if name in ("getattr", "setattr") and (attribute := string_value(argument(call, 1))):
                self._touch(call.args[0].value, attribute, name == "setattr", call, frame)
            elif not self._is_run_elsewhere(call, tree):
                self._run(Code(call.func, frame), [Code(given.value, frame) for given in call.args], call)
        for attribute_node in tree.evaluated(cst.Attribute):
            is_store = isinstance(tree.parent(attribute_node), cst.AssignTarget | cst.AnnAssign)
            self._touch(attribute_node.value, attribute_node.attr.value, is_store, attribute_node, frame)
        for item in tree.find(cst.WithItem):
            for method in (m for value in resolve(item.item, frame) for m in member(value, "__enter__")):
                if type(method) is Function:
                    self._enter(method, [], None)
        if "flask" in frame.outline.text:
            for proxy in (*tree.evaluated(cst.Name), *tree.evaluated(cst.Attribute)):
                for value in resolve(proxy, frame):
                    if type(value) is External and value.name.removeprefix("flask.") in FLASK:
                        self._read_library(value.name, Code(proxy, frame))

    @staticmethod
    def _is_run_elsewhere(call: cst.Call, tree: Tree) -> bool:
        """A coroutine that is sent to another thread's loop."""
        outer = tree.enclosing(call, cst.Call)
        return bool(outer and last_name(outer.func) == "run_coroutine_threadsafe")

    def _touch(
        self, holder: cst.BaseExpression, name: str, is_store: bool, node: cst.CSTNode, frame: Frame
    ) -> None:
        is_own = spelling(holder) == frame.scope.receiver
        is_suspect = frame.vocabulary.has_thread_locals or name in _getter_properties(frame.module)
        if not (is_own or is_suspect or frame.program.options.context_readers):
            return  # resolving every object would mean reading the module of every type
        values = resolve(holder, frame)
        if is_configured(values, frame, frame.program.options.context_readers):
            self._read(f"`{spelling(holder)}`", Code(holder, frame))
        for value in values:
            if "threading.local()" in type_names((value,)):
                key = (_identity(value), name)
                if is_store or name == "__dict__":
                    self._written.add(key)
                elif not _is_set_for_every_thread(value, name):
                    what = f"the thread-local `{spelling(holder)}.{name}`"
                    self._reads.setdefault(
                        key, Read(what, node, frame, is_copyable=False, is_thread_local=True)
                    )
            if type(value) is Instance:
                for accessor in properties(value, name, "setter" if is_store else "property"):
                    self._enter(accessor, [], None)


@remembered(on_recursion=frozenset())
def _getter_properties(module: Frame) -> frozenset[str]:
    """The names of the project's properties that may be a front for a `ContextVar`."""
    texts = map(module.program.workspace.text, module.layout.files_mentioning("@property"))
    return frozenset(name for text in (module.outline.text, *texts) for name in _getters_in(text or ""))


@remembered_by_text
def _getters_in(text: str) -> list[str]:
    return [found[1] for found in _PROPERTY.finditer(text) if _VARIABLE_READ.search(found[2])]


def _identity(value: Value) -> Hashable:
    return value.frame if type(value) is Instance else getattr(value, "made_by", None)


def _is_set_for_every_thread(local: Value, name: str) -> bool:
    """A method of the subclass, or an attribute that only its `__init__` sets."""
    if type(local) is not Instance or not own_attribute_bindings(local.frame, name):
        return False
    store = re.compile(rf"\.{name} *=(?!=)")
    setters = (user for user in local.frame.mentioning(name, ".") if store.search(user.scope.text))
    return all(user.scope.name == "__init__" and user.parent is local.frame for user in setters)


def _has_other_source(read: Code) -> bool:
    """Whether the code looks for the value elsewhere when the variable is not set."""
    body = read.frame.body if read.frame.holds(read.node) else None
    attempt = body.enclosing(read.node, cst.Try) if body else None
    handlers = [each for each in attempt.handlers if last_name(each.type) == "LookupError"] if attempt else []
    results = [result.value for handler in handlers if body for result in body.find(cst.Return, handler)]
    return any(
        isinstance(result, cst.Name | cst.Attribute) and not is_constant(result, "None") for result in results
    )


def _is_in_loop_over_items(call: cst.Call, tree: Tree) -> bool:
    """`for variable, value in saved: variable.set(value)`."""
    pair = [spelling(receiver_of(call)), spelling(call.args[0].value)]
    targets = (getattr(getattr(above, "for_in", above), "target", None) for above, _ in tree.climb(call))
    return any(
        type(each) is cst.Tuple and [spelling(e.value) for e in each.elements] == pair for each in targets
    )


@remembered(on_recursion={})
def _logging_reads(module: Frame) -> dict[Hashable, Read]:
    """What the project's filters, formatters and record factories put into every log record."""
    reads: dict[Hashable, Read] = {}
    for hook in logging_hooks(module):
        # Deeper down they read settings, not the request.
        reads |= Reach(hook.frame.parent or module, cst.Name(hook.frame.scope.name), [], limit=3)._reads
    return reads


def _is_bound_to_context(function: Frame) -> bool:
    """A closure whose decorator copies the context as it is defined, which is before the hand-over."""
    is_closure = function.parent is not None and function.parent.scope.is_function
    return is_closure and any(
        type(decorator) is Function and decorator.frame in decorator.frame.mentioning_here("copy_context")
        for decorator in decorators(function)
    )
