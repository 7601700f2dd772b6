"""Turning a marked region into one `CancelledError` in each of its tasks.

`Task.cancel()` is called from loop callbacks, while the task is suspended. Called from inside the
task it would stay pending, and before Python 3.13 `uncancel()` cannot take that back. So whatever may
make a delivery due asks for a review, and the review decides from the state that it finds.
`repay_if_passed_on` is the one exception.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from cancel_lint.runtime import grace
from cancel_lint.runtime.events import EventKind, NodeKind, emit_in, observers
from cancel_lint.runtime.hosts import Debt, Host, find_host
from cancel_lint.runtime.loops import post
from cancel_lint.runtime.task_internals import awaiters_of, cancel_in_flight, is_from_anyio, waiter_of
from cancel_lint.runtime.unwinding import ErrorArgs, cancellation_being_handled

_MESSAGE = "cancelled by a scope"


def request_reviews(hosts: Iterable[Host]) -> None:
    """Have each task looked at when it is next suspended. Safe from any thread."""
    # One callback a loop: a task that awaits its own child then passes on no second cancellation.
    batches: dict[asyncio.AbstractEventLoop, list[Host]] = {}
    for host in hosts:
        if (loop := host.loop) is not None and not host.is_queued:
            host.is_queued = True
            batches.setdefault(loop, []).append(host)
    for loop, batch in batches.items():
        post(loop, _review, loop, batch)


def request_review_if_due(host: Host) -> None:
    top = host.top
    is_cancelled = top is not None and bool(top.marks)
    if host.debt or (is_cancelled and not (host.is_delivered and grace.is_timed(host))):
        request_reviews((host,))


def deliver_now(host: Host) -> None:
    """From outside the task, on its loop: make the delivery, if one is due, ahead of its review."""
    _deliver(host, is_patient=True)


def count_as_delivered() -> None:
    """A token operation is about to raise in the caller, which then needs no other `CancelledError`."""
    host = find_host()
    # An expired `asyncio.timeout` would take this error for its own, so then the delivery stays due.
    if host is not None and _is_due(host) and not host.has_foreign_request():
        host.is_delivered = True
        if observers:
            emit_in(EventKind.DELIVERED, host)


def is_own(error: BaseException) -> bool:
    return error.args == (_MESSAGE,)


def put_off(error: asyncio.CancelledError) -> bool:
    """If the error is a delivery and nothing more, move it to the next suspension and return True."""
    host = find_host()
    if host is None or not is_own(error) or host.has_foreign_request():
        return False
    host.is_delivered = False
    request_review_if_due(host)
    return True


def owe(host: Host, floor: int, args: ErrorArgs) -> None:
    """Make the foreign requests above `floor` land at the next suspension, unless they are withdrawn."""
    if host.foreign_requests() > floor:
        host.debt = Debt(floor if host.debt is None else min(floor, host.debt.floor), args)
        request_reviews((host,))


def keep_for_later(host: Host, floor: int, error: asyncio.CancelledError) -> None:
    """The host has caught an error that it cannot raise yet. `floor` is what had landed before its wait."""
    if host.foreign_requests() > floor:
        owe(host, floor, error.args)
    else:
        host.is_delivered = False


def repay_if_passed_on(host: Host) -> None:
    """From inside the task, which may now return without another suspension."""
    # Q: Why not leave this to the review?
    # A: `await child` hands the parent's cancellation to the child, and if the child returns it is gone.
    #    A pending cancel ends the child as cancelled. The child cannot withdraw its parent's request.
    task, debt = host.task, host.debt
    if task is None or debt is None or debt.args == (_MESSAGE,):  # `_deliver_if_refused` sees to our own
        return
    if any(
        parent.cancelling() and cancellation_being_handled(parent) is None for parent in awaiters_of(task)
    ):
        _repay(host, task, debt)


def note_displacement(host: Host, unwinding: ErrorArgs | None) -> None:
    """An error of the runtime's is entering the body of `host.top`: what it displaces must land again."""
    host.is_delivered = False
    if host.top is not None and host.top is not host.base:
        host.top.has_raised = True
    if unwinding is not None:
        owe(host, host.baseline(), unwinding)
    request_review_if_due(host)


