"""Why something was cancelled."""

from __future__ import annotations

from enum import Enum, auto

from cancel_lint.runtime.clocks import REAL_TIME, Clock


class Reason(Enum):
    """The built-in reasons. `cancel()` also takes any other object."""

    UNSPECIFIED = auto()
    DEADLINE = auto()
    TASK_CANCELLED = auto()
    SIBLING_FAILED = auto()
    ENDED = auto()


class Trigger(Enum):
    """What made a cancellation. Users may pass any reason, so this decides what leaving a scope does."""

    CANCEL_CALL = auto()
    TIMEOUT = auto()
    UNWINDING = auto()
    SCOPE_END = auto()


class Cancellation:
    """One cancellation, shared by every region that it marked."""

    __slots__ = ("clock", "is_spread", "reason", "time", "trigger")

    def __init__(self, reason: object, trigger: Trigger, clock: Clock) -> None:
        self.reason = reason
        self.trigger = trigger
        self.clock = clock
        self.time = clock.now()
        # True once everything below the region where it began is marked.
        self.is_spread = False

    def age(self) -> float:
        return self.clock.now() - self.time


# Marks a region that was left uncancelled: its token reads cancelled, its scope does not.
LEFT_UNCANCELLED = Cancellation(Reason.ENDED, Trigger.SCOPE_END, REAL_TIME)
