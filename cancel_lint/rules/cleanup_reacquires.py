"""Cleanup acquires from a pool, lock or semaphore that it still holds.

With a lock this is a certain deadlock. With a pool it works until many requests are cancelled together:
each holds one slot and waits for a second, and none is ever given back. Use the connection that you have, or
release it first.

## Bad

```python
async def reserve(pool):
    async with pool.acquire() as connection:
        try:
            await connection.hold_stock()
        finally:
            async with pool.acquire() as other:
                other.forget_hold()
```

## Good

```python
async def reserve(pool):
    async with pool.acquire() as connection:
        try:
            await connection.hold_stock()
        finally:
            connection.forget_hold()
```
"""

from cancel_lint.analysis.cleanup.holding import holder_of
from cancel_lint.analysis.cleanup.sites import cleanup_waits
from cancel_lint.rules.base import Note, Rule


class CleanupReacquires(Rule):
    def visit_scope(self) -> None:
        for cleanup in cleanup_waits(self.frame):
            if holding := holder_of(cleanup.wait, cleanup.clause, self.frame):
                resource, node, frame = holding
                self.report(
                    cleanup.wait,
                    f"This cleanup acquires from `{resource}` while still holding it"
                    f" ({self.cite(node, frame)}), so it can wait on itself;"
                    " use what it holds, or release that first",
                    Note(node, "still held", frame),
                )
