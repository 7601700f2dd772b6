"""What a sweep raises."""

from __future__ import annotations

from enum import StrEnum, auto


class Fault(StrEnum):
    SWALLOWED = auto()
    """A task was cancelled, and returned as if it had not been."""
    RAISED = auto()
    """The scenario raised something else in place of the cancellation."""
    SURVIVED = auto()
    """A task outlived the scenario."""
    UNSETTLED = auto()
    """The scenario was still running when the bound had passed."""


class SweepFailure(AssertionError):
    """The first run of a sweep that went wrong."""

    fault: Fault
    point: str
    """Pass it as `replay` to make that run alone."""
