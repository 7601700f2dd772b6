"""What the runtime has counted and measured, and what is alive that should not be."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cancel_lint.runtime import abandoning, metrics
from cancel_lint.runtime.events import Node, node_of
from cancel_lint.runtime.hosts import Host, all_hosts
from cancel_lint.runtime.regions import Region
from cancel_lint.runtime.stacks import Location, locate


@dataclass(frozen=True, slots=True)
class Settling:
    """Seconds from a cancellation to the exit of the scope where it began. `None` until there is one."""

    count: int
    """Cancellations that have settled. The times cover the most recent 10,000."""
    p50: float | None
    p90: float | None
    p99: float | None
    max: float | None
    survivors: int
    """The length of `survivors()`."""


@dataclass(frozen=True, slots=True)
class Survivor:
    """A task or thread that has outlived the scope that it was started under."""

    node: Node
    location: Location | None
    is_labelled: bool
    """True for work given up by `abandon_on_cancel` or a `cleanup` timeout, False for a straggler."""


def stats() -> dict[str, int]:
    """The process-wide counters. `abandoned` counts what is still running; the others only grow."""
    return {**metrics.counters(), "abandoned": len(abandoning.still_running())}


def settling() -> Settling:
    """How long cancellations have taken to settle, by percentile."""
    count, times = metrics.settling_times()
    times.sort()

    def percentile(rank: int) -> float | None:
        return times[math.ceil(len(times) * rank / 100) - 1] if times else None

    alive = len(abandoning.still_running()) + len(_stragglers())
    return Settling(count, percentile(50), percentile(90), percentile(99), percentile(100), alive)


def survivors() -> list[Survivor]:
    """What is still running although its root has settled.

    That is abandoned work, and any task or thread inside a scope below one that has been left. A bare
    `asyncio.create_task` that enters no scope is out of the runtime's sight.
    """
    abandoned = abandoning.still_running()
    return [
        *(Survivor(node, locate(work), is_labelled=True) for work, node in abandoned.items()),
        *(Survivor(node_of(host), locate(host), is_labelled=False) for host in _stragglers()),
    ]


def _stragglers() -> list[Host]:
    hosts = [host for host in list(all_hosts.values()) if host.is_active()]
    orphans = [
        region
        for host in hosts
        for region in host.regions()
        if region.has_ended or any(parent.has_ended for parent in region.parents)
    ]
    below = _with_descendants(orphans)
    abandoned = abandoning.still_running()
    return [host for host in hosts if host.task not in abandoned and not below.isdisjoint(host.regions())]


def _with_descendants(regions: list[Region]) -> set[Region]:
    found = set(regions)
    while regions:
        children = [child for child in list(regions.pop().children) if child not in found]
        found.update(children)
        regions += children
    return found
