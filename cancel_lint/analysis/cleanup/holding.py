"""Which locks and pools a piece of code holds, and which it acquires. They go by their spelling."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.cleanup.waits import Wait, waits_in
from cancel_lint.analysis.code.calls import callees, given_for
from cancel_lint.analysis.code.library import LOCKS, each
from cancel_lint.analysis.code.names import is_external, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import enclosing_items, last_name, receiver_of, spelling, targets_of
from cancel_lint.analysis.code.values import Parameter

_ACQUIRES = ("acquire", "getconn", "checkout", "get_connection")
_LENDS = ("connection", "connect", "begin")  # only as `async with pool.connection()`
_RELEASES = ("release", "putconn", "checkin")
# A pool's shortcuts, each of which borrows a connection.
_SHORTCUTS = each("{}", "execute executemany fetch fetchrow fetchval")
_LOOKS_LIKE_LOCK = re.compile(r"(?<![brc])lock|mutex|sem|limiter|slots", re.IGNORECASE)


class Holding(NamedTuple):
    resource: str
    node: cst.CSTNode
    frame: Frame


def holder_of(wait: Wait, clause: cst.CSTNode | None, frame: Frame) -> Holding | None:
    """What acquired a resource that `wait` acquires again."""
    held = {holding.resource: holding for holding in _held_at(wait, clause, frame)}
    return next((held[name] for name in _acquired_by(wait, frame) if name in held), None) if held else None


def _held_at(wait: Wait, clause: cst.CSTNode | None, frame: Frame) -> Iterator[Holding]:
    body = frame.body
    for item in enclosing_items(wait, body):
        if resource := _taken_by(item, frame):
            yield Holding(resource, item, frame)
    sources = [frame]
    if frame.scope.name == "__aexit__" and frame.parent:
        entries = (child for child in frame.parent.scope.children if child.name == "__aenter__")
        sources += [entry for entry in map(frame.program.frame, entries) if entry.is_readable()]
    for source in sources:
        for resource, taking in _takings(source):
            is_earlier = source is not frame or (
                body.order(taking) < body.order(wait) and not body.encloses(taking, wait)
            )
            if is_earlier and not _is_released(resource, taking if source is frame else None, wait, frame):
                yield Holding(resource, taking, source)


@remembered(on_recursion=[])
def _takings(frame: Frame) -> list[tuple[str, cst.Await]]:
    return [(resource, wait) for wait in frame.body.find(cst.Await) if (resource := _taken_by(wait, frame))]


def _is_released(resource: str, taking: cst.CSTNode | None, wait: Wait, frame: Frame) -> bool:
    """Between the two, or never in this function, which leaves us guessing."""
    body = frame.body
    lent = {spelling(target) for target in targets_of(body.parent(taking))} if taking else set()
    releases = [
        body.order(call)
        for call in body.find(cst.Call)
        if last_name(call.func) in (*_RELEASES, "close") and spelling(receiver_of(call)) in (resource, *lent)
    ]
    start = body.order(taking) if taking else 0
    return not releases or any(start < release < body.order(wait) for release in releases)


def _taken_by(wait: Wait, frame: Frame) -> str:
    subject = wait.item if type(wait) is cst.WithItem else getattr(wait, "expression", None)
    if type(subject) is cst.Call:
        methods = (*_ACQUIRES, *_LENDS) if type(wait) is cst.WithItem else _ACQUIRES
        return spelling(receiver_of(subject)) if last_name(subject.func) in methods else ""
    if type(wait) is not cst.WithItem:
        return ""
    is_unknown = all(type(value) is Parameter for value in resolve(subject, frame))
    is_lock = is_external(subject, frame, LOCKS) or (
        is_unknown and _LOOKS_LIKE_LOCK.search(last_name(subject))
    )
    return spelling(subject) if is_lock else ""


def _acquired_by(wait: Wait, frame: Frame) -> Iterator[str]:
    if resource := _taken_by(wait, frame):
        yield resource
    for call in frame.body.find(cst.Call, wait) if not isinstance(wait, cst.For) else ():
        receiver = spelling(receiver_of(call))
        if last_name(call.func) in (*_SHORTCUTS, *_ACQUIRES):
            yield receiver
        for callee in callees(call, frame):
            scope = callee.frame.scope
            for resource in _acquired_in(callee.frame):
                root, dot, rest = resource.partition(".")
                if root == scope.receiver:
                    root = receiver
                elif root in scope.arguments:
                    root = spelling(given_for(scope.arguments[root], call, callee))
                elif root in scope.bindings:
                    continue
                yield f"{root}{dot}{rest}"


@remembered(on_recursion=frozenset())
def _acquired_in(function: Frame) -> frozenset[str]:
    if not function.scope.is_async or not function.is_readable():
        return frozenset()
    return frozenset(name for wait in waits_in(function) for name in _acquired_by(wait, function))
