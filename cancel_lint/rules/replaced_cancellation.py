"""A cancellation can be caught, and some path then raises another exception in its place.

The caller sees an ordinary failure. It retries, falls back or reports an error, when it was asked to stop,
and `asyncio.timeout` no longer recognises its own deadline. Turn a cancellation into `TimeoutError` only when
`uncancel()` shows that it was your own. The unsafe fix re-raises.

## Bad

```python
async def charge(shop):
    try:
        await shop.charge()
    except BaseException as error:
        raise RuntimeError("payment failed") from error
```

## Good

```python
async def charge(shop):
    try:
        await shop.charge()
    except Exception as error:
        raise RuntimeError("payment failed") from error
```
"""

import libcst as cst

from cancel_lint.analysis.code.syntax import guards
from cancel_lint.analysis.control.fates import Fate, Outcome, walk_clause
from cancel_lint.rules.base import Note, quoted
from cancel_lint.rules.handlers import Catcher, HandlerRule
from cancel_lint.rules.reraising import reraise_fix


class ReplacedCancellation(HandlerRule):
    def caught(self, catcher: Catcher, arrival: cst.CSTNode, outcomes: list[Outcome]) -> None:
        raises = _replacements(outcomes)
        if raises and not isinstance(catcher, cst.WithItem):
            self.report(
                catcher,
                f"A cancellation at {self.cite(arrival)} is caught here and replaced by {_raised(raises[0])}"
                f" ({self.cite(raises[0])}), so callers take it for a failure; re-raise it",
                Note(raises[0], "raised in its place"),
                reraise_fix(catcher, outcomes, self.frame),
            )

    def visit_Finally(self, node: cst.Finally) -> None:
        for arrival in self.arrivals(node)[:1] if self.body.find(cst.Raise, node) else ():
            for replacement in _replacements(walk_clause(self.frame, node).outcomes):
                # Under a condition it usually reports a failure of the cleanup itself.
                is_new = type(getattr(replacement, "exc", None)) is cst.Call
                if is_new and self.body.parent(self.body.parent(replacement) or node) is node.body:
                    self._report_raise(
                        replacement, f"in `finally` replaces a cancellation at {self.cite(arrival)}"
                    )

    def exits(self, outcomes: list[Outcome]) -> None:
        parameters = self.frame.scope.arguments.keys() - {self.frame.scope.receiver}
        for replacement in _replacements(outcomes):
            tests = [test for test, _ in guards(replacement, self.body)]
            is_about_block = any(
                n.value in parameters for test in tests for n in self.body.find(cst.Name, test)
            )
            was_tested = any(outcome.was_tested for outcome in outcomes if outcome.node is replacement)
            if is_about_block or was_tested:
                self._report_raise(replacement, "replaces a cancellation of the block")

    def _report_raise(self, replacement: cst.CSTNode, effect: str) -> None:
        self.report(
            replacement,
            f"Raising {_raised(replacement)} {effect}, so callers take it for a failure; let the cancellation"
            " through, unless `uncancel()` shows that it is your own",
        )


def _replacements(outcomes: list[Outcome]) -> list[cst.CSTNode]:
    return list(dict.fromkeys(o.node for o in outcomes if o.fate is Fate.REPLACED and o.node))


def _raised(node: cst.CSTNode) -> str:
    raised = node.exc if type(node) is cst.Raise else None
    return quoted(raised.func if type(raised) is cst.Call else raised, "another exception")
