"""Scopes and shields: entering a region, and deciding what leaving it does."""

from __future__ import annotations

from asyncio import CancelledError, current_task
from threading import get_ident
from types import TracebackType
from typing import ClassVar, Self

from cancel_lint.runtime import delivery, grace, metrics, misuse
from cancel_lint.runtime.clocks import require_seconds
from cancel_lint.runtime.events import EventKind, NodeKind, describe_reason, emit, emit_in, observers
from cancel_lint.runtime.hosts import CALM, Host, current_host, find_host
from cancel_lint.runtime.reasons import Cancellation, Reason, Trigger
from cancel_lint.runtime.regions import Region
from cancel_lint.runtime.task_internals import is_from_anyio
from cancel_lint.runtime.tokens import Token, region_of, token_of

# Looking a member up on its enum is slow enough to show in the cost of a scope.
_SHIELD = NodeKind.SHIELD


class Scope:
    """A cancellable region of the current task or thread. It starts no task.

    It is cancelled by `cancel()`, by its `timeout`, by any of `parents` and by the scope around it. Every
    `grace` seconds that it is not left after that, its task is logged and cancelled again.
    """

    __slots__ = ("__weakref__", "_grace", "_interrupted", "_parents", "_region", "_timeout", "_token")

    _kind: ClassVar[NodeKind] = NodeKind.SCOPE

    def __init__(
        self,
        *parents: Token,
        timeout: float | None = None,
        grace: float | None = None,
        name: str | None = None,
    ) -> None:
        if timeout is not None:
            require_seconds("timeout", timeout)
        if grace is not None:
            require_seconds("grace", grace)
            if grace <= 0:
                raise ValueError("grace must be positive; math.inf turns it off")
        self._parents: tuple[Region, ...] = ()
        for parent in parents:
            self._parents += (region_of(parent),)
        self._timeout = timeout
        self._grace = grace
        self._region = Region(self._kind, name)
        self._token: Token | None = None
        self._interrupted = False

    def __repr__(self) -> str:
        name = f" {self._region.name!r}" if self._region.name else ""
        state = f" cancelled: {describe_reason(self.reason)}" if self.cancelled else ""
        return f"<{type(self).__name__}{name}{state}>"

    @property
    def token(self) -> Token:
        region = self._region
        if self._token is None:
            if region.entry is None:
                raise RuntimeError(f"{self!r} has no token until it is entered")
            self._token = Token(region) if region.host is None else token_of(region)
        return self._token

    @property
    def cancelled(self) -> bool:
        return self._region.cancellation is not None

    @property
    def reason(self) -> object:
        cancellation = self._region.cancellation
        return None if cancellation is None else cancellation.reason

    @property
    def interrupted(self) -> bool:
        """Whether the block was cut short by the scope's own `cancel()` or `timeout`."""
        return self._interrupted

    def cancel(self, reason: object = Reason.UNSPECIFIED) -> None:
        """Cancel the scope and all below it. Safe from any thread, signal or cancellation handler."""
        self._region.cancel(Reason.UNSPECIFIED if reason is None else reason, Trigger.CANCEL_CALL)

    def __enter__(self) -> Self:
        region = self._region
        if region.entry is not None:
            raise RuntimeError(f"{self!r} was entered twice; make a new one for each block")
        host = region.host = current_host()
        task = host.task
        if host.is_delivered or (task is not None and task.cancelling()):
            region.entry = host.snapshot()
            host.is_delivered = False
        else:
            region.entry = CALM
        enclosing = region.enclosing = host.top
        host.top = region
        parents = self._parents
        if enclosing is not None:
            region.grace = enclosing.grace
            if region.kind is _SHIELD:
                grace.enter_shield(host, region)
            elif enclosing not in parents:
                parents += (enclosing,)
        elif parents:
            region.grace = parents[0].grace
        if self._grace is not None:
            region.grace = self._grace
        region.clock = host.clock
        if parents or self._timeout is not None or region.marks:
            try:
                region.open(parents, self._timeout)
            except BaseException:
                misuse.drop(region, host)
                raise
            if region.marks:
                delivery.request_reviews((host,))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        region = self._region
        host = region.host
        if region.token is not None:
            self._token = region.token  # the region is about to let go of it
        if host is None or not may_leave(host, region):
            if mistake := misuse.end_wrongly_left(region, self):
                raise mistake
            return False
        if error is not None or region.marks or region.entry is not CALM or region.kind is _SHIELD:
            return self._leave_eventfully(host, error)
        host.top = region.enclosing
        if host.top is None:
            host.release_if_idle()
        region.close()
        return False

    def _leave_eventfully(self, host: Host, error: BaseException | None) -> bool:
        region = self._region
        is_cancellation = isinstance(error, CancelledError)
        is_foreign = is_cancellation and host.has_foreign_request()
        was_cancelled = bool(region.marks)
        try:
            if is_foreign:
                region.cancel(Reason.TASK_CANCELLED, Trigger.UNWINDING)
            if (cancellation := region.cancellation) is not None:
                self._record_settled(host, cancellation, error, was_cancelled)
            trigger = self._own_trigger() if is_cancellation and not is_foreign else None
            self._interrupted = trigger is not None
            replacement = _replacement_for(error, host, trigger, is_foreign)
            if trigger is Trigger.TIMEOUT:
                region.has_raised = True
            _hand_over(host, region, replacement or (None if self._interrupted else error))
        finally:
            host.top = region.enclosing
            host.release_if_idle()
            region.close()
        if replacement is not None:
            raise replacement from error
        return self._interrupted

    def _own_trigger(self) -> Trigger | None:
        """What cancelled the scope, if that is the scope's own to absorb."""
        region = self._region
        if not region.marks or any(parent.marks for parent in region.parents):
            return None
        trigger = region.marks[0].trigger
        return trigger if trigger in (Trigger.CANCEL_CALL, Trigger.TIMEOUT) else None

    def _record_settled(
        self, host: Host, cancellation: Cancellation, error: BaseException | None, was_cancelled: bool
    ) -> None:
        region = self._region
        if error is None and host.is_delivered:
            record_swallowed(host)
        # A scope that `Task.cancel()` marks only as it is left has no settling time to measure.
        is_root = was_cancelled and region.is_root_of(cancellation)
        if is_root:
            metrics.record_settling(cancellation.age())
        if observers:
            emit(EventKind.SETTLED, region, is_root=is_root)


