"""Runs the rules over one file: text in, findings out."""

import ast
from collections.abc import Collection
from typing import NamedTuple

from cancel_lint.analysis.project.layout import Layout
from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.screen import Screen, Trigger
from cancel_lint.analysis.project.vocabulary import vocabulary_of
from cancel_lint.analysis.project.workspace import Question, Workspace
from cancel_lint.analysis.source.limits import recursion_headroom
from cancel_lint.analysis.source.outline import Scope
from cancel_lint.analysis.source.outline_cache import OutlineCache
from cancel_lint.analysis.source.parsing import check_syntax
from cancel_lint.findings import Finding
from cancel_lint.rules.catalog import RULES, RuleInfo

RECURSION_FRAMES = 50_000  # name resolution recurses along chains of calls and of imports


class Report(NamedTuple):
    findings: list[Finding]  # in order of position; a function that libcst rejects gives a CAN001
    consulted: frozenset[Question]


class Checker:
    """Keep one for a whole run, or a whole editing session: it reuses what it has parsed."""

    def __init__(self, workspace: Workspace, *, screen: bool = True) -> None:
        self.workspace = workspace
        self._screen = screen
        self._outlines = OutlineCache()

    def check(
        self, path: str, text: str, codes: Collection[str], options: Options, tree: ast.Module | None = None
    ) -> Report:
        """Check `text` as the file at the absolute `path`; `tree` is its `ast`, if the caller has one.

        Raises `UnreadableError` if the text is not Python.
        """
        rules = [rule for code, rule in RULES.items() if code in codes and rule.trigger]
        self._outlines.trim()
        with (
            self.workspace.reading(path, text),
            self.workspace.listening() as consulted,
            recursion_headroom(RECURSION_FRAMES),
        ):
            findings = self._findings(path, text, rules, options, tree)
        return Report(
            sorted(findings, key=lambda finding: (finding.span, finding.code)), frozenset(consulted)
        )

    def _findings(
        self, path: str, text: str, rules: list[RuleInfo], options: Options, tree: ast.Module | None
    ) -> list[Finding]:
        self.workspace.text(path)  # a result rests first of all on its own file
        vocabulary = vocabulary_of(path, options, self.workspace)
        screen = Screen(text, vocabulary, Layout(path, text, self.workspace))
        triggers: set[Trigger] = {rule.trigger for rule in rules if rule.trigger}
        hits = {trigger: offsets for trigger in triggers if (offsets := screen.hits(trigger))}
        if self._screen and not hits:
            if tree is None and not self._outlines.has(path, text):
                check_syntax(text)
            return []

        outline = self._outlines.get(path, text, tree)
        plan: dict[Scope, list[RuleInfo]] = {}
        if self._screen:
            triggered = {
                trigger: screen.scopes(trigger, offsets, outline) for trigger, offsets in hits.items()
            }
            for rule in rules:
                for scope in triggered.get(rule.trigger, ()) if rule.trigger else ():
                    plan.setdefault(scope, []).append(rule)
        else:
            plan = dict.fromkeys((outline.top, *outline.top.descendants()), rules)
        if not plan:
            return []

        from cancel_lint.rules.runner import Program, run_rules  # the first import of libcst

        return run_rules(Program(self.workspace, self._outlines, options), plan)
