"""Tasks that are still alive when their owner has ended: finding them, and getting rid of them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from cancel_lint.runtime import abandoning

Tasks = set[asyncio.Task[Any]]

# A task that was told to stop needs some turns of the loop to do so, though no time.
_TURNS_TO_STOP = 100
_ROUNDS_OF_CANCELLING = 3
_SECONDS_PER_ROUND = 0.5


async def lingering(find: Callable[[], Tasks]) -> Tasks:
    """What `find` still returns once the tasks that can end without waiting for anything have."""
    for _ in range(_TURNS_TO_STOP):
        if not find() - {asyncio.current_task()}:
            break
        await asyncio.sleep(0)
    return find() - {asyncio.current_task()}


def tasks_in(futures: Iterable[asyncio.Future[Any]]) -> Tasks:
    """The tasks among the futures, and those that a `gather` among them waits for."""
    tasks = set()
    for future in futures:
        tasks |= {future} if isinstance(future, asyncio.Task) else tasks_in(getattr(future, "_children", ()))
    return tasks


def abandoned_tasks() -> Tasks:
    """What `abandon_on_cancel` or a `cleanup` timeout has labelled."""
    return tasks_in(abandoning.still_running())


async def stop_tasks(find: Callable[[], Tasks]) -> None:
    """Cancel them until they end, within reason, since some are here for ignoring that."""
    for _ in range(_ROUNDS_OF_CANCELLING):
        if not (tasks := find() - {asyncio.current_task()}):
            return
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_SECONDS_PER_ROUND)
