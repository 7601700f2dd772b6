"""Stand-ins for the systems behind the checkout. They keep books, so that a test can audit them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from cancel_lint.runtime import Token

order_id: ContextVar[str | None] = ContextVar("order_id", default=None)


class Connection:
    """A connection to a warehouse's database."""

    def __init__(self, warehouse: "Warehouse") -> None:
        self._warehouse = warehouse

    async def hold(self, item: str) -> None:
        self._warehouse.open_transactions.add(item)
        await asyncio.sleep(1.1)
        self._warehouse.open_transactions.remove(item)

    async def roll_back(self, item: str) -> None:
        if item in self._warehouse.open_transactions:
            if self._warehouse.ignores_rollbacks:
                await asyncio.Event().wait()
            await asyncio.sleep(0.05)
            self._warehouse.open_transactions.remove(item)


class Warehouse:
    """A database behind a pool of two connections."""

    def __init__(self, name: str, items: list[str]) -> None:
        self.name = name
        self.items = items
        self.ignores_rollbacks = False
        self.open_transactions: set[str] = set()
        self.connections_out = 0
        self._slots = asyncio.Semaphore(2)

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[Connection]:
        async with self._slots:
            self.connections_out += 1
            try:
                yield Connection(self)
            finally:
                self.connections_out -= 1


class Shop:
    def __init__(self, has_client_left: Callable[[], bool]) -> None:
        self.warehouses = [Warehouse("east", ["kettle", "teapot"]), Warehouse("west", ["mugs"])]
        self.tokens: dict[str, Token] = {}
        self.ended_at: dict[str, float] = {}
        self._has_client_left = has_client_left
        self._complaints: list[str] = []

    @contextmanager
    def track(self, name: str, token: Token) -> Iterator[None]:
        """Note a task's token, and when the task has finished its cleanup."""
        self.tokens[name] = token
        try:
            yield
        finally:
            self.ended_at[name] = asyncio.get_running_loop().time()

    async def authorise_card(self) -> None:
        if self._has_client_left():
            self._complaints.append("the card was authorised after the client had left")
        await asyncio.sleep(0.1)

    def file_report(self, feature: str) -> None:
        if order_id.get() is None:
            self._complaints.append(f"the {feature} report was filed under no order")

    async def read_feature(self, name: str) -> float:
        await asyncio.sleep(1.0)
        return len(name) / 100

    async def infer(self) -> float:
        """The model server cannot be told to stop. It answers 1,300 ms into the checkout."""
        await asyncio.sleep(1.2)
        return 0.02

    def audit(self) -> None:
        complaints = list(self._complaints)
        for warehouse in self.warehouses:
            if warehouse.connections_out:
                complaints.append(f"{warehouse.name} did not get all its connections back")
            if warehouse.open_transactions and not warehouse.ignores_rollbacks:
                complaints.append(f"{warehouse.name} was left with an open transaction")
        if complaints:
            raise AssertionError("; ".join(complaints))
