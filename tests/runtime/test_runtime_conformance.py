"""Black-box tests of the rules in docs/runtime.md; rN is the rule's number."""

import asyncio
import contextlib
import gc
import logging
import math
import signal
import subprocess
import sys
import threading
import time
import warnings
from asyncio import CancelledError, create_task, current_task, sleep
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from runtime_harness import (
    GUARD,
    LONG,
    elsewhere,
    ends_cancelled,
    fail,
    fail_on_cancel,
    guarded,
    logged,
    note,
    on_loops,
    soon,
    start,
    ticks,
    tidy,
    until,
)

from cancel_lint import runtime
from cancel_lint.runtime import (
    Group,
    Reason,
    Scope,
    Shield,
    cleanup,
    current_token,
    stats,
    to_thread,
)

# ---- rules 1-4


@guarded
def test_r1_first_reason_wins_and_handler_runs_once():
    seen, why = [], object()
    with Scope() as outer, Scope() as inner, inner.token.on_cancel(seen.append):
        assert inner.token.reason is None and not hasattr(inner.token, "cancel")
        inner.cancel(why)
        assert seen == [why]
        inner.cancel("again")
        outer.cancel()
    assert seen == [why] and inner.reason is why and outer.reason is Reason.UNSPECIFIED


@on_loops
async def test_r2_down_never_up():
    with Scope() as outer:
        with Scope() as middle:
            with Scope() as inner:
                soon(middle.cancel, "why")
                await sleep(LONG)
            pytest.fail("the inner scope absorbed a cancellation from further out")
        assert current_task().cancelling() == 0
        await ticks()
    assert (inner.reason, inner.interrupted, middle.interrupted, outer.cancelled) == (
        "why",
        False,
        True,
        False,
    )


@on_loops
async def test_r2_parent_of_another_task_passes_through():
    seen = []
    async with elsewhere() as other:
        with pytest.raises(CancelledError):
            async with Group(other.token) as group:
                group.create_task(tidy(seen))
                await ticks()
                soon(other.cancel, "shutdown")
                await sleep(LONG)
    assert seen == ["tidied"] and group.reason == "shutdown" and not group.interrupted


@on_loops
async def test_r2_forwarding_a_reason_absorbs_even_deadline():
    async with elsewhere() as other:
        with Scope() as scope, other.token.on_cancel(scope.cancel):
            soon(other.cancel, Reason.DEADLINE)
            await sleep(LONG)
    assert scope.interrupted and scope.reason is Reason.DEADLINE


@guarded
def test_r3_5000_deep_with_diamonds():
    with contextlib.ExitStack() as stack:
        chain = [stack.enter_context(Scope(timeout=LONG))]
        for _ in range(5000):
            chain.append(stack.enter_context(Scope(*[s.token for s in chain[-2:]])))
        assert 0 < chain[-1].token.remaining() <= LONG

        def cost(token):
            best = math.inf
            for _ in range(5):
                began = time.process_time()
                for _ in range(5000):
                    token.check()
                best = min(best, time.process_time() - began)
            return best

        assert cost(chain[-1].token) < 10 * cost(chain[0].token) + 0.005
        chain[0].cancel("why")
        assert all(s.token.reason == "why" for s in chain)


@guarded
def test_r3_handler_sees_descendants_marked_and_may_cancel():
    seen = []

    def handler(_):
        seen.append(inner.token.cancelled)
        middle.cancel("late")
        outer.cancel("chained")

    with Scope() as outer, Scope() as middle, middle.token.on_cancel(handler), Scope() as inner:
        middle.cancel("why")
    assert seen == [True] and (outer.reason, inner.reason) == ("chained", "why")


@on_loops
async def test_r3_cancel_from_a_thread_runs_handler_on_the_loop():
    threads = []
    with Scope() as scope, scope.token.on_cancel(lambda _: threads.append(threading.get_ident())):
        threading.Timer(0.01, scope.cancel).start()
        await sleep(LONG)
    assert scope.interrupted and threads == [threading.get_ident()]


