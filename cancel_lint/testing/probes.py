"""Watching every task of a loop: who started it, where it suspends and what it does when cancelled."""

from __future__ import annotations

import asyncio
import ctypes
import sys
from collections.abc import Callable, Coroutine, Generator
from enum import StrEnum
from typing import Any

from cancel_lint.runtime import Event, EventKind
from cancel_lint.runtime.events import name_of_work
from cancel_lint.runtime.hosts import Host, find_host
from cancel_lint.runtime.log import printable
from cancel_lint.runtime.loops import running_loop
from cancel_lint.runtime.stacks import suspended_frames
from cancel_lint.runtime.task_internals import has_pending_cancel
from cancel_lint.testing.leftovers import Tasks, tasks_in
from cancel_lint.testing.lines import Stack, calling_stack, waiting_stack

# The news of a task's end reaches whoever waits for it, through gathers and shields, within this.
_TURNS_TO_WAKE = 4


class Moment(StrEnum):
    START = "before the start"
    SPAWN = "just after a spawn"
    SUSPENSION = "at an await"
    END = "after the end of the task that was started here"


class Probe(Coroutine[Any, Any, Any]):
    """Stands between a task and its coroutine, and so sees each step."""

    __slots__ = (
        "_host",
        "_is_doomed",
        "_tree",
        "coroutine",
        "hit_at",
        "parent",
        "spawned_at",
        "task",
        "trail",
    )

    task: asyncio.Task[Any]

    def __init__(self, coroutine: Coroutine[Any, Any, Any], tree: TaskTree, parent: Probe | None) -> None:
        self.coroutine = coroutine
        self._tree = tree
        self.parent = parent
        self.spawned_at = calling_stack()
        # Where a cancellation was last raised in it.
        self.hit_at: Stack | None = None
        # A digest of its spawns, steps and cancellations: the same in two runs if it came the same way.
        self.trail: int = 0 if parent is None else parent.extend_trail(Moment.SPAWN)
        self._is_doomed = False
        self._host: Host | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self.coroutine, name)  # asyncio, anyio and debuggers read `cr_frame` and its kin

    def __await__(self) -> Generator[Any, None, Any]:
        return self.coroutine.__await__()

    def __str__(self) -> str:
        return "the scenario" if self is self._tree.root else f"task {printable(name_of_work(self.task))}"

    def send(self, value: Any) -> Any:
        return self._step(self.coroutine.send, value)

    def throw(self, error: Any, *_: Any) -> Any:
        if self._is_doomed:
            raise asyncio.CancelledError
        if isinstance(error, asyncio.CancelledError):
            self.hit_at = waiting_stack(self.coroutine)
            self._host = find_host()
            self._note_interrupted_wait()
            self.extend_trail("cancelled")
        return self._step(self.coroutine.throw, error)

    def close(self) -> None:
        self.coroutine.close()

    def doom(self) -> None:
        """Make the next cancellation end a task that ignores them, without running any more of it."""
        self._is_doomed = True
        # The coroutine is leaked, since closing it would spin for ever in `while True: try ... except: pass`.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.coroutine))

    def extend_trail(self, step: object) -> int:
        self.trail = hash((self.trail, step))
        return self.trail

    def lineage(self) -> list[Probe]:
        """Itself, the task that started it, and so on up."""
        probes = [self]
        while (parent := probes[-1].parent) is not None:
            probes.append(parent)
        return probes

    def _step(self, resume: Callable[[Any], Any], argument: object) -> Any:
        tree = self._tree
        tree.last_moved = self
        outer, tree.running = tree.running, self  # an eager task begins inside its parent's step
        try:
            awaited = resume(argument)
        except StopIteration:
            if self.hit_at is not None and self._has_unanswered_request():
                tree.swallowers.append(self)
            raise
        finally:
            tree.running = outer
        self.extend_trail(Moment.SUSPENSION)
        tree.on_point(Moment.SUSPENSION, self)
        return awaited

    def _note_interrupted_wait(self) -> None:
        for frame in suspended_frames(self.coroutine):
            if frame.f_code is asyncio.wait.__code__:
                waited_for = tasks_in(frame.f_locals["fs"])
            elif frame.f_code is asyncio.wait_for.__code__:
                waited_for = tasks_in([frame.f_locals["fut"]])
            else:
                continue
            self._tree.given_time.update(task for task in waited_for if task.cancelling())

    def _has_unanswered_request(self) -> bool:
        """Whether a `Task.cancel()` was neither withdrawn nor put off. The runtime judges its own."""
        task, host = asyncio.current_task(), self._host
        if task is None or has_pending_cancel(task) or (host is not None and host.debt is not None):
            return False
        return task.cancelling() > (0 if host is None else host.own_requests)


class TaskTree:
    """Puts a probe in each of a loop's tasks, and calls `on_point` wherever they could be cancelled."""

    def __init__(self, loop: asyncio.AbstractEventLoop, on_point: Callable[[Moment, Probe], None]) -> None:
        self.loop = loop
        self.on_point = on_point
        self.probes: list[Probe] = []
        self.running: Probe | None = None
        self.last_moved: Probe | None = None
        # The tasks that were cancelled and returned all the same.
        self.swallowers: list[Probe] = []
        # The tasks that may end after their owner: shielded ones, and cancelled ones that it was waiting for
        # when it was cancelled itself.
        self.given_time: Tasks = set()
        # Not a task factory, so that a scenario can set its own.
        self._create_task, self._create_future = loop.create_task, loop.create_future
        vars(loop).update(create_task=self._spawn, create_future=self._notice_shield)

    @property
    def root(self) -> Probe:
        return self.probes[0]

    def forget_cancellations(self) -> None:
        self.swallowers.clear()
        for probe in self.probes:
            probe.hit_at = None

    def detach(self) -> None:
        del vars(self.loop)["create_task"], vars(self.loop)["create_future"]

    def observe(self, event: Event) -> None:
        """Learn from the runtime what a probe cannot see: a token's `check()` raises inside a step."""
        if (probe := self.running) is None or running_loop() is not self.loop:
            return
        if event.kind is EventKind.DELIVERED:
            probe.hit_at = calling_stack()
        elif event.kind is EventKind.SWALLOWED and probe.hit_at is not None:
            self.swallowers.append(probe)

    def _spawn(self, coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:
        if not asyncio.iscoroutine(coro):
            raise TypeError(f"a coroutine was expected, got {coro!r}")
        probe = Probe(coro, self, self.running)
        probe.task = self._create_task(probe, **options)
        self.probes.append(probe)
        if probe is not self.root:
            probe.task.add_done_callback(lambda _: self._note_end(probe))
            self.on_point(Moment.SPAWN, probe)
        return probe.task

    def _note_end(self, probe: Probe) -> None:
        """An end that wakes nobody leaves the tree in a new state, with no suspension to stand for it."""

        def look(turns_left: int) -> None:
            if self.last_moved is not probe:
                return
            if turns_left:
                self.loop.call_soon(look, turns_left - 1)
            else:
                self.on_point(Moment.END, probe)

        look(_TURNS_TO_WAKE)

    def _notice_shield(self) -> asyncio.Future[Any]:
        # `shield` leaves no lasting mark on what it protects, but it does ask the loop for a future.
        caller = sys._getframe(1)
        if caller.f_code is asyncio.shield.__code__:
            self.given_time |= tasks_in([caller.f_locals["inner"]])
        return self._create_future()
