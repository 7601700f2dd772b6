"""Lanes in the Trace Event format: a process for each cancellation, and a track for each lane."""

from __future__ import annotations

from collections.abc import Iterator

from cancel_lint.runtime.drawing import outline
from cancel_lint.runtime.lanes import Lane

TraceEvent = dict[str, object]


def trace_of(roots: list[Lane]) -> dict[str, object]:
    origin = min((lane.start for root in roots for lane in root.walk()), default=0.0)
    events: list[TraceEvent] = []
    next_id = 1
    for root in roots:
        events += _events_of(root, next_id, origin)
        next_id += 1 + len(root.walk())  # Perfetto wants ids unique across processes and threads
    return {"traceEvents": events, "displayTimeUnit": "ms"}


def _events_of(root: Lane, pid: int, origin: float) -> Iterator[TraceEvent]:
    def microseconds(time: float) -> int:
        return round((time - origin) * 1e6)

    pace_setter = root.pace_setter()
    title = f"{root.node}: {pace_setter.node} set the pace"
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}}
    for tid, (branch, lane) in enumerate(outline([root], lambda lane: lane.children), start=pid + 1):
        track = {"pid": pid, "tid": tid}
        label = branch.replace(" ", "\N{NO-BREAK SPACE}") + str(lane.node)  # a browser collapses spaces
        yield {"ph": "M", "name": "thread_name", **track, "args": {"name": label}}
        yield {"ph": "M", "name": "thread_sort_index", **track, "args": {"sort_index": tid}}
        yield {
            "ph": "X",
            "name": f"{lane.node} (set the pace)" if lane is pace_setter else str(lane.node),
            "cat": lane.node.kind,
            "ts": microseconds(lane.start),
            "dur": microseconds(lane.end) - microseconds(lane.start),
            **track,
            "args": {
                "reason": lane.reason or "",
                "at": str(lane.location or ""),
                "settled": lane.has_settled,
                "held_root_for_ms": round(lane.held_root_for * 1000, 3),
                "set_the_pace": lane is pace_setter,
            },
        }
        for event in lane.events:
            when = microseconds(event.time)
            yield {"ph": "i", "s": "t", "name": event.kind, "cat": "event", "ts": when, **track}
