"""Awaiting a task that was just cancelled, under a catch, also eats the caller's own cancellation.

Both arrive as the same `CancelledError` at the same `await`. If the caller is cancelled while the task is
still cleaning up, it carries on regardless. `asyncio.wait` returns when the task has ended and raises only
for the caller's own cancellation.

This rule is off by default: the idiom is everywhere and the window is short.

## Bad

```python
import asyncio
import contextlib


async def stop(worker):
    worker.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await worker
```

## Good

```python
import asyncio


async def stop(worker):
    worker.cancel()
    await asyncio.wait([worker])
```
"""

from cancel_lint.analysis.code.values import Code
from cancel_lint.analysis.control.fates import Outcome
from cancel_lint.rules.base import Note
from cancel_lint.rules.handlers import Catcher, HandlerRule


class RacyReap(HandlerRule):
    def reaped(self, catcher: Catcher, cancel: Code, outcomes: list[Outcome]) -> None:
        self.report(
            catcher,
            "This catches the cancellation of the task cancelled at"
            f" {self.cite(cancel.node, cancel.frame)}, and with it the caller's own;"
            " use `await asyncio.wait([task])` and catch nothing",
            Note(cancel.node, "the task is cancelled here", cancel.frame),
        )
