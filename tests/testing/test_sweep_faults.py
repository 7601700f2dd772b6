"""Each fault must be caught, and the report must lead to its line. `# here` marks that line."""

import asyncio
import contextlib
import inspect
import math
import subprocess
import sys
import time

import pytest

from cancel_lint.runtime import Group, Scope, Shield
from cancel_lint.testing import Fault, SweepFailure, sweep

BROKEN = []


def broken(fault):
    def register(scenario):
        BROKEN.append(pytest.param(scenario, fault, id=scenario.__name__))
        return scenario

    return register


def detach(coroutine):
    return asyncio.ensure_future(coroutine)


@broken(Fault.SWALLOWED)
async def swallows_at_one_await_of_three(token):
    await asyncio.sleep(1)
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(1)  # here
    await asyncio.sleep(1)


@broken(Fault.SWALLOWED)
async def swallows_in_one_round_of_many(token):
    for number in range(60):
        try:
            await asyncio.sleep(0)  # here
        except asyncio.CancelledError:
            if number != 41:
                raise


@broken(Fault.SWALLOWED)
async def swallows_a_check(token):
    with contextlib.suppress(asyncio.CancelledError):
        token.check()  # here


@broken(Fault.SWALLOWED)
async def swallows_and_uncancels(token):
    try:
        await asyncio.sleep(1)  # here
    except asyncio.CancelledError:
        asyncio.current_task().uncancel()


@broken(Fault.SWALLOWED)
async def swallows_unless_the_token_is_cancelled(token):
    try:
        await asyncio.sleep(1)  # here
    except asyncio.CancelledError:
        token.check()


@broken(Fault.SWALLOWED)
async def child_of_a_task_group_swallows(token):
    async def child():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(1)  # here

    async with asyncio.TaskGroup() as group:
        group.create_task(child())


@broken(Fault.SWALLOWED)
async def child_of_a_group_swallows(token):
    async def child(token):
        with contextlib.suppress(asyncio.CancelledError):
            await token.sleep(1)  # here

    async with Group(token) as group:
        group.create_task(child(group.token))


@broken(Fault.SWALLOWED)
async def racy_reap(token):
    worker = asyncio.create_task(asyncio.sleep(60))
    worker.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await worker  # here


@broken(Fault.SWALLOWED)
async def swallows_only_the_second(token):
    try:
        await asyncio.sleep(1)
    except asyncio.CancelledError:
        try:
            await asyncio.sleep(1)  # here
        except asyncio.CancelledError:
            return
        raise


@broken(Fault.RAISED)
async def replaces(token):
    try:
        await asyncio.sleep(1)  # here
    except BaseException as error:
        raise KeyError from error


@broken(Fault.SURVIVED)
async def drops_a_task(token):
    detach(asyncio.sleep(60))  # here
    await asyncio.sleep(1)


@broken(Fault.SURVIVED)
async def drops_a_task_that_needs_no_time(token):
    async def quick():
        for _ in range(3):
            await asyncio.sleep(0)

    detach(quick())  # here


@broken(Fault.SURVIVED)
async def leaks_only_when_cancelled(token):
    child = asyncio.create_task(asyncio.sleep(2))  # here
    await asyncio.sleep(1)
    await child


@broken(Fault.SURVIVED)
async def leaks_only_when_not_cancelled(token):
    child = asyncio.create_task(asyncio.sleep(60))  # here
    try:
        await asyncio.sleep(1)
    except asyncio.CancelledError:
        child.cancel()
        raise


@broken(Fault.SURVIVED)
async def leaks_only_when_cancelled_again(token):
    child = asyncio.create_task(asyncio.sleep(2))  # here
    try:
        await asyncio.sleep(1)
    except asyncio.CancelledError:
        await asyncio.sleep(0.1)
        child.cancel()
        raise
    await child


@broken(Fault.SURVIVED)
async def leaks_only_between_a_spawn_and_the_next_await(token):
    await asyncio.sleep(1)
    child = asyncio.create_task(asyncio.sleep(2))  # here
    token.check()
    await child


@broken(Fault.SURVIVED)
async def leaks_only_after_a_child_has_ended(token):
    first, second = asyncio.create_task(asyncio.sleep(1)), asyncio.create_task(asyncio.sleep(2))  # here
    try:
        await asyncio.wait([first, second])
    finally:
        if first.cancel():
            second.cancel()


@broken(Fault.SURVIVED)
async def does_not_wait_for_a_childs_cleanup(token):
    async def child():
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(1)  # here

    task = asyncio.create_task(child())
    try:
        await asyncio.sleep(1)
    finally:
        task.cancel()


@broken(Fault.SURVIVED)
async def gather_leaves_with_its_first_child(token):
    async def child(seconds):
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(seconds)

    await asyncio.gather(child(1), child(2))  # here


