"""Where time comes from: the real clock, or a loop that keeps its own."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, TypeAlias

from cancel_lint.runtime.timer_thread import Expirable, TimerThread


class Clock(Protocol):
    def now(self) -> float: ...

    def arm(self, target: Expirable, when: float) -> None:
        """Call `target.expire()` once `now()` has reached `when`."""

    def disarm(self, target: Expirable) -> None:
        """Forget the target, whether or not it was armed."""


class LoopClock:
    """A loop's own time and timers. Only the loop's thread arms it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._timers: dict[Expirable, asyncio.TimerHandle] = {}

    def now(self) -> float:
        return self._loop.time()

    def arm(self, target: Expirable, when: float) -> None:
        self._timers[target] = self._loop.call_at(when, target.expire)

    def disarm(self, target: Expirable) -> None:
        if timer := self._timers.pop(target, None):
            timer.cancel()


Deadline: TypeAlias = tuple[float, Clock]

REAL_TIME: Clock = TimerThread()

loop_clocks: dict[asyncio.AbstractEventLoop | None, Clock] = {}


@contextmanager
def use_loop_time(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Let `loop.time()` drive the runtime in that loop's tasks: the seam for virtual time.

    Enter it before the loop runs any scope. Deadlines and cleanup timeouts then become timers of the
    loop, and `remaining()`, settling times and event times read its clock. Grace periods and
    `Token.sleep` are loop timers in any case. The real-time timer thread takes no part, so a deadline
    cannot fire while the loop is blocked.

    `sleep_sync` and scopes entered in plain threads stay on real time. The virtual deadlines above them
    still cancel them, and still count in their `remaining()`.
    """
    if loop in loop_clocks:
        yield
        return
    loop_clocks[loop] = LoopClock(loop)
    try:
        yield
    finally:
        del loop_clocks[loop]


def seconds_until(deadline: Deadline) -> float:
    when, clock = deadline
    return when - clock.now()


def earlier(first: Deadline | None, second: Deadline) -> Deadline:
    if first is None:
        return second
    if first[1] is second[1]:
        return first if first[0] <= second[0] else second
    return min(first, second, key=seconds_until)


def require_seconds(name: str, seconds: float) -> None:
    """Reject what is not a length of time."""
    try:
        is_nan = math.isnan(seconds)
    except TypeError:
        raise TypeError(f"{name} must be a number of seconds or math.inf, not {seconds!r}") from None
    if is_nan:
        raise ValueError(f"{name} must not be NaN")
