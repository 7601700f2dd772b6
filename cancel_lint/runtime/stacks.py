"""Finding where a task or thread is."""

from __future__ import annotations

import asyncio
import gc
import os
import sys
import sysconfig
import threading
import traceback
from functools import cache
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from cancel_lint.runtime.hosts import Host
from cancel_lint.runtime.log import printable

_collector_switch = threading.RLock()


class Location(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        inside = os.getcwd() + os.sep
        return printable(f"{self.file.removeprefix(inside)}:{self.line} in {self.function}")


def locate(subject: Host | asyncio.Future[Any]) -> Location | None:
    """The innermost line that is neither the standard library's nor the runtime's, if there is one."""
    frames = _frames_of(subject)
    for frame in reversed(frames):
        if not is_machinery(frame.f_code.co_filename):
            return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname)
    return None


def format_stack(subject: Host | asyncio.Future[Any]) -> str:
    frames = [(frame, frame.f_lineno) for frame in _frames_of(subject)]
    return "".join(traceback.StackSummary.extract(iter(frames)).format()).rstrip()


def _frames_of(subject: Host | asyncio.Future[Any]) -> list[FrameType]:
    """Outermost first."""
    task = subject.task if isinstance(subject, Host) else subject
    coroutine = task.get_coro() if isinstance(task, asyncio.Task) else None
    if isinstance(subject, Host) and (task is None or getattr(coroutine, "cr_running", False)):
        innermost = _innermost_frame(subject.thread_id)
        return [frame for frame, _ in traceback.walk_stack(innermost)][::-1] if innermost else []
    return suspended_frames(coroutine)


def _innermost_frame(thread_id: int) -> FrameType | None:
    if thread_id == threading.get_ident():
        return sys._getframe(1)
    # On 3.11 a collection can start inside `_current_frames`, under a lock, and deadlock the process.
    with _collector_switch:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return sys._current_frames().get(thread_id)
        finally:
            if was_collecting:
                gc.enable()


def suspended_frames(awaitable: object) -> list[FrameType]:
    frames = []
    while awaitable is not None:
        frame = None
        if isinstance(awaitable, CoroutineType):
            frame, awaitable = awaitable.cr_frame, awaitable.cr_await
        elif isinstance(awaitable, AsyncGeneratorType):
            frame, awaitable = awaitable.ag_frame, awaitable.ag_await
        elif isinstance(awaitable, GeneratorType):
            frame, awaitable = awaitable.gi_frame, awaitable.gi_yieldfrom
        else:
            # What `anext()` and `__await__()` return shows its generator to the collector alone.
            wrapped = (AsyncGeneratorType, CoroutineType)
            awaitable = next((it for it in gc.get_referents(awaitable) if isinstance(it, wrapped)), None)
        if frame is not None:
            frames.append(frame)
    return frames


@cache
def is_machinery(file: str) -> bool:
    if file.startswith((os.path.dirname(__file__) + os.sep, "<frozen ")):
        return True
    return file.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in file
