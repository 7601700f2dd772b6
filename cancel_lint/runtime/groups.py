"""Scopes with child tasks."""

from __future__ import annotations

import asyncio
from asyncio import CancelledError
from collections.abc import Coroutine
from types import CoroutineType, TracebackType
from typing import Any, NoReturn, Self, TypeVar, cast

from cancel_lint.runtime import delivery, members, misuse
from cancel_lint.runtime.events import EventKind, NodeKind, emit_in, observers
from cancel_lint.runtime.hosts import current_host, require_task
from cancel_lint.runtime.loops import running_loop
from cancel_lint.runtime.reasons import Reason, Trigger
from cancel_lint.runtime.scopes import Scope, may_leave, record_swallowed
from cancel_lint.runtime.waiting import WaitingScope

T = TypeVar("T")

# These are not failures to be gathered: they must reach the caller as themselves.
_EXITS = (KeyboardInterrupt, SystemExit)


class Group(WaitingScope):
    """A scope with children. Its block is left only when all of them have finished."""

    __slots__ = ("_failures", "_last", "_loop", "_unbegun")

    _kind = NodeKind.GROUP

    def __enter__(self) -> NoReturn:
        raise TypeError("a Group needs 'async with', to wait for its children")

    async def __aenter__(self) -> Self:
        loop = require_task("Group")
        Scope.__enter__(self)
        self._loop = loop
        self._wakeup = None
        self._failures: list[BaseException] = []
        # A child is here until its first step, and among the region's members from then until its last.
        self._unbegun: dict[asyncio.Task[Any], Coroutine[Any, Any, Any]] = {}
        self._region.members = {}
        # The child that finished last, until its done callbacks, and so all its siblings', have run.
        self._last: asyncio.Task[Any] | None = None
        return self

    def create_task(self, coro: Coroutine[Any, Any, T], name: str | None = None) -> asyncio.Task[T]:
        """Start a child, which follows this group whatever scope or shield surrounds the call."""
        if type(coro) is not CoroutineType and not asyncio.iscoroutine(coro):
            raise TypeError(f"create_task needs a coroutine, not {coro!r}")
        if self._region.host is None:
            coro.close()
            state = "not been entered" if self._region.entry is None else "ended"
            raise RuntimeError(f"{self!r} has {state}, so it cannot start a task")
        child = cast("CoroutineType[Any, Any, T]", self._run_child(coro))
        child.__qualname__ = getattr(coro, "__qualname__", type(coro).__name__)
        task = self._loop.create_task(child, name=name)
        if child.cr_frame is not None and not child.cr_suspended:  # else it began eagerly
            self._unbegun[task] = coro
            task.add_done_callback(self._forget_unbegun)
        return task

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        region = self._region
        host = region.host
        if host is None or not may_leave(host, region):
            await self._leave_wrongly()
            return False
        if isinstance(error, CancelledError):
            region.cancel(Reason.TASK_CANCELLED, Trigger.UNWINDING)
        elif isinstance(error, GeneratorExit):
            region.cancel(Reason.ENDED, Trigger.UNWINDING)
        elif error is not None:
            self._fail(error)
        elif host.is_delivered:
            record_swallowed(host)
        try:
            error = await self._settle(host) or error
            return self._leave_settled(host, error, self._take_failures())
        finally:
            del error  # its traceback may hold this frame

    async def _leave_wrongly(self) -> None:
        mistake = misuse.end_wrongly_left(self._region, self)
        outcome = None
        if self._region.members is not None and running_loop() is self._loop:
            host = current_host()
            floor = host.landed_requests()
            if held_back := await self._settle(host):
                delivery.owe(host, floor, held_back.args)
            host.is_delivered = False  # one that came while waiting is due again
            delivery.request_review_if_due(host)
            host.release_if_idle()
            outcome = self._take_failures()
        if mistake is not None:
            raise mistake from outcome
        if outcome is not None:
            raise outcome

    async def _run_child(self, coro: Coroutine[Any, Any, T]) -> T:
        # The child does its own bookkeeping, which saves the loop a callback for each.
        region, loop = self._region, self._loop
        task = asyncio.current_task(loop)
        assert task is not None
        if self._unbegun.pop(task, None) is not None:
            task.remove_done_callback(self._forget_unbegun)
        host = members.join(region, task, loop)
        try:
            if region.marks:
                coro.close()
                raise CancelledError
            result = await coro
            if host.is_delivered:
                record_swallowed(host)
            return result
        except (CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            task.add_done_callback(asyncio.Task.exception)  # the group reports it, so asyncio need not
            self._fail(error)
            raise
        finally:
            members.leave(region, host)
            if observers and region.marks:
                emit_in(EventKind.SETTLED, host, region)
            if not region.members and not self._unbegun:
                self._last = task
                task.add_done_callback(self._forget_last)
            host.task = task = None  # the task keeps its error, whose traceback holds both

    def _forget_unbegun(self, task: asyncio.Task[Any]) -> None:
        """The task was cancelled before its first step."""
        self._unbegun.pop(task).close()
        self._wake()

    def _forget_last(self, task: asyncio.Task[Any]) -> None:
        if self._last is task:
            self._last = None
            self._wake()

    def _is_busy(self) -> bool:
        return bool(self._region.members or self._unbegun or self._last)

    def _fail(self, error: BaseException) -> None:
        self._failures.append(error)
        self._region.cancel(Reason.SIBLING_FAILED, Trigger.UNWINDING)

    def _take_failures(self) -> BaseException | None:
        if not self._failures:
            return None
        # Whoever awaits a failed child fails with the same exception.
        failures = list({id(failure): failure for failure in self._failures}.values())
        self._failures.clear()
        exit_request = next((failure for failure in failures if isinstance(failure, _EXITS)), None)
        if exit_request is not None:
            return exit_request
        group = BaseExceptionGroup(f"failures in {self._region.name or 'a Group'}", failures)
        group.__suppress_context__ = True
        return group
