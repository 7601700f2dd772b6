"""Reaching an event loop from anywhere: its own tasks, another thread or a signal handler."""

from __future__ import annotations

import asyncio
from asyncio import _get_running_loop as running_loop
from collections.abc import Callable
from contextlib import suppress

__all__ = ["post", "resolve", "running_loop", "wake_if_idle"]


def post(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: object) -> None:
    """Run the callback on the loop soon. A closed loop has nothing left to tell."""
    if _is_in_task_of(loop):
        loop.call_soon(callback, *args)
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback, *args)


def wake_if_idle(loop: asyncio.AbstractEventLoop) -> None:
    """Make the loop notice what a signal handler has scheduled with plain `call_soon`."""
    if not _is_in_task_of(loop):
        post(loop, lambda: None)


def resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _is_in_task_of(loop: asyncio.AbstractEventLoop) -> bool:
    # Outside a task this may be a signal handler, with the loop asleep in `select` beneath it.
    return running_loop() is loop and asyncio.current_task(loop) is not None
