"""Cleanup waits without a deadline for children that it has just cancelled.

Waiting for them is right: it is how a tree settles bottom-up. But one child that ignores its cancellation, or
hangs in its own cleanup, then holds the parent for ever.

This rule is off by default, since CAN201 and CAN401 report such a child where it is written.

## Bad

```python
import asyncio


async def serve(shop):
    plugin = asyncio.create_task(shop.run_plugin())
    try:
        await shop.take_orders()
    finally:
        plugin.cancel()
        await asyncio.wait([plugin])
```

## Good

```python
import asyncio


async def serve(shop):
    plugin = asyncio.create_task(shop.run_plugin())
    try:
        await shop.take_orders()
    finally:
        plugin.cancel()
        await asyncio.wait([plugin], timeout=5)
```
"""

import libcst as cst

from cancel_lint.analysis.cleanup.drains import drained_by
from cancel_lint.analysis.cleanup.hanging import time_limit
from cancel_lint.analysis.cleanup.sites import cleanup_waits
from cancel_lint.analysis.code.syntax import enclosing_items
from cancel_lint.analysis.control.scopes import has_deadline, is_finite
from cancel_lint.rules.base import Note, Rule


class UnboundedDrain(Rule):
    def visit_scope(self) -> None:
        for wait, clause in cleanup_waits(self.frame):
            cancel = drained_by(wait, self.frame)
            if cancel is None or any(
                has_deadline(item, self.frame) for item in enclosing_items(wait, self.body, clause)
            ):
                continue
            if not any(
                is_finite(time_limit(call, self.frame), self.frame) for call in self.body.find(cst.Call, wait)
            ):
                self.report(
                    wait,
                    "This waits without a deadline for tasks cancelled at"
                    f" {self.cite(cancel.node, cancel.frame)}, so one that does not stop holds it for ever;"
                    " use `asyncio.wait(..., timeout=...)`",
                    Note(cancel.node, "cancelled here", cancel.frame),
                )
