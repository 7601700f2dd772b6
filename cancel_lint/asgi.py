"""ASGI middleware that gives each HTTP request a token, and cancels it when the client leaves."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from enum import Enum
from typing import Any, TypeAlias

from cancel_lint.runtime import Scope, Token

__all__ = ["CancelOnDisconnect", "Disconnect", "request_token"]

Connection: TypeAlias = MutableMapping[str, Any]  # what ASGI calls a scope
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Connection, Receive, Send], Awaitable[None]]

_TOKEN_KEY = "cancel_lint.token"
_MESSAGE_OVERHEAD = 1024  # so that empty messages cannot pile up either
_STATUSES_WITHOUT_BODY = (204, 304)
_LISTENER_EXIT_SECONDS = 1.0


class Disconnect(Enum):
    """The reason with which the middleware cancels a token."""

    CLIENT_LEFT = "the client left"

    def __str__(self) -> str:
        return self.value


class CancelOnDisconnect:
    """Runs each HTTP request in a `Scope`, which is cancelled if the client leaves before the response ends.

    The app runs in the server's own task. To hear the client leave, at most about `read_ahead` bytes of
    the request body are read before the app asks for them. `grace` is that of `Scope`.
    """

    def __init__(self, app: App, *, grace: float | None = None, read_ahead: int = 256 * 1024) -> None:
        Scope(grace=grace)  # so that a bad value fails at start-up, not at each request
        if not read_ahead > 0:
            raise ValueError(f"read_ahead must be a positive number of bytes, not {read_ahead!r}")
        self.app = app
        self._grace = grace
        self._read_ahead = read_ahead

    async def __call__(self, scope: Connection, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Scope(grace=self._grace, name=f"{scope.get('method', '')} {scope.get('path', '')}")
        exchange = _Exchange(scope, receive, send, request, self._read_ahead)
        listener = asyncio.create_task(exchange.listen(), name="disconnect listener")
        try:
            with request:
                # Not a copy: outer middleware reads what routers add to it.
                scope[_TOKEN_KEY] = request.token
                await self.app(scope, exchange.receive, exchange.send)
        finally:
            if listener.cancel():
                await asyncio.wait([listener], timeout=_LISTENER_EXIT_SECONDS)


def request_token(scope: Mapping[str, Any]) -> Token:
    """The token of a request, from its ASGI scope. It works in any task or thread."""
    token = scope.get(_TOKEN_KEY)
    if not isinstance(token, Token):
        raise LookupError("this is not an HTTP request that has passed through CancelOnDisconnect")
    return token


class _Exchange:
    """Stands between the server and the app for one request, as the only caller of the server's `receive`."""

    def __init__(
        self, connection: Connection, receive: Receive, send: Send, request: Scope, read_ahead: int
    ) -> None:
        self._receive = receive
        self._send = send
        self._request = request
        self._response = _ResponseProgress(is_head=connection.get("method") == "HEAD")
        self._unread: deque[Message] = deque()
        self._room = read_ahead
        # The disconnect, or the server's error. Each `receive` gets it once the body has been read.
        self._last_word: Message | Exception | None = None
        self._has_news = asyncio.Event()
        self._may_read = asyncio.Event()
        # Reading would send "100 Continue", and whether to invite the body is for the app to decide.
        if (_header(connection, b"expect") or b"").lower() != b"100-continue":
            self._may_read.set()

    async def listen(self) -> None:
        try:
            self._last_word = await self._read_until_disconnect()
        except Exception as error:
            self._last_word = error
        self._has_news.set()

    async def receive(self) -> Message:
        while not self._unread:
            if isinstance(self._last_word, Exception):
                raise self._last_word
            if self._last_word is not None:
                return self._last_word
            self._may_read.set()
            self._has_news.clear()
            await self._has_news.wait()
        message = self._unread.popleft()
        self._room += _size(message)
        self._read_on_if_room()
        return message

    async def send(self, message: Message) -> None:
        self._response.note(message)  # first, since the client may leave as soon as it has these bytes
        try:
            await self._send(message)
        except OSError:  # how servers of ASGI 2.4 report a closed connection
            self._note_disconnect()
            raise
        self._read_on_if_room()

    async def _read_until_disconnect(self) -> Message:
        has_body_ended = False
        while True:
            await self._may_read.wait()
            message = await self._receive()
            if message["type"] == "http.disconnect":
                self._note_disconnect()
                await asyncio.sleep(0)  # an app waiting in `receive` must get the cancellation, not this
                return message
            self._unread.append(message)
            self._room -= _size(message)
            self._has_news.set()
            # Only the disconnect can follow the end of the body, and that needs no room.
            is_end = not has_body_ended and not message.get("more_body", False)
            has_body_ended = has_body_ended or is_end
            if self._room <= 0 and not is_end:
                self._may_read.clear()

    def _read_on_if_room(self) -> None:
        if self._room > 0:
            self._may_read.set()

    def _note_disconnect(self) -> None:
        if not self._response.is_complete:
            self._request.cancel(Disconnect.CLIENT_LEFT)


class _ResponseProgress:
    """Whether the client has been sent all that it waits for, which can be before the app's last message."""

    def __init__(self, *, is_head: bool) -> None:
        self.is_complete = False
        self._is_head = is_head
        self._has_trailers = False
        self._bytes_owed: int | None = None

    def note(self, message: Message) -> None:
        match message["type"]:
            case "http.response.start":
                self._has_trailers = message.get("trailers", False)
                self._bytes_owed = self._promised_bytes(message)
                is_last = self._bytes_owed == 0
            case "http.response.body" | "http.response.zerocopysend" | "http.response.pathsend":
                if self._bytes_owed is not None:
                    self._bytes_owed -= len(message.get("body", b""))
                is_last = self._bytes_owed == 0 or not message.get("more_body", False)
            case "http.response.trailers":
                self._has_trailers = message.get("more_trailers", False)
                is_last = True
            case _:
                return
        self.is_complete = self.is_complete or (is_last and not self._has_trailers)

    def _promised_bytes(self, start: Message) -> int | None:
        if start.get("status") in _STATUSES_WITHOUT_BODY:
            return 0
        if not isinstance(start.get("headers", ()), list | tuple):
            start["headers"] = list(start["headers"])  # an iterator can be read only once
        length = _header(start, b"content-length")
        if length is None or not length.isdigit():
            return None
        return 0 if self._is_head else int(length)


def _header(source: Mapping[str, Any], wanted: bytes) -> bytes | None:
    return next((value for name, value in source.get("headers", ()) if name.lower() == wanted), None)


def _size(message: Message) -> int:
    return len(message.get("body", b"")) + _MESSAGE_OVERHEAD
