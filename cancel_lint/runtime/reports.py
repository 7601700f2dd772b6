"""What the runtime has counted and measured."""

from __future__ import annotations

from cancel_lint.runtime import abandoning, metrics


def stats() -> dict[str, int]:
    """The process-wide counters. `abandoned` counts what is still running; the others only grow."""
    return {**metrics.counters(), "abandoned": len(abandoning.still_running())}
