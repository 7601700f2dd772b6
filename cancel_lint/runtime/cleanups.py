"""Bounded cleanup steps that no cancellation can cut short."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from cancel_lint.runtime import delivery, members, metrics
from cancel_lint.runtime.abandoning import abandon, close_if_coroutine
from cancel_lint.runtime.clocks import require_seconds
from cancel_lint.runtime.events import EventKind, Node, NodeKind, emit, name_of_work, node_within, observers
from cancel_lint.runtime.handlers import Waker
from cancel_lint.runtime.hosts import CALM, Host, current_host, require_task
from cancel_lint.runtime.log import logger, printable
from cancel_lint.runtime.loops import resolve
from cancel_lint.runtime.regions import Region
from cancel_lint.runtime.stacks import format_stack, locate
from cancel_lint.runtime.tokens import Token, token_of

Step: TypeAlias = Awaitable[object] | Callable[[Token], object]


async def cleanup(step: Step, *, timeout: float) -> bool:
    """Run one cleanup step in its own task, for at most `timeout` seconds, and return whether it finished.

    `step` is an awaitable, or a function that is called with a fresh token. Its exception propagates.
    This never raises `CancelledError`: one that arrives meanwhile lands at the next suspension outside it.
    """
    try:
        require_seconds("timeout", timeout)
        if not (inspect.isawaitable(step) or callable(step)):
            raise TypeError(f"a cleanup step is an awaitable or a function that takes a token, not {step!r}")
        loop = require_task("cleanup")
    except Exception:
        close_if_coroutine(step)
        raise
    caller = current_host()
    try:
        running = _RunningStep(step, timeout, caller, loop)
        caller.cleanup = running.region
        await running.outlast(caller)
        return running.outcome()
    except Exception:
        delivery.note_displacement(caller, caller.unwinding())
        raise
    finally:
        caller.cleanup = None
        delivery.repay_if_passed_on(caller)
        delivery.request_review_if_due(caller)
        caller.release_if_idle()


class _RunningStep:
    def __init__(self, step: Step, timeout: float, caller: Host, loop: asyncio.AbstractEventLoop) -> None:
        self._step = step
        self._timeout = timeout
        self._loop = loop
        self._waiter: asyncio.Future[None] = loop.create_future()
        # Where the step was when its time ran out. None if it has not.
        self._stuck_at: str | None = None
        # The step's lifetime has no parent and no block: the step's task is its only member.
        region = self.region = Region(NodeKind.CLEANUP, name_of_work(step))
        region.members, region.entry, region.clock = {}, CALM, caller.clock
        self._node = region.node = Node(region.kind, region.name, node_within(caller, caller.top))
        if caller.top is not None:
            region.grace = caller.top.grace
        if observers:
            emit(EventKind.CLEANUP_STARTED, region, location=locate(caller))
        region.open((), timeout)
        self._task = loop.create_task(self._run())
        self._task.add_done_callback(self._end)

    async def outlast(self, caller: Host) -> None:
        """Wait for the step or its timeout, and keep each cancellation of the caller for later."""
        floor = caller.landed_requests()
        with Waker(self.region, self._time_out):
            while True:
                try:
                    return await self._waiter
                except asyncio.CancelledError as error:  # noqa: CAN201
                    delivery.keep_for_later(caller, floor, error)
                if self._task.done() or self._stuck_at is not None:
                    return None
                self._waiter = self._loop.create_future()

    def outcome(self) -> bool:
        task, name = self._task, printable(self.region.name)
        # A step that checks its token can end before the loop has heard of the timeout.
        if self._stuck_at is not None or (task.cancelled() and self.region.cancellation):
            metrics.count("cleanup_timeouts")
            logger.error(
                "the cleanup step %s did not finish within %g s, so it is cancelled and abandoned%s",
                name,
                self._timeout,
                f". It was at:\n{self._stuck_at}" if self._stuck_at else "",
            )
            self._announce(EventKind.CLEANUP_TIMED_OUT)
            abandon(task, f"the cleanup step {self.region.name} timed out", self._node)
            return False
        if not task.cancelled() and task.exception() is None:
            self._announce(EventKind.CLEANUP_FINISHED)
            return True
        metrics.count("cleanup_failures")
        self._announce(EventKind.CLEANUP_FAILED)
        if not task.cancelled():
            task.result()
        logger.error(
            "the cleanup step %s was cancelled before it finished. If it was given a cancelled token, "
            "pass cleanup() a function instead, which gets a fresh one",
            name,
        )
        return False

    async def _run(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        host = members.join(self.region, task, self._loop)
        try:
            delivery.request_review_if_due(host)
            work = self._step if inspect.isawaitable(self._step) else self._step(token_of(self.region))
            if inspect.isawaitable(work):
                await work
        finally:
            members.leave(self.region, host)

    def _time_out(self, _: object) -> None:
        if not self._task.done():
            self._stuck_at = format_stack(self._task)
            for host in list(self.region.members or ()):
                delivery.deliver_now(host)
            self._loop.call_soon(self._wake)  # a tick later, so that the step has had its cancellation

    def _end(self, _: object) -> None:
        close_if_coroutine(self._step)  # in case the task was cancelled before it began
        self.region.close()
        self._wake()

    def _wake(self) -> None:
        resolve(self._waiter)

    def _announce(self, kind: EventKind) -> None:
        if observers:
            emit(kind, self.region)