class Shield(Scope):
    """A scope that sees no outer cancellation or deadline. `timeout=math.inf` labels unbounded work."""

    __slots__ = ()

    _kind = NodeKind.SHIELD

    def __init__(self, *, timeout: float, grace: float | None = None, name: str | None = None) -> None:
        require_seconds("timeout", timeout)
        super().__init__(timeout=timeout, grace=grace, name=name)


def may_leave(host: Host, region: Region) -> bool:
    """Whether the caller is this host, and the region its innermost."""
    if host.top is not region:
        return False
    # For a task, avoid asking for the running loop: on 3.11 that is a system call.
    if host.loop is not None and host.thread_id == get_ident():
        return current_task(host.loop) is host.task
    return find_host() is host


def record_swallowed(host: Host) -> None:
    metrics.count("swallowed")
    if observers:
        emit_in(EventKind.SWALLOWED, host)


def _replacement_for(
    error: BaseException | None, host: Host, own_trigger: Trigger | None, is_foreign: bool
) -> BaseException | None:
    """The exception to raise from a block instead of `error`, if any."""
    if own_trigger is Trigger.TIMEOUT:
        return TimeoutError()
    # The error now stands for an owed cancellation too, and anyio would not know it without its message.
    debt = host.debt if is_foreign else None
    if debt and error and is_from_anyio(debt.args) and not is_from_anyio(error.args):
        return CancelledError(*debt.args)
    return None


def _hand_over(host: Host, region: Region, leaving: BaseException | None) -> None:
    """Return the host to the enclosing region, with `leaving` on its way into that region's body."""
    entry = region.entry or CALM
    enclosing = host.top = region.enclosing
    is_enclosing_cancelled = enclosing is not None and bool(enclosing.marks)
    # Q: When does a CancelledError from within count as the enclosing region's delivery?
    # A: When nothing in between can take it for its own. `asyncio.timeout` cannot while the runtime's
    #    requests are in the count, so those stay, to be withdrawn further out.
    is_covered = (
        is_enclosing_cancelled
        and isinstance(leaving, CancelledError)
        and not is_from_anyio(leaving.args)
        and (host.own_requests > entry.own_requests or not host.has_foreign_request())
    )
    if not is_covered:
        host.withdraw_own_requests(entry)
    host.is_delivered = is_covered or entry.was_delivered
    grace.leave_region(host, region)
    if region.has_raised and leaving is not None and not isinstance(leaving, CancelledError):
        delivery.note_displacement(host, entry.unwinding)
    elif is_enclosing_cancelled:
        delivery.request_review_if_due(host)