@contextlib.contextmanager
def signal_soon(action):
    old = signal.signal(signal.SIGUSR1, lambda *_: action())
    timer = threading.Timer(0.02, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, old)


@on_loops
async def test_r3_signal_handler_wakes_an_idle_loop_and_a_sleeping_thread():
    with Scope() as first, signal_soon(first.cancel):
        await sleep(LONG)
    with Scope() as second, signal_soon(second.cancel):
        second.token.sleep_sync(LONG)
    assert first.interrupted and second.interrupted


@on_loops
async def test_r4_born_cancelled():
    seen = []
    with Scope() as outer:
        outer.cancel("why")
        with Scope() as inner, inner.token.on_cancel(seen.append):
            seen.append("body")
            await sleep(0)
            seen.append("too far")
    assert seen == ["why", "body"] and outer.interrupted


@on_loops
async def test_r4_cancel_before_entry():
    scope = Scope(timeout=0.01)
    with pytest.raises(RuntimeError, match="entered"):
        _ = scope.token
    await sleep(0.03)
    assert not scope.cancelled
    scope.cancel("early")
    with scope:
        await sleep(LONG)
    assert scope.interrupted and scope.reason == "early"


@on_loops
async def test_r4_unbegun_children_never_begin():
    seen = []

    async def child():
        seen.append(group.token.cancelled)
        await sleep(LONG)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        async with Group() as group:
            tasks = [group.create_task(child()), group.create_task(child())]
            tasks[0].cancel()
            group.cancel()
            tasks.append(group.create_task(child()))
        assert all(t.cancelled() for t in tasks) and True not in seen
        del tasks
        gc.collect(1)
    assert not [w for w in caught if "never awaited" in str(w.message)]


# ---- rules 5-6


@on_loops
async def test_r5_failures():
    with pytest.raises(ExceptionGroup) as caught:
        async with Group() as group:
            group.create_task(fail_on_cancel(KeyError()))
            group.create_task(fail(ValueError()))
            await sleep(LONG)
    assert {type(e) for e in caught.value.exceptions} == {KeyError, ValueError}
    assert group.reason is Reason.SIBLING_FAILED
    with pytest.raises(ExceptionGroup):
        async with Group() as group:
            child = group.create_task(sleep(LONG))
            raise OSError
    assert child.cancelled() and group.reason is Reason.SIBLING_FAILED


@on_loops
async def test_r5_cancelling_one_child_leaves_the_group_alone():
    seen = []

    async def late():
        await sleep(0.005)
        group.create_task(note(seen, "grandchild"))

    async with Group() as group:
        child = group.create_task(sleep(LONG))
        group.create_task(late())
        await ticks()
        child.cancel()
    assert seen == ["grandchild"] and not group.cancelled


@on_loops
async def test_r5_leaving_a_group_is_a_check():
    async def fabricate():
        with contextlib.suppress(CancelledError):
            await sleep(LONG)
        return "default score"

    with pytest.raises(TimeoutError):
        async with Group(timeout=0.02) as group:
            group.create_task(fabricate())
    with Scope() as outer:
        async with Group() as group:
            group.create_task(fabricate())
            soon(outer.cancel)
        pytest.fail("carried on with a fabricated result")
    assert outer.interrupted


@on_loops
async def test_r6_to_thread_is_marked_at_once_and_waited_for():
    tokens, release = [], threading.Event()

    def work(x, *, token):
        tokens.append(token)
        release.wait(GUARD)
        return x

    with Scope() as root:
        task = create_task(to_thread(work, 1, token=root.token))
        await until(lambda: tokens)
        for _ in range(3):
            task.cancel()
            await ticks()
        assert tokens[0].reason is Reason.TASK_CANCELLED and not task.done() and not root.cancelled
        release.set()
        assert await ends_cancelled(task)


