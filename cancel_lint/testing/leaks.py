"""Noticing the tasks that a test leaves behind, whichever runner it uses."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, Self
from unittest.mock import patch

from cancel_lint.runtime.events import name_of_work
from cancel_lint.runtime.log import printable
from cancel_lint.runtime.loops import running_loop
from cancel_lint.testing.leftovers import Tasks, abandoned_tasks, lingering, stop_tasks
from cancel_lint.testing.lines import Stack, calling_stack, quote, waiting_stack


class LeakWatch:
    """While it is entered, notes the tasks that a watched test or an `asyncio.run` leaves running."""

    def __init__(self) -> None:
        self._spawned_at: dict[asyncio.Task[Any], Stack] = {}
        self._leaks: dict[asyncio.Task[Any], list[str]] = {}
        self._patches = ExitStack()

    def __enter__(self) -> Self:
        create_task, close = asyncio.BaseEventLoop.create_task, asyncio.Runner.close

        def note_spawn(loop: asyncio.BaseEventLoop, coro: Any, **options: Any) -> asyncio.Task[Any]:
            task = create_task(loop, coro, **options)
            self._spawned_at[task] = calling_stack()[-1:]
            task.add_done_callback(self._spawned_at.pop)
            return task

        def look_before_closing(runner: asyncio.Runner) -> None:
            # A runner cancels what is left, and so would hide it.
            loop = vars(runner)["_loop"]
            if loop is not None and not loop.is_closed() and asyncio.all_tasks(loop):
                loop.run_until_complete(self._note_leaks(older=set()))
            close(runner)

        self._patches.enter_context(patch.object(asyncio.BaseEventLoop, "create_task", note_spawn))
        self._patches.enter_context(patch.object(asyncio.Runner, "close", look_before_closing))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._patches.close()

    def watch(self, test: Callable[..., Any]) -> Callable[..., Any]:
        """The same test, but raising an `AssertionError` at its end if it has left tasks."""
        return self._watch_async(test) if inspect.iscoroutinefunction(test) else self._watch_sync(test)

    def raise_if_leaked(self) -> None:
        __tracebackhide__ = True
        leaks, self._leaks = self._leaks, {}
        if leaks:
            headline = f"the test left {'a task' if len(leaks) == 1 else f'{len(leaks)} tasks'} behind"
            raise AssertionError("\n".join([headline, *(line for leak in leaks.values() for line in leak)]))

    def _watch_sync(self, test: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(test)
        def watched(*args: object, **kwargs: object) -> object:
            __tracebackhide__ = True
            older = set(self._spawned_at)
            result = test(*args, **kwargs)
            for task in self._spawned_at.keys() - older - abandoned_tasks():  # on a loop driven by hand
                if not task.done() and not task.cancelling():
                    self._note(task)
            self.raise_if_leaked()
            return result

        return watched

    def _watch_async(self, test: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
        @functools.wraps(test)
        async def watched(*args: object, **kwargs: object) -> object:
            __tracebackhide__ = True
            if running_loop() is None:
                return await test(*args, **kwargs)  # trio, where no task can be left
            older = asyncio.all_tasks()
            result = await test(*args, **kwargs)
            await self._note_leaks(older)
            self.raise_if_leaked()
            return result

        return watched

    async def _note_leaks(self, older: Tasks) -> None:
        leaked = await lingering(lambda: asyncio.all_tasks() - older - abandoned_tasks())
        for task in leaked:
            self._note(task)
        await stop_tasks(lambda: leaked & asyncio.all_tasks())  # or they would run on in the next test

    def _note(self, task: asyncio.Task[Any]) -> None:
        name = f"task {printable(name_of_work(task))}"
        self._leaks[task] = [
            *(quote(f"{name} still waits at", waiting_stack(task.get_coro())) or [f"  {name} still runs"]),
            *quote(f"{name} was started at", self._spawned_at.get(task, ())),
        ]
