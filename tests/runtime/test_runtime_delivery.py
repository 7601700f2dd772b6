"""Delivery, grace and `Task.cancel()`: rules 7 to 10, beyond the conformance tests."""

import asyncio
import contextlib
import logging
import math
import threading
from asyncio import CancelledError, create_task, current_task, sleep

import anyio
import pytest
from runtime_harness import (
    LONG,
    elsewhere,
    ends_cancelled,
    fail,
    logged,
    note,
    on_loops,
    on_virtual_time,
    soon,
    start,
    ticks,
    tidy,
)

from cancel_lint.runtime import Group, Reason, Scope, Shield, cleanup, stats, to_thread


async def swallow(times=1):
    for _ in range(times):
        with contextlib.suppress(CancelledError):
            await sleep(LONG)


def now():
    return asyncio.get_running_loop().time()


@on_loops
async def test_the_next_scope_out_delivers_when_the_inner_ends_otherwise():
    before = stats()["swallowed"]
    with Scope() as outer:
        with Scope():
            outer.cancel()
            await swallow()
        await sleep(LONG)
    assert outer.interrupted and stats()["swallowed"] == before + 1


@on_loops
async def test_swallowing_is_counted_in_children_bodies_and_threads():
    def deaf(*, token):
        scope.cancel()
        with contextlib.suppress(CancelledError):
            token.check()

    before = stats()["swallowed"]
    async with Group() as group:
        group.create_task(swallow())
        await ticks()
        group.cancel()
        await swallow()
    with Scope() as scope:
        await to_thread(deaf, token=scope.token)
    with Scope() as untouched:
        untouched.cancel()
    assert stats()["swallowed"] == before + 3 and not untouched.interrupted


@on_loops
async def test_one_delivery_covers_every_scope_that_it_unwinds():
    seen = []
    with Scope() as outer:
        try:
            with Scope():
                try:
                    with Scope():
                        soon(outer.cancel)
                        await tidy(seen, "inner")
                finally:
                    await note(seen, "middle")
        finally:
            await note(seen, "outer")
    assert seen == ["inner", "middle", "outer"]


@on_loops
async def test_an_awaited_task_that_swallows_does_not_use_up_the_delivery():
    with Scope() as scope:
        child = await start(swallow())
        scope.cancel()
        await child
        await sleep(LONG)
    assert scope.interrupted


@on_loops
async def test_a_busy_producer_cannot_put_the_delivery_off():
    loop, received = asyncio.get_running_loop(), 0
    with Scope() as scope:
        scope.cancel()
        while received < 100:
            future = loop.create_future()
            soon(lambda: future.done() or future.set_result(None))
            await future
            received += 1
    assert scope.interrupted and received <= 2


@on_loops
async def test_a_scope_cancelled_at_its_very_end_leaves_nothing_behind():
    with Scope() as scope:
        await sleep(0)
        scope.cancel()
    await ticks()
    assert scope.cancelled and not scope.interrupted


@on_loops
async def test_a_stray_cancelled_error_is_neither_absorbed_nor_blamed_on_task_cancel():
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    with pytest.raises(CancelledError), Scope() as scope:
        await future
    assert not scope.cancelled and not scope.interrupted


@on_loops
async def test_own_cancel_passes_through_once_a_parent_is_cancelled_too():
    async with elsewhere() as other:
        with pytest.raises(CancelledError), Scope(other.token) as scope:
            scope.cancel("mine")
            other.cancel()
            await sleep(LONG)
    assert scope.reason == "mine" and not scope.interrupted


@on_loops
async def test_a_task_cancel_pending_at_entry_is_not_absorbed():
    async def victim():
        current_task().cancel()
        with Scope() as scope:
            scope.cancel()
            await sleep(LONG)

    assert await ends_cancelled(create_task(victim()))


