"""The task or thread that scopes run in: its stack of regions, and its count of cancellations."""

from __future__ import annotations

import asyncio
import threading
import weakref
from asyncio import current_task
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from cancel_lint.runtime.clocks import REAL_TIME, Clock, loop_clocks
from cancel_lint.runtime.loops import running_loop
from cancel_lint.runtime.task_internals import has_pending_cancel
from cancel_lint.runtime.unwinding import ErrorArgs, cancellation_being_handled

if TYPE_CHECKING:
    from cancel_lint.runtime.events import Node
    from cancel_lint.runtime.grace import GraceTimer
    from cancel_lint.runtime.regions import Region

Runner: TypeAlias = "asyncio.Task[Any] | threading.Thread"


class Debt(NamedTuple):
    """A foreign cancellation that was held off or displaced, and has yet to land."""

    floor: int  # it is withdrawn once the count of foreign requests is back down to this
    args: ErrorArgs


class Entry(NamedTuple):
    """How a host stood when it entered a region."""

    was_delivered: bool
    own_requests: int
    baseline: int  # foreign requests that had already landed; any above this concern the region
    unwinding: ErrorArgs | None  # of the foreign cancellation being handled around the block


CALM = Entry(was_delivered=False, own_requests=0, baseline=0, unwinding=None)


class Host:
    """A task, or a thread outside any task. Only its own thread changes it, `is_queued` excepted.

    "Own" cancellations are the runtime's calls of `Task.cancel()`. All others are "foreign": a user's,
    `asyncio.timeout`'s, a `TaskGroup`'s or anyio's.
    """

    __slots__ = (
        "_reaper",
        "base",
        "cleanup",
        "clock",
        "debt",
        "grace_timer",
        "is_delivered",
        "is_queued",
        "is_settling",
        "key",
        "loop",
        "node",
        "own_requests",
        "task",
        "thread_id",
        "top",
    )

    def __init__(self, runner: Runner, loop: asyncio.AbstractEventLoop | None, base: Region | None) -> None:
        self.key = id(runner)
        # Both None for a thread, and while the host is idle: `all_hosts` must not keep the task alive,
        # and a loop can lead back to it, as through an exception handler.
        self.task: asyncio.Task[Any] | None = None if loop is None else runner  # type: ignore[assignment]
        self.loop = loop
        self.thread_id = threading.get_ident()
        self.clock: Clock = loop_clocks.get(loop, REAL_TIME)
        # The region that it was started under: a group, a cleanup step or a `to_thread` call.
        self.base = base
        # Its innermost region, which is marked whenever any that it can see is.
        self.top = base
        # Whether the cancellation of `top` has been raised in it. Never true while `top` is unmarked.
        self.is_delivered = False
        # The runtime's share of `task.cancelling()`.
        self.own_requests = 0
        # Settled by the next review outside `cleanup`.
        self.debt: Debt | None = None
        # Whether a review is on its way to the loop. Any thread may set it; only the review clears it.
        self.is_queued = False
        # The cleanup step that it waits for. Nothing is delivered meanwhile.
        self.cleanup: Region | None = None
        # Whether it waits for the children or thread of `top`. Nothing is delivered again meanwhile.
        self.is_settling = False
        # Runs while `top` is cancelled.
        self.grace_timer: GraceTimer | None = None
        self.node: Node | None = None
        all_hosts[self.key] = self
        if base is None:
            self._reaper = weakref.ref(runner, partial(all_hosts.pop, self.key))

    def release_if_idle(self) -> None:
        if self.top is None and self.debt is None and self.cleanup is None:
            self.task = self.loop = None
            self.clock = REAL_TIME  # a loop's own clock holds the loop

    def own_regions(self) -> list[Region]:
        """The regions that it has entered and not left, innermost first."""
        regions = []
        region = self.top
        while region is not None and region is not self.base:
            regions.append(region)
            region = region.enclosing
        return regions

    def regions(self) -> list[Region]:
        """Its own regions, then its base."""
        return self.own_regions() if self.base is None else [*self.own_regions(), self.base]

    def is_active(self) -> bool:
        loop, task = self.loop, self.task  # its own thread may release it meanwhile
        if self.top is None and self.cleanup is None:
            return False
        return loop is None or not (loop.is_closed() or task is None or task.done())

    def foreign_requests(self) -> int:
        return 0 if self.task is None else self.task.cancelling() - self.own_requests

    def landed_requests(self) -> int:
        """The foreign requests that have been raised in the task, as opposed to pending or owed."""
        landed = self.foreign_requests()
        if self.task is not None and has_pending_cancel(self.task):
            landed -= 1
        return max(0, landed if self.debt is None else min(landed, self.debt.floor))

    def baseline(self) -> int:
        top = self.top
        return 0 if top is None or top is self.base or top.entry is None else top.entry.baseline

    def has_foreign_request(self) -> bool:
        """Whether a foreign cancellation made since `top` was entered is outstanding."""
        return self.foreign_requests() > self.baseline()

    def snapshot(self) -> Entry:
        return Entry(self.is_delivered, self.own_requests, self.landed_requests(), self.unwinding())

    def unwinding(self) -> ErrorArgs | None:
        """From inside the task: the arguments of the foreign cancellation that it is unwinding from."""
        return cancellation_being_handled(self.task) if self.foreign_requests() > 0 else None

    def withdraw_own_requests(self, entry: Entry) -> None:
        """Undo the runtime's calls of `Task.cancel()` since `entry`."""
        while self.task is not None and self.own_requests > entry.own_requests:
            self.own_requests -= 1
            # Code that swallowed one may have called `uncancel()` for it already.
            if self.task.cancelling() > entry.baseline + entry.own_requests:
                self.task.uncancel()


# By the `id` of the task or thread. A host with a base is here while it runs under it; any other stays
# for its next scope, until its task or thread is collected.
all_hosts: dict[int, Host] = {}


def find_host() -> Host | None:
    loop = running_loop()
    task = None if loop is None else current_task(loop)
    return all_hosts.get(id(threading.current_thread() if task is None else task))


def current_host() -> Host:
    """The caller's host, made if need be. The caller must give it a region or release it."""
    loop = running_loop()
    if loop is not None and (task := current_task(loop)) is not None:
        host = all_hosts.get(id(task)) or Host(task, loop, None)
        if host.task is None:
            host.task, host.loop = task, loop
            if loop_clocks:
                host.clock = loop_clocks.get(loop, REAL_TIME)
        return host
    thread = threading.current_thread()
    return all_hosts.get(id(thread)) or Host(thread, None, None)


def require_task(what: str) -> asyncio.AbstractEventLoop:
    loop = running_loop()
    if loop is None or current_task(loop) is None:
        raise RuntimeError(f"{what} works only in an asyncio task")
    return loop
