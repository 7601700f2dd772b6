"""What groups and `to_thread` share: a scope that cannot be left until its work has finished."""

from __future__ import annotations

import asyncio

from cancel_lint.runtime import delivery
from cancel_lint.runtime.hosts import Host, unwinding_args
from cancel_lint.runtime.loops import resolve
from cancel_lint.runtime.reasons import Reason, Trigger
from cancel_lint.runtime.scopes import Scope


class SettlingScope(Scope):
    __slots__ = ("_wakeup",)

    _wakeup: asyncio.Future[None] | None

    def _is_busy(self) -> bool:
        raise NotImplementedError

    def _wake(self, _: object = None) -> None:
        if self._wakeup is not None and not self._is_busy():
            resolve(self._wakeup)

    async def _settle(self, host: Host | None, held_back: BaseException | None) -> BaseException | None:
        """Wait for the work however often the task is cancelled, and return the error that was held back."""
        loop = asyncio.get_running_loop() if host is None or host.loop is None else host.loop
        while self._is_busy():
            self._wakeup = loop.create_future()
            if host is not None:
                host.is_settling = True
            try:
                await self._wakeup
            except asyncio.CancelledError as error:  # noqa: CAN201
                self._region.cancel(Reason.TASK_CANCELLED, Trigger.UNWINDING)
                # Prefer a foreign error, whose sender may need to recognise it.
                if held_back is None or not delivery.is_own(error):
                    held_back = error.with_traceback(None)
            finally:
                self._wakeup = None
                if host is not None:
                    host.is_settling = False
        return held_back

    def _leave_settled(self, host: Host, error: BaseException | None, failure: BaseException | None) -> bool:
        """Leave with the work's `failure`, else the held-back `error`, else as a `check()` would.

        Returns True if the scope absorbed a cancellation.
        """
        region = self._region
        if failure is not None:
            region.has_raised = True
            if error is not None and (args := unwinding_args(error)) is not None:
                delivery.owe(host, host.baseline(), args)
            Scope.__exit__(self, type(failure), failure, None)
            raise failure
        if error is None and region.marks:
            error = asyncio.CancelledError()
        is_absorbed = Scope.__exit__(self, None if error is None else type(error), error, None)
        if error is None or is_absorbed:
            return is_absorbed
        try:
            raise error
        finally:
            del error  # its traceback holds this frame
