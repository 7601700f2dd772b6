"""Groups and `to_thread`: rules 4 to 6 and 14, beyond the conformance tests."""

import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref
from asyncio import CancelledError, create_task, sleep
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest
from runtime_harness import (
    GUARD,
    LONG,
    elsewhere,
    ends_cancelled,
    fail,
    note,
    on_loops,
    soon,
    start,
    ticks,
    tidy,
    until,
)

from cancel_lint.runtime import Group, Reason, Scope, Shield, current_token, to_thread


@on_loops
async def test_a_child_is_an_ordinary_task_under_the_groups_token():
    async def child():
        await sleep(0)
        return current_token()

    async with Group() as group:
        task = group.create_task(child(), name="fetch")
        assert isinstance(task, asyncio.Task) and task.get_name() == "fetch" and "child" in repr(task)
    assert task.result() is group.token


@on_loops
async def test_children_follow_the_group_and_not_the_scope_around_the_call():
    seen = []
    async with Group() as group:
        with Scope() as scope:
            scope.cancel()
            spared = group.create_task(note(seen, "spared"))
        with Shield(timeout=LONG):
            doomed = group.create_task(sleep(LONG))
        await spared
        group.cancel()
    assert seen == ["spared"] and doomed.cancelled() and group.interrupted


@on_loops
async def test_a_child_never_begins_after_a_cancel_from_another_thread():
    began_cancelled = []

    async def child():
        began_cancelled.append(group.cancelled)

    async with Group() as group:
        group.create_task(child())
        canceller = threading.Thread(target=group.cancel)
        canceller.start()
        canceller.join()
    assert True not in began_cancelled and group.interrupted


@on_loops
async def test_a_group_under_a_cancelled_scope_runs_its_body_and_no_child():
    seen = []
    with Scope() as outer:
        outer.cancel("why")
        async with Group() as group:
            child = group.create_task(note(seen, "child", 0))
            seen.append("body")
        seen.append("too far")
    assert seen == ["body"] and child.cancelled() and group.reason == "why"


@on_loops
async def test_settling_is_bottom_up_however_often_the_task_is_cancelled():
    order, release = [], asyncio.Event()

    async def node(depth):
        try:
            if depth == 3:
                with Shield(timeout=LONG):
                    await release.wait()
            else:
                async with Group() as group:
                    group.create_task(node(depth + 1))
        finally:
            order.append(depth)

    root = await start(node(0))
    for _ in range(3):
        root.cancel()
        await ticks()
    assert not order
    release.set()
    assert await ends_cancelled(root) and order == [3, 2, 1, 0]


@on_loops
async def test_childrens_done_callbacks_run_before_the_block_is_left():
    done = []
    async with Group() as group:
        for _ in range(3):
            group.create_task(sleep(0)).add_done_callback(done.append)
        await ticks(2)
    assert len(done) == 3


@on_loops
async def test_a_failure_is_reported_once_although_the_body_awaits_the_child():
    error = ValueError()
    with pytest.raises(ExceptionGroup) as caught:
        async with Group() as group:
            await group.create_task(fail(error))
    assert caught.value.exceptions == (error,)


@on_loops
async def test_a_failure_does_not_cancel_what_encloses_the_group():
    with Scope() as outer:
        with pytest.raises(ExceptionGroup):
            async with Group() as group:
                group.create_task(fail(ValueError()))
                await sleep(LONG)
        await ticks()
    assert not outer.cancelled and not group.interrupted


@on_loops
async def test_an_exit_from_the_body_stays_bare_and_waits_for_children():
    seen = []
    with pytest.raises(SystemExit):
        async with Group() as group:
            group.create_task(tidy(seen))
            await ticks()
            raise SystemExit
    assert seen == ["tidied"]


@on_loops
async def test_a_stray_cancellation_of_the_body_stops_the_children_and_passes_through():
    with pytest.raises(CancelledError):
        async with Group() as group:
            sibling, child = group.create_task(sleep(LONG)), group.create_task(sleep(LONG))
            child.cancel()
            await child
    assert sibling.cancelled()


@on_loops
async def test_a_task_factory_may_wrap_children():
    async def wrapped(coro):
        return await coro

    loop = asyncio.get_running_loop()
    loop.set_task_factory(lambda loop, coro, **_: asyncio.Task(wrapped(coro), loop=loop))
    async with Group() as group:
        tasks = [group.create_task(sleep(0, number)) for number in range(2)]
    loop.set_task_factory(None)
    assert [task.result() for task in tasks] == [0, 1]


