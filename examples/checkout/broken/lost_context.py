"""The report is filed from a thread, which does not know the order."""

import asyncio

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout
from examples.checkout.shop import Shop


def file_report(shop: Shop, feature: str, token: Token) -> None:
    token.check()
    shop.file_report(feature)


class LostContext(Checkout):
    async def read_feature(self, name: str, token: Token) -> float:
        token.check()
        value = await self.shop.read_feature(name)
        await asyncio.get_running_loop().run_in_executor(None, file_report, self.shop, name, token)
        return value
