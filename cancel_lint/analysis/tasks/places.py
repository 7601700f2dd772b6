"""The attributes and outer variables in which a task can be kept."""

from dataclasses import dataclass

import libcst as cst

from cancel_lint.analysis.code.names import assignments, bases, global_behind, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import (
    alternatives,
    argument,
    last_name,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.code.values import External, Parameter, Values
from cancel_lint.analysis.source.outline import Declared


@dataclass(frozen=True, slots=True)
class Place:
    """An attribute of `holders`, or a variable of `home`, that outlives the function."""

    name: str
    seen_from: Frame  # a module
    holders: Values = ()
    home: Frame | None = None


_PLAIN_CONTAINERS = ("builtins.", "collections.", "weakref.", "asyncio.", "queue.", "typing.")


def place_of(node: cst.BaseExpression, frame: Frame) -> Place:
    if found := global_behind(node, frame):
        return Place(found[1], found[0], home=found[0])
    return Place(last_name(node), frame.module, resolve(getattr(node, "value", None), frame))


def field_for(given: cst.Arg, call: cst.Call, record: Frame) -> str | None:
    """Of a dataclass. A named tuple has none, since it can be taken apart without naming them."""
    bindings = record.scope.bindings if record.scope.decorators and not bases(record) else {}
    fields = [name for name, bound in bindings.items() if bound and isinstance(bound[0], Declared)]
    return next(
        (name for position, name in enumerate(fields) if argument(call, position, name) is given.value), None
    )


def container_root(container: cst.BaseExpression) -> cst.BaseExpression:
    """`tasks` for `tasks[key]` and for `tasks.setdefault(key, set())`."""
    while True:
        if type(container) is cst.Subscript:
            container = container.value
        elif type(container) is cst.Call and last_name(container.func) in ("setdefault", "get"):
            if (receiver := receiver_of(container)) is None:
                return container
            container = receiver
        else:
            return container


@remembered(on_recursion=((), False))
def homes_of(frame: Frame, container: cst.BaseExpression) -> tuple[tuple[Place, ...], bool]:
    """The attributes that refer to a collection, and whether code that we cannot see has it too."""
    root = container_root(container)
    values = resolve(root, frame)
    sources = assignments(root, frame)
    places = [place_of(root, frame)] if type(root) is cst.Attribute or global_behind(root, frame) else []
    is_foreign = any(
        type(value) is Parameter or (type(value) is External and not value.name.startswith(_PLAIN_CONTAINERS))
        for value in values
    )
    is_foreign |= not (values or sources or places)
    for home, alternative in [
        (source.frame, node) for source in sources for node in alternatives(source.node)
    ]:
        if type(container_root(alternative)) in (cst.Name, cst.Attribute) and spelling(alternative) != "None":
            more, foreign = homes_of(home, alternative)
            places += more
            is_foreign |= foreign
    return tuple(places), is_foreign
