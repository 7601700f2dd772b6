"""Fraud scoring no longer owns the feature store's tasks, so they outlive the request."""

import asyncio

from cancel_lint.runtime import Token
from examples.checkout.service import Checkout


class DetachedSubtree(Checkout):
    async def read_features(self, token: Token) -> float:
        token.check()
        asyncio.create_task(self.warm_cache())
        return 0.0

    async def warm_cache(self) -> None:
        await asyncio.gather(self.shop.read_feature("account"), self.shop.read_feature("device"))
