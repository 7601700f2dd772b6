"""`cleanup` and `abandon_on_cancel`: rule 11, beyond the conformance tests."""

import asyncio
import contextlib
import logging
import math
from asyncio import CancelledError, create_task, current_task, sleep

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
    until,
)

from cancel_lint.runtime import Reason, Scope, abandon_on_cancel, cleanup, current_token, stats


@on_loops
async def test_consecutive_steps_survive_every_cancellation_which_lands_afterwards():
    seen = []

    async def step(number):
        scope.cancel()
        task.cancel()
        await note(seen, number)

    async def victim():
        with scope:
            await ticks()
            for number in range(3):
                assert await cleanup(step(number), timeout=LONG)
            seen.append("no suspension yet")
            await sleep(0)
            seen.append("too far")

    scope = Scope()
    task = create_task(victim())
    assert await ends_cancelled(task) and task.cancelling() == 3
    assert seen == [0, 1, 2, "no suspension yet"]


@on_loops
async def test_a_scopes_cancellation_during_cleanup_lands_afterwards():
    with Scope() as scope:
        soon(scope.cancel)
        finished = await cleanup(ticks(), timeout=LONG)
        await sleep(LONG)
    assert finished and scope.interrupted


@on_loops
async def test_a_step_has_its_own_task_and_a_token_that_ends_with_it():
    seen = []

    async def step(token):
        seen.extend((current_task(), token, current_token() is token, token.remaining()))

    with Scope(timeout=1):
        assert await cleanup(step, timeout=math.inf)
    task, token, is_ambient, remaining = seen
    assert task is not current_task() and token.reason is Reason.ENDED and is_ambient and remaining is None


@on_loops
async def test_a_step_may_be_a_future_a_task_or_a_plain_function():
    future, seen = asyncio.get_running_loop().create_future(), []
    soon(future.set_result, None)
    for step in (future, create_task(sleep(0)), seen.append):
        assert await cleanup(step, timeout=LONG) is True
    assert len(seen) == 1


@on_loops
async def test_whatever_a_step_does_about_its_timeout_it_has_timed_out(caplog):
    async def gives_way():
        await sleep(LONG)

    async def swallows():
        with contextlib.suppress(CancelledError):
            await sleep(LONG)

    async def polls(token):
        while True:
            token.check()

    async def fails():
        try:
            await sleep(LONG)
        finally:
            raise OSError

    before = stats()
    for step in (gives_way(), swallows(), polls, fails()):
        assert await cleanup(step, timeout=0.01) is False
    assert await cleanup(gives_way(), timeout=0) is False
    await ticks()
    assert stats() == {**before, "cleanup_timeouts": before["cleanup_timeouts"] + 5}
    assert sum("abandoned work failed" in line for line in logged(caplog, logging.ERROR)) == 1


@on_virtual_time
async def test_a_timeout_logs_where_the_step_was(caplog):
    assert not await cleanup(note([], "never", LONG), timeout=1)
    assert "await sleep(delay)" in logged(caplog, logging.ERROR)[0]


@on_loops
async def test_a_step_that_ends_cancelled_is_logged_and_counted(caplog):
    before = stats()["cleanup_failures"]
    assert await cleanup(fail(CancelledError()), timeout=LONG) is False
    assert stats()["cleanup_failures"] == before + 1 and len(logged(caplog, logging.ERROR)) == 1


@on_loops
async def test_bad_arguments_are_named_and_the_coroutine_is_closed():
    with Scope() as scope:
        for error, call in [
            (TypeError, lambda work: cleanup(work, timeout=None)),
            (ValueError, lambda work: cleanup(work, timeout=math.nan)),
            (TypeError, lambda work: abandon_on_cancel(work, None, why="no token")),
            (TypeError, lambda work: abandon_on_cancel(work, scope.token, why=None)),
        ]:
            work = sleep(0)
            with pytest.raises(error):
                await call(work)
            assert work.cr_frame is None
    with pytest.raises(TypeError, match="step"):
        await cleanup(None, timeout=1)


@on_loops
async def test_uncancelled_work_gives_its_result_or_its_error():
    with Scope() as scope:
        assert await abandon_on_cancel(sleep(0, "done"), scope.token, why="legacy") == "done"
        with pytest.raises(OSError):
            await abandon_on_cancel(fail(OSError()), scope.token, why="legacy")


@on_loops
async def test_the_wait_stops_and_the_work_runs_on_counted(caplog):
    before, release = stats()["abandoned"], asyncio.Event()

    async def work():
        await release.wait()
        raise OSError

    async with elsewhere() as other, elsewhere() as idle:
        by_token = await start(abandon_on_cancel(work(), other.token, why="the token"))
        by_task = await start(abandon_on_cancel(work(), idle.token, why="the task"))
        other.cancel()
        by_task.cancel()
        with Scope() as scope:
            soon(scope.cancel)
            await abandon_on_cancel(work(), idle.token, why="the scope")
        assert await ends_cancelled(by_token) and await ends_cancelled(by_task) and scope.interrupted
    assert stats()["abandoned"] == before + 3
    release.set()
    await until(lambda: len(logged(caplog, logging.ERROR)) == 3)
    assert stats()["abandoned"] == before
    assert all(why in caplog.text for why in ("the token", "the task", "the scope"))


@on_loops
async def test_a_cancelled_token_starts_nothing_and_abandons_what_is_running():
    before, seen = stats()["abandoned"], []
    running = create_task(sleep(LONG))
    for work in (note(seen, "started", 0), running):
        with Scope() as scope:
            scope.cancel()
            await abandon_on_cancel(work, scope.token, why="legacy")
        assert scope.interrupted
    await ticks()
    assert not seen and stats()["abandoned"] == before + 1
    running.cancel()


@on_loops
async def test_a_result_that_is_ready_with_the_cancellation_is_returned_first():
    future = asyncio.get_running_loop().create_future()
    with Scope() as scope:
        soon(lambda: (scope.cancel(), future.set_result("connection")))
        got = await abandon_on_cancel(future, scope.token, why="legacy")
        await sleep(LONG)
    assert got == "connection" and scope.interrupted


def test_work_on_a_closed_loop_is_no_longer_running():
    async def main():
        with Scope() as scope:
            soon(scope.cancel)
            await abandon_on_cancel(asyncio.get_running_loop().create_future(), scope.token, why="never")
        return stats()["abandoned"]

    assert asyncio.run(main()) == stats()["abandoned"] + 1


@on_loops
async def test_a_cancellation_passed_to_a_child_in_its_last_cleanup_comes_back_to_the_parent():
    seen = []

    async def cancel_parent():
        await ticks()
        task.cancel()
        await note(seen, 0)

    async def child():
        await cleanup(cancel_parent(), timeout=LONG)
        await cleanup(note(seen, 1), timeout=LONG)
        seen.append("child returns")

    async def parent():
        await create_task(child())
        seen.append("too far")

    task = create_task(parent())
    assert await ends_cancelled(task) and task.cancelling() == 1
    assert seen == [0, 1, "child returns"]


@on_loops
async def test_a_childs_own_timeout_during_cleanup_does_not_cancel_it_under_an_unwinding_parent():
    seen = []

    async def child():
        async with asyncio.timeout(0.001):
            await cleanup(note(seen, "tidied"), timeout=LONG)
        await sleep(0)
        return "result"

    async def parent():
        try:
            await sleep(LONG)
        finally:
            seen.append(await create_task(child()))

    task = await start(parent())
    task.cancel()
    assert await ends_cancelled(task)
    assert seen == ["tidied", "result"]
