"""The reading end of a scope."""

from __future__ import annotations

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from cancel_lint.runtime import delivery
from cancel_lint.runtime.clocks import require_seconds, seconds_until
from cancel_lint.runtime.events import describe_reason
from cancel_lint.runtime.handlers import Handler, UserHandler, Waker
from cancel_lint.runtime.hosts import find_host
from cancel_lint.runtime.loops import resolve
from cancel_lint.runtime.regions import Region


class Token:
    """What functions take in order to be cancellable. It cannot cancel; get one from a scope."""

    __slots__ = ("__weakref__", "_marks", "_region")

    def __init__(self, region: Region) -> None:
        self._region = region
        self._marks = region.marks  # one hop less for `check()`

    def __repr__(self) -> str:
        name = f" {self._region.name!r}" if self._region.name else ""
        state = f"cancelled: {describe_reason(self.reason)}" if self._marks else "live"
        return f"<Token{name} {state}>"

    @property
    def cancelled(self) -> bool:
        return bool(self._marks)

    @property
    def reason(self) -> object:
        """Why it was cancelled, or `None` until it is."""
        return self._marks[0].reason if self._marks else None

    def check(self) -> None:
        """Raise `CancelledError` if cancelled."""
        if self._marks:
            delivery.count_as_delivered()
            raise asyncio.CancelledError

    def remaining(self) -> float | None:
        """Seconds to the nearest visible deadline, never negative, or `None` if there is none."""
        deadline = self._region.deadline
        return None if deadline is None else max(0.0, seconds_until(deadline))

    def on_cancel(self, handler: Callable[[Any], object]) -> AbstractContextManager[None, None]:
        """Inside the `with` block, call `handler(reason)` once if the token is or becomes cancelled."""
        if not callable(handler):
            raise TypeError(f"a cancellation handler must be callable, not {handler!r}")
        return UserHandler(self._region, handler)

    async def wait(self) -> object:
        """Wait until cancelled, and return the reason."""
        if not self._marks:
            waiter = asyncio.get_running_loop().create_future()
            try:
                with Waker(self._region, lambda _: resolve(waiter)):
                    await waiter
            except asyncio.CancelledError as error:  # noqa: CAN201
                if not (self._marks and delivery.put_off(error)):
                    raise
        return self.reason

    async def sleep(self, seconds: float) -> None:
        """Sleep, raising `CancelledError` as soon as the token is cancelled."""
        require_seconds("seconds", seconds)
        self.check()
        if seconds <= 0:
            await asyncio.sleep(0)
        else:
            loop = asyncio.get_running_loop()
            waiter = loop.create_future()
            timer = None if seconds == math.inf else loop.call_later(seconds, resolve, waiter)
            try:
                await wait_or_cancel(waiter, self._region)
            finally:
                if timer is not None:
                    timer.cancel()
        self.check()

    def sleep_sync(self, seconds: float) -> None:
        """Block this thread, raising `CancelledError` as soon as the token is cancelled."""
        require_seconds("seconds", seconds)
        self.check()
        # A bare lock, because `Event.set` can deadlock in a signal handler.
        asleep = threading.Lock()
        asleep.acquire()
        with Handler(self._region, lambda _: asleep.release()):
            asleep.acquire(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
        self.check()


def current_token() -> Token:
    """The token of the nearest scope in this task or thread, for edges where none can be passed."""
    host = find_host()
    if host is None or host.top is None:
        raise LookupError("no scope is open in this task or thread; pass the token in as an argument")
    return token_of(host.top)


def token_of(region: Region) -> Token:
    token = region.token
    if token is None:
        token = region.token = Token(region)
    return token


def region_of(token: Token) -> Region:
    if not isinstance(token, Token):
        hint = "; pass its .token" if hasattr(type(token), "token") else ""
        raise TypeError(f"expected a Token, not {token!r}{hint}")
    return token._region


async def wait_or_cancel(waiter: asyncio.Future[None], region: Region) -> None:
    """Wait for the future, or until the region is cancelled."""
    host = find_host()

    def wake(_: object) -> None:
        # A real delivery raises the task's count, which keeps `asyncio.timeout` from absorbing it.
        if host is not None and not waiter.done() and asyncio.current_task() is None:
            delivery.deliver_now(host)
        resolve(waiter)

    with Waker(region, wake):
        await waiter
