"""Resolves expressions to what they stand for, across modules and without regard to order."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator

import libcst as cst

from cancel_lint.analysis.code.library import CONTEXT_MANAGER_DECORATORS, PARTIAL, SYNONYMS, each
from cancel_lint.analysis.code.program import Frame, parse_text, remembered
from cancel_lint.analysis.code.syntax import Sequence, argument, is_constant, last_name, string_value
from cancel_lint.analysis.code.values import (
    Class,
    Code,
    Container,
    External,
    Function,
    Instance,
    Module,
    Parameter,
    Value,
    Values,
)
from cancel_lint.analysis.project.layout import folder_of
from cancel_lint.analysis.source.outline import (
    Argument,
    Assigned,
    Binding,
    Declared,
    Imported,
    Scope,
    Unpacking,
)

MAX_VALUES = 12  # of one expression
MAX_ELEMENTS = 40  # of one literal
MAX_NAME_LENGTH = 160  # stops `x = x.next()` from growing for ever

_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_BUILTINS = frozenset(vars(builtins))
_KEPT_AS_WRITTEN = frozenset(
    {cst.Tuple, cst.List, cst.Set, cst.Dict, cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp}
    | {cst.Lambda, cst.BinaryOperation, cst.Integer, cst.Float}
    | {cst.SimpleString, cst.FormattedString, cst.ConcatenatedString}
)
_TRANSPARENT_TYPES = each("typing.{}", "Optional Final ClassVar Annotated Awaitable Required NotRequired")
_MAPPINGS = (
    each("typing.{}", "Dict Mapping MutableMapping DefaultDict OrderedDict")
    | each("collections.{}", "defaultdict OrderedDict")
    | {"builtins.dict", "weakref.WeakValueDictionary", "weakref.WeakKeyDictionary"}
)
_COLLECTIONS = (
    each("builtins.{}", "list set frozenset tuple")
    | each("typing.{}", "List Set FrozenSet Tuple Deque Sequence MutableSequence MutableSet Collection")
    | each("typing.{}", "Iterable Iterator Generator AsyncIterable AsyncIterator AsyncGenerator")
    | {"collections.deque", "weakref.WeakSet"}
)
_COPIES = each("builtins.{}", "list set frozenset tuple sorted reversed iter") | {"copy.copy"}
_PAIRS = {
    "anyio.create_memory_object_stream()": (
        "anyio.abc.ObjectSendStream()",
        "anyio.abc.ObjectReceiveStream()",
    ),
    "trio.open_memory_channel()": ("trio.MemorySendChannel()", "trio.MemoryReceiveChannel()"),
    "asyncio.open_connection()": ("asyncio.StreamReader()", "asyncio.StreamWriter()"),
}


def resolve(node: cst.CSTNode | None, frame: Frame) -> Values:
    if type(node) is cst.Name:
        return _resolve_name(node, frame)
    if type(node) is cst.Attribute:
        return merge(member(value, node.attr.value) for value in resolve(node.value, frame))
    if type(node) is cst.Call:
        return _resolve_call(frame, node)
    if type(node) is cst.Await:
        return resolve(node.expression, frame)
    if type(node) is cst.Subscript:
        return merge(_subscript(value, Code(node, frame)) for value in resolve(node.value, frame))
    if type(node) is cst.BooleanOperation:
        return merge([resolve(node.left, frame), resolve(node.right, frame)])
    if type(node) is cst.IfExp:
        return merge([resolve(node.body, frame), resolve(node.orelse, frame)])
    if type(node) is cst.NamedExpr:
        return resolve(node.value, frame)
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Divide:
        return tuple(
            each for each in resolve(node.left, frame) if getattr(each, "name", "").startswith("pathlib.")
        )
    if type(node) in _KEPT_AS_WRITTEN and isinstance(node, cst.BaseExpression):
        return (Code(node, frame),)
    return ()


def external_names(node: cst.CSTNode | None, frame: Frame) -> set[str]:
    return {value.name for value in resolve(node, frame) if type(value) is External}


def is_external(node: cst.CSTNode | None, frame: Frame, names: Iterable[str]) -> bool:
    return not external_names(node, frame).isdisjoint(names)


def binding_frame(name: str, frame: Frame) -> Frame | None:
    """The scope whose variable `name` is, seen from `frame`."""
    for outer in frame.enclosing():
        scope = outer.scope
        if (
            (outer is frame or not scope.is_class)
            and name in scope.bindings
            and name not in scope.outer_names
        ):
            return outer
    return frame.module if name in frame.scope.outer_names else None


def assignments(node: cst.CSTNode | None, frame: Frame) -> list[Code]:
    """The expressions that a variable, or an attribute of a project object, is assigned."""
    bindings: list[Binding] = []
    if type(node) is cst.Name and (home := binding_frame(node.value, frame)):
        bindings = _variable_bindings(home, node.value)
    elif type(node) is cst.Attribute:
        for value in resolve(node.value, frame):
            if isinstance(value, Instance | Class):
                bindings = [*bindings, *_attribute_bindings(value.frame, node.attr.value)]
    return [
        Code(frame.program.frame(bound.scope).expression(bound.value), frame.program.frame(bound.scope))
        for bound in bindings
        if isinstance(bound, Assigned) and bound.unpacking in ((), ("enter",))
    ]


def member(value: Value, name: str) -> Values:
    match value:
        case External(name="super", made_by=Code(frame=cls)):
            return _class_member(cls, Instance(cls, exact=True), name, 1)
        case External():
            return _external(f"{value.name}.{name}", value.made_by)
        case Instance() | Class():
            return _class_member(value.frame, value, name, 0)
        case Module():
            return _module_member(value, name)
    return ()


def items_of(values: Values) -> Values:
    """What iterating gives."""
    found: list[Values] = []
    for value in values:
        match value:
            case Container():
                found.append(value.items)
            case Code():
                found.append(_items_of_code(value.frame, value.node))
    return merge(found)


@remembered(on_recursion=())
def _items_of_code(frame: Frame, node: cst.BaseExpression) -> Values:
    found: list[Values] = []
    match node:
        case cst.Tuple() | cst.List() | cst.Set():
            for element in node.elements[:MAX_ELEMENTS]:
                held = resolve(element.value, frame)
                found.append(items_of(held) if type(element) is cst.StarredElement else held)
        case cst.ListComp() | cst.SetComp() | cst.GeneratorExp():
            found.append(resolve(node.elt, frame))
        case cst.BinaryOperation(operator=cst.Add()):
            found += [items_of(resolve(side, frame)) for side in (node.left, node.right)]
    return merge(found)


@remembered(on_recursion=())
def bases(cls: Frame) -> Values:
    assert isinstance(cls.scope.node, ast.ClassDef) and cls.parent
    return merge(resolve(cls.expression(base), cls.parent) for base in cls.scope.node.bases)


@remembered(on_recursion=[])
def lineage(cls: Frame) -> list[Frame]:
    """A class, then its ancestors within the project."""
    ancestors = [found for base in bases(cls) if type(base) is Class for found in lineage(base.frame)]
    return [cls, *reversed(dict.fromkeys(reversed(ancestors)))]


def external_bases(cls: Frame) -> list[str]:
    return [base.name for ancestor in lineage(cls) for base in bases(ancestor) if type(base) is External]


def type_names(values: Values) -> set[str]:
    """The library types of these objects, including those that project classes derive from."""
    names = {value.name for value in values if type(value) is External}
    for value in values:
        if type(value) is Instance:
            names.update(f"{base}()" for base in external_bases(value.frame))
    return names


@remembered(on_recursion=())
def decorators(function: Frame) -> Values:
    """The callables that decorate it; for `@retry(3)`, `retry`."""
    written = [getattr(node, "func", node) for node in function.scope.decorators]
    return merge(resolve(function.expression(node), function.parent or function) for node in written)


def is_context_manager(function: Frame) -> bool:
    return any(
        type(value) is External and value.name in CONTEXT_MANAGER_DECORATORS for value in decorators(function)
    )


@remembered(on_recursion=())
def results(function: Frame) -> Values:
    """What calling it gives, once awaited."""
    annotation = getattr(function.scope.node, "returns", None)
    if annotation and (declared := instances(function.expression(annotation), function)):
        return declared
    if function.scope.is_generator:
        return (Container((), ()),)
    return merge(
        resolve(function.expression(result), function) for result in function.scope.results[:MAX_VALUES]
    )


@remembered(on_recursion=())
def _instances(frame: Frame, annotation: cst.BaseExpression) -> Values:
    if (text := string_value(annotation)) is not None:
        return instances(parse_text(" ".join(text.split())), frame)
    if type(annotation) is cst.BinaryOperation:
        return merge([instances(annotation.left, frame), instances(annotation.right, frame)])
    if type(annotation) is cst.Subscript:
        return _generic_instances(annotation, frame)
    found: list[Values] = []
    for value in resolve(annotation, frame):
        match value:
            case Class():
                found.append((Instance(value.frame),))
            case External(name="typing.Self") if frame.owner:
                found.append((Instance(frame.owner),))
            case External(name="typing.TypeVar()", made_by=Code(node=cst.Call() as call) as made_by):
                found.append(instances(argument(call, None, "bound"), made_by.frame))
            case External(name="typing.AsyncGenerator" | "typing.AsyncIterator"):
                found.append((Container((), ()),))
            case External() if (
                not value.name.startswith(("typing.", "builtins.object")) or "IO" in value.name
            ):
                found.append(_external(f"{value.name}()"))
            case Code() if value.node is not annotation:
                found.append(instances(value.node, value.frame))
    return merge(found)


def instances(annotation: cst.BaseExpression | None, frame: Frame) -> Values:
    """The objects that an annotation describes."""
    return () if annotation is None or is_constant(annotation, "None") else _instances(frame, annotation)


def _generic_instances(annotation: cst.Subscript, frame: Frame) -> Values:
    given = [part.slice.value for part in annotation.slice if isinstance(part.slice, cst.Index)]
    names = external_names(annotation.value, frame) if given else set()
    if "typing.Union" in names:
        return merge(instances(part, frame) for part in given)
    if names & _TRANSPARENT_TYPES:
        return instances(given[0], frame)
    if "typing.Coroutine" in names:
        return instances(given[-1], frame)
    if names & {"builtins.type", "typing.Type"}:
        return merge((_class_of(value),) for value in instances(given[0], frame))
    if names & _MAPPINGS:
        return (Container(instances(given[0], frame), instances(given[-1], frame)),)
    if names & _COLLECTIONS:
        fields = tuple(instances(part, frame) for part in given)
        is_tuple = bool(names & {"builtins.tuple", "typing.Tuple"})
        held = merge(fields) if is_tuple else fields[0]
        return (Container(held, held, fields if is_tuple else ()),)
    return instances(annotation.value, frame)


def _class_of(value: Value) -> Value:
    if type(value) is External:
        return External(value.name.removesuffix("()"))
    return Class(value.frame) if type(value) is Instance else value


def merge(groups: Iterable[Values]) -> Values:
    merged: Values = ()
    for group in groups:
        merged = (
            (*merged, *[value for value in group if value not in merged])[:MAX_VALUES] if merged else group
        )
    return merged


def _most_precise(values: Values) -> Values:
    """An annotation adds nothing to the call that made an object of that very type."""
    made = {value.name for value in values if type(value) is External and value.made_by}
    return tuple(
        value for value in values if type(value) is not External or value.made_by or value.name not in made
    )


def _external(name: str, made_by: Code | None = None) -> Values:
    return (External(SYNONYMS.get(name, name), made_by),) if len(name) < MAX_NAME_LENGTH else ()


def _resolve_name(node: cst.Name, frame: Frame) -> Values:
    if frame.holds(node):
        for extent, binder in reversed(frame.body.inline_variables.get(node.value, ())):
            if frame.body.encloses(extent, node):
                return _inline_variable(frame, binder)
    return _lookup(frame, node.value)


@remembered(on_recursion=())
def _inline_variable(frame: Frame, binder: cst.CompFor | cst.Param) -> Values:
    if isinstance(binder, cst.Param):
        return resolve(binder.default, frame)
    return items_of(resolve(binder.iter, frame)) if type(binder.target) is cst.Name else ()


def _lookup(frame: Frame, name: str) -> Values:
    if name in ("None", "True", "False"):
        return ()
    if home := binding_frame(name, frame):
        return _variable(home, name)
    return _star_imported(frame.module, name) or (_external(f"builtins.{name}") if name in _BUILTINS else ())


@remembered(on_recursion=())
def _variable(home: Frame, name: str) -> Values:
    return _most_precise(merge(_bound(binding, home) for binding in _variable_bindings(home, name)))


def _variable_bindings(home: Frame, name: str) -> list[Binding]:
    found = home.scope.bindings.get(name, [])[:MAX_VALUES]
    for inner in home.scope.rebinders:
        if name in inner.outer_names:
            found += [bound for bound in inner.bindings.get(name, ()) if isinstance(bound, Assigned)]
    return found


def _bound(binding: Binding, home: Frame) -> Values:
    program = home.program
    match binding:
        case Imported():
            return imported(binding, home.module)
        case Scope():
            return (Class(program.frame(binding)) if binding.is_class else Function(program.frame(binding)),)
        case Argument():
            return _argument(binding, home)
        case Declared():
            frame = program.frame(binding.scope)
            return instances(frame.expression(binding.annotation), frame)
        case Assigned():
            frame = program.frame(binding.scope)
            return _unpack(resolve(frame.expression(binding.value), frame), binding.unpacking)


def _argument(binding: Argument, function: Frame) -> Values:
    scope, outside = function.scope, function.parent or function
    if binding.name == scope.receiver:
        is_class = scope.is_decorated("classmethod") or scope.name == "__new__"
        if (
            binding.annotation
            and not is_class
            and (whole := instances(function.expression(binding.annotation), outside))
        ):
            return merge([(Instance(outside),), whole])  # a mixin names the class that it is part of
        return (Class(outside) if is_class else Instance(outside),)
    declared = instances(function.expression(binding.annotation), outside) if binding.annotation else ()
    default = resolve(function.expression(binding.default), outside) if binding.default else ()
    return merge([(Parameter(function, binding.name),), declared, default])


def _unpack(values: Values, unpacking: Unpacking) -> Values:
    for step in unpacking:
        if step == "iterate":
            values = items_of(values)
        elif step == "enter":
            values = merge(map(_entered, values))
        else:
            values = merge(_field(value, step) for value in values)
    return values


def _entered(manager: Value) -> Values:
    if type(manager) is Container:  # a generator under `contextmanager`
        return manager.items
    if type(manager) is Instance:
        for method in (*member(manager, "__aenter__"), *member(manager, "__enter__")):
            if type(method) is Function and (entered := results(method.frame)):
                is_itself = any(type(v) is Instance and v.frame in lineage(manager.frame) for v in entered)
                return (manager,) if is_itself else entered
    return (manager,)


def _field(value: Value, position: int) -> Values:
    match value:
        case Container():
            return value.fields[position] if position < len(value.fields) else value.items
        case Code(node=cst.Tuple(elements=elements) | cst.List(elements=elements)) if position < len(
            elements
        ):
            return resolve(elements[position].value, value.frame)
        case External() if value.name in _PAIRS and position < 2:
            return (External(_PAIRS[value.name][position], value.made_by),)
    return ()


def _subscript(value: Value, whole: Code) -> Values:
    match value:
        case Container():
            return value.entries
        case Class():
            return (value,)
        case External() if value.name.startswith(("typing.", "builtins.")) and "(" not in value.name:
            return (whole,)
        case External() if not value.name.endswith(")"):
            return (value,)
        case Code(node=node) if isinstance(node, Sequence | cst.ListComp):
            return items_of((value,))
    return ()


@remembered(on_recursion=())
def _resolve_call(frame: Frame, call: cst.Call) -> Values:
    if type(call.func) is cst.Attribute:
        method = call.func.attr.value
        receivers = resolve(call.func.value, frame)
        if taken := merge(
            _container_method(value, method) for value in receivers if type(value) is Container
        ):
            return taken
    return merge(_call_result(callee, call, frame) for callee in resolve(call.func, frame))


def _container_method(container: Container, method: str) -> Values:
    match method:
        case "get" | "pop" | "popleft" | "setdefault":
            return container.entries
        case "values":
            return (Container(container.entries, container.entries),)
        case "items":
            pair = Container((), (), (container.items, container.entries))
            return (Container((pair,), ()),)
        case "copy" | "keys":
            return (container,)
    return ()


def _call_result(callee: Value, call: cst.Call, frame: Frame) -> Values:
    match callee:
        case Class():
            return (Instance(callee.frame, exact=last_name(call.func) == callee.frame.scope.name),)
        case Function():
            return results(callee.frame)
        case Code(node=cst.Lambda(body=result)):
            return resolve(result, callee.frame)
        case External(name="typing.cast"):
            return merge([instances(argument(call, 0), frame), resolve(argument(call, 1), frame)])
        case External(name="builtins.super") if frame.owner:
            return (External("super", Code(call, frame.owner)),)
        case External(name="builtins.getattr") if name := string_value(argument(call, 1)):
            return merge(member(value, name) for value in resolve(argument(call, 0), frame))
        case External(name="dataclasses.field"):
            factories = resolve(argument(call, None, "default_factory"), frame)
            made = merge(_call_result(factory, call, frame) for factory in factories if factory != callee)
            return made or resolve(argument(call, None, "default"), frame)
        case External(name="builtins.enumerate"):
            return (Container((Container((), (), ((), items_of(resolve(argument(call, 0), frame)))),), ()),)
        case External() if callee.name in _COPIES and (held := items_of(resolve(argument(call, 0), frame))):
            return (Container(held, held),)
        case External(name="copy.copy" | "copy.deepcopy"):
            return tuple(each for each in resolve(argument(call, 0), frame) if type(each) is Instance)
        case External() if callee.name.endswith(("enter_context", "enter_async_context")):
            return merge(map(_entered, resolve(argument(call, 0), frame)))
        case External(name=name, made_by=Code(node=cst.Call() as made) as made_by) if name == f"{PARTIAL}()":
            return _partial_result(made_by.frame, made)
        case External():
            return _external(f"{callee.name}()", Code(call, frame))
    return ()


@remembered(on_recursion=())
def _partial_result(frame: Frame, partial: cst.Call) -> Values:
    return merge(_call_result(value, partial, frame) for value in resolve(argument(partial, 0), frame))


def imported(binding: Imported, importer: Frame) -> Values:
    if place := importer.layout.find(binding.module, binding.level):
        values: Values = (Module(place, importer),)
    elif binding.level:
        return ()
    else:
        top, *rest = binding.module.split(".")
        values = _external(top)
        for name in rest:
            values = merge(member(value, name) for value in values)
    return merge(member(value, binding.member) for value in values) if binding.member else values


def _module_member(module: Module, name: str) -> Values:
    importer, path = module.importer, module.path
    folder = folder_of(path)
    frame = importer.program.module(path) if _may_provide(module, name) else None
    if frame and name in frame.scope.bindings and (found := _variable(frame, name)):
        return found
    if folder and (below := importer.layout.descend(folder, [name])):
        return (Module(below, importer),)
    return _star_imported(frame, name) if frame else ()


def _may_provide(module: Module, name: str) -> bool:
    """By its text, so that a star import does not mean parsing every module behind it."""
    text = module.importer.program.workspace.text(module.path) if module.path.endswith(".py") else None
    return text is not None and (name in text or bool(_STAR_IMPORT.search(text)))


@remembered(on_recursion=())
def _star_imported(module: Frame, name: str) -> Values:
    sources = [bound for bound in module.scope.bindings.get("*", ()) if isinstance(bound, Imported)]
    found = merge(imported(source._replace(member=name), module) for source in sources)
    in_project = tuple(value for value in found if type(value) is not External)
    return in_project if in_project or name in _BUILTINS else found


@remembered(on_recursion=())
def _class_member(cls: Frame, receiver: Instance | Class, name: str, skip: int) -> Values:
    found = merge(
        _as_seen_through(value, receiver, isinstance(binding, Scope))
        for binding in _attribute_bindings(cls, name, skip)
        for value in _bound(binding, cls)
    )
    if found or _attribute_bindings(cls, name, skip):
        return _most_precise(found)
    library_bases = [base for base in external_bases(cls) if not base.startswith(("typing.", "abc."))]
    made_by = Code(cst.Name(cls.scope.name), cls)
    return merge(_external(f"{base}().{name}", made_by) for base in library_bases)


def _as_seen_through(value: Value, receiver: Instance | Class, is_method: bool) -> Values:
    if type(value) is not Function or not is_method:
        return (value,)
    scope = value.frame.scope
    if scope.is_decorated("setter", "deleter", "overload"):
        return ()
    if scope.is_decorated("property", "cached_property"):
        return results(value.frame)
    is_bound = scope.receiver and (type(receiver) is Instance or scope.is_decorated("classmethod"))
    return (Function(value.frame, receiver if is_bound else None),)


def _attribute_bindings(cls: Frame, name: str, skip: int = 0) -> list[Binding]:
    found: list[Binding] = []
    own = [] if skip else own_attribute_bindings(cls, name)
    if any(isinstance(binding, Scope) for binding in own):
        return own  # without reading the modules of its bases
    for ancestor in lineage(cls)[skip:]:
        found += own_attribute_bindings(ancestor, name)
        if any(isinstance(binding, Scope) for binding in found):
            break
    return found[:MAX_VALUES]


@remembered(on_recursion=[])
def own_attribute_bindings(cls: Frame, name: str) -> list[Binding]:
    return [*cls.scope.bindings.get(name, ()), *_stores_on_self(cls.scope, name)]


def _stores_on_self(cls: Scope, name: str) -> Iterator[Binding]:
    for method in cls.children:
        if method.receiver and (store := f"{method.receiver}.{name}") in method.text:
            yield from method.bindings.get(store, ())


def global_behind(node: cst.BaseExpression, frame: Frame) -> tuple[Frame, str] | None:
    """The other module's variable that `module.name`, or an imported `name`, stands for."""
    modules, name = (resolve(node.value, frame), node.attr.value) if type(node) is cst.Attribute else ((), "")
    if type(node) is cst.Name and (home := binding_frame(node.value, frame)):
        for bound in home.scope.bindings.get(node.value, ()):
            if isinstance(bound, Imported) and bound.member:
                modules, name = imported(bound._replace(member=None), home.module), bound.member
    paths = (module.path for module in modules if type(module) is Module)
    return next(((found, name) for path in paths if (found := frame.program.module(path))), None)
