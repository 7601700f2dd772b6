"""A function can end while a task that it started is neither cancelled nor awaited.

Every `await` and `yield` between the spawn and the wait is a way out. `await task`, `gather` and `wait_for`
pass a cancellation on to the task; `asyncio.wait` and `as_completed` do not. So cancelling the losers of a
race counts only in a `finally`, or in a handler that the cancellation reaches.

A returned handle belongs to the caller. To let a task outlive its parent on purpose, say so with
`asyncio.shield`. The unsafe fix cancels the task in a `finally`.

## Bad

```python
import asyncio


async def quote(shop):
    rates = asyncio.create_task(shop.fetch_rates())
    basket = await shop.fetch_basket()
    return basket, await rates
```

## Good

```python
import asyncio


async def quote(shop):
    rates = asyncio.create_task(shop.fetch_rates())
    try:
        basket = await shop.fetch_basket()
        return basket, await rates
    finally:
        rates.cancel()
```
"""

import ast

import libcst as cst

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import spelling, targets_of
from cancel_lint.analysis.control.paths import Way
from cancel_lint.analysis.tasks.handles import Act
from cancel_lint.analysis.tasks.leaks import Leak, find_leak
from cancel_lint.analysis.tasks.spawns import Spawn, may_spawn, spawn_at
from cancel_lint.findings import Fix
from cancel_lint.rules.advice import task_group
from cancel_lint.rules.base import Note, Rule
from cancel_lint.rules.editing import MAX_WRAPPED_LINES, statement_around, wrap

_EXITS = {
    Way.CANCEL: "is cancelled at",
    Way.CLOSE: "is closed at",
    Way.RAISE: "raises at",
    Way.NEXT: "returns at",
    None: "overwrites its handle at",
}


class LeakedTask(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        return may_spawn(frame)

    def visit_Call(self, node: cst.Call) -> None:
        spawn = spawn_at(node, self.frame)
        if spawn and not spawn.is_dropped and not spawn.is_only_stored and (leak := find_leak(spawn)):
            self.report(
                node,
                f"This task keeps running {self._when(leak)}; {self._cure(spawn)}, or start it in"
                f" {task_group(self.frame)}",
                Note(leak.node, "leaves the task running") if leak.node else None,
                self._fix(spawn),
            )

    def _when(self, leak: Leak) -> str:
        name = f"`{self.frame.scope.name}`" if self.frame.parent else "the module"
        return f"if {name} {_EXITS[leak.way]} {self.cite(leak.node)}" if leak.node else f"after {name} ends"

    def _cure(self, spawn: Spawn) -> str:
        if Act.CANCEL in spawn.trail.acts:
            return "make that way out reach its `cancel()` too"
        is_meant_to_stay = not spawn.trail.acts.isdisjoint({Act.RETURN, Act.STORE, Act.ESCAPE})
        return "cancel it if it cannot be handed over" if is_meant_to_stay else "cancel it in a `finally`"

    def _fix(self, spawn: Spawn) -> Fix | None:
        """Only where the task's whole life lies in the rest of the block that starts it."""
        holder = self.body.parent(spawn.call)
        is_many = isinstance(holder, cst.ListComp | cst.SetComp | cst.Element)
        if type(holder) is cst.Element:
            holder = self.body.parent(holder)
        targets = targets_of(self.body.parent(holder) if is_many and holder else holder)
        if len(targets) != 1 or type(targets[0]) is not cst.Name:
            return None
        name = spelling(targets[0])
        _, rest = statement_around(self.frame, spawn.call)
        if not rest or spawn.trail.acts & {Act.RETURN, Act.STORE, Act.ESCAPE}:
            return None
        if len(rest) >= MAX_WRAPPED_LINES:
            return None
        lines = range(rest[0].lineno, (rest[-1].end_lineno or 0) + 1)
        is_confined = all(self.body.span(use.node).line in lines for use in spawn.trail.uses)
        names = [node for statement in rest for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if not is_confined or any(node.id == name and not isinstance(node.ctx, ast.Load) for node in names):
            return None
        item = "task"
        while item in self.body.names or item in self.frame.scope.bindings:
            item += "_"
        cancel = [f"\tfor {item} in {name}:", f"\t\t{item}.cancel()"] if is_many else [f"\t{name}.cancel()"]
        edits = wrap(self.frame, rest, ["try:"], ["finally:", *cancel])
        return Fix(f"Cancel `{name}` in a `finally`", False, tuple(edits)) if edits else None
