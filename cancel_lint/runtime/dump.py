"""The live scope tree as text."""

from __future__ import annotations

from typing import TypeAlias

from cancel_lint.runtime import abandoning
from cancel_lint.runtime.clocks import seconds_until
from cancel_lint.runtime.drawing import duration, outline
from cancel_lint.runtime.events import NodeKind, describe_reason, node_of
from cancel_lint.runtime.hosts import Host, all_hosts
from cancel_lint.runtime.regions import Region
from cancel_lint.runtime.stacks import Location, locate

Item: TypeAlias = Host | Region


def dump_tree() -> str:
    """Every open scope in the process, with its reason and deadline, and the line where each task waits.

    It changes nothing, and may be called from any thread or a signal handler.
    """
    hosts = [host for host in list(all_hosts.values()) if host.is_active()]
    inner = {host: _next_inward(host) for host in hosts}

    def children_of(item: Item) -> list[Item]:
        if isinstance(item, Host):
            return inner.get(item, {}).get(item.base, [])
        own = inner.get(item.host, {}).get(item, []) if item.host else []
        members = list(item.members or ())
        if item.kind is NodeKind.GROUP:
            return [*members, *own]
        return [*own, *(child for member in members for child in children_of(member))]

    # A task whose base has ended has nothing above it to be listed under.
    roots: list[Item] = [host for host in hosts if host.base is None or host.base.has_ended]
    lines = [branch + _describe(item) for branch, item in outline(roots, children_of)]
    lines += (f"{node}{_at(locate(work))}" for work, node in abandoning.still_running().items())
    return "\n".join(lines) or "no scope is open"


def _next_inward(host: Host) -> dict[Region | None, list[Item]]:
    """For the host's base and each region that it has entered: the region directly inside it."""
    inward: dict[Region | None, list[Item]] = {region.enclosing: [region] for region in host.own_regions()}
    if (step := host.cleanup) is not None:
        inward[host.top] = [step]
    return inward


def _describe(item: Item) -> str:
    if isinstance(item, Host):
        return f"{node_of(item)}{_at(locate(item))}"
    notes = []
    if (cancellation := item.cancellation) is not None:
        notes.append(f"cancelled {duration(cancellation.age())} ago: {describe_reason(cancellation.reason)}")
    if item.deadline is not None:
        left = seconds_until(item.deadline)
        notes.append(f"deadline in {duration(left)}" if left > 0 else "deadline passed")
    for parent in item.parents:
        if parent is not item.enclosing:
            notes.append(f"follows {node_of(parent)}" + (", which has ended" if parent.has_ended else ""))
    text = str(node_of(item)) + (f"  [{'; '.join(notes)}]" if notes else "")
    if item.kind is NodeKind.GROUP:
        return text
    return text + "".join(_at(locate(member)) for member in list(item.members or ()))


def _at(location: Location | None) -> str:
    return "" if location is None else f"  at {location}"
