"""A task, thread or pool job is started without the token that its parent holds.

Outside a group, the token is the only thing that tells a child to stop. A thread cannot be cancelled in any
other way: cancelling the wait for it leaves it running.

The token may reach the child as an argument, inside a closure or through `self`; linking the handle to the
token counts too. `Shield` and `abandon_on_cancel` say that the child is meant to be left alone.

## Bad

```python
import asyncio

from cancel_lint.runtime import Token


async def thumbnail(image, token: Token):
    token.check()
    await asyncio.to_thread(image.resize)
```

## Good

```python
from cancel_lint.runtime import Token, to_thread


async def thumbnail(image, token: Token):
    token.check()
    await to_thread(image.resize, token=token)
```
"""

import libcst as cst

from cancel_lint.analysis.tokens.children import child_started_by, is_told_to_stop
from cancel_lint.analysis.tokens.uses import Kind, held_at
from cancel_lint.rules.base import TokenRule


class SpawnWithoutToken(TokenRule):
    def visit_Call(self, node: cst.Call) -> None:
        child = child_started_by(node, self.frame)
        if child and (held := held_at(node, self.frame)) and not is_told_to_stop(node, self.frame):
            cure = "pass it the token"
            if held.kind is Kind.RUNTIME and child == "task":
                cure += ", or start it in a `Group`"
            elif held.kind is Kind.RUNTIME and self.frame.scope.is_async:
                cure += f", or use `to_thread(..., token={held.spelling})`"
            elif held.kind is Kind.AUTOGEN and child == "task":
                cure += f", or hand the task to `{held.spelling}.link_future()`"
            self.report(
                node,
                f"This {child} is started without `{held.spelling}`, so it runs on after a"
                f" cancellation; {cure}",
            )
