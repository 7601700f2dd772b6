"""For each rule, a schedule that runs its Bad or Good example and asserts the invariant.

A demonstration cannot tell which of the two it was given.
"""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import anyio

from cancel_lint.runtime import Scope
from cancel_lint.testing import run_virtual, sweep

DEMONSTRATIONS = {}


def demonstrates(code, symptom):
    """`symptom` matches the `AssertionError` that the Bad example must cause."""

    def register(demonstration):
        DEMONSTRATIONS[code] = (demonstration, symptom)
        return demonstration

    return register


def takes(seconds):
    return lambda: asyncio.sleep(seconds)


async def for_ever():
    await asyncio.Event().wait()


async def runs_until_cancelled(cleanup):
    try:
        await for_ever()
    finally:
        await cleanup()


@demonstrates("CAN101", "survived")
def detached_task(example):
    shop = SimpleNamespace(send_receipt=takes(2), charge=takes(1))
    sweep(lambda token: example.place_order(shop))


@demonstrates("CAN102", "survived")
def leaked_task(example):
    shop = SimpleNamespace(fetch_rates=takes(2), fetch_basket=takes(1))
    sweep(lambda token: example.quote(shop))


@demonstrates("CAN103", "the thread outlived")
def spawn_without_token(example):
    told_to_stop, has_stopped = threading.Event(), threading.Event()

    async def request():
        def resize(token=None):
            with token.on_cancel(lambda _: told_to_stop.set()) if token else contextlib.nullcontext():
                scope.cancel()
                told_to_stop.wait(60)
            has_stopped.set()

        try:
            with Scope() as scope:
                await example.thumbnail(SimpleNamespace(resize=resize), scope.token)
            assert has_stopped.is_set(), "the thread outlived its scope"
        finally:
            told_to_stop.set()

    asyncio.run(request())


def assert_stops_after_one_step(work):
    """Call `work(step, token)`, and cancel it during its first step."""
    steps = []

    def step(*_):
        steps.append(scope.cancelled)
        scope.cancel()

    with Scope() as scope:
        work(step, scope.token)
    assert steps == [False], "work went on after the cancellation"


@demonstrates("CAN104", "work went on")
def token_not_forwarded(example):
    assert_stops_after_one_step(
        lambda step, token: example.publish(SimpleNamespace(pages=lambda: range(3), index=step), token)
    )


@demonstrates("CAN105", "used after it had closed")
def use_after_release(example):
    async def scenario(token):
        was_open = []

        @contextlib.asynccontextmanager
        async def connect():
            connection = SimpleNamespace(is_open=True)
            try:
                yield connection
            finally:
                connection.is_open = False

        async def dump_orders(connection):
            await asyncio.sleep(1)
            was_open.append(connection.is_open)

        await example.export(SimpleNamespace(connect=connect, dump_orders=dump_orders))
        assert was_open == [True], "the connection was used after it had closed"

    sweep(scenario)


@demonstrates("CAN106", "slept through")
def uncancellable_leaf(example):
    with contextlib.suppress(TimeoutError), Scope(timeout=0.3) as scope:
        example.back_off(1.2, scope.token)
    assert scope.interrupted, "it slept through its deadline"


@demonstrates("CAN107", "survived")
def cancel_without_wait(example):
    shop = SimpleNamespace(beat=lambda: runs_until_cancelled(takes(1)), take_orders=takes(60))
    sweep(lambda token: example.serve(shop))


@demonstrates("CAN108", "the consumer was cancelled")
def yield_in_scope(example):
    async def consume_slowly():
        async with contextlib.aclosing(example.prices(SimpleNamespace(next_price=takes(0.1)))) as prices:
            await anext(prices)
            await asyncio.sleep(2)

    async def main():
        consumer = asyncio.create_task(consume_slowly())
        await asyncio.wait([consumer])
        assert not consumer.cancelled(), "the consumer was cancelled by the generator's timeout"
        consumer.result()

    run_virtual(main())


@demonstrates("CAN201", "was swallowed")
def swallowed_cancellation(example):
    shop = SimpleNamespace(count_stock=takes(1), note=lambda text: None)
    sweep(lambda token: example.stock_level(shop))


@demonstrates("CAN202", "was replaced.*payment failed")
def replaced_cancellation(example):
    sweep(lambda token: example.charge(SimpleNamespace(charge=takes(1))))


@demonstrates("CAN203", "was swallowed")
def racy_reap(example):
    async def scenario(token):
        async with asyncio.TaskGroup() as group:
            worker = group.create_task(runs_until_cancelled(takes(1)))
            await asyncio.sleep(1)
            await example.stop(worker)

    sweep(scenario)


@demonstrates("CAN301", "the thread lost")
def context_lost_in_thread(example):
    async def request():
        example.currency.set("EUR")
        assert await example.label(5) == "5 EUR", "the thread lost the request's currency"

    asyncio.run(request())


@demonstrates("CAN302", "another request's token")
def ambient_token(example):
    charges = []

    async def request():
        async def charge(token):
            charges.append(token is scope.token)

        with Scope() as scope:
            await example.handle(SimpleNamespace(load_basket=takes(1), charge=charge), scope.token)

    async def two_requests():
        await asyncio.gather(request(), request())

    run_virtual(two_requests())
    assert charges == [True, True], "a charge followed another request's token"


@demonstrates("CAN401", "passed the bound")
def unbounded_cleanup(example):
    sweep(lambda token: example.reserve(SimpleNamespace(hold_stock=takes(1), rollback=for_ever)))


@demonstrates("CAN402", "still held")
def unshielded_cleanup(example):
    async def request():
        with anyio.move_on_after(0):
            await example.reserve(stock)

    stock = SimpleNamespace(held=0)
    for backend in ("asyncio", "trio"):
        anyio.run(request, backend=backend)
    assert stock.held == 0, "the stock is still held"


@demonstrates("CAN403", "passed the bound")
def cleanup_reacquires(example):
    async def scenario(token):
        slots = asyncio.Semaphore(2)

        @contextlib.asynccontextmanager
        async def acquire():
            async with slots:
                yield SimpleNamespace(hold_stock=takes(1), forget_hold=lambda: None)

        async with asyncio.TaskGroup() as group:
            for _ in range(2):
                group.create_task(example.reserve(SimpleNamespace(acquire=acquire)))

    sweep(scenario)


@demonstrates("CAN404", "holds its parent")
def unbounded_drain(example):
    # The plugin is stuck either way. What is at stake is whether its ancestors are stuck with it.
    shop = SimpleNamespace(run_plugin=lambda: runs_until_cancelled(for_ever), take_orders=for_ever)

    async def main():
        server = asyncio.create_task(example.serve(shop))
        await asyncio.sleep(1)
        server.cancel()
        await asyncio.wait([server], timeout=3600)
        assert server.cancelled(), "the plugin holds its parent for ever"

    run_virtual(main())


@demonstrates("CAN501", "work began")
def missing_entry_check(example):
    done = []
    warehouse = SimpleNamespace(print_label=lambda: done.append("label"), dispatch=lambda: done.append("van"))
    with Scope() as scope:
        scope.cancel()
        example.ship(warehouse, scope.token)
    assert not done, "work began on a cancelled token"


@demonstrates("CAN502", "work went on")
def unchecked_loop(example):
    assert_stops_after_one_step(
        lambda step, token: example.send_offers(SimpleNamespace(send=step), range(3), token)
    )