@broken(Fault.SURVIVED)
async def shields_endless_work(token):
    await asyncio.shield(asyncio.Event().wait())  # here


@broken(Fault.SURVIVED)
async def makes_a_task_without_the_loop(token):
    async def child():
        await asyncio.sleep(60)  # here

    asyncio.Task(child())


@broken(Fault.UNSETTLED)
async def cleanup_hangs_in_a_group(token):
    async def child():
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            await asyncio.Event().wait()  # here
            raise

    async with Group(token) as group:
        group.create_task(child())


@broken(Fault.UNSETTLED)
async def hides_in_a_shield(token):
    with Shield(timeout=math.inf):
        await asyncio.sleep(3600)  # here


@broken(Fault.UNSETTLED)
async def ignores_every_cancellation(token):
    while True:
        with contextlib.suppress(BaseException):
            await asyncio.Event().wait()  # here


@pytest.mark.parametrize(("scenario", "fault"), BROKEN)
def test_names_the_fault_the_line_and_the_point(scenario, fault):
    source, first = inspect.getsourcelines(scenario)
    [line] = [number for number, text in enumerate(source, first) if text.endswith("# here\n")]

    with pytest.raises(AssertionError) as caught:
        sweep(scenario)
    failure = caught.value
    assert failure.fault is fault
    assert f"test_sweep_faults.py:{line} " in str(failure)
    assert f'replay="{failure.point}"' in str(failure)

    with pytest.raises(SweepFailure) as replayed:
        sweep(scenario, replay=failure.point)
    assert str(replayed.value) == str(failure)


def test_spinning_does_not_stop_the_clock():
    async def spin(token):
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            while True:
                await asyncio.sleep(0)

    with pytest.raises(SweepFailure, match="bound"):
        sweep(spin, bound=0.1)


def test_the_bound_is_inclusive():
    async def slow(token):
        try:
            await asyncio.sleep(1)
        finally:
            await asyncio.sleep(30)

    assert sweep(slow, bound=30).slowest == 30
    with pytest.raises(SweepFailure, match=r"bound of 29\.9 s"):
        sweep(slow, bound=29.9)


@pytest.mark.parametrize("blocks", [False, True])
def test_the_bound_holds_in_real_time(blocks):
    async def slow(token):
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            time.sleep(0.1) if blocks else await asyncio.sleep(60)
            raise

    with pytest.raises(SweepFailure, match="bound"):
        sweep(slow, bound=0.05, virtual_time=False)


def test_a_scenarios_own_grace_may_rescue_it():
    async def rescued(token):
        async with Group(token, grace=1) as group:
            group.create_task(cleanup_hangs_in_a_group(group.token))

    assert sweep(rescued).slowest == 1


def test_the_replacing_error_is_the_cause():
    with pytest.raises(SweepFailure) as caught:
        sweep(replaces)
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_scope_of_the_scenarios_own_hides_nothing():
    async def scenario(token):
        with Scope(token):
            await swallows_a_check(token)

    with pytest.raises(SweepFailure, match="swallowed"):
        sweep(scenario)


def test_the_process_exits_after_a_task_that_cannot_be_stopped():
    program = (
        "import asyncio, gc\n"
        "from cancel_lint.testing import sweep\n"
        "async def immortal(token):\n"
        "    while True:\n"
        "        try: await asyncio.sleep(1)\n"
        "        except BaseException: pass\n"
        "try: sweep(immortal)\n"
        "except AssertionError as failure: print(failure.fault)\n"
        "gc.collect()\n"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("unsettled\n", "")


@pytest.mark.parametrize(("is_from_an_index", "verdict"), [(True, "passed"), (False, "swallowed")])
def test_only_a_third_partys_background_task_may_swallow(tmp_path, is_from_an_index, verdict):
    site = tmp_path / "site-packages"
    (metadata := site / "pinger-1.dist-info").mkdir(parents=True)
    (metadata / "RECORD").write_text("pinger.py,,\n")
    if not is_from_an_index:
        (metadata / "direct_url.json").write_text('{"url": "file:///pinger", "dir_info": {}}')
    (site / "pinger.py").write_text(
        "import asyncio, contextlib\n"
        "async def ping():\n"
        "    with contextlib.suppress(asyncio.CancelledError): await asyncio.sleep(1)\n"
        "async def connect(token):\n"
        "    async with asyncio.TaskGroup() as group: group.create_task(ping())\n"
    )
    program = (
        "import sys; sys.path.append(sys.argv[1]); import pinger\n"
        "from cancel_lint.testing import sweep\n"
        "try: sweep(pinger.connect); print('passed')\n"
        "except AssertionError as failure: print(failure.fault)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", program, site], text=True).strip() == verdict
