"""Every rule's code, name and triggers. This stands apart from the rules so that it needs no libcst."""

from importlib import import_module
from typing import NamedTuple


class RuleInfo(NamedTuple):
    code: str
    name: str
    default: bool = True

    @property
    def module(self) -> str:
        return f"cancel_lint.rules.{self.name.replace('-', '_')}"

    def explanation(self) -> str:
        """Markdown: a one-line summary, prose, then the sections "## Bad" and "## Good"."""
        return (import_module(self.module).__doc__ or "").strip()


RULES = {
    rule.code: rule
    for rule in (
        RuleInfo("CAN001", "unreadable-file"),
        RuleInfo("CAN002", "unused-suppression"),
        RuleInfo("CAN101", "detached-task"),
        RuleInfo("CAN102", "leaked-task"),
        RuleInfo("CAN103", "spawn-without-token"),
        RuleInfo("CAN104", "token-not-forwarded"),
        RuleInfo("CAN105", "use-after-release"),
        RuleInfo("CAN106", "uncancellable-leaf"),
        RuleInfo("CAN107", "cancel-without-wait", default=False),
        RuleInfo("CAN108", "yield-in-scope"),
        RuleInfo("CAN201", "swallowed-cancellation"),
        RuleInfo("CAN202", "replaced-cancellation"),
        RuleInfo("CAN203", "racy-reap", default=False),
        RuleInfo("CAN301", "context-lost-in-thread"),
        RuleInfo("CAN302", "ambient-token"),
        RuleInfo("CAN401", "unbounded-cleanup"),
        RuleInfo("CAN402", "unshielded-cleanup"),
        RuleInfo("CAN403", "cleanup-reacquires"),
        RuleInfo("CAN404", "unbounded-drain", default=False),
        RuleInfo("CAN501", "missing-entry-check"),
        RuleInfo("CAN502", "unchecked-loop"),
    )
}
