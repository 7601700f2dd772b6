"""Tests that code really stops: a sweep that cancels it at every await, and virtual time."""

from cancel_lint.testing.failures import Fault, SweepFailure
from cancel_lint.testing.sweeping import PartialSweepWarning, SweepReport, sweep
from cancel_lint.testing.virtual_time import VirtualTimeLoop, run_virtual

__all__ = [
    "Fault",
    "PartialSweepWarning",
    "SweepFailure",
    "SweepReport",
    "VirtualTimeLoop",
    "run_virtual",
    "sweep",
]