@on_loops
async def test_r6_to_thread_outcomes():
    def ambient(*, token):
        return current_token().remaining()

    def late(*, token):
        scope.cancel()
        return "discarded"

    def stop(*, token):
        raise StopIteration

    with Scope(timeout=LONG) as root:
        assert 0 < await to_thread(ambient, token=root.token) <= LONG
        with pytest.raises(RuntimeError):
            await to_thread(stop, token=root.token)
        with Scope() as scope:
            await to_thread(late, token=root.token)
        assert scope.interrupted
        with pytest.raises(TimeoutError), Scope(timeout=0.02):
            await to_thread(lambda token: token.sleep_sync(LONG), token=root.token)


@on_loops
async def test_r6_queued_thread_never_starts_and_is_not_waited_for():
    seen, release = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(release.wait, GUARD)
        with Scope() as scope:
            soon(scope.cancel)
            await to_thread(lambda token: seen.append("ran"), token=scope.token, executor=pool)
        assert not busy.done()
        release.set()
    assert scope.interrupted and not seen


# ---- rule 7


@on_loops
async def test_r7_check_counts_as_the_delivery():
    seen = []
    with Scope() as scope:
        try:
            scope.cancel()
            scope.token.check()
        finally:
            await note(seen, "checked")
    with Scope() as scope:
        try:
            soon(scope.cancel)
            await scope.token.sleep(LONG)
        finally:
            await note(seen, "slept")
    assert seen == ["checked", "slept"]


@on_loops
async def test_r7_later_outer_cancel_spares_inner_tidying():
    seen = []
    with Scope() as outer:
        with Scope() as inner:
            try:
                inner.cancel()
                await sleep(LONG)
            finally:
                outer.cancel()
                await note(seen, "tidied")
        seen.append("too far")
    assert seen == ["tidied"] and outer.interrupted and not inner.interrupted


@on_loops
async def test_r7_ready_result_is_not_lost():
    for result_first in (True, False):
        future, got = asyncio.get_running_loop().create_future(), None
        with Scope() as scope:
            steps = [lambda: future.set_result("connection"), scope.cancel]
            soon(lambda: [step() for step in (steps if result_first else steps[::-1])])
            got = await future
            await sleep(LONG)
        assert got == "connection" and scope.interrupted


@on_loops
async def test_r7_awaited_child_is_cancelled_only_once():
    for wait in (lambda t: t, asyncio.gather):
        seen = []
        async with Group() as group:
            child = group.create_task(tidy(seen))
            await ticks()
            soon(group.cancel)
            await wait(child)
        assert seen == ["tidied"]


@on_loops
async def test_r7_wait_returns_the_reason():
    got = None
    with Scope(timeout=0.01) as scope:
        got = await scope.token.wait()
    assert got is Reason.DEADLINE


@on_loops
async def test_r7_grace_redelivers_and_is_inherited(caplog):
    before = stats()["redeliveries"]

    async def stubborn_fellow():
        for _ in range(2):
            with contextlib.suppress(CancelledError):
                await sleep(LONG)
        await sleep(LONG)

    began = time.monotonic()
    with Scope(grace=0.03) as outer, Scope():
        outer.cancel()
        await stubborn_fellow()
    assert time.monotonic() - began >= 0.05 and stats()["redeliveries"] == before + 2
    assert "stubborn_fellow" in logged(caplog, logging.WARNING)[0]


@on_loops
async def test_r7_grace_of_a_left_scope_hits_nothing():
    seen = []
    with Scope(grace=0.02) as first:
        first.cancel()
        await sleep(LONG)
    with Scope() as second:
        second.cancel()
        try:
            await sleep(LONG)
        finally:
            await note(seen, "tidied", 0.05)
    assert seen == ["tidied"]


@on_loops
async def test_r7_stuck_thread_is_logged(caplog):
    def deaf_driver(*, token):
        scope.cancel()
        while not logged(caplog, logging.WARNING) and time.monotonic() < give_up:
            time.sleep(0.005)

    give_up = time.monotonic() + 2
    with Scope(grace=0.02) as scope:
        await to_thread(deaf_driver, token=scope.token)
    assert "deaf_driver" in logged(caplog, logging.WARNING)[0]


