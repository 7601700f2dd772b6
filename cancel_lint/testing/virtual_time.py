"""An event loop that skips ahead to its next timer instead of waiting for it."""

# Q: Why not a library?
# A: looptime registers pytest plugins in everybody's test run, async-solipsism is GPL and has no real
#    I/O, and aiotools' clock runs ahead of threads.

from __future__ import annotations

import asyncio
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any, TypeVar, TypeVarTuple

from cancel_lint.runtime import use_loop_time

T = TypeVar("T")
Args = TypeVarTuple("Args")

# A loop that is never idle would stop the clock, so after this many busy turns each one costs time.
_FREE_TURNS = 1_000
_SECONDS_PER_TURN = 0.0001
# Real seconds for which a socket or a bare thread may answer before time skips ahead.
_PATIENCE = 0.02
_OWN_THREADS = ("asyncio_", "cancel_lint ")


class _SkippingSelector(selectors.DefaultSelector):
    """Keeps the time, since this is where a loop says how long it means to wait."""

    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.jobs = 0
        self._busy_turns = 0
        self._older_threads = set(threading.enumerate())

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            self._busy_turns += 1
            if self._busy_turns > _FREE_TURNS:
                self.now += _SECONDS_PER_TURN
            return super().select(0)
        self._busy_turns = 0
        if timeout is None or self.jobs:
            started = time.monotonic()
            events = super().select(timeout)
            self.now += min(time.monotonic() - started, timeout or 0)
            return events
        events = super().select(min(timeout, _PATIENCE) if self._has_company() else 0)
        if not events:
            self.now += timeout
        return events

    def _has_company(self) -> bool:
        if len(self.get_map()) > 1:  # one is the loop's own wake-up socket
            return True
        newer = set(threading.enumerate()) - self._older_threads
        return any(not thread.name.startswith(_OWN_THREADS) for thread in newer)


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """A loop whose time starts at zero and skips every wait. It drives the runtime's deadlines too.

    While a `run_in_executor` or `to_thread` call is awaited, time passes at its real rate.
    """

    def __init__(self) -> None:
        self._clock = _SkippingSelector()
        super().__init__(self._clock)
        # The real clock's nanosecond is lost in a float after half a year, and timers then never fall due.
        self._clock_resolution = 1e-6
        self._on_close = ExitStack()
        self._on_close.enter_context(use_loop_time(self))

    def time(self) -> float:
        return self._clock.now

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        job = super().run_in_executor(executor, func, *args)
        self._clock.jobs += 1
        job.add_done_callback(self._end_job)
        return job

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        await super().shutdown_default_executor()  # a timeout would be skipped to at once

    def close(self) -> None:
        super().close()
        self._on_close.close()

    def _end_job(self, _: object) -> None:
        self._clock.jobs -= 1


def run_virtual(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on virtual time."""
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(main)
