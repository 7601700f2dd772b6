"""What groups and `to_thread` share: a scope that cannot be left until its work has finished."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod

from cancel_lint.runtime import delivery
from cancel_lint.runtime.hosts import Host
from cancel_lint.runtime.loops import resolve
from cancel_lint.runtime.reasons import Reason, Trigger
from cancel_lint.runtime.scopes import Scope
from cancel_lint.runtime.unwinding import cancellation_behind


class WaitingScope(Scope, ABC):
    __slots__ = ("_wakeup",)

    _wakeup: asyncio.Future[None] | None

    @abstractmethod
    def _is_busy(self) -> bool: ...

    def _wake(self, _: object = None) -> None:
        if self._wakeup is not None and not self._is_busy():
            resolve(self._wakeup)

    async def _settle(self, host: Host) -> asyncio.CancelledError | None:
        """Wait for the work however often the task is cancelled. Returns the last foreign cancellation."""
        loop = host.loop  # a host with no region may be released while it waits
        assert loop is not None
        held_back = None
        while self._is_busy():
            landed = host.landed_requests()
            self._wakeup = loop.create_future()
            host.is_settling = True
            try:
                await self._wakeup
            except asyncio.CancelledError as error:  # noqa: CAN201
                self._region.cancel(Reason.TASK_CANCELLED, Trigger.UNWINDING)
                # A foreign request that arrives together with a delivery shows only in the count.
                if host.foreign_requests() > landed or not delivery.is_own(error):
                    held_back = error.with_traceback(None)
            finally:
                self._wakeup = None
                host.is_settling = False
        return held_back

    def _leave_settled(self, host: Host, error: BaseException | None, failure: BaseException | None) -> bool:
        """Leave with the work's `failure`, else with `error`, else as a `check()` would.

        Returns True if the scope absorbed a cancellation.
        """
        if failure is not None:
            self._region.has_raised = True
            if (args := cancellation_behind(error)) is not None:
                delivery.owe(host, host.baseline(), args)
            error = failure
        elif error is None and self._region.marks:
            error = asyncio.CancelledError()
        try:
            is_absorbed = Scope.__exit__(self, None if error is None else type(error), error, None)
            if error is None or is_absorbed:
                return is_absorbed
            raise error
        finally:
            del error, failure  # their tracebacks hold this frame
