"""Graceful shutdown from a signal: `python examples/shutdown.py`, then Ctrl-C or `kill`.

The feed of orders never ends, and knows nothing of tokens. The signal cancels a scope, which ends the
`async for`. An order that is being packed is finished first, and the feed is closed after that.
"""

import asyncio
import itertools
import signal
from collections.abc import AsyncGenerator

from cancel_lint.runtime import Scope, Shield, Token, cleanup


async def order_feed() -> AsyncGenerator[int]:
    try:
        for number in itertools.count(1):
            await asyncio.sleep(0.1)
            yield number
    finally:
        print("feed closed", flush=True)


async def pack(order: int, token: Token) -> None:
    token.check()
    print(f"packing order {order}", flush=True)
    await token.sleep(0.3)
    print(f"packed order {order}", flush=True)


async def serve(token: Token) -> None:
    token.check()
    orders = order_feed()
    try:
        async for order in orders:
            with Shield(timeout=5) as packing:  # half an order is worse than a late exit
                await pack(order, packing.token)
            token.check()
    finally:
        await cleanup(orders.aclose(), timeout=1)


async def main() -> None:
    with Scope(name="service") as service:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: service.cancel(signal.Signals(received).name))
        await serve(service.token)
    print(f"stopped cleanly on {service.reason}")


if __name__ == "__main__":
    asyncio.run(main())
