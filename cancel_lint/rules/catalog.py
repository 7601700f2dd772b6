"""Every rule's code, name and trigger. This stands apart from the rules so that it needs no libcst."""

import ast
import os
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cancel_lint.analysis.project.screen import Trigger


class RuleInfo(NamedTuple):
    code: str
    name: str
    trigger: "Trigger | None"  # None for the rules that the engine applies itself
    default: bool = True

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    def explanation(self) -> str:
        """Markdown: a one-line summary, prose, then the sections "## Bad" and "## Good"."""
        with open(os.path.join(os.path.dirname(__file__), f"{self.module}.py"), "rb") as source:
            return ast.get_docstring(ast.parse(source.read())) or ""


RULES = {
    rule.code: rule
    for rule in (
        RuleInfo("CAN001", "unreadable-file", None),
        RuleInfo("CAN002", "unused-suppression", None),
        RuleInfo("CAN101", "detached-task", "spawn"),
        RuleInfo("CAN102", "leaked-task", "spawn"),
        RuleInfo("CAN103", "spawn-without-token", "token"),
        RuleInfo("CAN104", "token-not-forwarded", "token"),
        RuleInfo("CAN105", "use-after-release", "group"),
        RuleInfo("CAN106", "uncancellable-leaf", "token"),
        RuleInfo("CAN107", "cancel-without-wait", "cancel", default=False),
        RuleInfo("CAN108", "yield-in-scope", "generator"),
        RuleInfo("CAN201", "swallowed-cancellation", "catch"),
        RuleInfo("CAN202", "replaced-cancellation", "catch"),
        RuleInfo("CAN203", "racy-reap", "catch", default=False),
        RuleInfo("CAN301", "context-lost-in-thread", "thread"),
        RuleInfo("CAN302", "ambient-token", "token"),
        RuleInfo("CAN401", "unbounded-cleanup", "cleanup"),
        RuleInfo("CAN402", "unshielded-cleanup", "cleanup"),
        RuleInfo("CAN403", "cleanup-reacquires", "cleanup"),
        RuleInfo("CAN404", "unbounded-drain", "cleanup", default=False),
        RuleInfo("CAN501", "missing-entry-check", "token"),
        RuleInfo("CAN502", "unchecked-loop", "token"),
    )
}
