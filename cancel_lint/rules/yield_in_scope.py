"""A generator yields inside a cancel scope, a timeout or a task group.

While the generator is paused, its scope stays open around whatever its consumer does. The timeout, or a
child's failure, then cancels the consumer, which has no scope there to absorb it. Take the value inside the
scope and yield it outside.

Context managers and fixtures are exempt, since their caller's block is meant to run inside them.

## Bad

```python
import asyncio


async def prices(feed):
    while True:
        async with asyncio.timeout(1):
            yield await feed.next_price()
```

## Good

```python
import asyncio


async def prices(feed):
    while True:
        async with asyncio.timeout(1):
            price = await feed.next_price()
        yield price
```
"""

import re
from functools import cached_property

import libcst as cst

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import enclosing_items
from cancel_lint.analysis.control.scopes import scopes_entered
from cancel_lint.analysis.control.suspension import is_driven
from cancel_lint.rules.base import Note, Rule


class YieldInScope(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        return frame.scope.is_function and not is_driven(frame)

    def visit_Yield(self, node: cst.Yield) -> None:
        scope = next(
            (item for item in enclosing_items(node, self.body) if scopes_entered(item, self.frame)), None
        )
        if scope and not self._is_made_a_context_manager:
            self.report(
                node,
                f"This yields inside the scope opened at {self.cite(scope)}, so that scope's cancellation"
                " hits the consumer; yield after the block, or make this a context manager",
                Note(scope, "stays open while the consumer runs"),
            )

    @cached_property
    def _is_made_a_context_manager(self) -> bool:
        """As by `asynccontextmanager(connect)`, or by a framework given `Depends(connect)`."""
        name = self.frame.scope.name
        wrapped = re.compile(
            rf"(?:contextmanager|fixture|Depends|Provide|as_safe_channel)\(\s*(?:\w+\.)*{name}\s*[,)]"
        )
        return any(wrapped.search(user.scope.text) for user in self.frame.mentioning(name))
