"""Cleanup asks for a second connection. When both of east's are held, neither task ever gets one."""

import asyncio

from cancel_lint.runtime import Token, cleanup
from examples.checkout.service import Checkout
from examples.checkout.shop import Warehouse


class OwnPool(Checkout):
    async def hold(self, warehouse: Warehouse, item: str, token: Token) -> None:
        token.check()
        async with warehouse.acquire() as connection:
            try:
                await connection.hold(item)
            except asyncio.CancelledError:
                async with warehouse.acquire() as fresh:
                    await cleanup(fresh.roll_back(item), timeout=0.5)
                raise
