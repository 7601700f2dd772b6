"""The observer hook. Callers test `observers` before they emit, so an unused hook builds nothing."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Self

from cancel_lint.runtime import stacks
from cancel_lint.runtime.hosts import Host
from cancel_lint.runtime.log import logger, printable
from cancel_lint.runtime.reasons import Reason

if TYPE_CHECKING:
    from cancel_lint.runtime.regions import Region


class NodeKind(StrEnum):
    SCOPE = auto()
    SHIELD = auto()
    GROUP = auto()
    TASK = auto()
    THREAD = auto()
    CLEANUP = auto()
    ABANDONED = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A place in the scope tree. Events about the same thing share one, and it keeps nothing alive."""

    kind: NodeKind
    name: str | None
    parent: Node | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.kind} {printable(self.name)}" if self.name else str(self.kind)

    def path(self) -> str:
        steps = []
        node: Node | None = self
        while node is not None:
            steps.append(str(node))
            node = node.parent
        return " > ".join(reversed(steps))


class EventKind(StrEnum):
    CANCELLED = auto()
    DELIVERED = auto()
    HELD_OFF = auto()
    REDELIVERED = auto()
    STUCK = auto()
    SWALLOWED = auto()
    SETTLED = auto()
    CLEANUP_STARTED = auto()
    CLEANUP_FINISHED = auto()
    CLEANUP_FAILED = auto()
    CLEANUP_TIMED_OUT = auto()
    ABANDONED = auto()
    ABANDONED_FINISHED = auto()


_LOCATED = {EventKind.DELIVERED, EventKind.HELD_OFF, EventKind.REDELIVERED, EventKind.STUCK}


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    node: Node
    time: float
    """`time.monotonic()`, or the loop's time under `use_loop_time`."""
    reason: object = None
    elapsed: float | None = None
    """Seconds since the cancellation that reached the node, if one has."""
    is_root: bool = False
    """For `CANCELLED` and `SETTLED`: whether the cancellation began at this node."""
    location: stacks.Location | None = None


class Observation:
    """An attached observer. Call `close()`, or use it as a context manager."""

    def __init__(self, observer: Callable[[Event], object]) -> None:
        observers[self] = observer

    def close(self) -> None:
        observers.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


observers: dict[Observation, Callable[[Event], object]] = {}


def observe(observer: Callable[[Event], object]) -> Observation:
    """Call `observer` with every `Event` from now on, in whichever thread the event happens."""
    if not callable(observer):
        raise TypeError(f"an observer must be callable, not {observer!r}")
    return Observation(observer)


def emit(
    kind: EventKind, region: Region, *, is_root: bool = False, location: stacks.Location | None = None
) -> None:
    """Report something that happened to a region."""
    publish(_event(kind, node_of(region), region, is_root, location))


def emit_in(kind: EventKind, host: Host, region: Region | None = None) -> None:
    """Report something that happened to a task or thread in one of its regions, by default the innermost."""
    region = region or host.top
    if region is not None:
        location = stacks.locate(host) if kind in _LOCATED else None
        publish(_event(kind, node_within(host, region), region, False, location))


def _event(
    kind: EventKind, node: Node, region: Region, is_root: bool, location: stacks.Location | None
) -> Event:
    cancellation = region.cancellation
    if cancellation is None:
        return Event(kind, node, region.clock.now(), location=location)
    now = cancellation.clock.now()
    return Event(kind, node, now, cancellation.reason, now - cancellation.time, is_root, location)


def publish(event: Event) -> None:
    for observer in list(observers.values()):
        try:
            observer(event)
        except (Exception, asyncio.CancelledError):
            logger.exception("the observer %r failed", observer)


def node_of(subject: Region | Host) -> Node:
    """The subject's node, made on first use together with those above it."""
    unnamed = []
    above: Region | Host | None = subject
    while above is not None and above.node is None:
        unnamed.append(above)
        above = _container_of(above)
    node = None if above is None else above.node
    for item in reversed(unnamed):
        node = item.node = _new_node(item, node)
    assert node is not None
    return node


def node_within(host: Host, region: Region | None) -> Node:
    """The node of the host's part in a region: the region if it entered it, else the host itself."""
    return node_of(host if region is None or region is host.base else region)


def describe_reason(reason: object) -> str:
    return reason.name if isinstance(reason, Reason) else printable(reason) or type(reason).__name__


def name_of_work(work: object) -> str:
    """What to call a function, a coroutine or a task."""
    if isinstance(work, asyncio.Task):
        if not work.get_name().startswith("Task-"):
            return work.get_name()
        work = work.get_coro()
    work = getattr(work, "func", work)  # a partial
    return str(getattr(work, "__qualname__", type(work).__name__)).rpartition("<locals>.")[2]


def _container_of(item: Region | Host) -> Region | Host | None:
    if isinstance(item, Host):
        return item.base
    host, enclosing = item.host, item.enclosing
    return host if host is not None and enclosing is host.base else enclosing


def _new_node(item: Region | Host, parent: Node | None) -> Node:
    if not isinstance(item, Host):
        return Node(item.kind, item.name, parent)
    if parent is not None and parent.kind is not NodeKind.GROUP:
        return parent  # a cleanup step or a `to_thread` call is one thing with the host that runs it
    if item.loop is not None:
        return Node(NodeKind.TASK, None if item.task is None else name_of_work(item.task), parent)
    names = (thread.name for thread in threading.enumerate() if thread.ident == item.thread_id)
    return Node(NodeKind.THREAD, next(names, None), parent)
