"""Loops, guards and small coroutines that the runtime's tests share."""

import asyncio
import contextlib
import faulthandler
import selectors
import signal
import sys
from asyncio import CancelledError, create_task, current_task, sleep
from functools import wraps

import pytest

from cancel_lint.runtime import (
    Scope,
    Shield,
    use_loop_time,
)

LONG = 60  # never reached: the guard fires first
GUARD = 4  # below the default grace, so re-delivery cannot rescue a lost cancellation


class Hung(KeyboardInterrupt):
    """asyncio lets only KeyboardInterrupt and SystemExit out of a running loop."""


def guarded(test):
    @wraps(test)
    def run(*args, **kwargs):
        def ring(*_):
            raise Hung

        old = signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, GUARD, 1)
        faulthandler.dump_traceback_later(30, exit=True, file=sys.__stderr__)
        try:
            return test(*args, **kwargs)
        except Hung:
            pytest.fail("hung")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, old)
            faulthandler.cancel_dump_traceback_later()

    return run


def on_loops(test):
    """Run an async test on the default loop, with eager tasks, and on uvloop."""

    @guarded
    def run(flavour, caplog):
        complaints = []

        async def main():
            loop = asyncio.get_running_loop()
            loop.set_exception_handler(lambda _, context: complaints.append(context))
            if flavour == "eager":
                loop.set_task_factory(asyncio.eager_task_factory)
            await (test(caplog) if test.__code__.co_argcount else test())
            await ticks()  # a stale cancellation would land here
            assert current_task().cancelling() == 0

        if flavour == "eager" and sys.version_info < (3, 12):
            pytest.skip("no eager tasks")
        try:
            (pytest.importorskip("uvloop") if flavour == "uvloop" else asyncio).run(main())
        except CancelledError as error:
            raise AssertionError("a CancelledError escaped") from error
        assert not complaints, complaints

    run.__name__ = test.__name__
    return pytest.mark.parametrize("flavour", ["asyncio", "eager", "uvloop"])(run)


async def ticks(n=6):
    for _ in range(n):
        await sleep(0)


async def until(condition):
    while not condition():
        await sleep(0.002)


async def start(coro):
    task = create_task(coro)
    await ticks()
    return task


async def ends_cancelled(task):
    await asyncio.wait([task])
    return task.cancelled()


def soon(fn, *args):
    asyncio.get_running_loop().call_soon(fn, *args)


async def fail(error):
    await sleep(0)
    raise error


async def fail_on_cancel(error):
    try:
        await sleep(LONG)
    finally:
        raise error


async def note(seen, what, delay=0.005):
    await sleep(delay)
    seen.append(what)


async def tidy(seen, what="tidied"):
    """What an ordinary asyncio library does: an unshielded await in a finally."""
    try:
        await sleep(LONG)
    finally:
        await note(seen, what)


@contextlib.asynccontextmanager
async def elsewhere():
    """A scope that another task holds open."""
    box, done = [], asyncio.Event()

    async def hold():
        with Scope() as scope:
            box.append(scope)
            with Shield(timeout=LONG):
                await done.wait()

    task = await start(hold())
    try:
        yield box[0]
    finally:
        done.set()
        await task


def logged(caplog, level):
    return [r.getMessage() for r in caplog.records if r.name == "cancel_lint.runtime" and r.levelno == level]


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """A loop that jumps to its next timer instead of sleeping."""

    def __init__(self):
        super().__init__(self.Selector())
        self._selector.now = 0.0

    def time(self):
        return self._selector.now

    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            self.now += timeout or 0
            return super().select(None if timeout is None else 0)


def on_virtual_time(test):
    """Run an async test with time that starts at 0 and costs nothing."""

    @guarded
    def run(caplog):
        with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner, use_loop_time(runner.get_loop()):
            runner.run(test(caplog) if test.__code__.co_argcount else test())

    run.__name__ = test.__name__
    return run
