"""Running a blocking function under a scope."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Generic, TypeVar

from cancel_lint.runtime import members
from cancel_lint.runtime.events import NodeKind, name_of_work
from cancel_lint.runtime.handlers import Waker
from cancel_lint.runtime.hosts import all_hosts, require_task
from cancel_lint.runtime.scopes import record_swallowed
from cancel_lint.runtime.tokens import Token
from cancel_lint.runtime.waiting import WaitingScope

T = TypeVar("T")


async def to_thread(fn: Callable[..., T], *args: object, token: Token, executor: Executor | None = None) -> T:
    """Run `fn(*args, token=derived)` in a thread, with the caller's context variables.

    The derived token follows `token` and the enclosing scope. The call ends only after the function has.
    Once cancelled, a function that is still queued never starts, and a late result is discarded.
    """
    loop = require_task("to_thread")
    return await _ThreadCall(fn, args, token).run(loop, executor)


class _ThreadCall(WaitingScope, Generic[T]):
    """The caller's scope around one function call, with the worker thread as its only member."""

    __slots__ = ("_args", "_claim", "_error", "_fn", "_is_withdrawn", "_job", "_results")

    _kind = NodeKind.THREAD

    def __init__(self, fn: Callable[..., T], args: tuple[object, ...], token: Token) -> None:
        super().__init__(token, name=name_of_work(fn))
        self._region.members = {}
        self._wakeup = None
        self._fn = fn
        self._args = args
        # Taken once: by the worker to start the function, or by the caller to withdraw it.
        self._claim = threading.Lock()
        self._is_withdrawn = False
        # The outcome travels here, because a future cannot carry StopIteration or CancelledError as they are.
        self._results: list[T] = []
        self._error: BaseException | None = None

    async def run(self, loop: asyncio.AbstractEventLoop, executor: Executor | None) -> T:
        self.__enter__()
        host = self._region.host
        assert host is not None
        held_back = None
        try:
            if not self._region.marks:
                context = contextvars.copy_context()
                self._job = loop.run_in_executor(executor, context.run, self._work, self.token)
                self._job.add_done_callback(self._wake)
                with Waker(self._region, self._withdraw):
                    held_back = await self._settle(host)
                self._require_job_ran()
        except Exception as refusal:
            self._error = refusal
        try:
            if isinstance(self._error, asyncio.CancelledError):
                self._leave_settled(host, held_back or self._error, None)
            else:
                self._leave_settled(host, held_back, self._error)
        finally:
            self._error = held_back = None  # their tracebacks hold this frame
        return self._results.pop()

    def _work(self, token: Token) -> None:
        if not self._claim.acquire(blocking=False):
            return
        thread = threading.current_thread()
        own_host = all_hosts.get(id(thread))  # the worker may be inside scopes of its own
        host = members.join(self._region, thread, None)
        try:
            if not token.cancelled:
                self._results.append(self._fn(*self._args, token=token))
                if host.is_delivered:
                    record_swallowed(host)
        except StopIteration as stop:
            self._error = RuntimeError(f"{self._region.name} raised StopIteration")
            self._error.__cause__ = stop
        except BaseException as error:
            self._error = error
        finally:
            members.leave(self._region, host)
            if own_host is not None:
                all_hosts[own_host.key] = own_host

    def _withdraw(self, _: object) -> None:
        if self._claim.acquire(blocking=False):
            self._is_withdrawn = True
            self._job.cancel()
            self._wake()

    def _is_busy(self) -> bool:
        return not self._job.done()

    def _require_job_ran(self) -> None:
        if self._is_withdrawn:
            return
        if self._job.cancelled():
            raise RuntimeError(f"the executor was shut down before {self._region.name} could start")
        self._job.result()
