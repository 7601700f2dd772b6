"""A cancellation can be caught, and some path then carries on.

The task goes on as if nothing had happened, or ends with a result that was never computed. Timeouts and
task groups above it wait for nothing or draw the wrong conclusion. A bare `except`, `except BaseException`,
`suppress`, a `return`, `break` or `continue` in `finally` and a truthy `__aexit__` all do this.

These are clean: saving the cancellation and raising it later; telling your own cancellation from others' by
`cancelling()`, `uncancel()` or a flag that is set where you cancel; and awaiting a task that you have just
cancelled (see CAN203). The unsafe fix re-raises.

## Bad

```python
import asyncio


async def stock_level(shop):
    try:
        return await shop.count_stock()
    except asyncio.CancelledError:
        return 0
```

## Good

```python
import asyncio


async def stock_level(shop):
    try:
        return await shop.count_stock()
    except asyncio.CancelledError:
        shop.note("count abandoned")
        raise
```
"""

import libcst as cst

from cancel_lint.analysis.code.syntax import Handler, alias_of, cleanup_clause, spelling
from cancel_lint.analysis.control.catching import Takes, taken_by
from cancel_lint.analysis.control.fates import Fate, Outcome, walk_clause
from cancel_lint.rules.base import Note, quoted
from cancel_lint.rules.handlers import Catcher, HandlerRule
from cancel_lint.rules.reraising import reraise_fix


class SwallowedCancellation(HandlerRule):
    def caught(self, catcher: Catcher, arrival: cst.CSTNode, outcomes: list[Outcome]) -> None:
        swallowed = [outcome for outcome in outcomes if outcome.fate is Fate.SWALLOWED]
        if not swallowed:
            return
        if isinstance(catcher, cst.WithItem):
            cure = "suppress only ordinary errors"
        elif taken_by(catcher, self.frame) == Takes.EVERYTHING:
            cure = "re-raise it, or catch only `Exception`"
        elif taken_by(catcher, self.frame) != Takes.CANCELLATION:
            cure = f"take the cancellation out of {quoted(catcher.type, 'this tuple')}, or re-raise it"
        else:
            cure = "end every path with `raise`"
        self.report(
            catcher,
            f"A cancellation at {self.cite(arrival)} is caught here and {self._loss(catcher)}; {cure}",
            Note(arrival, "the cancellation arrives here"),
            None if isinstance(catcher, cst.WithItem) else reraise_fix(catcher, outcomes, self.frame),
        )

    def _loss(self, catcher: Catcher) -> str:
        """Code that does raise something afterwards looks right, so say how the cancellation is lost."""
        body, outer = self.body, cleanup_clause(catcher, self.body)
        raises = body.find(cst.Raise, outer) if isinstance(outer, Handler) else []
        if any(node.exc is None and body.order(node) >= body.end(catcher)[0] for node in raises):
            return "lost behind the error that is being handled"
        alias = alias_of(catcher) if isinstance(catcher, Handler) else None
        for store in body.find(cst.Assign, catcher):
            kept, branch = store.targets[0].target, body.enclosing(store, cst.If)
            tested = map(spelling, body.references(branch.test)) if branch else ()
            if alias and spelling(store.value) == alias and spelling(kept) in tested:
                return f"lost if {quoted(kept, 'the variable')} already holds an error"
        return "the code carries on"

    def visit_Finally(self, node: cst.Finally) -> None:
        if not any(self.body.find(kind, node) for kind in (cst.Return, cst.Break, cst.Continue)):
            return
        for arrival in self.arrivals(node)[:1]:
            outcomes = walk_clause(self.frame, node).outcomes
            for jump in dict.fromkeys(o.node for o in outcomes if o.fate is Fate.SWALLOWED and o.node):
                self.report(
                    jump,
                    f"This `{type(jump).__name__.lower()}` in `finally` discards a cancellation at"
                    f" {self.cite(arrival)}; move it out of the `finally`",
                    Note(arrival, "the cancellation arrives here"),
                )

    def exits(self, outcomes: list[Outcome]) -> None:
        for result in dict.fromkeys(outcome.node for outcome in outcomes if outcome.returns and outcome.node):
            self.report(
                result,
                f"`{self.frame.scope.name}` returns a true value here, which swallows a cancellation of its"
                " block; return `False` for a cancellation",
            )
