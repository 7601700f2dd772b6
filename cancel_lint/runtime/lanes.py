"""Turning recorded events into a tree of lanes, and finding the lane that set the pace."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from cancel_lint.runtime.events import Event, EventKind, Node, NodeKind, describe_reason
from cancel_lint.runtime.reasons import Reason
from cancel_lint.runtime.stacks import Location

_STARTS = {EventKind.CLEANUP_STARTED, EventKind.ABANDONED}
_ENDS = {
    EventKind.SETTLED,
    EventKind.CLEANUP_FINISHED,
    EventKind.CLEANUP_FAILED,
    EventKind.CLEANUP_TIMED_OUT,
    EventKind.ABANDONED_FINISHED,
}
_REMARKS = {
    EventKind.HELD_OFF: "held off",
    EventKind.REDELIVERED: "cancelled again",
    EventKind.STUCK: "stuck",
    EventKind.SWALLOWED: "swallowed it",
    EventKind.CLEANUP_FAILED: "failed",
    EventKind.CLEANUP_TIMED_OUT: "timed out",
}


@dataclass(eq=False)
class Lane:
    """One scope, task, thread or cleanup step, from when a cancellation reached it until it settled."""

    node: Node
    start: float
    end: float
    """When it settled, or when the recording ended if it did not."""
    has_settled: bool = False
    events: list[Event] = field(default_factory=list, repr=False)
    children: list[Lane] = field(default_factory=list, repr=False)
    held_root_for: float = 0.0
    """Seconds for which the root was waiting on this lane itself, and on nothing below it."""

    @property
    def reason(self) -> str | None:
        reasons = (event.reason for event in self.events if event.reason is not None)
        return next(map(describe_reason, reasons), None)

    @property
    def location(self) -> Location | None:
        """Where it was last reported stuck, or else where the cancellation first found it."""
        stuck = [event for event in self.events if event.kind in (EventKind.REDELIVERED, EventKind.STUCK)]
        return next((event.location for event in (*reversed(stuck), *self.events) if event.location), None)

    @property
    def is_abandoned(self) -> bool:
        return self.events[0].kind in (EventKind.ABANDONED, EventKind.ABANDONED_FINISHED)

    @property
    def remarks(self) -> list[str]:
        remarks = dict.fromkeys(_REMARKS[event.kind] for event in self.events if event.kind in _REMARKS)
        return [*remarks] if self.has_settled else [*remarks, "still running"]

    def walk(self) -> list[Lane]:
        """This lane and all below it, each before its children."""
        lanes = [self]
        for lane in lanes:
            lanes += lane.children
        return lanes

    def pace_setter(self) -> Lane:
        """Of a root: the lane that it waited on for longest. The deepest wins a tie."""
        awaited = (lane for lane in reversed(self.walk()) if not lane.is_abandoned)
        return max(awaited, key=lambda lane: lane.held_root_for, default=self)


def build_lanes(events: Iterable[Event], end: float) -> list[Lane]:
    """The root lane of each cancellation, in the order of their first events."""
    lanes: dict[Node, Lane] = {}
    for event in events:
        lane = lanes.get(event.node)
        if lane is None:
            start = event.time if event.kind in _STARTS else event.time - (event.elapsed or 0.0)
            lane = lanes[event.node] = Lane(event.node, start, max(event.time, end))
        lane.events.append(event)
        if event.kind in _ENDS and not lane.has_settled:
            lane.end, lane.has_settled = event.time, True
    for lane in lanes.values():
        _backdate_task_cancellation(lane, lanes)
    roots: list[Lane] = []
    for lane in lanes.values():
        parent = _enclosing_lane(lane, lanes)
        (roots if parent is None else parent.children).append(lane)
    for root in roots:
        _share_out_waiting(root)
    # A cleanup step that went well, with nothing cancelled, is no cancellation.
    return [root for root in roots if root.node.kind is not NodeKind.CLEANUP or root.remarks or root.children]


def _backdate_task_cancellation(lane: Lane, lanes: dict[Node, Lane]) -> None:
    """`Task.cancel()` marks a task's scopes one by one as it unwinds them, yet it is one cancellation."""
    outer = lane.node.parent and lanes.get(lane.node.parent)
    if outer and all(each.events[0].reason is Reason.TASK_CANCELLED for each in (lane, outer)):
        outer.start = min(outer.start, lane.start)


def _enclosing_lane(lane: Lane, lanes: dict[Node, Lane]) -> Lane | None:
    node = lane.node.parent
    while node is not None:
        above = lanes.get(node)
        # One that was over before the cancellation above it began is a story of its own.
        if above is not None and lane.end >= above.start:
            return above
        node = node.parent
    return None


def _share_out_waiting(root: Lane) -> None:
    """Follow the critical path back from the root's exit, crediting each moment to the deepest lane on it."""
    stack = [(root, root.start, root.end)]
    while stack:
        lane, start, cursor = stack.pop()
        awaited = (child for child in lane.children if not child.is_abandoned)
        for child in sorted(awaited, key=lambda child: child.end, reverse=True):
            end = min(child.end, cursor)
            if end > max(child.start, start):
                lane.held_root_for += cursor - end
                cursor = max(child.start, start)
                stack.append((child, cursor, end))
        lane.held_root_for += cursor - start
