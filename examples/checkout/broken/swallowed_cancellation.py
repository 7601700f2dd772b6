"""A feature that was never read is reported as zero."""

import asyncio

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout


class SwallowedCancellation(Checkout):
    async def read_feature(self, name: str, token: Token) -> float:
        token.check()
        try:
            return await self.shop.read_feature(name)
        except asyncio.CancelledError:
            return 0.0
