"""The process-wide counters, and the most recent settling times."""

from __future__ import annotations

import os
import threading
from array import array
from typing import Literal, TypeAlias, get_args

Counter: TypeAlias = Literal["cleanup_timeouts", "cleanup_failures", "redeliveries", "swallowed"]

SETTLING_WINDOW = 10_000

_counters: dict[str, int] = dict.fromkeys(get_args(Counter), 0)
# A ring, allocated whole so that memory stays flat. The next time goes at `_settled % SETTLING_WINDOW`.
_settling_times = array("d", [0.0]) * SETTLING_WINDOW
_settled = 0
# Guards all of the above. Re-entrant, because a signal handler may leave a scope.
_lock = threading.RLock()


def count(counter: Counter) -> None:
    with _lock:
        _counters[counter] += 1


def counters() -> dict[str, int]:
    return _counters.copy()


def record_settling(seconds: float) -> None:
    global _settled
    with _lock:
        _settling_times[_settled % SETTLING_WINDOW] = seconds
        _settled += 1


def settling_times() -> tuple[int, list[float]]:
    """How many were recorded, and the most recent of them in no order."""
    with _lock:
        return _settled, _settling_times[:_settled].tolist()


def reset_settling() -> None:
    """Forget the settling times recorded so far."""
    global _settled
    with _lock:
        _settled = 0


def _replace_lock() -> None:
    global _lock
    _lock = threading.RLock()  # the thread that held the old one is not in the child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)
