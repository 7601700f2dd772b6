"""Library calls that end by themselves: they are local, or have a timeout by default."""

import re

import libcst as cst

from cancel_lint.analysis.code.library import CHECKPOINTS, LOCKS, RUNTIME, TIMEOUTS, each
from cancel_lint.analysis.code.syntax import is_constant, last_name
from cancel_lint.analysis.code.values import External

_CALLS = (
    CHECKPOINTS
    | each("{}.lowlevel.cancel_shielded_checkpoint", "anyio trio")
    | each("{}.aclose_forcefully", "anyio trio")
    | each(RUNTIME + ".{}", "cleanup abandon_on_cancel")
    | each("aiohttp.{}().close", "ClientSession TCPConnector UnixConnector NamedPipeConnector BaseConnector")
    | each("{}.UploadFile().close", "starlette.datastructures fastapi")
    | each("{}.__aexit__", " ".join(LOCKS | TIMEOUTS))
    | each(
        "aiohttp.{}.close", "ClientWebSocketResponse() ClientSession().ws_connect() web.WebSocketResponse()"
    )
    | each("grpc.aio.{}().close", "Channel insecure_channel secure_channel")
)
# Everything on these is local.
_LOCAL = (
    *("aiofiles.", "aiosqlite.", "anyio.Path", "anyio.open_file", "anyio.AsyncFile"),
    *("trio.Path", "trio.open_file"),
)
# Everything on these has a timeout, unless it is switched off.
_TIMED = (
    *each("aiohttp.ClientSession().{}", "get post put patch delete head request"),
    *("aiohttp.ClientResponse()", "httpx", "openai.", "anthropic.", "aiosmtplib."),
    *each("aiomqtt.Client().{}", "publish subscribe unsubscribe __aexit__"),
)
# Closing a client of these only drops its HTTP or gRPC connections.
_CLOSING_AT_ONCE = (
    "aioboto3.",
    "aiobotocore.",
    "azure.cosmos.",
    "elasticsearch.",
    "qdrant_client.",
    "weaviate.",
)
_WEBSOCKET_CLOSE = re.compile(r"websockets\.[\w.]*(connect|Connection|WebSocket\w*Protocol)\(\)\.close")


def is_prompt(callee: External, call: cst.Call | None = None) -> bool:
    """`call` is None for an object that is entered with `async with`."""
    name = callee.name if call else f"{callee.name}.close"
    if name in _CALLS or name.startswith(_LOCAL):
        return True
    settings = [call, callee.made_by.node if callee.made_by else None]
    if _WEBSOCKET_CLOSE.fullmatch(name):
        return not _is_switched_off("close_timeout", settings)
    if name.endswith((".close", ".aclose")):
        return name.startswith((*_TIMED, *_CLOSING_AT_ONCE))
    return name.startswith(_TIMED) and not _is_switched_off("timeout", settings)


def _is_switched_off(keyword: str, calls: list[cst.BaseExpression | None]) -> bool:
    return any(
        last_name(given.keyword) == keyword and is_constant(given.value, "None")
        for call in calls
        if type(call) is cst.Call
        for given in call.args
    )
