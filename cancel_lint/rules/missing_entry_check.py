"""A function that is given a token starts work before it checks the token or hands it on.

The request may have been cancelled while it waited in a queue. Without a check at the top, the function
charges the card or launches the process all the same. Validation, logging and pure set-up are not work.

A token on `self` obliges the public methods, except those that close or stop the object. The safe fix adds
the check.

## Bad

```python
from cancel_lint.runtime import Token


def ship(warehouse, token: Token):
    warehouse.print_label()
    token.check()
    warehouse.dispatch()
```

## Good

```python
from cancel_lint.runtime import Token


def ship(warehouse, token: Token):
    token.check()
    warehouse.print_label()
    token.check()
    warehouse.dispatch()
```
"""

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.control.scopes import is_runtime_shielded
from cancel_lint.analysis.tokens.children import is_in_cleanup
from cancel_lint.analysis.tokens.uses import Held, Kind, given_tokens
from cancel_lint.analysis.tokens.work import is_winding_down, work_before_check
from cancel_lint.findings import Edit, Fix
from cancel_lint.rules.advice import token_check
from cancel_lint.rules.base import Rule, quoted
from cancel_lint.rules.editing import import_name, indent_unit, insert, margin_of


class MissingEntryCheck(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        held, name = given_tokens(frame), frame.scope.name
        if not held or name in ("__init__", "__post_init__"):
            return False
        return held[0].is_parameter or not (
            is_winding_down(frame) or (name.startswith("_") and name != "__call__")
        )

    def visit_scope(self) -> None:
        frame = self.frame
        held = given_tokens(frame)[0]
        for work in work_before_check(frame):
            if not is_runtime_shielded(work, frame) and not is_in_cleanup(work, frame):
                subject = quoted(getattr(work, "expression", work), "This work")
                self.report(
                    work,
                    f"{subject} starts even if `{held.spelling}` is already cancelled; begin"
                    f" `{frame.scope.name}` with {token_check(held)}",
                    fix=self._fix(held),
                )
                return

    def _fix(self, held: Held) -> Fix | None:
        first = self.body.statements[0]
        margin = margin_of(self.frame, first)
        if margin is None or held.kind is Kind.CONFIGURED:
            return None
        token, unit = held.spelling, indent_unit(margin, self.frame)
        edits: list[Edit] = []
        if held.kind is Kind.AUTOGEN:
            cancelled, edits = import_name(self.frame, "asyncio", "CancelledError")
            condition = f"{token} is not None and " if held.is_optional else ""
            lines = [f"if {condition}{token}.is_cancelled():", f"{unit}raise {cancelled}"]
        else:
            lines = (
                [f"if {token} is not None:", f"{unit}{token}.check()"]
                if held.is_optional
                else [f"{token}.check()"]
            )
        line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        # Above any comment on the first statement, which would otherwise describe the check.
        while self.frame.outline.lines[line - 2].startswith(f"{margin}#"):
            line -= 1
        edits.append(insert(line, 0, "".join(f"{margin}{text}\n" for text in lines)))
        return Fix("Check the token on entry", True, tuple(edits))
