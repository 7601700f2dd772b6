"""The tree behind scopes and tokens, and how a cancellation spreads down it.

Nothing here takes a lock, so `cancel` is safe in a signal handler. Every shared field changes by one
atomic list or dict operation, and is copied with `list()` before it is walked.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from cancel_lint.runtime import delivery, handlers
from cancel_lint.runtime.clocks import REAL_TIME, Clock, Deadline, earlier
from cancel_lint.runtime.events import EventKind, Node, NodeKind, emit, emit_in, observers
from cancel_lint.runtime.hosts import Entry, Host
from cancel_lint.runtime.reasons import LEFT_UNCANCELLED, Cancellation, Reason, Trigger

if TYPE_CHECKING:
    from cancel_lint.runtime.grace import GraceTimer
    from cancel_lint.runtime.tokens import Token

DEFAULT_GRACE = 5.0


class Region:
    """One cancellable lifetime. A `Scope` is its writing end and a `Token` its reading end."""

    __slots__ = (
        "__weakref__",
        "children",
        "clock",
        "deadline",
        "enclosing",
        "entry",
        "grace",
        "handlers",
        "has_raised",
        "hidden_timer",
        "host",
        "kind",
        "marks",
        "members",
        "name",
        "node",
        "parents",
        "token",
    )

    def __init__(self, kind: NodeKind, name: str | None) -> None:
        self.kind = kind
        self.name = name
        # Empty until cancelled. Racing cancellers all append, and the first item is the one that counts.
        self.marks: list[Cancellation] = []
        # What cancels this region, and what it cancels. Both hold open regions only, or ones just left.
        self.parents: tuple[Region, ...] = ()
        self.children: dict[Region, None] = {}
        # A handler is here until it is claimed to be run, or its block is left.
        self.handlers: dict[handlers.Handler, bool] = {}
        # The earliest deadline of this region and all above it, so that reading it costs no walk.
        self.deadline: Deadline | None = None
        self.clock: Clock = REAL_TIME
        self.grace = DEFAULT_GRACE
        # The task or thread whose block this is, while it is open; and what is next out on its stack.
        self.host: Host | None = None
        self.enclosing: Region | None = None
        # How the host stood when it entered. None until then.
        self.entry: Entry | None = None
        # Whether the runtime raised an error in this block, which may be displacing a cancellation.
        self.has_raised = False
        # For a shield: the grace timer of the cancelled region that it hides.
        self.hidden_timer: GraceTimer | None = None
        # The other tasks or threads that run directly under this region, if it is a kind that has any.
        self.members: dict[Host, None] | None = None
        # Both made on demand.
        self.token: Token | None = None
        self.node: Node | None = None

    def open(self, parents: tuple[Region, ...], timeout: float | None) -> None:
        """Join the tree below `parents` and start the timeout."""
        self.parents = parents
        if self.marks:
            self._restart_early_cancellation()
        for parent in parents:
            # Link, then look. A canceller marks, then looks, so one of the two sees the other.
            parent.children[self] = None
            if parent.marks and not self.marks:
                self.marks.append(parent._mark_for_children())
            if parent.deadline is not None:
                self.deadline = earlier(self.deadline, parent.deadline)
        if timeout is not None and timeout != math.inf:
            clock = self.clock
            when = clock.now() + timeout
            self.deadline = (when, clock) if self.deadline is None else earlier(self.deadline, (when, clock))
            if timeout > 0:
                clock.arm(self, when)
            else:
                self.expire()

    def close(self) -> None:
        """Leave the tree, and stop whatever still holds the token."""
        marks = self.marks
        if not marks:
            marks.append(LEFT_UNCANCELLED)
        if self.parents:
            for parent in self.parents:
                parent.children.pop(self, None)
            self.parents = ()
        if self.deadline is not None:
            self.clock.disarm(self)
        self.host = self.enclosing = self.token = None
        if (self.children or self.handlers or self.members) and marks[0] is LEFT_UNCANCELLED:
            _notify([self, *self._mark_descendants()])

    def cancel(self, reason: object, trigger: Trigger) -> None:
        marks = self.marks
        if marks and marks[0].is_spread:
            return
        cancellation = Cancellation(reason, trigger, self.clock)
        if not marks:
            marks.append(cancellation)
        # The loser of a race marks too: it may not return while a descendant reads uncancelled.
        marked = self._mark_descendants() if self.children else []
        if marks[0] is cancellation:
            cancellation.is_spread = True
            marked.insert(0, self)
        if observers and self.entry is not None:
            for region in marked:
                region._announce(is_root=region is self)
        _notify(marked)

    def expire(self) -> None:
        self.cancel(Reason.DEADLINE, Trigger.TIMEOUT)

    def can_expire(self) -> bool:
        return not self.marks

    @property
    def cancellation(self) -> Cancellation | None:
        """What cancelled the region while it was open."""
        return self.marks[0] if self.marks and self.marks[0] is not LEFT_UNCANCELLED else None

    @property
    def has_ended(self) -> bool:
        """Whether its block has been left. A cleanup step has no block, and ends with its task."""
        if self.kind is NodeKind.CLEANUP:
            return not self.members
        return self.entry is not None and self.host is None

    def is_root_of(self, cancellation: Cancellation) -> bool:
        """Whether the cancellation began here."""
        if cancellation.trigger is Trigger.SCOPE_END:
            return False
        return not any(parent.cancellation is cancellation for parent in self.parents)

    def _restart_early_cancellation(self) -> None:
        """A `cancel()` before entry takes effect now, so its settling time starts now."""
        early = self.marks[0]
        early.clock, early.time = self.clock, self.clock.now()
        if observers:
            self._announce(is_root=True)

    def _announce(self, *, is_root: bool) -> None:
        emit(EventKind.CANCELLED, self, is_root=is_root)
        if self.kind is NodeKind.GROUP:
            for child in list(self.members or ()):
                emit_in(EventKind.CANCELLED, child, self)

    def _mark_for_children(self) -> Cancellation:
        return self.cancellation or Cancellation(Reason.ENDED, Trigger.SCOPE_END, self.clock)

    def _mark_descendants(self) -> list[Region]:
        """Mark everything below, without recursion, and return what was not marked before."""
        marked = []
        seen = {self}
        stack = [self]
        while stack:
            region = stack.pop()
            cancellation = region._mark_for_children()
            for child in list(region.children):
                if not child.marks:
                    child.marks.append(cancellation)
                    marked.append(child)
                if child.children and not child.marks[0].is_spread and child not in seen:
                    seen.add(child)
                    stack.append(child)
        return marked


def _notify(regions: list[Region]) -> None:
    """Tell the tasks and handlers of freshly marked regions. Users' code, which may block, goes last."""
    local_handlers = handlers.post_to_loops(regions)
    hosts: list[Host] = []
    for region in regions:
        if (host := region.host) is not None:
            hosts.append(host)
        if region.members:
            hosts += list(region.members)
    delivery.request_reviews(hosts)
    handlers.run_all(local_handlers)