def _review(loop: asyncio.AbstractEventLoop, hosts: list[Host], *, is_patient: bool = True) -> None:
    waiting = []
    for host in hosts:
        host.is_queued = False
        if not _deliver(host, is_patient):
            waiting.append(host)
    if observers and is_patient:
        for host in hosts:
            _announce_if_held_off(host)
    grace.start_timers(loop, hosts, _redeliver)
    if waiting:
        for host in waiting:
            deliver_now(host)  # another task of the batch may have passed its cancellation on to this one
        # Once only, or a busy producer could put the cancellation off for ever.
        loop.call_soon(partial(_review, loop, waiting, is_patient=False))


def _deliver(host: Host, is_patient: bool) -> bool:
    """Cancel the task if a delivery or a debt is due. Returns False if that had better wait a tick."""
    task, is_due = host.task, _is_due(host)
    if task is None or not (is_due or host.debt):
        return True
    waiter = waiter_of(task)
    if is_patient and (waiter is None or waiter.done()) and _is_bad_moment(host, task):
        return False
    if host.debt is not None:
        _repay(host, task, host.debt)
    if is_due:
        if observers:
            _announce_delivery(host)
        host.is_delivered = True
        host.own_requests += 1
        task.cancel(_MESSAGE)
        if waiter is not None and not waiter.done():
            waiter.add_done_callback(partial(_deliver_if_refused, host, host.top))
    return True


def _is_due(host: Host) -> bool:
    top = host.top
    return not (top is None or not top.marks or host.is_delivered or host.cleanup is not None)


def _is_bad_moment(host: Host, task: asyncio.Task[Any]) -> bool:
    """Whether the task, about to resume, does so with something that a cancellation must not replace."""
    in_flight = cancel_in_flight(task)
    if in_flight is None:
        return waiter_of(task) is not None  # a result
    # Two cancellations can share one error only if whoever absorbs the other can tell from the count.
    return host.debt is not None or is_from_anyio(in_flight)


def _repay(host: Host, task: asyncio.Task[Any], debt: Debt) -> None:
    if not task.done() and host.foreign_requests() > debt.floor:
        if host.cleanup is not None:
            return
        if not is_from_anyio(debt.args):
            task.uncancel()  # the same request over again, so the count must not grow
            # If it came merged with a delivery it bears the runtime's message, which it must not keep.
            task.cancel(*(debt.args[:1] if debt.args != (_MESSAGE,) else ()))
    host.debt = None
    host.release_if_idle()


def _redeliver(host: Host) -> None:
    host.is_delivered = False
    if host.loop is not None:
        _review(host.loop, [host])


def _deliver_if_refused(host: Host, region: object, waiter: asyncio.Future[Any]) -> None:
    """The request went to an awaited task. If that ended some other way, this one has seen no error yet."""
    was_raised = waiter.cancelled() or isinstance(waiter.exception(), asyncio.CancelledError)
    if not was_raised and host.top is region:
        _redeliver(host)


def _announce_delivery(host: Host) -> None:
    if host.top is not None and host.top is not host.base and host.top.kind is NodeKind.THREAD:
        for thread in list(host.top.members or ()):
            emit_in(EventKind.HELD_OFF, thread, host.top)
    emit_in(EventKind.DELIVERED, host)


def _announce_if_held_off(host: Host) -> None:
    """Report where a task is when its shield or cleanup step keeps a cancellation from it."""
    if host.top is None or host.is_delivered or (host.top.marks and host.cleanup is None):
        return
    for region in host.regions():
        if region.marks:
            emit_in(EventKind.HELD_OFF, host, region)
            return
