"""Bounded cleanup steps that no cancellation can cut short."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from cancel_lint.runtime import delivery, members, metrics
from cancel_lint.runtime.abandoning import abandon, close_if_coroutine
from cancel_lint.runtime.clocks import require_seconds
from cancel_lint.runtime.events import (
    EventKind,
    Node,
    NodeKind,
    emit,
    name_of_work,
    node_of,
    node_within,
    observers,
)
from cancel_lint.runtime.handlers import Waker
from cancel_lint.runtime.hosts import CALM, Host, current_host, require_task, unwinding_args
from cancel_lint.runtime.log import logger, printable
from cancel_lint.runtime.loops import post, resolve
from cancel_lint.runtime.regions import Region
from cancel_lint.runtime.stacks import format_stack
from cancel_lint.runtime.tokens import Token, token_of

Step: TypeAlias = Awaitable[object] | Callable[[Token], object]


async def cleanup(step: Step, *, timeout: float) -> bool:
    """Run one cleanup step in its own task, for at most `timeout` seconds, and return whether it finished.

    `step` is an awaitable, or a function that is called with a fresh token. Its exception propagates.
    This never raises `CancelledError`: one that arrives meanwhile lands at the next suspension outside it.
    """
    try:
        require_seconds("timeout", timeout)
        if not (inspect.isawaitable(step) or callable(step)):
            raise TypeError(f"a cleanup step is an awaitable or a function that takes a token, not {step!r}")
        loop = require_task("cleanup")
    except Exception:
        close_if_coroutine(step)
        raise
    host = current_host()
    unwinding = unwinding_args()
    region = host.cleanup = _open_region(host, step, timeout)
    try:
        task = loop.create_task(_run_step(step, region))
        task.add_done_callback(lambda _: _end_step(step, region))
        await _outlast(task, region, host)
        if not task.done() or (task.cancelled() and region.cancellation is not None):
            _give_up(task, region, timeout)
            return False
        return _outcome(task, region)
    except Exception:
        delivery.note_displacement(host, unwinding_args() if unwinding is None else unwinding)
        raise
    finally:
        host.cleanup = None
        delivery.request_review_if_due(host)
        host.release_if_idle()


def _open_region(host: Host, step: Step, timeout: float) -> Region:
    """The step's lifetime, which has no parent and no block: its task is its only member."""
    region = Region(NodeKind.CLEANUP, name_of_work(step))
    region.members = {}
    region.entry = CALM
    region.node = Node(region.kind, region.name, node_within(host, host.top))
    region.clock = host.clock
    if host.top is not None:
        region.grace = host.top.grace
    if observers:
        emit(EventKind.CLEANUP_STARTED, region)
    region.open((), host.clock, timeout)
    return region


async def _run_step(step: Step, region: Region) -> None:
    task = asyncio.current_task()
    assert task is not None
    host = members.join(region, task, task.get_loop())
    try:
        delivery.request_review_if_due(host)
        outcome = step if inspect.isawaitable(step) else step(token_of(region))
        if inspect.isawaitable(outcome):
            await outcome
    finally:
        members.leave(region, host)


def _end_step(step: Step, region: Region) -> None:
    close_if_coroutine(step)  # in case its task was cancelled before it began
    region.close()


async def _outlast(task: asyncio.Task[None], region: Region, host: Host) -> None:
    """Wait for the step or its timeout, and turn each cancellation of the caller into a debt."""
    loop = task.get_loop()
    floor = host.landed_requests()
    over = loop.create_future()
    task.add_done_callback(lambda _: resolve(over))
    # Posted, so that even a step with no time at all runs up to its first suspension.
    with Waker(region, lambda _: post(loop, resolve, over)):
        while not over.done():
            try:
                await asyncio.shield(over)
            except asyncio.CancelledError as error:  # noqa: CAN201
                if not delivery.put_off(error):
                    delivery.owe(host, floor, error.args)


def _give_up(task: asyncio.Task[None], region: Region, timeout: float) -> None:
    metrics.count("cleanup_timeouts")
    stack = format_stack(task)
    logger.error(
        "the cleanup step %s did not finish within %g s, so it is cancelled and abandoned%s",
        printable(region.name),
        timeout,
        stack and f". It is at:\n{stack}",
    )
    if observers:
        emit(EventKind.CLEANUP_TIMED_OUT, region)
    abandon(task, f"the cleanup step {region.name} timed out", node_of(region))


def _outcome(task: asyncio.Task[None], region: Region) -> bool:
    has_finished = not task.cancelled() and task.exception() is None
    if not has_finished:
        metrics.count("cleanup_failures")
    if observers:
        emit(EventKind.CLEANUP_FINISHED if has_finished else EventKind.CLEANUP_FAILED, region)
    if task.cancelled():
        logger.error(
            "the cleanup step %s was cancelled before it finished. If it was given a cancelled token, "
            "pass cleanup() a function instead, which gets a fresh one",
            printable(region.name),
        )
        return False
    task.result()
    return True
