"""Ending a scope that was left wrongly, and naming the mistake."""

from __future__ import annotations

import weakref

from cancel_lint.runtime import delivery, grace
from cancel_lint.runtime.hosts import CALM, Host, find_host
from cancel_lint.runtime.regions import Region

_LIKELY_CAUSE = "Does a generator yield inside a scope? Only a context manager's generator may."

# Regions that ended because of another's mistake. It has been reported, so leaving them says nothing.
_dropped: weakref.WeakSet[Region] = weakref.WeakSet()


def end_wrongly_left(region: Region, scope: object) -> RuntimeError | None:
    """End the region, which is not the caller's innermost, and return the error to raise."""
    host = region.host
    if region in _dropped:
        _dropped.discard(region)
        return None
    if host is None:
        mistake = "before it was entered" if region.entry is None else "twice"
        return RuntimeError(f"{scope!r} was left {mistake}")
    if find_host() is not host:
        drop(region, host)
        return RuntimeError(
            f"{scope!r} was left from another task or thread than the one that entered it. {_LIKELY_CAUSE}"
        )
    # What is still open inside it would otherwise cancel the caller, with ENDED, for as long as it lives.
    while (inner := host.top) is not region and inner is not None:
        _dropped.add(inner)
        drop(inner, host)
    drop(region, host)
    return RuntimeError(f"{scope!r} was left out of order, with a scope inside it open. {_LIKELY_CAUSE}")


def drop(region: Region, host: Host) -> None:
    """Take the region off its host's stack, wherever it is, and end it."""
    entry = region.entry or CALM
    if host.top is region:
        host.top = region.enclosing
        host.withdraw_own_requests(entry)
        host.is_delivered = entry.was_delivered
        grace.leave_region(host, region)
        delivery.request_review_if_due(host)
        host.release_if_idle()
    for inner in host.own_regions():
        if inner.enclosing is region:
            inner.enclosing = region.enclosing
    region.close()
