"""A task is started, and nothing can ever cancel it or wait for it.

Cancellation reaches a task only through its handle or its group. With the handle dropped, the task runs on
after the request that started it has gone, and its errors are lost. Keeping the handle in a set with a
`discard` callback protects it from the garbage collector, but stops nothing unless some code drains the set.

The rule looks through the whole package for code that cancels or awaits the attribute or variable. It is
silent if the handle leaves the project, or if a stored task was given a token.

## Bad

```python
import asyncio


async def place_order(shop):
    asyncio.create_task(shop.send_receipt())
    await shop.charge()
```

## Good

```python
import asyncio


async def place_order(shop):
    async with asyncio.TaskGroup() as group:
        group.create_task(shop.send_receipt())
        await shop.charge()
```
"""

import libcst as cst

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.tasks.spawns import may_spawn, spawn_at
from cancel_lint.analysis.tokens.uses import carries_token
from cancel_lint.rules.advice import task_group
from cancel_lint.rules.base import Note, Rule


class DetachedTask(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        return may_spawn(frame)

    def visit_Call(self, node: cst.Call) -> None:
        spawn = spawn_at(node, self.frame)
        if spawn is None:
            return
        if spawn.is_dropped:
            self.report(
                node,
                "This task's handle is dropped, so no cancellation can reach it; start it in"
                f" {task_group(self.frame)}, or keep the handle and cancel it on the way out",
            )
        elif spawn.is_only_stored and not spawn.is_owned and not carries_token(node, self.frame):
            position = self.body.order(node)
            store = min(spawn.trail.stores, key=lambda use: abs(self.body.order(use.node) - position))
            assert store.place
            is_inline = self.body.span(store.node).line == self.body.span(node).line
            self.report(
                node,
                f"This task is kept in `{store.place.name}` ({self.cite(store.node)}), where nothing"
                " cancels or awaits it; cancel it when its owner stops, or start it in"
                f" {task_group(self.frame)}",
                None if is_inline else Note(store.node, "kept here"),
            )
