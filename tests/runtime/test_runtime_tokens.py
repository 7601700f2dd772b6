"""Tokens, marking and handlers: rules 1 to 4 and 13, beyond the conformance tests."""

import asyncio
import contextlib
import gc
import logging
import math
import sys
import threading
import time
import tracemalloc
import weakref
from asyncio import CancelledError, sleep

import pytest
from runtime_harness import GUARD, LONG, elsewhere, guarded, logged, on_loops, soon, start, ticks

from cancel_lint.runtime import Group, Reason, Scope, Shield, current_token


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@contextlib.contextmanager
def in_thread(target, *args):
    thread = threading.Thread(target=target, args=args)
    thread.start()
    try:
        yield thread
    finally:
        thread.join()


@pytest.mark.parametrize("reason", [0, "", False, [], ValueError("no")])
def test_any_object_is_a_reason(reason):
    with Scope() as outer, Scope() as inner:
        outer.cancel(reason)
    assert inner.cancelled and inner.token.cancelled and inner.reason is reason


def test_a_cancelled_token_never_has_none_as_its_reason():
    with Scope() as scope:
        scope.cancel(None)
    assert scope.reason is Reason.UNSPECIFIED


def test_state_cannot_be_set():
    with Scope() as scope:
        for target in (scope, scope.token):
            for name in ("cancelled", "reason"):
                with pytest.raises(AttributeError):
                    setattr(target, name, True)


def test_current_token_is_the_nearest_and_stays_in_its_thread():
    outcomes = []

    def look():
        with pytest.raises(LookupError):
            current_token()
        outcomes.append("none")

    with Scope() as outer:
        with Shield(timeout=LONG) as shield:
            ambient = current_token()
        assert ambient is shield.token and current_token() is outer.token
        with in_thread(look):
            pass
    look()
    assert outcomes == ["none", "none"]


@on_loops
async def test_any_of_several_parents_cancels():
    for position in range(2):
        async with elsewhere() as first, elsewhere() as second:
            parents = [first, second]
            with pytest.raises(CancelledError), Scope(first.token, second.token) as scope:
                soon(parents[position].cancel, position)
                await sleep(LONG)
            assert scope.reason == position and not parents[1 - position].cancelled


@on_loops
async def test_a_strangers_cancellation_marks_nothing_that_it_passes_through():
    async with elsewhere() as other:
        other.cancel()
        with pytest.raises(CancelledError), Scope() as outer, Scope(other.token):
            await sleep(LONG)
    assert not outer.cancelled


@guarded
def test_racing_cancellers_agree_and_both_see_everything_marked(restless_threads):
    for _ in range(30):
        seen, complete, gate = [], [], threading.Barrier(2)

        def cancel(scope, reason):
            gate.wait()
            scope.cancel(reason)
            complete.append(chain[-1].token.cancelled)

        with contextlib.ExitStack() as stack:
            chain = [stack.enter_context(Scope()) for _ in range(200)]
            stack.enter_context(chain[-1].token.on_cancel(seen.append))
            with in_thread(cancel, chain[0], "first"), in_thread(cancel, chain[0], "second"):
                pass
        assert complete == [True, True] and len(seen) == 1
        assert {scope.reason for scope in chain} == set(seen)


@guarded
def test_a_scope_or_handler_made_during_a_cancellation_is_not_missed(restless_threads):
    for _ in range(100):
        seen = []
        with Scope() as root, contextlib.ExitStack() as stack:
            with in_thread(root.cancel):
                scopes = [stack.enter_context(Scope()) for _ in range(20)]
                for scope in scopes:
                    stack.enter_context(scope.token.on_cancel(seen.append))
            assert all(scope.cancelled for scope in scopes) and len(seen) == 20


@guarded
def test_a_handler_runs_in_the_cancelling_thread_and_leaving_waits_for_it():
    began, seen = threading.Event(), []

    def slow(_):
        began.set()
        time.sleep(0.03)
        seen.append(threading.current_thread())

    with Scope() as scope, contextlib.ExitStack() as stack:
        with scope.token.on_cancel(slow):
            canceller = stack.enter_context(in_thread(scope.cancel))
            began.wait(GUARD)
        assert seen == [canceller]


@on_loops
async def test_a_blocked_loops_handler_runs_on_leaving_its_block():
    threads = []
    with Scope() as scope:
        with scope.token.on_cancel(lambda _: threads.append(threading.current_thread())):
            with in_thread(scope.cancel):
                pass
            assert not threads
        assert threads == [threading.current_thread()]
    await ticks()
    assert len(threads) == 1


@on_loops
async def test_a_handler_runs_inside_a_cancel_made_on_its_own_loop():
    seen = []
    with Scope() as scope, scope.token.on_cancel(seen.append):
        scope.cancel("why")
        assert seen == ["why"]


