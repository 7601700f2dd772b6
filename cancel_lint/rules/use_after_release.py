"""A resource that closes before its group ends is given to one of the group's children.

A group waits for its children when its block ends. A resource opened inside that block has closed by then,
so the child works on a closed file or a connection that is back in its pool. Cleanup must run bottom-up:
open the resource first and the group inside it, or let the child open its own.

## Bad

```python
import asyncio


async def export(shop):
    async with asyncio.TaskGroup() as group:
        async with shop.connect() as connection:
            group.create_task(shop.dump_orders(connection))
```

## Good

```python
import asyncio


async def export(shop):
    async with shop.connect() as connection:
        async with asyncio.TaskGroup() as group:
            group.create_task(shop.dump_orders(connection))
```
"""

from collections.abc import Iterator

import libcst as cst

from cancel_lint.analysis.code.library import LOCKS
from cancel_lint.analysis.code.names import external_names, is_external
from cancel_lint.analysis.code.syntax import (
    Sequence,
    alias_of,
    enclosing_items,
    last_name,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.control.scopes import is_group, scopes_entered
from cancel_lint.analysis.tasks.handles import Act, Trail
from cancel_lint.analysis.tasks.spawns import group_of
from cancel_lint.rules.base import Note, Rule

_RELEASES = ("close", "aclose", "release")
# What these give outlives their block.
_NOT_RESOURCES = ("pytest.", "unittest.", "contextlib.nullcontext", "warnings.", "opentelemetry.")


class UseAfterRelease(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        group = spelling(group_of(node, self.frame))
        items = list(enclosing_items(node, self.body)) if group else []
        opened = next(
            (item for item in items if alias_of(item) == group and is_group(item, self.frame)), None
        )
        if opened is None:
            return
        given = set(self._given_to_child(node))
        for name, closer, block in self._closed_first(node, items[: items.index(opened)], opened):
            if name in given and not self._is_settled_within(block, node, group):
                self.report(
                    node,
                    f"`{name}` is closed, by {self.cite(closer)}, before `{group}` has waited for this"
                    f" child, which uses it; open `{name}` outside the group, or in the child",
                    Note(closer, "closes before the group ends"),
                )
                return

    def _closed_first(
        self, spawn: cst.Call, inner_items: list[cst.WithItem], group: cst.WithItem
    ) -> Iterator[tuple[str, cst.CSTNode, cst.CSTNode | None]]:
        for item in inner_items:
            is_library = any(
                name.startswith(_NOT_RESOURCES) for name in external_names(item.item, self.frame)
            )
            if not (
                is_library or scopes_entered(item, self.frame) or is_external(item.item, self.frame, LOCKS)
            ):
                name = alias_of(item) or spelling(item.item)
                if not self._is_closed_by_child(spawn, name):
                    yield name, item, self.body.parent(item)
        block = self.body.parent(group)
        for above, _ in self.body.climb(spawn):
            if above is block:
                return
            if type(above) is cst.Try and above.finalbody:
                for call in self.body.evaluated(cst.Call, above.finalbody):
                    if last_name(call.func) in _RELEASES:
                        yield spelling(call.args[0].value if call.args else receiver_of(call)), call, above

    def _is_closed_by_child(self, spawn: cst.Call, name: str) -> bool:
        """A channel's clone is the child's own."""
        return any(spelling(call.func) == f"{name}.clone" for call in self.body.find(cst.Call, spawn))

    def _given_to_child(self, spawn: cst.Call) -> Iterator[str]:
        """Objects that the child holds on to, as opposed to values read from them beforehand."""
        pending = [given.value for given in spawn.args]
        if last_name(spawn.func) == "create_task" and pending and type(coroutine := pending[0]) is cst.Call:
            pending = [coroutine.func, *(given.value for given in coroutine.args)]
        if pending and type(method := pending[0]) is cst.Attribute:
            pending.append(method.value)
        for node in pending:
            yield spelling(node)
            if isinstance(node, Sequence):
                pending += [element.value for element in node.elements]
            elif type(node) is cst.Call and last_name(node.func) == "partial":
                pending += [given.value for given in node.args]
            elif type(node) is cst.Lambda:
                yield from (name.value for name in self.body.find(cst.Name, node))
            elif type(node) is cst.Name:
                for child in self.frame.scope.children:
                    if child.name == node.value and child.is_function:
                        yield from self.frame.program.frame(child).body.names.keys() - child.bindings.keys()

    def _is_settled_within(self, block: cst.CSTNode | None, spawn: cst.Call, group: str) -> bool:
        """The block waits for the child or cancels it, or runs until it is cancelled itself."""
        assert block
        uses = Trail(self.frame).follow(spawn).uses
        if any(
            use.act in (Act.JOIN, Act.WATCH, Act.CANCEL) and self.body.encloses(block, use.node)
            for use in uses
        ):
            return True
        stops = (f"{group}.cancel_scope.cancel", f"{group}.cancel")
        return any(
            spelling(call.func) in stops or last_name(call.func) in ("sleep_forever", "join")
            for call in self.body.find(cst.Call, block)
        ) or bool(self.body.find(cst.Yield, block))
