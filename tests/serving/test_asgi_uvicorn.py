"""The middleware in a Starlette app, served by uvicorn on loopback."""

import asyncio
import contextlib
import hashlib
import logging
import socket

import httpx
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from cancel_lint.asgi import CancelOnDisconnect, Disconnect, request_token
from cancel_lint.runtime import Reason


class Site:
    """One endpoint, which tells the test what happens to it through `news`."""

    def __init__(self, inner_middleware):
        self.news = asyncio.Queue()
        self._middleware = [Middleware(CancelOnDisconnect), *inner_middleware]

    @contextlib.asynccontextmanager
    async def serving(self, endpoint, shutdown_timeout=5):
        app = Starlette(routes=[Route("/", endpoint, methods=["GET", "POST"])], middleware=self._middleware)
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=shutdown_timeout)
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.address = listener.getsockname()
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield
            finally:
                server.should_exit = True
                await serving

    @contextlib.asynccontextmanager
    async def request(self, head="GET / HTTP/1.1", body=b""):
        reader, writer = await asyncio.open_connection(*self.address)
        with contextlib.closing(writer):
            writer.write(f"{head}\r\nHost: test\r\n\r\n".encode() + body)
            yield reader

    @contextlib.contextmanager
    def reporting(self, request):
        self.news.put_nowait("began")
        try:
            yield
        finally:
            self.news.put_nowait(request_token(request.scope).reason)


def on_a_site(test):
    @pytest.mark.parametrize(
        "inner",
        [[], [Middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))]],
        ids=["alone", "around BaseHTTPMiddleware"],
    )
    def run(inner, caplog):
        async def main():
            async with asyncio.timeout(30):
                await test(Site(inner))
            assert len(asyncio.all_tasks()) == 1

        asyncio.run(main())
        assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    run.__name__ = test.__name__
    return run


@on_a_site
async def test_a_client_that_leaves_cancels_the_handler(site):
    async def endpoint(request):
        with site.reporting(request):
            await asyncio.sleep(60)

    async with site.serving(endpoint):
        async with site.request():
            assert await site.news.get() == "began"
        assert await site.news.get() is Disconnect.CLIENT_LEFT


@on_a_site
async def test_a_client_that_leaves_halfway_through_its_body(site):
    async def endpoint(request):
        with site.reporting(request):
            await request.body()

    async with site.serving(endpoint):
        async with site.request("POST / HTTP/1.1\r\nContent-Length: 100", b"half"):
            assert await site.news.get() == "began"
        assert await site.news.get() is Disconnect.CLIENT_LEFT


@on_a_site
async def test_a_synchronous_endpoint_stops_with_its_token(site):
    loop = asyncio.get_running_loop()

    def endpoint(request):
        token = request_token(request.scope)
        loop.call_soon_threadsafe(site.news.put_nowait, "began")
        try:
            token.sleep_sync(60)
        finally:
            loop.call_soon_threadsafe(site.news.put_nowait, token.reason)

    async with site.serving(endpoint):
        async with site.request():
            assert await site.news.get() == "began"
        assert await site.news.get() is Disconnect.CLIENT_LEFT


@on_a_site
async def test_large_bodies_arrive_whole_on_one_connection(site):
    async def endpoint(request):
        await asyncio.sleep(0.02)
        return PlainTextResponse(hashlib.sha256(await request.body()).hexdigest())

    async with site.serving(endpoint), httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
        for size in (0, 1_000_000, 10):
            data = b"".join(b"%d," % number for number in range(size))
            response = await client.post("http://{}:{}/".format(*site.address), content=data)
            assert response.text == hashlib.sha256(data).hexdigest()


@on_a_site
async def test_a_stream_flows_until_the_client_leaves(site):
    async def endpoint(request):
        async def events():
            with site.reporting(request):
                yield "first\n"
                await asyncio.sleep(60)

        return StreamingResponse(events())

    async with site.serving(endpoint):
        async with site.request() as reader:
            await reader.readuntil(b"first\n")
        assert [await site.news.get(), await site.news.get()] == ["began", Disconnect.CLIENT_LEFT]


@on_a_site
async def test_background_work_outlives_the_connection(site):
    has_left = asyncio.Event()

    async def endpoint(request):
        async def background():
            with site.reporting(request):
                await has_left.wait()
                await asyncio.sleep(0.05)

        return PlainTextResponse("done", background=BackgroundTask(background))

    async with site.serving(endpoint):
        async with site.request() as reader:
            await reader.readuntil(b"done")
        has_left.set()
        assert [await site.news.get(), await site.news.get()] == ["began", None]


@on_a_site
async def test_a_refused_upload_is_not_invited(site):
    async def endpoint(request):
        await asyncio.sleep(0.02)
        return PlainTextResponse("too large", 413)

    head = "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 100"
    async with site.serving(endpoint), site.request(head) as reader:
        assert b" 413 " in await reader.readline()


def test_the_servers_shutdown_timeout_cancels_the_token():
    async def main():
        site, tokens = Site([]), asyncio.Queue()

        async def endpoint(request):
            tokens.put_nowait(request_token(request.scope))
            await asyncio.sleep(60)

        async with asyncio.timeout(30), contextlib.AsyncExitStack() as client:
            async with site.serving(endpoint, shutdown_timeout=0):
                await client.enter_async_context(site.request())
                token = await tokens.get()
            return await token.wait()

    assert asyncio.run(main()) is Reason.TASK_CANCELLED