@on_loops
async def test_group_misuse_is_named():
    coro = sleep(0)
    with pytest.raises(RuntimeError, match="entered"):
        Group().create_task(coro)
    assert coro.cr_frame is None
    with pytest.raises(TypeError, match="async with"), Group():
        pass
    async with Group() as group:
        with pytest.raises(TypeError, match="coroutine"):
            group.create_task(sleep)
        with pytest.raises(RuntimeError, match="twice"):
            await group.__aenter__()
        with pytest.raises(TypeError, match=r"\.token"):
            Scope(group)


@on_loops
async def test_a_wrongly_left_group_still_stops_and_waits_for_its_children():
    async def numbers():
        async with Group() as group:
            group.create_task(tidy(seen))
            await ticks()
            yield

    async def close():
        await generator.aclose()

    seen, generator = [], numbers()
    await anext(generator)
    with pytest.raises(RuntimeError, match="another task"):
        await create_task(close())
    assert seen == ["tidied"]
    seen, generator = [], numbers()
    await anext(generator)
    with pytest.raises(RuntimeError, match="order"), Scope():
        await close()
    assert seen == ["tidied"]


@on_loops
async def test_closing_a_generator_in_its_own_task_stops_its_group():
    async def numbers():
        async with Group() as group:
            yield group.create_task(sleep(LONG))

    async with contextlib.aclosing(numbers()) as generator:
        child = await anext(generator)
    assert child.cancelled()


@on_loops
async def test_to_thread_passes_arguments_context_and_a_token_that_ends_with_the_call():
    request = contextvars.ContextVar("request")
    request.set("r1")

    def work(first, second, *, token):
        assert current_token() is token and not token.cancelled
        return first + second, request.get(), threading.current_thread(), token

    with Scope() as scope:
        total, seen, thread, token = await to_thread(work, 1, 2, token=scope.token)
        assert token.reason is Reason.ENDED and not scope.cancelled
    assert (total, seen) == (3, "r1") and thread is not threading.current_thread()


@on_loops
async def test_to_thread_follows_its_token_from_inside_a_shield():
    began = threading.Event()

    def work(*, token):
        with Scope() as inner:
            began.set()
            inner.token.sleep_sync(LONG)

    async with elsewhere() as other:
        with pytest.raises(CancelledError), Shield(timeout=LONG):
            soon(lambda: began.wait(GUARD) and other.cancel())
            await to_thread(work, token=other.token)


@on_loops
async def test_to_thread_starts_nothing_on_a_cancelled_token():
    class Untouched(Executor):
        def submit(self, *_):
            pytest.fail("submitted")

    with Scope() as scope:
        scope.cancel()
        await to_thread(print, token=scope.token, executor=Untouched())
    assert scope.interrupted


@on_loops
async def test_a_pool_thread_is_left_as_it_was_found():
    class InsideItsOwnScope(Executor):
        def submit(self, fn, *args):
            def serve():
                with Scope() as own:
                    result = fn(*args)
                    is_intact = current_token() is own.token
                future.set_result(result) if is_intact else future.set_exception(AssertionError())

            future = Future()
            threading.Thread(target=serve).start()
            return future

    with Scope() as scope, ThreadPoolExecutor(1) as pool:
        assert await to_thread(lambda token: 1, token=scope.token, executor=InsideItsOwnScope()) == 1
        await to_thread(lambda token: 1, token=scope.token, executor=pool)
        assert isinstance(pool.submit(current_token).exception(), LookupError)


@on_loops
async def test_an_executor_that_shuts_down_is_an_error_and_not_a_cancellation():
    release = threading.Event()
    with Scope() as scope, ThreadPoolExecutor(1) as pool:
        busy = pool.submit(release.wait, GUARD)
        await until(busy.running)
        queued = await start(to_thread(lambda token: 1, token=scope.token, executor=pool))
        pool.shutdown(wait=False, cancel_futures=True)
        release.set()
        for call in (queued, to_thread(lambda token: 1, token=scope.token, executor=pool)):
            with pytest.raises(RuntimeError, match="shut"):
                await call


@on_loops
async def test_a_cancelled_tree_is_freed_without_the_collector():
    tasks = weakref.WeakSet()

    async def node(depth):
        tasks.add(asyncio.current_task())
        async with Group() as group:
            group.create_task(node(depth - 1) if depth else asyncio.Event().wait())

    gc.disable()
    try:
        async with Group() as root:
            root.create_task(node(2))
            await until(lambda: len(tasks) == 3)
            root.cancel()
        await ticks()
        assert len(tasks) == 0
    finally:
        gc.enable()
