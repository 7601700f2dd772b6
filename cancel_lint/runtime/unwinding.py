"""Finding out whether a `CancelledError` is on its way out of a task.

`task.cancelling()` cannot tell: code that swallows a cancellation leaves the count raised, and so does a
failed `asyncio.TaskGroup` on early 3.11 and 3.12.
"""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator
from typing import Any, TypeAlias

ErrorArgs: TypeAlias = tuple[object, ...]


def cancellation_behind(error: BaseException | None) -> ErrorArgs | None:
    """The arguments of the `CancelledError` that `error` is, or was raised in the handling of."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, asyncio.CancelledError):
            return error.args
        seen.add(id(error))
        error = error.__context__
    return None


def cancellation_being_handled(task: asyncio.Task[Any] | None) -> ErrorArgs | None:
    """The arguments of the `CancelledError` that the running task is in a `finally` or `except` for."""
    if task is None:
        return None
    handled = (sys.exception(), *_handled_by_callers(task))
    return next((args for args in map(cancellation_behind, handled) if args is not None), None)


def _handled_by_callers(task: asyncio.Task[Any]) -> Iterator[BaseException]:
    # Q: Why is `sys.exception()` not enough?
    # A: In a step that began with `throw()`, it cannot see what the calling coroutines are handling.
    #    The collector can: it lists last of all what a coroutine awaits, then the exception it handles.
    caller: object = task.get_coro()
    seen = set()
    while isinstance(caller, Awaitable | Generator | AsyncGenerator) and id(caller) not in seen:
        seen.add(id(caller))
        referents = [referent for referent in gc.get_referents(caller) if referent is not None]
        if referents and isinstance(referents[-1], BaseException):
            yield referents.pop()
        caller = referents[-1] if referents else None