@on_loops
async def test_task_cancel_keeps_its_message_through_groups_and_cleanup():
    messages = []

    async def grouped():
        async with Group() as group:
            group.create_task(tidy([]))

    async def cleaning():
        await cleanup(sleep(0.01), timeout=LONG)
        await sleep(LONG)

    async def victim(body):
        try:
            await body()
        except CancelledError as error:
            messages.append(error.args)
            raise

    for body in (grouped, cleaning):
        task = await start(victim(body))
        task.cancel("shutting down")
        assert await ends_cancelled(task)
    assert messages == [("shutting down",)] * 2


@on_loops
async def test_task_cancel_that_arrives_with_a_groups_own_delivery_is_not_lost():
    async def victim():
        with contextlib.suppress(ExceptionGroup):
            async with Group() as group:
                group.create_task(tidy([]))
                await sleep(0)
                task = current_task()
                soon(task.cancel)
                raise ValueError
        await sleep(LONG)

    assert await ends_cancelled(create_task(victim()))


@on_loops
async def test_a_displaced_cancellation_is_found_from_a_step_that_began_with_an_exception():
    async def helper():
        with contextlib.suppress(KeyError):
            await create_task(fail(KeyError()))
        with Shield(timeout=0.001):
            await sleep(LONG)

    async def victim():
        with contextlib.suppress(TimeoutError):
            try:
                await sleep(LONG)
            finally:
                await helper()
        await sleep(LONG)

    task = await start(victim())
    task.cancel()
    assert await ends_cancelled(task)


@on_loops
async def test_a_cancellation_that_was_swallowed_long_ago_is_not_raised_from_the_dead():
    async def survivor():
        await swallow()
        with contextlib.suppress(TimeoutError), Shield(timeout=0.001):
            await sleep(LONG)
        with contextlib.suppress(OSError):
            await cleanup(fail(OSError()), timeout=LONG)
        await ticks()
        return "alive"

    task = await start(survivor())
    task.cancel()
    assert await task == "alive"


@on_loops
async def test_retrying_inside_a_shield_is_not_cut_short_by_the_cancellation_outside():
    attempts = []

    async def victim():
        try:
            await sleep(LONG)
        finally:
            with Shield(timeout=LONG):
                for attempt in range(3):
                    with contextlib.suppress(TimeoutError), Scope(timeout=0.001):
                        await sleep(LONG)
                    attempts.append(attempt)

    task = await start(victim())
    task.cancel()
    assert await ends_cancelled(task) and attempts == [0, 1, 2]


@on_loops
async def test_a_threads_error_wins_and_the_cancellation_lands_again():
    began = threading.Event()

    def work(*, token):
        began.set()
        try:
            token.sleep_sync(LONG)
        finally:
            raise OSError

    async def victim(token):
        with pytest.raises(OSError):
            await to_thread(work, token=token)
        await sleep(LONG)

    with Scope() as root:
        task = await start(victim(root.token))
        began.wait()
        task.cancel()
        assert await ends_cancelled(task)
        began.clear()
        with Scope() as scope:
            soon(lambda: began.wait() and scope.cancel())
            await victim(root.token)
    assert scope.interrupted


@on_loops
async def test_asyncio_timeout_nests_either_way():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.005):
            with Scope() as scope:
                await sleep(LONG)
    assert scope.reason is Reason.TASK_CANCELLED
    with Scope() as scope:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.005):
                await sleep(LONG)
        async with asyncio.timeout(LONG):
            scope.cancel()
            await sleep(LONG)
    assert scope.interrupted


@on_loops
async def test_an_asyncio_timeout_that_expires_while_tidying_after_a_sleep_eats_nothing():
    with Scope() as scope:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                try:
                    soon(scope.cancel)
                    await scope.token.sleep(LONG)
                finally:
                    limit.reschedule(0)
                    await sleep(LONG)
        await sleep(LONG)
    assert scope.interrupted