@on_loops
async def test_r7_condition_wait_does_not_spin():
    condition = asyncio.Condition()

    async def waiter():
        async with condition:
            await condition.wait()

    async with Group() as group:
        group.create_task(waiter())
        await ticks()
        await condition.acquire()
        asyncio.get_running_loop().call_later(0.2, condition.release)
        group.cancel()
        began = time.thread_time()
    assert time.thread_time() - began < 0.05 and not condition.locked()


# ---- rules 8-9


@guarded
def test_r8_plain_cancelled_error_in_threads():
    with Scope() as scope:
        scope.cancel()
        with pytest.raises(CancelledError) as caught:
            scope.token.check()
        raise CancelledError  # by hand, as a polling loop would
    assert caught.type is CancelledError and scope.interrupted
    with pytest.raises(ValueError), Scope(timeout=0):
        raise ValueError


@on_loops
async def test_r8_own_deadline_racing_an_outer_cancel():
    with Scope() as outer:
        with contextlib.suppress(TimeoutError), Scope(timeout=0) as inner:
            outer.cancel("client left")
            await sleep(LONG)
        pytest.fail("a retry loop would have gone round again")
    assert inner.reason is Reason.DEADLINE and outer.interrupted


@on_loops
async def test_r9_task_cancel_racing_own_cancel():
    for kind in (Scope, Group):
        for gap in range(3):
            for own_first in (True, False):
                scope = kind()

                async def victim():
                    async with contextlib.AsyncExitStack() as stack:
                        await stack.enter_async_context(scope) if kind is Group else stack.enter_context(
                            scope
                        )
                        await tidy([])
                    await sleep(LONG)

                task = await start(victim())
                first, second = (scope.cancel, task.cancel) if own_first else (task.cancel, scope.cancel)
                first()
                await ticks(gap)
                second()
                assert await ends_cancelled(task) and task.cancelling() == 1


@on_loops
async def test_r9_marks_what_it_unwinds_and_scopes_work_afterwards():
    scopes, seen = [], []

    async def victim():
        try:
            with Scope() as scope, Shield(timeout=LONG) as shield:
                async with Group() as group:
                    scopes.extend((scope, shield, group))
                    group.create_task(sleep(LONG))
        finally:
            with Scope() as after:
                after.cancel()
                await sleep(LONG)
            seen.append(after.interrupted)

    task = await start(victim())
    task.cancel()
    assert await ends_cancelled(task) and seen == [True]
    assert [s.reason for s in scopes] == [Reason.TASK_CANCELLED] * 3


@on_loops
async def test_r9_failure_wins_and_the_cancellation_stays_owed():
    seen = []

    async def victim():
        try:
            async with Group() as group:
                group.create_task(fail_on_cancel(ValueError()))
        except* ValueError:
            seen.append("failure")
        await sleep(LONG)

    task = await start(victim())
    task.cancel()
    assert await ends_cancelled(task) and task.cancelling() == 1
    with Scope() as outer:
        asyncio.get_running_loop().call_later(0.01, outer.cancel)
        await victim()
    assert outer.interrupted and seen == ["failure"] * 2


@on_loops
async def test_r9_owed_cancellation_dies_with_its_asyncio_timeout():
    with pytest.raises(ExceptionGroup):
        async with asyncio.timeout(0.01), Group() as group:
            group.create_task(fail_on_cancel(ValueError()))
    async with asyncio.timeout(0):
        assert await cleanup(sleep(0.01), timeout=LONG)


@on_loops
async def test_r9_asyncio_timeout_between_two_scopes_cannot_eat_the_outer():
    async def scoped():
        with Scope():
            try:
                outer.cancel()
                await sleep(LONG)
            finally:
                limit.reschedule(0)
                await sleep(LONG)

    async def grouped():
        async with Group() as group:
            group.create_task(tidy([]))
            await ticks()
            outer.cancel()
            limit.reschedule(0)

    for body in (scoped, grouped):
        with Scope() as outer:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as limit:
                    await body()
            await sleep(LONG)
        assert outer.interrupted


