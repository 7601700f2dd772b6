"""Cleanup can wait for ever.

Code in `finally`, a cancellation handler or `__aexit__` runs after the cancellation has been delivered, so
nothing is left to interrupt it. If the peer never answers, the task never ends, and nor do its ancestors. A
shield is no deadline, nor is `timeout=None`, nor a timeout around the whole `try`.

The rule follows project calls. A callee that never suspends, sleeps for a fixed time or has its own deadline
is clean; one that the rule cannot see is not, until you list it in `bounded-calls`.
`Shield(timeout=math.inf)` labels a wait that is meant to be endless. The unsafe fix adds a deadline of
`cleanup-timeout` seconds.

## Bad

```python
async def reserve(connection):
    try:
        await connection.hold_stock()
    finally:
        await connection.rollback()
```

## Good

```python
import asyncio
import contextlib


async def reserve(connection):
    try:
        await connection.hold_stock()
    finally:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                await connection.rollback()
```
"""

import libcst as cst

from cancel_lint.analysis.cleanup.hanging import hang_search, time_limit
from cancel_lint.analysis.cleanup.sites import cleanup_waits
from cancel_lint.analysis.cleanup.waits import Wait
from cancel_lint.rules.advice import deadline, deadline_fix
from cancel_lint.rules.base import Note, Rule


class UnboundedCleanup(Rule):
    def visit_scope(self) -> None:
        for cleanup in cleanup_waits(self.frame):
            witness = hang_search(self.frame.module).find(cleanup.wait, self.frame, cleanup.clause)
            if witness is None:
                continue
            is_here = witness.node is cleanup.wait
            where = "" if is_here else f" ({self.cite(*witness)} has no deadline)"
            if is_here and self._has_endless_timeout(cleanup.wait):
                where = " (its timeout can be `None` or infinite)"
            self.report(
                cleanup.wait,
                f"This wait in {cleanup.setting} can last for ever{where}, and the cancellation with it;"
                f" bound it with {deadline(self.frame)}",
                None if is_here else Note(witness.node, "waits without a deadline", witness.frame),
                deadline_fix(cleanup.wait, self.frame),
            )

    def _has_endless_timeout(self, wait: Wait) -> bool:
        calls = self.body.find(cst.Call, wait) if type(wait) is cst.Await else []
        return bool(calls) and time_limit(calls[0], self.frame) is not None
