"""Noticing tasks that stay in a cancelled scope."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from cancel_lint.runtime import metrics
from cancel_lint.runtime.events import EventKind, NodeKind, emit_in, node_within, observers
from cancel_lint.runtime.hosts import Host
from cancel_lint.runtime.log import logger
from cancel_lint.runtime.stacks import format_stack

if TYPE_CHECKING:
    from cancel_lint.runtime.regions import Region


class GraceTimer:
    """One repeating loop timer for all the tasks that one cancellation reached with the same grace."""

    __slots__ = ("_handle", "_loop", "_redeliver", "hosts", "seconds")

    def __init__(
        self, loop: asyncio.AbstractEventLoop, seconds: float, redeliver: Callable[[Host], None]
    ) -> None:
        self._loop = loop
        self._redeliver = redeliver
        self.seconds = seconds
        # The timer runs until this is empty. A host in a shield stays here, with another `grace_timer`.
        self.hosts: dict[Host, None] = {}
        self._handle = loop.call_later(seconds, self._fire)

    def discard(self, host: Host) -> None:
        self.hosts.pop(host, None)
        if not self.hosts:
            self._handle.cancel()

    def _fire(self) -> None:
        self._handle = self._loop.call_later(self.seconds, self._fire)
        for host in list(self.hosts):
            top = host.top
            if top is None or host.task is None or host.task.done():
                self.discard(host)
            elif host.grace_timer is not self or not top.marks or host.cleanup is not None:
                continue
            elif not host.is_settling:
                _report(host, top, EventKind.REDELIVERED, "cancelling it again")
                metrics.count("redeliveries")
                self._redeliver(host)
            elif top.kind is NodeKind.THREAD:
                for thread in list(top.members or ()):
                    _report(thread, top, EventKind.STUCK, "a thread cannot be interrupted")


def is_timed(host: Host) -> bool:
    """Whether the host has the timer that its cancelled top region calls for."""
    seconds = math.inf if host.grace_timer is None else host.grace_timer.seconds
    return host.top is not None and host.top.grace == seconds


def start_timers(
    loop: asyncio.AbstractEventLoop, hosts: list[Host], redeliver: Callable[[Host], None]
) -> None:
    timers: dict[float, GraceTimer] = {}
    for host in hosts:
        top = host.top
        if top is None or not top.marks:
            continue
        if host.grace_timer is not None:
            if is_timed(host):
                continue
            stop_timer(host)
        if top.grace != math.inf:
            timer = timers.get(top.grace)
            if timer is None:
                timer = timers[top.grace] = GraceTimer(loop, top.grace, redeliver)
            timer.hosts[host] = None
            host.grace_timer = timer


def enter_shield(host: Host, shield: Region) -> None:
    """Set the timer aside. It keeps its beat, so that short shields in a row cannot put it off for ever."""
    shield.hidden_timer, host.grace_timer = host.grace_timer, None


def leave_region(host: Host, region: Region) -> None:
    """The host has just gone back from `region` to the one around it."""
    if region.kind is NodeKind.SHIELD:
        stop_timer(host)
        host.grace_timer, region.hidden_timer = region.hidden_timer, None
    elif host.top is None or not host.top.marks:
        stop_timer(host)


def stop_timer(host: Host) -> None:
    if host.grace_timer is not None:
        host.grace_timer.discard(host)
        host.grace_timer = None


def _report(host: Host, region: Region, kind: EventKind, remedy: str) -> None:
    logger.warning(
        "%s is still running %.3g s after it was cancelled; %s. It is at:\n%s",
        node_within(host, region).path(),
        region.marks[0].age(),
        remedy,
        format_stack(host),
    )
    if observers:
        emit_in(kind, host, region)
