"""Cancellation scopes for asyncio and threads, on the standard library alone.

When a scope is cancelled, everything started under it stops and releases what it holds, or is labelled in
the code as uncancellable.
"""

from cancel_lint.runtime.abandoning import abandon_on_cancel
from cancel_lint.runtime.cleanups import cleanup
from cancel_lint.runtime.clocks import use_loop_time
from cancel_lint.runtime.dump import dump_tree
from cancel_lint.runtime.events import Event, EventKind, Node, NodeKind, Observation, observe
from cancel_lint.runtime.groups import Group
from cancel_lint.runtime.lanes import Lane
from cancel_lint.runtime.metrics import reset_settling
from cancel_lint.runtime.reasons import Reason
from cancel_lint.runtime.reports import Settling, Survivor, settling, stats, survivors
from cancel_lint.runtime.scopes import Scope, Shield
from cancel_lint.runtime.stacks import Location
from cancel_lint.runtime.threads import to_thread
from cancel_lint.runtime.timeline import Timeline, record
from cancel_lint.runtime.tokens import Token, current_token

__all__ = [
    "Event",
    "EventKind",
    "Group",
    "Lane",
    "Location",
    "Node",
    "NodeKind",
    "Observation",
    "Reason",
    "Scope",
    "Settling",
    "Shield",
    "Survivor",
    "Timeline",
    "Token",
    "abandon_on_cancel",
    "cleanup",
    "current_token",
    "dump_tree",
    "observe",
    "record",
    "reset_settling",
    "settling",
    "stats",
    "survivors",
    "to_thread",
    "use_loop_time",
]