@on_loops
async def test_r9_asyncio_timeout_expiring_during_cleanup_eats_nothing():
    async def checked():
        await cleanup(ticks(), timeout=LONG)
        scope.cancel()
        scope.token.check()

    async def twice():
        await cleanup(ticks(), timeout=LONG)
        soon(current_task().cancel)
        await cleanup(ticks(), timeout=LONG)

    async def victim(body):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0):
                await body()
        await sleep(LONG)

    with Scope() as scope:
        await victim(checked)
    assert scope.interrupted and await ends_cancelled(create_task(victim(twice)))


@on_loops
async def test_r9_asyncio_taskgroup_either_way():
    seen = []
    with pytest.raises(TimeoutError), Scope(timeout=0.02):
        async with asyncio.TaskGroup() as native:
            native.create_task(tidy(seen))
    with pytest.raises(ExceptionGroup):
        async with asyncio.TaskGroup() as native, Group() as group:
            group.create_task(tidy(seen))
            native.create_task(fail(ValueError()))
    assert seen == ["tidied"] * 2 and group.reason is Reason.TASK_CANCELLED


# ---- rules 10-11


@on_loops
async def test_r10_shield_entered_with_a_delivery_pending():
    seen = []
    with Scope(timeout=30) as outer:
        outer.cancel()
        with Shield(timeout=LONG) as shield:
            await note(seen, "shielded")
            assert not current_token().cancelled and shield.token.remaining() > 30
            with pytest.raises(TimeoutError), Scope(timeout=0.005):
                await sleep(LONG)
            seen.append("inner deadline")
        await sleep(LONG)
    assert seen == ["shielded", "inner deadline"] and outer.interrupted and not shield.cancelled


@on_loops
async def test_r10_shield_hides_no_token_and_does_not_repeat_a_delivery():
    seen = []
    with Scope() as outer:
        try:
            outer.cancel()
            await sleep(LONG)
        finally:
            with Shield(timeout=LONG), Scope(outer.token) as explicit:
                seen.append((outer.token.cancelled, explicit.token.cancelled))
            await note(seen, "after")
    assert seen == [(True, True), "after"]


@on_loops
async def test_r10_r11_error_in_a_finally_does_not_lose_the_cancellation():
    async def slow_shield():
        with Shield(timeout=0.005):
            await sleep(LONG)

    async def victim(step):
        with contextlib.suppress(OSError):  # TimeoutError is one
            try:
                await sleep(LONG)
            finally:
                await step()
        await sleep(LONG)

    for step in (slow_shield, lambda: cleanup(fail(OSError()), timeout=LONG)):
        with Scope() as scope:
            scope.cancel()
            await victim(step)
        task = await start(victim(step))
        task.cancel()
        assert scope.interrupted and await ends_cancelled(task)


@on_loops
async def test_r11_timeout_abandons_a_deaf_step(caplog):
    before, seen, release = stats(), [], asyncio.Event()

    async def deaf():
        while not release.is_set():
            try:
                await release.wait()
            except CancelledError:
                seen.append("cancelled")

    try:
        assert await cleanup(deaf(), timeout=0.02) is False
        await until(lambda: seen)
        assert stats()["cleanup_timeouts"] == before["cleanup_timeouts"] + 1
        assert stats()["abandoned"] == before["abandoned"] + 1 and logged(caplog, logging.ERROR)
    finally:
        release.set()
    await until(lambda: stats()["abandoned"] == before["abandoned"])


@on_loops
async def test_r11_steps_own_timeout_error_propagates():
    before = stats()
    with pytest.raises(TimeoutError):
        await cleanup(fail(TimeoutError()), timeout=LONG)
    assert stats() == {**before, "cleanup_failures": before["cleanup_failures"] + 1}


