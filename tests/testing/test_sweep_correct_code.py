"""Code that stops properly must pass a sweep."""

import asyncio
import contextlib
import sys
import time

import anyio
import pytest

from cancel_lint.runtime import Group, Scope, Shield, abandon_on_cancel, cleanup, to_thread
from cancel_lint.testing import sweep

CORRECT = []


def correct(scenario):
    CORRECT.append(scenario)
    return scenario


async def tidy(seconds=1):
    try:
        await asyncio.sleep(60)
    finally:
        await asyncio.sleep(seconds)


@correct
async def never_suspends(token):
    pass


@correct
async def bare_yields(token):
    for _ in range(3):
        await asyncio.sleep(0)


@correct
async def cleanup_that_awaits(token):
    await tidy()


@correct
async def task_groups(token):
    async def branch():
        async with asyncio.TaskGroup() as group:
            group.create_task(tidy(1))
            group.create_task(asyncio.sleep(5))

    async with asyncio.TaskGroup() as group:
        group.create_task(branch())
        group.create_task(tidy(2))
        await asyncio.sleep(1)


@correct
async def gathers(token):
    await asyncio.gather(asyncio.sleep(1), asyncio.sleep(2))
    await asyncio.gather(tidy(1), tidy(2), return_exceptions=True)


@correct
async def awaits_a_task(token):
    await asyncio.create_task(tidy())


@correct
async def waits_with_timeouts(token):
    await asyncio.wait_for(asyncio.sleep(1), 5)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(tidy(), 5)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(1):
            await asyncio.sleep(60)


@correct
async def child_that_absorbs_its_own_timeout_in_cleanup(token):
    async def child():
        try:
            await asyncio.sleep(1)
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await asyncio.Event().wait()

    async with asyncio.TaskGroup() as group:
        group.create_task(child())


@correct
async def cancels_a_child_that_stops_at_once(token):
    child = asyncio.create_task(asyncio.sleep(60))
    try:
        await asyncio.sleep(1)
    finally:
        child.cancel()


@correct
async def cancels_a_child_and_waits(token):
    child = asyncio.create_task(tidy())
    try:
        await asyncio.sleep(1)
    finally:
        child.cancel()
        await asyncio.wait([child], timeout=5)


@correct
async def shields_a_short_commit(token):
    await asyncio.shield(asyncio.sleep(1))
    await asyncio.shield(asyncio.gather(asyncio.sleep(1), asyncio.sleep(2)))


@correct
async def waits_for_ever(token):
    await asyncio.sleep(1)
    await asyncio.Event().wait()


@correct
async def returns_when_the_token_says_so(token):
    async with Group(token) as group:
        group.create_task(group.token.wait())
        await token.wait()


@correct
async def ends_with_a_cleanup_step(token):
    await cleanup(asyncio.sleep(1), timeout=2)


@correct
async def children_that_end_with_a_cleanup_step(token):
    async with asyncio.TaskGroup() as plain:
        plain.create_task(ends_with_a_cleanup_step(token))
    async with Group(token) as group:
        group.create_task(ends_with_a_cleanup_step(token))


@correct
async def cleanup_step_that_times_out(token):
    try:
        await token.sleep(1)
    finally:
        await cleanup(tidy(60), timeout=2)


@correct
async def ends_with_a_shield(token):
    with Shield(timeout=5) as shield:
        await shield.token.sleep(1)


@correct
async def own_scopes(token):
    with contextlib.suppress(TimeoutError), Scope(token, timeout=1):
        await tidy()
    with Scope(token) as scope:
        scope.cancel()
        await asyncio.sleep(1)


@correct
async def abandons_a_subtree(token):
    await abandon_on_cancel(task_groups(token), token, why="read-only")


@correct
async def detached_task_that_follows_the_token(token):
    async def follower():
        with Scope(token):
            await asyncio.sleep(60)

    tasks = [asyncio.create_task(follower())]
    await asyncio.sleep(len(tasks))


@correct
async def handles_a_failing_child(token):
    async def fail():
        await asyncio.sleep(1)
        raise KeyError

    try:
        async with Group(token) as group:
            group.create_task(fail())
            group.create_task(tidy())
    except* KeyError:
        pass
    await asyncio.sleep(1)


@correct
async def anyio_task_group(token):
    async with anyio.create_task_group() as group:
        group.start_soon(anyio.sleep, 1)
        with anyio.move_on_after(2):
            await anyio.sleep(60)


@correct
async def closes_its_generator(token):
    async def numbers():
        try:
            for number in range(2):
                await asyncio.sleep(1)
                yield number
        finally:
            await asyncio.sleep(1)

    async with contextlib.aclosing(numbers()) as stream:
        async for _ in stream:
            await asyncio.sleep(1)


@pytest.mark.parametrize("scenario", CORRECT)
@pytest.mark.parametrize("is_eager", [False, True])
def test_passes(scenario, is_eager, caplog):
    async def eagerly(token):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        await scenario(token)

    if is_eager and sys.version_info < (3, 12):
        pytest.skip("no eager tasks")
    assert sweep(eagerly if is_eager else scenario).runs >= 3
    assert not [record for record in caplog.records if record.name == "asyncio"]


@pytest.mark.parametrize("virtual_time", [True, False])
def test_threads_stop_with_their_token(virtual_time):
    ended = []

    def work(token):
        try:
            token.sleep_sync(60)
        finally:
            ended.append(token.reason)

    async def scenario(token):
        await asyncio.to_thread(time.sleep, 0.001)
        with contextlib.suppress(TimeoutError), Scope(token, timeout=0.1):
            await to_thread(work, token=token)

    sweep(scenario, virtual_time=virtual_time)
    assert ended
    assert None not in ended


@pytest.mark.parametrize("virtual_time", [True, False])
def test_real_sockets(virtual_time):
    replies = []

    async def echo(reader, writer):
        with contextlib.closing(writer):
            writer.write(await reader.readline())

    async def scenario(token):
        with contextlib.closing(await asyncio.start_server(echo, "127.0.0.1", 0)) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            with contextlib.closing(writer):
                writer.write(b"hello\n")
                replies.append(await reader.readline())

    assert sweep(scenario, virtual_time=virtual_time).points > 3
    assert set(replies) == {b"hello\n"}
