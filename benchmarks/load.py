"""Clients that leave mid-request, against uvicorn, Starlette and a Redis pool: `python benchmarks/load.py`.

It needs `redis-server` on the PATH. It starts its own server, talks to 127.0.0.1 only, and stops by itself.
The exit status is 1 if a task survives, a connection is not returned or a cleanup step does not run.
"""

import argparse
import asyncio
import multiprocessing
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from commands import print_header, print_row, versions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import ConnectionError as RedisConnectionError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cancel_lint.asgi import CancelOnDisconnect, request_token
from cancel_lint.runtime import Group, cleanup, settling, stats

LOOPBACK = "127.0.0.1"
POOL_SIZE = 50
GIVE_UP_AFTER = 180

_clients: list[socket.socket] = []  # in the clients' process


def connect_clients(port: int, count: int) -> None:
    for _ in range(count):
        _clients.append(socket.create_connection((LOOPBACK, port), timeout=30))
        _clients[-1].sendall(b"GET /order HTTP/1.1\r\nHost: localhost\r\n\r\n")


def drop_clients() -> None:
    while _clients:
        _clients.pop().close()


class Orders:
    """An endpoint that never answers: one child blocks in Redis or waits for the pool, and one sleeps."""

    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self.begun = self.ended = 0

    async def place(self, request: Request) -> Response:
        try:
            async with Group(request_token(request.scope)) as group:
                group.create_task(self._wait_for_stock())
                group.create_task(group.token.sleep(GIVE_UP_AFTER))
        finally:
            await cleanup(self.redis.incr("released"), timeout=10)
            self.ended += 1
        return Response()

    async def _wait_for_stock(self) -> None:
        self.begun += 1
        await self.redis.blpop(["stock"], timeout=GIVE_UP_AFTER)


@contextmanager
def redis_server(program: str) -> Iterator[int]:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "--bind", LOOPBACK, "--port", str(port), "--save", "", "--dir", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield port
            finally:
                process.kill()


@asynccontextmanager
async def serving(orders: Orders, backlog: int) -> AsyncIterator[int]:
    app = CancelOnDisconnect(Starlette(routes=[Route("/order", orders.place)]))
    config = uvicorn.Config(app, log_level="warning", backlog=backlog, timeout_graceful_shutdown=5)
    server = uvicorn.Server(config)
    with socket.create_server((LOOPBACK, 0), backlog=backlog) as listener:
        async with asyncio.TaskGroup() as group:
            group.create_task(server.serve([listener]))
            await until(lambda: server.started)
            yield listener.getsockname()[1]
            server.should_exit = True


async def until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(0.01)


async def wait_for_redis(redis: Redis) -> None:
    while True:
        try:
            await redis.ping()
        except RedisConnectionError:
            await asyncio.sleep(0.05)
        else:
            return


async def drop_waves(orders: Orders, port: int, clients: int, at_once: int) -> None:
    loop = asyncio.get_running_loop()
    # A process of their own, so that the clients' work is no part of the server's settling time.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        while (wave := min(at_once, clients - orders.ended)) > 0:
            await loop.run_in_executor(process, connect_clients, port, wave)
            await until(lambda: orders.begun == orders.ended + wave)
            while (await blocked_in_redis(orders.redis)) < min(wave, POOL_SIZE):
                await asyncio.sleep(0.01)
            await loop.run_in_executor(process, drop_clients)
            await until(lambda: orders.ended == orders.begun)


async def blocked_in_redis(redis: Redis) -> int:
    """Asked over a connection of its own, since the pool may have none to spare."""
    address = redis.connection_pool.connection_kwargs
    async with Redis(host=address["host"], port=address["port"]) as monitor:
        return int((await monitor.info("clients"))["blocked_clients"])


async def measure(redis_port: int, clients: int, at_once: int) -> dict[str, tuple[int, int]]:
    """For each thing counted: what it is, and what it should be."""
    pool = BlockingConnectionPool(
        host=LOOPBACK, port=redis_port, max_connections=POOL_SIZE, timeout=None, socket_timeout=None
    )
    async with asyncio.timeout(GIVE_UP_AFTER), Redis.from_pool(pool) as redis:
        await wait_for_redis(redis)
        orders = Orders(redis)
        async with serving(orders, backlog=at_once) as port:
            idle_tasks = asyncio.all_tasks()
            await drop_waves(orders, port, clients, at_once)
            await asyncio.sleep(0.05)  # for the last listeners, which end just after their scopes
            return {
                "Requests cancelled and settled": (settling().count, clients),
                "Tasks that survived": (len(asyncio.all_tasks() - idle_tasks), 0),
                "Connections not back in the pool": (len(pool._in_use_connections), 0),
                "Commands still blocked in Redis": (await blocked_in_redis(redis), 0),
                "Cleanup steps that reached Redis": (int(await redis.get("released") or 0), clients),
                "Sum of the counters in `stats()`": (sum(stats().values()), 0),
            }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=5000)
    parser.add_argument("--at-once", type=int, default=500)
    arguments = parser.parse_args()
    if min(arguments.clients, arguments.at_once) < 1:
        parser.error("--clients and --at-once must be at least 1")
    if (program := shutil.which("redis-server")) is None:
        parser.error("redis-server is not on the PATH; Debian and conda-forge have a package of that name")
    with redis_server(program) as port:
        counts = asyncio.run(measure(port, arguments.clients, arguments.at_once))

    print(f"Python {platform.python_version()}, {versions('uvicorn', 'starlette', 'redis')}\n")
    print_header("Count", "Found", "Expected")
    for name, (found, expected) in counts.items():
        print_row(name, f"{found:,}", f"{expected:,}")
    times = settling()
    print()
    print_header("Dropped at once", "p50", "p90", "p99", "max")
    seconds = (times.p50, times.p90, times.p99, times.max)
    print_row(str(arguments.at_once), *(f"{(each or 0) * 1000:.1f} ms" for each in seconds))
    return int(any(found != expected for found, expected in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