@on_loops
async def test_r11_step_gets_a_live_token_and_a_dead_one_is_loud(caplog):
    async def rollback(token):
        await token.sleep(0.002)
        assert token.remaining() <= 30

    with Scope() as scope:
        scope.cancel()
        results = [await cleanup(rollback, timeout=30), await cleanup(rollback(scope.token), timeout=30)]
    assert results == [True, False] and len(logged(caplog, logging.ERROR)) == 1


# ---- rules 12-14


@guarded
def test_r12_deadlines_without_a_loop():
    fired = threading.Event()
    with pytest.raises(TimeoutError), Scope(timeout=0.02) as outer:
        with Scope(timeout=LONG) as inner, inner.token.on_cancel(lambda _: fired.set()):
            assert inner.token.remaining() <= 0.02
            fired.wait()  # nobody reads a token
            assert inner.token.remaining() == 0
            inner.token.sleep_sync(LONG)
    assert inner.reason is Reason.DEADLINE and outer.interrupted and not inner.interrupted


@on_loops
async def test_r12_deadline_fires_while_the_loop_is_blocked():
    with pytest.raises(TimeoutError), Scope(timeout=0.01) as scope:
        while True:
            scope.token.check()


@on_loops
async def test_r13_stragglers_stop():
    seen = []

    async def straggler(token):
        with pytest.raises(LookupError):
            current_token()
        with token.on_cancel(seen.append), Scope(token):
            await sleep(LONG)

    with Scope() as scope:
        task = await start(straggler(scope.token))
    scope.cancel("late")
    assert scope.token.reason is Reason.ENDED and (scope.cancelled, scope.reason) == (False, None)
    assert await ends_cancelled(task) and seen == [Reason.ENDED]


@on_loops
async def test_r14_misuse_is_named():
    with Scope() as scope, pytest.raises(RuntimeError, match="twice"):
        scope.__enter__()
    with pytest.raises(RuntimeError, match="twice"):
        scope.__enter__()
    async with Group() as group:
        pass
    coro = sleep(0)
    with pytest.raises(RuntimeError, match="ended"):
        group.create_task(coro)
    assert coro.cr_frame is None
    for bad in (Shield, lambda: Shield(timeout=None), lambda: Scope(None), lambda: Scope(5)):
        with pytest.raises(TypeError):
            bad()
    with pytest.raises(ValueError):
        Scope(timeout=math.nan)
    with Shield(timeout=math.inf) as shield:
        assert shield.token.remaining() is None


@on_loops
async def test_r14_generator_that_yields_inside_a_scope():
    scopes = []

    async def numbers():
        with Scope() as scope:
            scopes.append(scope)
            yield 1

    async def close(generator):
        await generator.aclose()

    generator = numbers()
    with pytest.raises(RuntimeError, match="order"), Scope():
        await anext(generator)
    with contextlib.suppress(RuntimeError):
        await generator.aclose()
    generator = numbers()
    await anext(generator)
    with pytest.raises(RuntimeError, match="another task"):
        await create_task(close(generator))
    for scope in scopes:
        scope.cancel()
    with pytest.raises(LookupError):
        current_token()


@on_loops
async def test_r14_context_manager_generators_work():
    @contextlib.asynccontextmanager
    async def service():
        async with Group(timeout=0.01) as group:
            yield group.create_task(sleep(LONG))

    with pytest.raises(TimeoutError):
        async with service() as child:
            await sleep(LONG)
    assert child.cancelled()


@guarded
def test_import_is_light_and_deadlines_survive_fork():
    script = """
import os, signal, sys, threading
from cancel_lint.runtime import Scope
assert all(m == 'cancel_lint' or 'runtime' in m for m in sys.modules if m.startswith('cancel_lint'))
assert threading.active_count() == 1
with Scope(timeout=60):
    pass
if os.fork() == 0:
    signal.alarm(2)
    try:
        with Scope(timeout=0.01) as scope:
            scope.token.sleep_sync(60)
    except TimeoutError:
        os._exit(0)
assert os.wait()[1] == 0
"""
    root = next(p for p in Path(runtime.__file__).parents if p.name == "cancel_lint").parent
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, cwd=root)
