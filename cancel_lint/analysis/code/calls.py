"""Which project function a call runs, and how its arguments meet that function's parameters."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from cancel_lint.analysis.code.names import lineage, member, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import argument, last_name
from cancel_lint.analysis.code.values import Class, Function, Instance, Parameter, Values
from cancel_lint.analysis.project.layout import AS_BASE
from cancel_lint.analysis.project.mentions import import_alias, occurrences
from cancel_lint.analysis.project.text_memo import remembered_by_text
from cancel_lint.analysis.source.outline import Argument

MAX_CALLERS = 12
MAX_SUBCLASSES = 40
_BASES = re.compile(r"class +(\w+)(?:\[.*\])?\s*\([^:]*")


def as_functions(values: Values) -> list[Function]:
    """The project functions that calling these values runs."""
    found: list[Function] = []
    for value in values:
        if type(value) is Function and not value.frame.scope.is_decorated("overload"):
            found.append(value)
        elif isinstance(value, Class | Instance):
            method = "__init__" if type(value) is Class else "__call__"
            found += [m for m in member(Instance(value.frame, exact=True), method) if type(m) is Function]
    return found


def callees(call: cst.Call, frame: Frame) -> list[Function]:
    return as_functions(resolve(call.func, frame))


def given_for(parameter: Argument, call: cst.Call, callee: Function) -> cst.BaseExpression | None:
    position = None if parameter.position is None else parameter.position - bool(callee.receiver)
    return argument(call, position, parameter.name)


def parameter_for(given: cst.Arg, call: cst.Call, callee: Function) -> Argument | None:
    parameters = callee.frame.scope.arguments.values()
    named = (p for p in parameters if not p.star and given_for(p, call, callee) is given.value)
    rest = (p for p in parameters if p.star == ("**" if given.keyword or given.star == "**" else "*"))
    return next(named, None) or next(rest, None)


def is_placeholder(function: Frame) -> bool:
    """Whether the body does nothing, or only says that a subclass must."""
    return all(
        isinstance(node, ast.Pass)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        or (isinstance(node, ast.Return) and (node.value is None or isinstance(node.value, ast.Constant)))
        or (isinstance(node, ast.Raise) and "NotImplemented" in ast.unparse(node))
        for node in function.scope.node.body
    )


def overrides(method: Function) -> list[Function]:
    """What the project's subclasses put in the place of a method."""
    receiver = method.receiver
    if not isinstance(receiver, Instance) or receiver.exact:
        return []
    return _overrides(receiver.frame, method.frame.scope.name)


@remembered(on_recursion=[])
def _overrides(cls: Frame, name: str) -> list[Function]:
    program = cls.program
    modules = (
        program.module(path)
        for path in _subclass_files(cls)
        if f"def {name}" in (program.workspace.text(path) or "")
    )
    return [
        Function(found, Instance(found.parent))
        for module in filter(None, modules)
        for found in module.mentioning_here(name, "def ")
        if found.scope.name == name
        and found.parent
        and found.parent.scope.is_class
        and cls in lineage(found.parent)[1:]
    ]


@remembered(on_recursion=[])
def _subclass_files(cls: Frame) -> list[str]:
    """Going by text, which spares parsing every file that has a method of the same name."""
    files: dict[str, None] = {}
    names = [cls.scope.name]
    for name in islice(names, MAX_SUBCLASSES):
        for path in dict.fromkeys([cls.outline.path, *files, *cls.layout.files_mentioning(AS_BASE + name)]):
            if heirs := _heirs(cls.program.workspace.text(path) or "", name):
                files[path] = None
                names += [heir for heir in heirs if heir not in names]
    return list(files)


@remembered_by_text
def _heirs(text: str, name: str) -> list[str]:
    """The classes that derive from `name`, and its aliases."""
    found = []
    for at in occurrences(text, name):
        if alias := import_alias(text, at, name):
            found.append(alias)
        elif (start := text.rfind("class ", max(at - 400, 0), at)) >= 0 and (
            header := _BASES.fullmatch(text, start, at)
        ):
            found.append(header[1])
    return found


def has_known_callers(function: Frame) -> bool:
    is_nested = function.parent is not None and function.parent.scope.is_function
    return is_nested or (function.scope.name.startswith("_") and not function.scope.name.endswith("__"))


def call_sites(function: Frame) -> Iterator[tuple[cst.Call, Frame, Function]]:
    name = (
        function.parent.scope.name
        if function.scope.name == "__init__" and function.parent
        else function.scope.name
    )
    for caller in islice(function.mentioning(name), MAX_CALLERS):
        if name in caller.scope.calls and caller.is_readable():
            for call in caller.body.find(cst.Call):
                if last_name(call.func) == name:
                    yield from ((call, caller, c) for c in callees(call, caller) if c.frame is function)


def with_arguments(values: Values) -> Values:
    """Where all that is known is that they are parameters, add what the project passes for them."""
    parameters = [value for value in values if type(value) is Parameter]
    if len(parameters) < len(values):
        return values
    return (*values, *(passed for each in parameters for passed in _passed(each.frame, each.name)))


@remembered(on_recursion=())
def _passed(function: Frame, name: str) -> Values:
    parameter = function.scope.arguments[name]
    return tuple(
        value
        for call, caller, callee in call_sites(function)
        for value in with_arguments(resolve(given_for(parameter, call, callee), caller))
    )


def is_entered_around_a_wait(manager: Frame) -> bool:
    """Whether the project has `with manager(...):` around an await. A class or a generator function."""
    for user in islice(manager.mentioning(manager.scope.name), MAX_CALLERS):
        if not (user.scope.is_async and user.is_readable()):
            continue
        for block in user.body.find(cst.With):
            values = (
                value
                for item in (block.items if user.body.find(cst.Await, block.body) else ())
                for value in resolve(getattr(item.item, "func", item.item), user)
            )
            if any(getattr(value, "frame", None) is manager for value in values):
                return True
    return False


def properties(instance: Instance, name: str, decorator: str = "property") -> list[Function]:
    scopes = (child for cls in lineage(instance.frame) for child in cls.scope.children if child.name == name)
    return [Function(instance.frame.program.frame(s), instance) for s in scopes if s.is_decorated(decorator)][
        :1
    ]
