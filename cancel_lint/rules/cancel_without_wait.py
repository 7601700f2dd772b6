"""A task is cancelled and never awaited.

`cancel()` only marks a task. It stops at a later turn of the loop, and its cleanup may take longer still.
Until somebody awaits it, the parent can finish, and release what the task is using, while it still runs.

This rule is off by default, since many tasks have nothing to clean up.

## Bad

```python
import asyncio


async def serve(shop):
    heartbeat = asyncio.create_task(shop.beat())
    try:
        await shop.take_orders()
    finally:
        heartbeat.cancel()
```

## Good

```python
import asyncio


async def serve(shop):
    heartbeat = asyncio.create_task(shop.beat())
    try:
        await shop.take_orders()
    finally:
        heartbeat.cancel()
        await asyncio.wait([heartbeat], timeout=5)
```
"""

from functools import cached_property

import libcst as cst

from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.syntax import last_name, receiver_of
from cancel_lint.analysis.tasks.handles import Act, Trail, Use
from cancel_lint.analysis.tasks.owners import WAITING, is_reached
from cancel_lint.analysis.tasks.places import place_of
from cancel_lint.analysis.tasks.spawns import group_of, spawns_in
from cancel_lint.rules.base import Rule, quoted


class CancelWithoutWait(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        task = receiver_of(node)
        if task and last_name(node.func) == "cancel" and self._is_never_awaited(node, task):
            self.report(
                node,
                f"{quoted(task, 'This task')} is cancelled but never awaited, so it may still be cleaning up"
                " when its parent is gone; wait for it with `asyncio.wait(..., timeout=...)`",
            )

    @cached_property
    def _trails(self) -> dict[int, Trail]:
        """Those of this function's own tasks, by each `task.cancel` on them."""
        trails = dict.fromkeys(spawn.trail for spawn in spawns_in(self.frame))
        return {id(use.node): trail for trail in trails for use in trail.uses if use.act is Act.CANCEL}

    @cached_property
    def _has_group(self) -> bool:
        return any(group_of(call, self.frame) for call in self.body.find(cst.Call))

    def _is_never_awaited(self, cancel: cst.Call, task: cst.BaseExpression) -> bool:
        if trail := self._trails.get(id(cancel.func)):
            return not self._is_awaited_later(cancel, trail.uses)
        is_task = is_external(task, self.frame, ["asyncio.Task()"])
        if not is_task or self._has_group:
            return False
        loop = self.body.enclosing(cancel, cst.For)
        source = loop.iter if loop and type(task) is cst.Name else task
        attributes = self.body.find(cst.Attribute, source)
        places = [
            place_of(each, self.frame) for each in attributes if type(self.body.parent(each)) is not cst.Call
        ]
        return bool(places) and not is_reached(places[0], WAITING)

    def _is_awaited_later(self, cancel: cst.Call, uses: list[Use]) -> bool:
        body = self.body
        if any(is_reached(use.place, WAITING) if use.place else use.act is Act.ESCAPE for use in uses):
            return True
        # Going by position: further down, or anywhere in a loop around the cancel.
        loop = body.enclosing(cancel, cst.While)
        return any(use.act in WAITING and body.order(use.node) > body.order(loop or cancel) for use in uses)
