"""Callbacks that run once when a region is cancelled."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cancel_lint.runtime.hosts import find_host
from cancel_lint.runtime.log import logger
from cancel_lint.runtime.loops import post, running_loop, wake_if_idle

if TYPE_CHECKING:
    from cancel_lint.runtime.regions import Region


class Handler:
    """A callback, registered for the length of a `with` block. It runs in whichever thread cancels."""

    __slots__ = ("_callback", "_region", "_running", "loop")

    def __init__(self, region: Region, callback: Callable[[object], object]) -> None:
        self._region = region
        self._callback = callback
        # Held while the callback runs. Re-entrant, so that a callback can leave its own block.
        self._running = threading.RLock()
        # If set, the callback runs only in this loop's thread.
        self.loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> None:
        # Register, then look. A canceller marks, then looks, so one of the two sees the other.
        self._region.handlers[self] = True
        if self._region.marks:
            self.run()

    def __exit__(self, *exc_info: object) -> None:
        with self._running:
            if self._region.marks:
                self.run()
            self._region.handlers.pop(self, None)

    def run(self) -> None:
        # Whoever holds the lock is running the callback or leaving the block; neither needs help.
        if not self._running.acquire(blocking=False):
            return
        try:
            if self._region.handlers.pop(self, False):
                self._callback(self._region.marks[0].reason)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:
            logger.exception("the cancellation handler %r failed", self._callback)
        finally:
            self._running.release()


class UserHandler(Handler):
    """What `on_cancel` returns. It stays on the loop where it was registered, if there is one."""

    __slots__ = ()

    def __enter__(self) -> None:
        self.loop = running_loop()
        super().__enter__()

    def run(self) -> None:
        host = find_host()
        was_delivered = host is not None and host.is_delivered
        try:
            super().run()
        finally:
            # A `check()` in a handler raises into the log, not into the task, so it delivers nothing.
            if host is not None and not was_delivered:
                host.is_delivered = False


class Waker(Handler):
    """Ends one of the runtime's own waits. A canceller always posts it, so it interrupts no other code."""

    __slots__ = ()

    def __init__(self, region: Region, callback: Callable[[object], object]) -> None:
        super().__init__(region, callback)
        self.loop = running_loop()


def post_to_loops(regions: Iterable[Region]) -> list[Handler]:
    """Send the regions' handlers to their loops, and return those that this thread must run."""
    local = []
    for region in regions:
        for handler in list(region.handlers):
            loop = handler.loop
            if loop is not None and (isinstance(handler, Waker) or loop is not running_loop()):
                post(loop, handler.run)
            else:
                local.append(handler)
    return local


def run_all(handlers: list[Handler]) -> None:
    """Run every handler, even after one has asked the process to stop."""
    stop: BaseException | None = None
    for handler in handlers:
        try:
            handler.run()
        except (KeyboardInterrupt, SystemExit) as error:
            stop = stop or error
        if handler.loop is not None:
            wake_if_idle(handler.loop)
    if stop is not None:
        raise stop
