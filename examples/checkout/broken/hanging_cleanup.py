"""The rollback has no deadline, so a warehouse that does not answer holds the request for ever."""

import asyncio

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout
from examples.checkout.shop import Warehouse


class HangingCleanup(Checkout):
    async def hold(self, warehouse: Warehouse, item: str, token: Token) -> None:
        token.check()
        async with warehouse.acquire() as connection:
            try:
                await connection.hold(item)
            except asyncio.CancelledError:
                await connection.roll_back(item)
                raise
