"""Every read of asyncio's private state, and the one thing known about anyio's."""

from __future__ import annotations

import asyncio
from typing import Any

_ANYIO_MESSAGE = "Cancelled via cancel scope "


def waiter_of(task: asyncio.Task[Any]) -> asyncio.Future[Any] | None:
    """The future that a suspended task waits for. After a bare yield, as in `sleep(0)`, there is none."""
    return getattr(task, "_fut_waiter", None)


def awaiters_of(task: asyncio.Task[Any]) -> list[asyncio.Task[Any]]:
    """The tasks that are suspended in `await task`."""
    owners = (getattr(callback, "__self__", None) for callback, _ in getattr(task, "_callbacks", None) or ())
    return [owner for owner in owners if isinstance(owner, asyncio.Task) and waiter_of(owner) is task]


def has_pending_cancel(task: asyncio.Task[Any]) -> bool:
    """Whether a `Task.cancel()` found nothing to cancel, and waits for the task's next step."""
    return getattr(task, "_must_cancel", False)


def cancel_in_flight(task: asyncio.Task[Any]) -> tuple[object, ...] | None:
    """The arguments of the `CancelledError` that will resume this suspended task, if one will."""
    waiter = waiter_of(task)
    if waiter is not None and waiter.cancelled():
        return (getattr(waiter, "_cancel_message", None),)
    if has_pending_cancel(task):
        return (getattr(task, "_cancel_message", None),)
    return None


def is_from_anyio(args: tuple[object, ...]) -> bool:
    """anyio knows its cancellations by their message. It ignores `cancelling()`, and repeats them itself."""
    return bool(args) and isinstance(args[0], str) and args[0].startswith(_ANYIO_MESSAGE)
