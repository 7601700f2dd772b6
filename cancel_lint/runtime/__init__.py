"""Cancellation scopes for asyncio and threads, on the standard library alone.

When a scope is cancelled, everything started under it stops and releases what it holds, or is labelled in
the code as uncancellable.
"""

from cancel_lint.runtime.abandoning import abandon_on_cancel
from cancel_lint.runtime.cleanups import cleanup
from cancel_lint.runtime.clocks import use_loop_time
from cancel_lint.runtime.groups import Group
from cancel_lint.runtime.reasons import Reason
from cancel_lint.runtime.reports import stats
from cancel_lint.runtime.scopes import Scope, Shield
from cancel_lint.runtime.threads import to_thread
from cancel_lint.runtime.tokens import Token, current_token

__all__ = [
    "Group",
    "Reason",
    "Scope",
    "Shield",
    "Token",
    "abandon_on_cancel",
    "cleanup",
    "current_token",
    "stats",
    "to_thread",
    "use_loop_time",
]
