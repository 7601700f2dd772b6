"""What the rest of the project does with a task that is kept in an attribute or an outer variable."""

import re
from collections.abc import Iterator

import libcst as cst

from cancel_lint.analysis.code.names import binding_frame, lineage, own_attribute_bindings, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import argument, last_name, string_value
from cancel_lint.analysis.code.values import Class, External, Instance, Values
from cancel_lint.analysis.tasks.handles import Act, Trail, Use, variable_uses
from cancel_lint.analysis.tasks.places import Place

WAITING = frozenset({Act.JOIN, Act.WATCH, Act.GLANCE, Act.SHIELD, Act.RETURN, Act.ESCAPE})
OWNING = WAITING | {Act.CANCEL}


def is_reached(place: Place, acts: frozenset[Act]) -> bool:
    """Whether anything does one of `acts` to what the place holds."""
    return _is_reached(place.seen_from, place, acts)


@remembered(on_recursion=False)
def _is_reached(frame: Frame, place: Place, acts: frozenset[Act]) -> bool:
    uses = _variable_uses(place.home, place.name) if place.home else _attribute_uses(place)
    return any(
        use.act in acts or (use.place is not None and use.place != place and is_reached(use.place, acts))
        for use in uses
    )


def _variable_uses(home: Frame, name: str) -> Iterator[Use]:
    for frame in home.mentioning_here(name) if home.parent else home.mentioning(name):
        if frame.module is not home.module:
            yield from _reads_of_attribute(frame, Place(name, home))
            yield from variable_uses(frame, name) if binding_frame(name, frame) is frame.module else ()
        elif binding_frame(name, frame) is home:
            yield from variable_uses(frame, name)


def _attribute_uses(place: Place) -> Iterator[Use]:
    name, start = place.name, place.seen_from
    for frame in start.mentioning(name, "."):
        if not _has_namesake_only(frame, place) and _may_act_on(frame, name):
            yield from _reads_of_attribute(frame, place)
    for quote in "\"'":
        for frame in start.module.mentioning_here(name, quote):
            yield from _reads_by_string(frame, name)
    for cls in _classes(place.holders):
        for ancestor in lineage(cls):
            if ancestor.module is not start.module and not start.layout.package:
                for frame in ancestor.mentioning_here(name, "."):
                    yield from _reads_of_attribute(frame, place)


def _reads_of_attribute(frame: Frame, place: Place) -> Iterator[Use]:
    if not frame.is_readable():
        yield Use(Act.ESCAPE, cst.Pass())
        return
    for read in frame.body.attributes.get(place.name, ()):
        if _may_be_same(resolve(read.value, frame), place):
            yield from Trail(frame).follow(read).uses


def _reads_by_string(frame: Frame, name: str) -> Iterator[Use]:
    """`getattr(self, "task")`, or the name in a list of attributes for some loop to go through."""
    for call in frame.body.find(cst.Call) if "getattr" in frame.scope.text and frame.is_readable() else ():
        key = argument(call, 1)
        if last_name(call.func) == "getattr" and string_value(key) in (name, None):
            yield from Trail(frame).follow(call).uses


def _has_namesake_only(frame: Frame, place: Place) -> bool:
    """Rules out, without parsing it, a method that uses only its own class's attribute of this name."""
    receiver, text = frame.scope.receiver, frame.scope.text
    if not (receiver and frame.parent) or text.count(f".{place.name}") != text.count(
        f"{receiver}.{place.name}"
    ):
        return False
    return not _may_be_same(resolve(cst.Name(receiver), frame), place)


def _may_be_same(holders: Values, place: Place) -> bool:
    ours, theirs = _classes(place.holders), _classes(holders)
    if not ours:
        return True
    if not theirs:
        return not holders or not all(type(holder) is External for holder in holders)
    return any(
        # A mixin uses attributes that it leaves to others to set.
        not _sets(other, place.name)
        or any(not _sets(cls, place.name) or _is_shared(cls, other, place.name) for cls in ours)
        for other in theirs
    )


def _is_shared(first: Frame, second: Frame, attribute: str) -> bool:
    common = set(lineage(first)) & set(lineage(second))
    return (
        first in common or second in common or any(own_attribute_bindings(cls, attribute) for cls in common)
    )


def _classes(values: Values) -> list[Frame]:
    return [value.frame for value in values if isinstance(value, Instance | Class)]


def _sets(cls: Frame, attribute: str) -> bool:
    return any(own_attribute_bindings(ancestor, attribute) for ancestor in lineage(cls))


def _may_act_on(frame: Frame, attribute: str) -> bool:
    """Rules out, without parsing it, a function that only sets the attribute, tests it or adds to it."""
    return bool(
        re.search(rf"\.{attribute}\b(?! = |\s+is\b|\.(?:add|discard|append|remove|done)\b)", frame.scope.text)
    )
