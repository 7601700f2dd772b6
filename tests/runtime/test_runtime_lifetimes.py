"""The runtime keeps nothing alive once its scopes have been left."""

import asyncio
import gc
import weakref
from contextlib import nullcontext

import pytest

from cancel_lint.runtime import Scope, use_loop_time


@pytest.mark.parametrize("clock", [nullcontext, use_loop_time], ids=["real-time", "loop-time"])
def test_a_closed_loop_that_refers_to_its_task_is_freed(clock):
    async def main():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        loop.set_exception_handler(lambda *_: task.cancel())
        with clock(loop), Scope():
            await asyncio.sleep(0)
        return weakref.ref(loop)

    loop = asyncio.run(main())
    gc.collect()
    assert loop() is None
