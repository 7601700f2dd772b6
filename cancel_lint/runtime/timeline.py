"""Recording cancellations, and drawing them for a terminal."""

from __future__ import annotations

import json
import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cancel_lint.runtime.clocks import REAL_TIME, Clock, loop_clocks
from cancel_lint.runtime.drawing import duration, outline
from cancel_lint.runtime.events import Event, NodeKind, observe
from cancel_lint.runtime.lanes import Lane, build_lanes
from cancel_lint.runtime.loops import running_loop
from cancel_lint.runtime.trace import trace_of


class Timeline:
    """The cancellations that `record()` saw."""

    def __init__(self, max_events: int) -> None:
        self.events: deque[Event] = deque(maxlen=max_events)
        # The events' own clock, which need not be the clock of whoever reads them.
        self._clock: Clock = REAL_TIME
        self._end: float | None = None

    def __str__(self) -> str:
        return self.render()

    def roots(self) -> list[Lane]:
        """One tree of lanes for each cancellation."""
        return build_lanes(self.events.copy(), self._clock.now() if self._end is None else self._end)

    def render(self, bar_width: int = 32) -> str:
        """Each cancellation as a tree with bars, and the lane that set its pace."""
        if bar_width < 1:
            raise ValueError("bar_width must be at least 1")
        return "\n\n".join(_render(root, bar_width) for root in self.roots()) or "nothing was cancelled"

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the Trace Event format, which Perfetto opens."""
        # Perfetto does not decode JSON's escapes for characters outside ASCII.
        Path(path).write_text(json.dumps(trace_of(self.roots()), ensure_ascii=False), encoding="utf-8")

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self._clock = loop_clocks.get(running_loop(), self._clock)

    def _stop(self) -> None:
        self._end = self._clock.now()


@contextmanager
def record(max_events: int = 100_000) -> Iterator[Timeline]:
    """Record every cancellation in the process while the block runs, keeping the latest `max_events`."""
    timeline = Timeline(max_events)
    try:
        with observe(timeline._add):
            yield timeline
    finally:
        timeline._stop()


def _render(root: Lane, bar_width: int) -> str:
    pace_setter = root.pace_setter()
    rows = [(branch + str(lane.node), lane) for branch, lane in outline([root], lambda lane: lane.children)]
    label_width = max(len(label) for label, _ in rows)
    # A lane may have been cancelled before the root was. A cleanup step may have begun long before.
    origin = min(lane.start for _, lane in rows if lane is root or lane.node.kind is not NodeKind.CLEANUP)
    span = max(lane.end for _, lane in rows) - origin
    outcome = "settled in" if root.has_settled else "is unsettled after"
    cause = "" if root.reason is None else f" was cancelled ({root.reason}) and"
    lines = [f"{root.node}{cause} {outcome} {duration(root.end - root.start)}"]
    for label, lane in rows:
        scale = bar_width / span if span else 0.0
        first = min(int(max(lane.start - origin, 0) * scale), bar_width - 1)
        length = min(max(math.ceil((lane.end - origin) * scale) - first, 1), bar_width - first)
        ink = "█" if lane is pace_setter else "┄" if lane.is_abandoned else "━"
        bar = (" " * first + ink * length).ljust(bar_width)
        remarks = ", ".join(lane.remarks + ["set the pace"] * (lane is pace_setter))
        lines.append(
            f"{label:<{label_width}}  {bar} {duration(max(lane.end - origin, 0)):>8}  {remarks}".rstrip()
        )
    where = "" if pace_setter.location is None else f", at {pace_setter.location}"
    lines.append(f"{pace_setter.node} set the pace: {duration(pace_setter.held_root_for)}{where}")
    return "\n".join(lines)
