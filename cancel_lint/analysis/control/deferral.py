"""Whether a cancellation that a handler saves, or only notes, is raised further on."""

from itertools import chain

import libcst as cst

from cancel_lint.analysis.code.calls import call_sites
from cancel_lint.analysis.code.names import binding_frame
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import alias_of, cleanup_clause, last_name, spelling, targets_of
from cancel_lint.analysis.control.catching import Takes, is_cancellation, taken_by
from cancel_lint.analysis.control.facts import Fact


def is_raised_later(clause: cst.CSTNode, last: cst.CSTNode, known: dict[str, Fact], frame: Frame) -> bool:
    """`last` is the statement by which the path leaves the clause."""
    body, raises = frame.body, _raises_by_name(frame)
    saved = {name for name, fact in known.items() if fact is Fact.CANCELLATION}
    if _is_returned(saved, clause, last, frame) and _callers_raise_it(frame):
        return True
    if type(clause) is cst.ExceptHandler:
        saved = (saved | _saved_on_any_path(clause, frame)) - {alias_of(clause)}  # Python unbinds that one
    homes = ((name, binding_frame(name, frame)) for name in saved & frame.scope.outer_names)
    if any(home and home.is_readable() and name in _raises_by_name(home) for name, home in homes):
        return True  # by the function around this one
    again = (node for name in saved for node in raises.get(name, ()))
    anew = (
        node
        for node in raises.get("", ())
        if _is_unconditional_or_noted(node, clause, {*known, *saved}, frame)
    )
    if any(_can_follow(node, clause, last, frame) for node in chain(again, anew)):
        return not _tries_again(clause, last, frame)
    # A handler for a second cancellation, within one that goes on to raise the first.
    outer = body.enclosing(clause, cst.ExceptHandler)
    if outer is None or taken_by(outer, frame) != Takes.CANCELLATION:
        return False
    return any(
        node.exc is None and _can_follow(node, clause, last, frame) for node in body.find(cst.Raise, outer)
    )


def _is_returned(saved: set[str], clause: cst.CSTNode, last: cst.CSTNode, frame: Frame) -> bool:
    """Alone or in a tuple, by whichever `return` the path can take."""
    body = frame.body
    later = [node for node in body.find(cst.Return) if body.end(node) > body.end(clause)]
    returns = [last] if type(last) is cst.Return else later
    return bool(returns) and all(not saved.isdisjoint(_parts(node.value)) for node in returns)


@remembered(on_recursion=False)
def _callers_raise_it(function: Frame) -> bool:
    sites = list(call_sites(function))
    return bool(sites) and all(_is_result_raised(call, caller) for call, caller, _ in sites)


def _is_result_raised(call: cst.Call, frame: Frame) -> bool:
    """The call is awaited on the spot, or later through the variable that holds its task."""
    body = frame.body
    if (first := body.enclosing(call, cst.Assign)) is None:
        return False
    holders = set(map(spelling, targets_of(first))) - {""}
    return any(
        name in _raises_by_name(frame)
        for store in body.find(cst.Assign)
        if type(store.value) is cst.Await
        and (store is first or not holders.isdisjoint(map(spelling, body.references(store.value))))
        for target in targets_of(store)
        for name in _parts(target)
    )


def _parts(node: cst.CSTNode | None) -> set[str]:
    parts = [element.value for element in node.elements] if type(node) is cst.Tuple else [node]
    return set(map(spelling, parts)) - {""}


def _saved_on_any_path(handler: cst.ExceptHandler, frame: Frame) -> set[str]:
    """`if first is None: first = error` loses nothing, provided that every `error` is a cancellation."""
    if not alias_of(handler) or taken_by(handler, frame) != Takes.CANCELLATION:
        return set()
    stores = (
        store for store in frame.body.find(cst.Assign, handler) if spelling(store.value) == alias_of(handler)
    )
    return {spelling(target) for store in stores for target in targets_of(store)} - {""}


def _tries_again(clause: cst.CSTNode, last: cst.CSTNode, frame: Frame) -> bool:
    """A catch-all in a retry loop keeps only the last error, and a success returns without it."""
    if type(clause) is not cst.ExceptHandler or taken_by(clause, frame) == Takes.CANCELLATION:
        return False
    loops = (above for above, _ in frame.body.climb(clause) if isinstance(above, cst.For | cst.While))
    loop = next(loops, None)
    return loop is not None and type(last) is not cst.Break and bool(frame.body.find(cst.Return, loop))


def _can_follow(node: cst.Raise, clause: cst.CSTNode, last: cst.CSTNode, frame: Frame) -> bool:
    """Going by position alone."""
    body = frame.body
    if body.encloses(clause, node) or body.order(node) < body.order(clause):
        return False
    home = cleanup_clause(node, body)
    is_in_other_handler = type(home) is cst.ExceptHandler and not body.encloses(home, clause)
    return type(home) is cst.Finally or not (is_in_other_handler or type(last) is cst.Return)


def _is_unconditional_or_noted(node: cst.Raise, clause: cst.CSTNode, noted: set[str], frame: Frame) -> bool:
    body = frame.body
    condition = body.enclosing(node, cst.If)
    if condition is None or body.encloses(condition, clause):
        return True
    counted = {spelling(store.target) for store in body.find(cst.AugAssign, clause)}
    tested = body.references(condition.test)
    return any(spelling(part) in noted | counted or last_name(part) == "cancelling" for part in tested)


@remembered(on_recursion={})
def _raises_by_name(frame: Frame) -> dict[str, list[cst.Raise]]:
    """Under each variable in what they raise, and under "" if they raise a new cancellation. Last first."""
    found: dict[str, list[cst.Raise]] = {}
    for node in reversed(frame.body.find(cst.Raise)):
        names = {spelling(part) for part in frame.body.references(node.exc)} - {""} if node.exc else set()
        if any("Cancel" in name for name in names) and is_cancellation(node.exc, frame):
            names.add("")
        for name in names:
            found.setdefault(name, []).append(node)
    return found
