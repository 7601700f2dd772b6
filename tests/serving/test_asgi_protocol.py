"""The middleware between a scripted server and bare apps, on virtual time."""

import asyncio
import functools

import pytest

from cancel_lint.asgi import CancelOnDisconnect, Disconnect, request_token
from cancel_lint.runtime import Reason, Shield, current_token
from cancel_lint.testing import run_virtual, sweep

DISCONNECT = {"type": "http.disconnect"}


def virtual(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        async def main():
            async with asyncio.timeout(3600):
                await test(*args, **kwargs)
            assert len(asyncio.all_tasks()) == 1
            assert not asyncio.current_task().cancelling()

        run_virtual(main())

    return run


def chunk(body=b"", more=False):
    return {"type": "http.request", "body": body, "more_body": more}


def start(status=200, length=None, **extra):
    headers = [] if length is None else [(b"Content-Length", b"%d" % length)]
    return {"type": "http.response.start", "status": status, "headers": headers, **extra}


def body(data=b"", more=False):
    return {"type": "http.response.body", "body": data, "more_body": more}


class Server:
    """Gives the messages of its script in turn. A number is a wait, and an exception is raised."""

    def __init__(self, *script, method="POST", headers=()):
        self.script = list(script)
        self.scope = {"type": "http", "method": method, "path": "/", "headers": list(headers)}
        self.sent = []

    async def receive(self):
        while self.script and isinstance(self.script[0], int):
            await asyncio.sleep(self.script.pop(0))
        if not self.script:
            await asyncio.Event().wait()
        if isinstance(message := self.script.pop(0), Exception):
            raise message
        return message

    async def send(self, message):
        self.sent.append(message)

    async def serve(self, app, **options):
        await CancelOnDisconnect(app, **options)(self.scope, self.receive, self.send)

    @property
    def reason(self):
        return request_token(self.scope).reason


async def sleeper(scope, receive, send):
    await asyncio.sleep(60)
    await send(start())


@virtual
async def test_the_app_runs_in_the_servers_task_with_a_token():
    async def app(scope, receive, send):
        assert asyncio.current_task() is task
        assert request_token(scope) is current_token()
        assert not current_token().cancelled
        await send(await receive())

    task, server = asyncio.current_task(), Server(chunk(b"x"))
    await server.serve(app)
    assert server.sent == [chunk(b"x")]
    assert server.reason is Reason.ENDED


@pytest.mark.parametrize("request_body", [[chunk()], [chunk(b"a", True)], [chunk(b"a" * 1_000_000)]])
@virtual
async def test_a_disconnect_cancels_an_app_that_never_reads(request_body):
    server = Server(*request_body, 1, DISCONNECT)
    await server.serve(sleeper)
    assert (server.reason, server.sent) == (Disconnect.CLIENT_LEFT, [])
    assert asyncio.get_running_loop().time() == 1


@virtual
async def test_an_app_waiting_for_the_body_is_cancelled_and_its_cleanup_can_read():
    seen = []

    async def app(scope, receive, send):
        try:
            seen.append(await receive())
        finally:
            with Shield(timeout=1):
                seen.extend([await receive(), await receive(), "cleaned up"])

    await Server(1, DISCONNECT).serve(app)
    assert seen == [DISCONNECT, DISCONNECT, "cleaned up"]


@pytest.mark.parametrize("size", [0, 10_000])
@virtual
async def test_reading_ahead_is_bounded_and_loses_nothing(size):
    chunks = [chunk(bytes([number % 256]) * size, True) for number in range(500)] + [chunk()]
    server, received = Server(*chunks), []

    async def app(scope, receive, send):
        while len(received) < len(chunks):
            await asyncio.sleep(1)
            assert len(chunks) - len(server.script) - len(received) <= 50
            received.append(await receive())

    await server.serve(app, read_ahead=50_000)
    assert received == chunks


@virtual
async def test_a_server_that_repeats_its_last_message_cannot_fill_the_memory():
    server = Server(*[chunk()] * 5000)
    await server.serve(sleeper)
    assert len(server.script) > 4000


@pytest.mark.parametrize("first_move", [lambda receive, send: receive(), lambda receive, send: send(start())])
@virtual
async def test_100_continue_is_left_to_the_app(first_move):
    server = Server(chunk(b"x"), 1, DISCONNECT, headers=[(b"expect", b"100-Continue")])

    async def app(scope, receive, send):
        await asyncio.sleep(5)
        assert len(server.script) == 3
        await first_move(receive, send)
        await asyncio.sleep(60)

    await server.serve(app)
    assert server.reason is Disconnect.CLIENT_LEFT


def trailers(more):
    return {"type": "http.response.trailers", "headers": [], "more_trailers": more}


@pytest.mark.parametrize(
    ("method", "response", "is_complete"),
    [
        ("GET", [start()], False),
        ("GET", [start(), body(b"ab", True)], False),
        ("GET", [start(), body(b"ab", True), body()], True),
        ("GET", [start(length=3), body(b"ab", True)], False),
        ("GET", [start(length=3), body(b"ab", True), body(b"c", True)], True),
        ("GET", [start(204)], True),
        ("HEAD", [start(length=3)], True),
        ("HEAD", [start(), body(b"an endless stream", True)], False),
        ("GET", [start(), {"type": "http.response.pathsend", "path": "/file"}], True),
        ("GET", [start(trailers=True), body()], False),
        ("GET", [start(trailers=True), body(), trailers(more=True)], False),
        ("GET", [start(trailers=True), body(), trailers(more=False)], True),
    ],
)
@virtual
async def test_only_work_after_a_complete_response_survives_a_disconnect(method, response, is_complete):
    async def app(scope, receive, send):
        for message in response:
            await send(message)
        await request_token(scope).sleep(60)

    server = Server(chunk(), 1, DISCONNECT, method=method)
    await server.serve(app)
    assert server.sent == response
    assert asyncio.get_running_loop().time() == (60 if is_complete else 1)


@virtual
async def test_headers_given_as_an_iterator_reach_the_server():
    async def app(scope, receive, send):
        await send({**start(), "headers": iter([(b"content-length", b"1"), (b"a", b"b")])})

    server = Server()
    await server.serve(app)
    assert list(server.sent[0]["headers"]) == [(b"content-length", b"1"), (b"a", b"b")]


@virtual
async def test_a_send_that_finds_the_connection_closed_cancels_the_token():
    class Closed(Server):
        async def send(self, message):
            raise BrokenPipeError

    server = Closed()
    with pytest.raises(BrokenPipeError):
        await server.serve(sleeper)
    assert server.reason is Disconnect.CLIENT_LEFT


@virtual
async def test_the_servers_error_reaches_the_app_after_the_body_and_leaves_as_it_is():
    async def app(scope, receive, send):
        await asyncio.sleep(1)
        await send(await receive())
        await receive()

    server = Server(chunk(b"x", True), ValueError("too large"))
    with pytest.raises(ValueError, match="too large"):
        await server.serve(app)
    assert server.sent == [chunk(b"x", True)]


@pytest.mark.parametrize("kind", ["lifespan", "websocket"])
@virtual
async def test_other_protocols_pass_untouched(kind):
    async def app(scope, receive, send):
        assert (scope, receive, send) == ({"type": kind}, "receive", "send")
        request_token(scope)

    with pytest.raises(LookupError, match="CancelOnDisconnect"):
        await CancelOnDisconnect(app)({"type": kind}, "receive", "send")


@pytest.mark.parametrize("script", [(1, chunk()), (1, DISCONNECT), (chunk(), 2, DISCONNECT)])
def test_the_middleware_itself_passes_a_sweep(script):
    async def app(scope, receive, send):
        await receive()
        await sleeper(scope, receive, send)

    assert sweep(lambda token: Server(*script).serve(app)).points > 4


@pytest.mark.parametrize("option", ["grace", "read_ahead"])
def test_a_bad_option_fails_at_start_up(option):
    with pytest.raises(ValueError, match=option):
        CancelOnDisconnect(sleeper, **{option: 0})
