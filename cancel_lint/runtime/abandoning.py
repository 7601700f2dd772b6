"""The labelled leak: work that runs on after its caller has stopped waiting."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable
from typing import Any, TypeVar

from cancel_lint.runtime import delivery
from cancel_lint.runtime.clocks import REAL_TIME, loop_clocks
from cancel_lint.runtime.events import Event, EventKind, Node, NodeKind, node_within, observers, publish
from cancel_lint.runtime.hosts import current_host
from cancel_lint.runtime.log import logger, printable
from cancel_lint.runtime.loops import resolve
from cancel_lint.runtime.stacks import locate
from cancel_lint.runtime.tokens import Token, region_of, wait_or_cancel

T = TypeVar("T")

# Held strongly, since the loop does not keep a task alive. Each node is named with the `why`.
_abandoned: dict[asyncio.Future[Any], Node] = {}


async def abandon_on_cancel(awaitable: Awaitable[T], token: Token, *, why: str) -> T:
    """Await something that cannot be cancelled. A cancellation stops the wait, and the work runs on.

    `why` says why that is acceptable. It labels the work in logs, dumps and timelines.
    """
    try:
        region = region_of(token)
        if not isinstance(why, str):
            raise TypeError(f"why must be text that says why the leak is acceptable, not {why!r}")
        if not asyncio.isfuture(awaitable):
            token.check()
    except BaseException:
        close_if_coroutine(awaitable)
        raise
    work = asyncio.ensure_future(awaitable)
    waiter = work.get_loop().create_future()

    def wake(_: object) -> None:
        resolve(waiter)

    work.add_done_callback(wake)
    try:
        token.check()
        await wait_or_cancel(waiter, region)
        if not work.done():
            token.check()
    except asyncio.CancelledError as error:  # noqa: CAN201
        if not (work.done() and delivery.put_off(error)):
            host = current_host()
            abandon(work, why, node_within(host, host.top))
            host.release_if_idle()
            raise
    finally:
        work.remove_done_callback(wake)
    return work.result()


def abandon(work: asyncio.Future[Any], why: str, parent: Node | None) -> None:
    """Count the work until it ends, and log its failure, which nobody else will see."""
    if work not in _abandoned:
        _abandoned[work] = Node(NodeKind.ABANDONED, why, parent)
        work.add_done_callback(_finish)
        _announce(EventKind.ABANDONED, work, _abandoned[work])


def still_running() -> dict[asyncio.Future[Any], Node]:
    for work in list(_abandoned):
        if work.get_loop().is_closed():
            _abandoned.pop(work, None)  # it will never run again, nor call back
    return {work: node for work, node in list(_abandoned.items()) if not work.done()}


def close_if_coroutine(work: object) -> None:
    if inspect.iscoroutine(work):
        work.close()


def _finish(work: asyncio.Future[Any]) -> None:
    node = _abandoned.pop(work)
    if not work.cancelled() and (error := work.exception()) is not None:
        logger.error("abandoned work failed (%s)", printable(node.name), exc_info=error)
    _announce(EventKind.ABANDONED_FINISHED, work, node)


def _announce(kind: EventKind, work: asyncio.Future[Any], node: Node) -> None:
    if observers:
        now = loop_clocks.get(work.get_loop(), REAL_TIME).now()
        publish(Event(kind, node, now, location=locate(work)))
