"""Which runs a sweep makes, and what it does with bad input."""

import asyncio
import math
import threading

import pytest

from cancel_lint.runtime import Group, Reason
from cancel_lint.testing import PartialSweepWarning, sweep


def test_every_await_of_every_task_is_cancelled_both_ways():
    hits = set()

    async def step(name, token):
        for number in range(3):
            try:
                await asyncio.sleep(1)
            except asyncio.CancelledError:
                hits.add((name, number, token.reason))
                raise

    async def scenario(token):
        async with Group(token) as group:
            for name in "ab":
                group.create_task(step(name, group.token))

    sweep(scenario)
    reasons = (Reason.UNSPECIFIED, Reason.TASK_CANCELLED)
    assert hits == {(name, number, reason) for name in "ab" for number in range(3) for reason in reasons}


def test_it_cancels_before_the_start_and_just_after_a_spawn():
    seen = set()

    async def scenario(token):
        def state():
            return token.cancelled, asyncio.current_task().cancelling()

        before = state()
        child = asyncio.create_task(asyncio.sleep(1))
        seen.add((before, state()))
        await child

    sweep(scenario)
    calm, by_scope, by_task = (False, 0), (True, 0), (False, 1)
    assert seen == {(calm, calm), (by_scope, by_scope), (by_task, by_task), (calm, by_scope), (calm, by_task)}


def test_each_await_of_a_cleanup_is_cancelled_again_after_each_first_cancellation():
    seen = set()

    async def scenario(token):
        first = second = None
        try:
            for first in range(2):  # noqa: B007
                await asyncio.sleep(1)
        except asyncio.CancelledError:
            try:
                for second in range(2):  # noqa: B007
                    await asyncio.sleep(1)
            except asyncio.CancelledError:
                seen.add((first, second, token.cancelled))
            raise

    sweep(scenario)
    assert seen == {(first, second, by) for first in range(2) for second in range(2) for by in (True, False)}


def test_the_report_counts_the_runs():
    runs = []

    async def scenario(token):
        runs.append(token)
        await asyncio.sleep(60)
        await asyncio.sleep(60)

    report = sweep(scenario)
    assert (report.points, report.runs, report.slowest) == (3, len(runs), 0)
    assert sweep(scenario, replay="scope@2").runs == 1


def test_an_endless_scenario_is_sampled():
    async def endless(token):
        while True:
            await asyncio.sleep(1)

    with pytest.warns(PartialSweepWarning, match="had not ended"):
        assert sweep(endless).points == 6


def test_a_sample_reaches_the_last_round_and_every_line():
    rounds = set()

    async def long(token):
        try:
            for number in range(50):  # noqa: B007
                await asyncio.sleep(1)
            number = "after"
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            rounds.add(number)
            raise

    with pytest.warns(PartialSweepWarning, match="has 52 points"):
        sweep(long, max_points=10)
    assert rounds == {0, 1, 2, 3, 4, 49, "after"}


def test_a_real_time_scenario_that_never_ends_is_cut_short():
    with pytest.warns(PartialSweepWarning):
        assert sweep(lambda token: token.sleep(math.inf), virtual_time=False, max_seconds=0.3).points >= 1


def test_a_bare_threads_answer_is_waited_for():
    answers = []

    async def scenario(token):
        loop, event = asyncio.get_running_loop(), asyncio.Event()
        timer = threading.Timer(0.05, loop.call_soon_threadsafe, [event.set])
        timer.start()
        try:
            answers.append(await event.wait())
        finally:
            timer.cancel()
            timer.join()

    sweep(scenario)
    assert answers


def test_an_error_of_the_uncancelled_scenario_is_raised_as_it_is():
    async def scenario(token):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        sweep(scenario)


def test_a_scenario_may_not_cancel_itself():
    async def scenario(token):
        raise asyncio.CancelledError

    with pytest.raises(AssertionError, match="without being cancelled"):
        sweep(scenario)


async def nap(token):
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sweep(nap(None)), TypeError, "async function"),
        (lambda: sweep(lambda token: None), TypeError, "async function"),
        (lambda: sweep(nap, bound=-1), ValueError, "bound"),
        (lambda: sweep(nap, bound=math.nan), ValueError, "bound"),
        (lambda: sweep(nap, max_points=None), TypeError, "max_points"),
        (lambda: sweep(nap, replay="3"), ValueError, "like 'task@3'"),
        (lambda: sweep(nap, replay="task@9"), ValueError, "before it reached"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_it_refuses_to_run_inside_a_loop():
    async def test():
        sweep(nap)

    with pytest.raises(RuntimeError, match="synchronous test"):
        asyncio.run(test())
