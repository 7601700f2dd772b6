import asyncio
import time

import pytest

from cancel_lint.runtime import Scope, cleanup, to_thread
from cancel_lint.testing import run_virtual


def now():
    return asyncio.get_running_loop().time()


@pytest.mark.parametrize("seconds", [0.25, 60, 3 * 365 * 86_400])
def test_a_sleep_takes_exactly_its_length(seconds):
    async def main():
        await asyncio.sleep(seconds)
        return now()

    assert run_virtual(main()) == seconds


def test_it_drives_the_runtimes_deadlines():
    async def main():
        with pytest.raises(TimeoutError), Scope(timeout=3600) as scope:
            await asyncio.sleep(600)
            assert scope.token.remaining() == 3000
            await asyncio.Event().wait()
        assert not await cleanup(asyncio.Event().wait(), timeout=400)
        return now()

    assert run_virtual(main()) == 4000


def test_time_does_not_run_ahead_of_a_thread():
    async def main():
        async with asyncio.timeout(3600):
            await asyncio.to_thread(time.sleep, 0.1)
        await asyncio.sleep(7200)
        return now()

    assert 7200 <= run_virtual(main()) < 7300


def test_a_deadline_reaches_a_thread():
    async def main():
        with Scope(timeout=0.05) as scope:
            await to_thread(lambda token: token.sleep_sync(3600), token=scope.token)

    with pytest.raises(TimeoutError):
        run_virtual(main())


def test_polling_does_not_stop_the_clock():
    async def main():
        sleeper = asyncio.create_task(asyncio.sleep(0.1, "woke"))
        while not sleeper.done():
            await asyncio.sleep(0)
        return sleeper.result()

    assert run_virtual(main()) == "woke"