@on_loops
async def test_anyio_scopes_nest_either_way():
    seen = []
    with anyio.move_on_after(0.005) as outer:
        async with Group() as group:
            group.create_task(tidy(seen))
    assert outer.cancelled_caught and seen and group.reason is Reason.TASK_CANCELLED
    with Scope() as scope:
        with anyio.move_on_after(0.005) as inner:
            await sleep(LONG)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(sleep, LONG)
            scope.cancel()
    assert inner.cancelled_caught and scope.interrupted


@on_loops
async def test_cancelling_ours_and_anyios_together_reaches_the_outer_one():
    for ours_first in (True, False):

        def cancel_both():
            for target in (ours, theirs) if ours_first else (theirs, ours):
                target.cancel()

        with Scope() as ours:
            with anyio.CancelScope() as theirs:
                soon(cancel_both)
                await sleep(LONG)
            await sleep(LONG)
        assert ours.interrupted
        with anyio.CancelScope() as theirs:
            with Scope() as ours:
                soon(cancel_both)
                await sleep(LONG)
            await sleep(LONG)
        assert theirs.cancelled_caught


@on_loops
async def test_anyio_absorbs_its_cancellation_that_arrived_during_cleanup():
    seen = []
    with anyio.CancelScope() as theirs, Scope() as ours:
        try:
            ours.cancel()
            await sleep(LONG)
        finally:
            soon(theirs.cancel)
            await cleanup(note(seen, "rolled back"), timeout=LONG)
    assert seen and theirs.cancelled_caught


@on_loops
async def test_a_shield_absorbs_its_own_cancel_under_a_cancelled_scope():
    with Scope() as outer:
        outer.cancel()
        with Shield(timeout=LONG) as shield:
            shield.cancel()
            await sleep(LONG)
        assert shield.interrupted
        await sleep(LONG)
    assert outer.interrupted


@on_virtual_time
async def test_grace_is_five_seconds_and_repeats(caplog):
    with Scope(name="job\x1b[2J") as scope:
        scope.cancel()
        await swallow(3)
    assert now() == 10
    assert ["job\\x1b[2J" in line for line in logged(caplog, logging.WARNING)] == [True, True]


@on_virtual_time
async def test_grace_comes_from_the_enclosing_scope_before_the_first_parent():
    async def time_to_redeliver(*parents):
        began = now()
        with Scope(*parents) as scope:
            scope.cancel()
            await swallow(2)
        return now() - began

    with Scope(grace=2) as first, Scope(grace=3) as second:
        assert await create_task(time_to_redeliver(first.token, second.token)) == 2
        assert await time_to_redeliver(first.token) == 3


@on_virtual_time
async def test_the_innermost_grace_governs_and_infinity_turns_it_off(caplog):
    with Scope(grace=1) as outer:
        with Scope(grace=math.inf):
            outer.cancel()
            await swallow()
            await sleep(LONG)
        assert not logged(caplog, logging.WARNING)
        await swallow(2)
    assert now() == LONG + 1


@on_virtual_time
async def test_grace_spares_shields_cleanup_and_parents_that_wait(caplog):
    seen = []

    async def shielded():
        try:
            await sleep(LONG)
        finally:
            with Shield(timeout=LONG):
                await note(seen, "shield", 10)
            await cleanup(note(seen, "cleanup", 10), timeout=LONG)

    async with Group(grace=1) as group:
        group.create_task(shielded())
        await ticks()
        group.cancel()
    assert seen == ["shield", "cleanup"] and not logged(caplog, logging.WARNING)


@on_virtual_time
async def test_grace_reaches_a_stubborn_child_and_outlasts_short_shields():
    async def stubborn():
        await swallow()
        while True:
            with Shield(timeout=LONG):
                await sleep(0.7)
            await sleep(2)

    async with Group(grace=4) as group:
        child = group.create_task(stubborn())
        await ticks()
        group.cancel()
    assert child.cancelled() and now() == pytest.approx(4)