def test_a_handler_whose_block_was_left_never_runs():
    seen = []
    with Scope() as scope:
        with scope.token.on_cancel(seen.append):
            pass
        scope.cancel()
    assert not seen


def test_one_function_registered_twice_runs_twice():
    seen = []
    with Scope() as scope, scope.token.on_cancel(seen.append), scope.token.on_cancel(seen.append):
        scope.cancel("why")
    assert seen == ["why", "why"]


@on_loops
async def test_a_failing_handler_is_logged_and_stops_nothing(caplog):
    seen = []
    with Scope() as scope:
        token = scope.token
        with token.on_cancel(lambda _: 1 / 0), token.on_cancel(lambda _: token.check()):
            with token.on_cancel(seen.append):
                scope.cancel("why")
                await sleep(LONG)
    assert seen == ["why"] and scope.interrupted and len(logged(caplog, logging.ERROR)) == 2


def test_an_exit_from_a_handler_waits_for_the_other_handlers():
    seen = []
    with Scope() as scope, scope.token.on_cancel(sys.exit), scope.token.on_cancel(seen.append):
        with pytest.raises(SystemExit):
            scope.cancel("why")
        assert seen == ["why"]


@on_loops
async def test_token_operations_see_a_cancellation_for_ever():
    with Scope() as scope:
        scope.cancel("why")
        for _ in range(3):
            for operation in (scope.token.check, lambda: scope.token.sleep_sync(0)):
                with pytest.raises(CancelledError):
                    operation()
            with pytest.raises(CancelledError):
                await scope.token.sleep(0)
            assert await scope.token.wait() == "why"


@on_loops
async def test_uncancelled_sleeps_take_their_time():
    with Scope() as scope:
        began = time.monotonic()
        await scope.token.sleep(0.02)
        scope.token.sleep_sync(0.02)
        assert time.monotonic() - began > 0.035
        for seconds in (0, -1):
            await scope.token.sleep(seconds)
            scope.token.sleep_sync(seconds)


@on_loops
async def test_a_token_wakes_a_task_or_thread_that_is_in_no_scope():
    woken = []

    def nap(token):
        with pytest.raises(CancelledError):
            token.sleep_sync(math.inf)
        woken.append("thread")

    async with elsewhere() as other:
        sleeper, waiter = await start(other.token.sleep(math.inf)), await start(other.token.wait())
        with in_thread(nap, other.token):
            other.cancel("why")
        await asyncio.wait([sleeper, waiter])
    assert woken and sleeper.cancelled() and waiter.result() == "why"


@on_loops
async def test_waiting_on_another_token_is_an_ordinary_await():
    async with elsewhere() as other:
        with Scope() as scope:
            soon(scope.cancel)
            await other.token.wait()
    assert scope.interrupted


@on_loops
async def test_wait_is_not_the_delivery():
    with Scope() as scope:
        with Scope() as earlier:
            earlier.cancel()  # leaves a review queued ahead of the wake-up
        soon(scope.cancel, "why")
        reason = await scope.token.wait()
        await sleep(LONG)
    assert reason == "why" and scope.interrupted


def test_a_cancelled_token_keeps_its_reason_when_the_block_is_left():
    with Scope() as scope:
        scope.cancel("why")
    assert (scope.token.reason, scope.reason) == ("why", "why")


def test_a_scope_under_an_ended_token_starts_cancelled():
    with Scope() as gone:
        pass
    with pytest.raises(CancelledError), Scope(gone.token) as late:
        late.token.check()
    assert late.reason is Reason.ENDED and not gone.cancelled


@on_loops
async def test_nothing_keeps_a_left_scope_or_a_finished_task_alive():
    references = []

    async def request(parent):
        with Scope(parent, timeout=LONG) as scope, parent.on_cancel(scope.cancel):
            async with Group() as group:
                child = group.create_task(sleep(0))
        references.extend(map(weakref.ref, (scope, scope.token, group, child, asyncio.current_task())))

    with Scope() as parent:
        gc.disable()  # they must go without the collector's help
        try:
            await asyncio.create_task(request(parent.token))
            await ticks()
            assert [reference() for reference in references] == [None] * 5
        finally:
            gc.enable()


def test_memory_stays_flat_under_a_long_lived_parent():
    async def churn(count):
        for number in range(count):
            with Scope(timeout=LONG) as scope:
                if number % 3 == 0:
                    scope.cancel()
                if number % 30 == 0:
                    await sleep(0)

    async def main():
        with Scope():
            await churn(1000)
            tracemalloc.start()
            try:
                await churn(15_000)
                return tracemalloc.get_traced_memory()[0]
            finally:
                tracemalloc.stop()

    assert asyncio.run(main()) < 100_000  # less than one pointer for each scope
