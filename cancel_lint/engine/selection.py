"""Which rules run, given `select`, `extend-select` and `ignore`. The semantics are ruff's."""

from collections.abc import Iterable
from typing import NamedTuple

from cancel_lint.engine.errors import UsageError
from cancel_lint.rules.catalog import RULES

PREFIX = "CAN"
UNREADABLE = "CAN001"
UNUSED_SUPPRESSION = "CAN002"
DEFAULT_CODES = frozenset(code for code, rule in RULES.items() if rule.default)


def expand(selectors: Iterable[str]) -> frozenset[str]:
    """The codes that some selectors stand for. Each is a code, a prefix such as `CAN2`, or `ALL`."""
    codes: set[str] = set()
    for selector in selectors:
        prefix = _as_prefix(selector)
        matches = [code for code in RULES if code.startswith(prefix)]
        if not matches or not prefix.startswith(PREFIX):
            named = [rule.code for rule in RULES.values() if rule.name == selector]
            hint = f"use its code, {named[0]}" if named else "`cancel-lint rule` lists the codes"
            raise UsageError(f"unknown rule code `{selector}`; {hint}")
        codes.update(matches)
    return frozenset(codes)


class Selection(NamedTuple):
    """The choices made in one place: a settings file, or the command line."""

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def applied_to(self, inherited: frozenset[str]) -> frozenset[str]:
        """`select` starts afresh. A longer selector beats a shorter one, and `ignore` wins a tie."""
        # An unreadable file has passed no rule, so it is reported unless the user asks otherwise.
        codes = inherited if self.select is None else frozenset({UNREADABLE})
        steps = [(selector, False) for selector in (*(self.select or ()), *self.extend_select)]
        steps += [(selector, True) for selector in self.ignore]
        for selector, ignored in sorted(steps, key=lambda step: (len(step[0]), step[0] != "ALL", step[1])):
            matches = expand([selector])
            if not ignored:
                codes |= matches
            elif _as_prefix(selector) == PREFIX:
                codes &= {UNREADABLE}
            else:
                codes -= matches
        return codes


def _as_prefix(selector: str) -> str:
    return PREFIX if selector == "ALL" else selector
