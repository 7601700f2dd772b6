"""Tasks and threads that run directly under a region that they did not enter."""

from __future__ import annotations

import asyncio

from cancel_lint.runtime import grace
from cancel_lint.runtime.hosts import Host, Runner, all_hosts
from cancel_lint.runtime.regions import Region


def join(region: Region, runner: Runner, loop: asyncio.AbstractEventLoop | None) -> Host:
    """Put the caller under the region. Look at `region.marks` afterwards: a canceller may have missed it."""
    host = Host(runner, loop, region)
    assert region.members is not None
    region.members[host] = None
    return host


def leave(region: Region, host: Host) -> None:
    assert region.members is not None
    del region.members[host]
    if host.grace_timer is not None:
        grace.stop_timer(host)
    if host.top is region:
        host.top = None  # so that a review on its way finds nothing to do
    del all_hosts[host.key]
