"""The checkout's tree of tasks.

checkout
├─ fraud
│  ├─ feature store: account, device
│  └─ model server
└─ inventory
   ├─ east: kettle, teapot
   └─ west: mugs
"""

import asyncio

from cancel_lint.runtime import Group, Shield, Token, abandon_on_cancel, cleanup
from examples.checkout.shop import Shop, Warehouse, order_id


class Checkout:
    def __init__(self, shop: Shop) -> None:
        self.shop = shop

    async def run(self, token: Token) -> bool:
        """Whether the order is accepted."""
        await self.take_payment(token)
        order_id.set("A-1042")
        with self.shop.track("checkout", token):
            async with Group(token, timeout=3, name="checkout") as group:
                risk = group.create_task(self.score_fraud(group.token), name="fraud")
                group.create_task(self.reserve_inventory(group.token), name="inventory")
            return risk.result() < 0.5

    async def take_payment(self, token: Token) -> None:
        token.check()
        await self.shop.authorise_card()

    async def score_fraud(self, token: Token) -> float:
        with self.shop.track("fraud", token):
            async with Group(token) as group:
                features = group.create_task(self.read_features(group.token), name="feature store")
                model = group.create_task(self.ask_model(group.token), name="model server")
            return features.result() + model.result()

    async def read_features(self, token: Token) -> float:
        with self.shop.track("feature store", token):
            async with Group(token) as group:
                reads = [
                    group.create_task(self.read_feature(name, group.token), name=name)
                    for name in ("account", "device")
                ]
            return sum(read.result() for read in reads)

    async def read_feature(self, name: str, token: Token) -> float:
        token.check()
        with self.shop.track(name, token):
            value = await self.shop.read_feature(name)
            self.shop.file_report(name)
            return value

    async def ask_model(self, token: Token) -> float:
        token.check()
        # A call that is cut short would leave its answer on the wire, so the wait is shielded.
        with self.shop.track("model server", token), Shield(timeout=2):
            score = await self.shop.infer()
        token.check()
        return score

    async def reserve_inventory(self, token: Token) -> None:
        with self.shop.track("inventory", token):
            async with Group(token) as group:
                for warehouse in self.shop.warehouses:
                    group.create_task(self.reserve_at(warehouse, group.token), name=warehouse.name)

    async def reserve_at(self, warehouse: Warehouse, token: Token) -> None:
        with self.shop.track(warehouse.name, token):
            async with Group(token) as group:
                for item in warehouse.items:
                    group.create_task(self.hold(warehouse, item, group.token), name=item)

    async def hold(self, warehouse: Warehouse, item: str, token: Token) -> None:
        token.check()
        with self.shop.track(item, token):
            async with warehouse.acquire() as connection:
                try:
                    await connection.hold(item)
                except asyncio.CancelledError:
                    await cleanup(connection.roll_back(item), timeout=0.5)
                    raise


class PromptCheckout(Checkout):
    """Stops waiting for the model server, and says so."""

    async def ask_model(self, token: Token) -> float:
        with self.shop.track("model server", token):
            return await abandon_on_cancel(self.shop.infer(), token, why="inference has no side effects")
