"""Deadlines, virtual time, misuse and imports: rules 12 and 14, beyond the conformance tests."""

import asyncio
import contextlib
import logging
import math
import subprocess
import sys
import threading
import time
from asyncio import sleep
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runtime_harness import GUARD, LONG, guarded, logged, on_loops, on_virtual_time

import cancel_lint
from cancel_lint.runtime import (
    Group,
    Reason,
    Scope,
    Shield,
    cleanup,
    current_token,
    reset_settling,
    settling,
    to_thread,
)
from cancel_lint.runtime.timer_thread import TimerThread


def run_python(script):
    root = Path(cancel_lint.__file__).parent.parent
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, cwd=root, timeout=60)


@on_virtual_time
async def test_the_earliest_visible_deadline_wins_and_starts_at_entry():
    scope = Scope(timeout=10)
    await sleep(100)
    with Scope(timeout=30) as outer:
        with pytest.raises(TimeoutError), scope, Scope(timeout=20) as inner:
            assert (outer.token.remaining(), inner.token.remaining()) == (30, 10)
            with Shield(timeout=25) as shield, Scope(outer.token) as explicit:
                assert (shield.token.remaining(), explicit.token.remaining()) == (25, 25)
            await sleep(LONG)
        assert outer.token.remaining() == 20 and scope.token.remaining() == 0
    assert scope.interrupted and inner.reason is Reason.DEADLINE and not inner.interrupted


@on_virtual_time
async def test_virtual_time_drives_cleanup_timeouts_and_settling():
    reset_settling()
    with pytest.raises(TimeoutError), Scope(timeout=3600):
        try:
            await sleep(1e6)
        finally:
            assert not await cleanup(sleep(1e6), timeout=120)
    assert asyncio.get_running_loop().time() == 3720 and settling().max == 120


@on_virtual_time
async def test_real_time_does_not_fire_a_virtual_deadline():
    with Scope(timeout=0.001) as scope:
        time.sleep(0.03)
        assert scope.token.remaining() == 0.001
    assert not scope.cancelled


@on_virtual_time
async def test_a_thread_weighs_its_real_deadline_against_a_virtual_one():
    def work(*, token):
        with Scope(timeout=1000) as loose, Scope(timeout=10) as tight:
            return loose.token.remaining(), tight.token.remaining()

    with Scope(timeout=100) as scope, ThreadPoolExecutor(1) as pool:
        call = asyncio.create_task(to_thread(work, token=scope.token, executor=pool))
        while not call.done():
            await sleep(0)  # or the idle loop would jump to the deadline
    loose, tight = call.result()
    assert loose == 100 and 0 < tight <= 10


@pytest.mark.parametrize("timeout", [0, -1, -math.inf])
def test_no_time_at_all_starts_cancelled(timeout):
    with Scope(timeout=timeout) as scope:
        assert scope.token.reason is Reason.DEADLINE and scope.token.remaining() == 0
    assert not scope.interrupted


@guarded
def test_an_earlier_deadline_wakes_the_sleeping_timer_thread():
    with Scope(timeout=1e18), Scope(timeout=LONG):
        time.sleep(0.01)
        for _ in range(3):
            with pytest.raises(TimeoutError), Scope(timeout=0.005) as scope:
                scope.token.sleep_sync(LONG)


@guarded
def test_a_handler_that_exits_does_not_stop_later_deadlines(caplog):
    began = threading.Event()

    def stop(_):
        began.set()
        if threading.current_thread() is not threading.main_thread():
            sys.exit()

    with Scope(timeout=0.05) as scope, scope.token.on_cancel(stop):
        began.wait(GUARD)
    with pytest.raises(TimeoutError), Scope(timeout=0.005) as scope:
        scope.token.sleep_sync(LONG)
    assert len(logged(caplog, logging.ERROR)) <= 1


@guarded
def test_the_timer_heap_is_compacted():
    class Target:
        is_live = True
        expire = staticmethod(threading.Event().set)

        def can_expire(self):
            return self.is_live

    clock = TimerThread()
    for _ in range(20):
        batch, bell, rung = [Target() for _ in range(100)], Target(), threading.Event()
        for target in batch:
            clock.arm(target, clock.now() + LONG)
        bell.expire = rung.set
        clock.arm(bell, clock.now())
        assert rung.wait(GUARD)
        for target in batch:
            target.is_live = False
    assert len(clock._heap) < 500


def test_a_deadline_that_is_open_across_a_fork_fires_in_the_child():
    run_python("""
import os, signal, time
from cancel_lint.runtime import Scope
try:
    with Scope(timeout=0.3) as scope:
        time.sleep(0.02)
        child = os.fork()
        signal.alarm(20)
        scope.token.sleep_sync(60)
except TimeoutError:
    if child == 0:
        os._exit(0)
assert os.wait()[1] == 0
""")


def test_importing_loads_only_the_standard_library_and_no_thread_starts_without_a_deadline():
    run_python("""
import asyncio, sys, threading
before = set(sys.modules)
from cancel_lint.runtime import Scope
loaded = {name.partition('.')[0] for name in set(sys.modules) - before}
assert loaded - sys.stdlib_module_names == {'cancel_lint'}, loaded
assert 'cancel_lint.runtime.otel' not in sys.modules
with Scope(timeout=float('inf')) as scope:
    scope.cancel()
assert threading.active_count() == 1
""")


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (TypeError, lambda: Scope(timeout="1")),
        (TypeError, lambda: Group(object())),
        (ValueError, lambda: Shield(timeout=math.nan)),
        (ValueError, lambda: Group(timeout=math.nan)),
        (ValueError, lambda: Scope(grace=math.nan)),
        (ValueError, lambda: Scope(grace=0)),
    ],
)
def test_bad_arguments(error, make):
    with pytest.raises(error):
        make()


def test_bad_arguments_to_a_token():
    with Scope() as scope:
        with pytest.raises(TypeError, match="callable"):
            scope.token.on_cancel(None)
        with pytest.raises(ValueError, match="NaN"):
            scope.token.sleep_sync(math.nan)


def test_leaving_twice_or_before_entry_is_named():
    with pytest.raises(RuntimeError, match="before it was entered"):
        Scope().__exit__(None, None, None)
    with Scope() as scope:
        pass
    with pytest.raises(RuntimeError, match="twice"):
        scope.__exit__(None, None, None)


@on_loops
async def test_scopes_left_out_of_order_end_and_the_task_carries_on():
    with Scope() as outer:
        first, second = Scope().__enter__(), Scope().__enter__()
        with pytest.raises(RuntimeError, match="order"):
            first.__exit__(None, None, None)
        assert first.token.reason is second.token.reason is Reason.ENDED and current_token() is outer.token
        await sleep(0.002)
        second.__exit__(None, None, None)
    assert not outer.cancelled


@on_loops
async def test_leaving_from_another_thread_is_named_even_while_the_owner_runs():
    errors = []

    def leave():
        try:
            scope.__exit__(None, None, None)
        except RuntimeError as error:
            errors.append(str(error))

    scope = Scope().__enter__()
    thread = threading.Thread(target=leave)
    thread.start()
    thread.join()
    assert "another task" in errors[0] and scope.token.reason is Reason.ENDED


def test_a_synchronous_context_manager_may_yield_inside_a_scope():
    @contextlib.contextmanager
    def budget():
        with Scope(timeout=0) as scope:
            yield scope.token

    with pytest.raises(TimeoutError), budget() as token:
        token.check()
