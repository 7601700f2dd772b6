"""Real-time deadlines, fired from one lazy thread so that they need no loop and outrun a blocked one."""

from __future__ import annotations

import heapq
import itertools
import math
import os
import threading
import time
import weakref
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from cancel_lint.runtime.log import logger

_SMALLEST_HEAP_TO_COMPACT = 64
_LONGEST_SLEEP = 86_400.0


class Expirable(Protocol):
    def expire(self) -> None: ...

    def can_expire(self) -> bool: ...


class TimerThread:
    """The real clock. Arming and disarming take no lock, and most deadlines never reach the thread."""

    now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        # Deadlines that the thread has not seen yet. Any thread adds and removes.
        self._inbox: dict[Expirable, float] = {}
        # Only the thread touches the heap. Disarmed entries stay in it until it is compacted.
        self._heap: list[tuple[float, int, weakref.ref[Expirable]]] = []
        self._compact_at = _SMALLEST_HEAP_TO_COMPACT
        self._tie_breakers = itertools.count()
        self._forget_thread()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._restart_after_fork)

    def arm(self, target: Expirable, when: float) -> None:
        self._inbox[target] = when
        if when < self._reads_inbox_by:
            self._ring(when)

    def disarm(self, target: Expirable) -> None:
        self._inbox.pop(target, None)

    def _forget_thread(self) -> None:
        # The thread will empty the inbox no later than this, so only earlier deadlines need the bell.
        self._reads_inbox_by = math.inf
        self._bell: SimpleQueue[float] = SimpleQueue()
        self._started = threading.Lock()

    def _restart_after_fork(self) -> None:
        self._forget_thread()
        self._compact()
        if self._inbox or self._heap:
            self._ring(self.now())

    def _ring(self, when: float) -> None:
        self._reads_inbox_by = when
        self._bell.put(when)
        if self._started.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="cancel_lint deadlines", daemon=True).start()
            except RuntimeError:
                self._forget_thread()  # out of threads: let the next deadline try again
                raise

    def _run(self) -> None:
        wake_at = math.inf
        while True:
            rung_for = self._sleep_until(wake_at)
            self._reads_inbox_by = math.inf
            self._fire_due()
            # Q: Why wake for a deadline that may be disarmed already?
            # A: Else every short-lived scope would find the thread idle and ring again.
            wake_at = min(rung_for, self._heap[0][0] if self._heap else math.inf)
            self._reads_inbox_by = wake_at

    def _sleep_until(self, when: float) -> float:
        """Return the deadline that rang the bell, or infinity if none did."""
        try:
            return self._bell.get(timeout=min(max(when - self.now(), 0), _LONGEST_SLEEP))
        except Empty:
            return math.inf

    def _empty_inbox(self) -> None:
        with suppress(KeyError):
            while True:
                target, when = self._inbox.popitem()
                heapq.heappush(self._heap, (when, next(self._tie_breakers), weakref.ref(target)))
        if len(self._heap) >= self._compact_at:
            self._compact()

    def _compact(self) -> None:
        self._heap = [entry for entry in self._heap if (target := entry[2]()) and target.can_expire()]
        heapq.heapify(self._heap)
        self._compact_at = max(2 * len(self._heap), _SMALLEST_HEAP_TO_COMPACT)

    def _fire_due(self) -> None:
        # Read the clock before the inbox, so that no deadline fires ahead of an earlier one.
        now = self.now()
        self._empty_inbox()
        while self._heap and self._heap[0][0] <= now:
            if target := heapq.heappop(self._heap)[2]():
                try:
                    target.expire()
                except (KeyboardInterrupt, SystemExit):
                    logger.exception("a cancellation handler tried to stop the deadline thread")
