"""A loop can do work round after round without checking its token or handing it on.

A check before the loop, or in an outer loop, is no help once it runs: every remaining item is processed
after the cancellation. For a token of `cancel_lint.runtime`, any suspension counts as a check, since the
scope delivers its cancellation there.

Loops in cleanup, in a `Shield`, or reached only once the token is cancelled are meant to finish.

## Bad

```python
from cancel_lint.runtime import Token


def send_offers(mailer, customers, token: Token):
    token.check()
    for customer in customers:
        mailer.send(customer)
```

## Good

```python
from cancel_lint.runtime import Token


def send_offers(mailer, customers, token: Token):
    for customer in customers:
        token.check()
        mailer.send(customer)
```
"""

import libcst as cst

from cancel_lint.analysis.cleanup.waits import never_suspends
from cancel_lint.analysis.code.syntax import Sequence, spelling
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import Role, Step, reachable
from cancel_lint.analysis.tokens.children import is_in_cleanup
from cancel_lint.analysis.tokens.uses import Held, Kind, carries_token, held_at
from cancel_lint.analysis.tokens.work import first_work, is_winding_down, live_steps, unchecked_steps, work_in
from cancel_lint.rules.advice import token_check
from cancel_lint.rules.base import Note, TokenRule


class UncheckedLoop(TokenRule):
    def visit_For(self, node: cst.For) -> None:
        is_fixed = isinstance(node.iter, Sequence) and not self.body.find(cst.StarredElement, node.iter)
        if not is_fixed:
            self._visit_loop(node, node)

    def visit_While(self, node: cst.While) -> None:
        self._visit_loop(node, node.test)

    def visit_ListComp(self, node: cst.ListComp) -> None:
        self._visit_comprehension(node)

    def visit_SetComp(self, node: cst.SetComp) -> None:
        self._visit_comprehension(node)

    def visit_DictComp(self, node: cst.DictComp) -> None:
        self._visit_comprehension(node)

    def _visit_comprehension(self, node: cst.ListComp | cst.SetComp | cst.DictComp) -> None:
        frame, head = self.frame, node.for_in
        held = self._obliging_token(node)
        if held is None or carries_token(node, frame) or isinstance(head.iter, Sequence):
            return
        if held.kind is Kind.RUNTIME and (head.asynchronous or self.body.find(cst.Await, node)):
            return
        items = {name.value for name in self.body.find(cst.Name, head.target)}
        for work in work_in(node, frame):
            # A method of the item mostly converts it, and in a coroutine a bare call mostly builds another.
            is_doubtful = type(work) is cst.Call and (
                frame.scope.is_async or spelling(work).partition(".")[0] in items
            )
            if not is_doubtful and not self.body.encloses(head.iter, work):
                self._report(node, work, held)
                return

    def _obliging_token(self, loop: cst.CSTNode) -> Held | None:
        held = held_at(loop, self.frame)
        is_meant_to_finish = is_in_cleanup(loop, self.frame) or (
            held and not held.is_parameter and is_winding_down(self.frame)
        )
        return None if is_meant_to_finish else held

    def _report(self, loop: cst.CSTNode, work: cst.CSTNode, held: Held) -> None:
        self.report(
            loop,
            f"This loop repeats the work at {self.cite(work)} after `{held.spelling}` is cancelled;"
            f" begin each round with {token_check(held)}",
            Note(work, "runs again after the cancellation"),
        )

    def _visit_loop(self, loop: cst.For | cst.While, head_node: cst.CSTNode) -> None:
        frame = self.frame
        held = self._obliging_token(loop)
        if held is None:
            return
        for head in flow_of(frame).steps_at(head_node):
            work = (
                self._repeated_work(loop, head, held.kind is Kind.RUNTIME)
                if head in live_steps(frame)
                else None
            )
            if work:
                self._report(loop, work, held)
                return

    def _repeated_work(
        self, loop: cst.For | cst.While, head: Step, suspension_checks: bool
    ) -> cst.CSTNode | None:
        """Work of this loop's own on a way round it that meets no check."""

        def is_open(step: Step) -> bool:
            is_inside = self.body.encloses(loop, step.node) and step.role is not Role.END
            points = flow_of(self.frame).points(step) if is_inside and suspension_checks else []
            return is_inside and all(never_suspends(point, self.frame) for point in points)

        steps = unchecked_steps([head], self.frame, is_open)
        sources: dict[Step, list[Step]] = {}
        for step, targets in steps.items():
            for target in targets:
                sources.setdefault(target, []).append(step)
        on_cycle = reachable(sources.get(head, []), lambda step: sources.get(step, []))
        for step in steps:
            work = first_work(step, self.frame) if step in on_cycle else None
            if work and (step is head or self._innermost_loop(work) is loop):
                return work
        return None

    def _innermost_loop(self, node: cst.CSTNode) -> cst.CSTNode | None:
        chain = [(node, node), *self.body.climb(node)]
        loops = (
            above
            for above, child in chain
            if isinstance(above, cst.For | cst.While) and child is not getattr(above, "iter", None)
        )
        return next(loops, None)
