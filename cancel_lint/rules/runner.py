"""Feeds each function's nodes to the rules that the screen has chosen for it."""

from functools import cache
from importlib import import_module

import libcst as cst

from cancel_lint.analysis.code.program import Frame, Program
from cancel_lint.analysis.source.outline import Scope
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.findings import Finding, Span
from cancel_lint.rules.base import Rule
from cancel_lint.rules.catalog import RuleInfo

__all__ = ["Program", "run_rules"]


def run_rules(program: Program, plan: dict[Scope, list[RuleInfo]]) -> list[Finding]:
    findings: list[Finding] = []
    try:
        for scope in sorted(plan, key=lambda scope: scope.lines.start):
            try:
                findings += _check_frame(program.frame(scope), plan[scope])
            except UnreadableError as error:
                findings.append(_unreadable(scope, error))
    finally:
        program.close()
    return findings


def _check_frame(frame: Frame, rules: list[RuleInfo]) -> list[Finding]:
    findings = []
    for info in rules:
        rule_class, visited_types = _load(info.module)
        if rule_class.applies_to(frame):
            rule = rule_class(frame, info.code)
            rule.visit_scope()
            for node_type in visited_types:
                visit = getattr(rule, f"visit_{node_type.__name__}")
                for node in frame.body.find(node_type):
                    visit(node)
            findings += rule.findings
    return findings


@cache
def _load(module: str) -> tuple[type[Rule], list[type[cst.CSTNode]]]:
    """A rule's class, named after its module, and the node types that it visits."""
    rule_class = getattr(import_module(f"cancel_lint.rules.{module}"), module.title().replace("_", ""))
    own_classes = rule_class.__mro__[: rule_class.__mro__.index(Rule)]
    names = {
        name.removeprefix("visit_") for cls in own_classes for name in vars(cls) if name.startswith("visit_")
    }
    return rule_class, [getattr(cst, name) for name in sorted(names - {"scope"})]


def _unreadable(scope: Scope, error: UnreadableError) -> Finding:
    line = getattr(scope.node, "lineno", 1)
    text = scope.outline.lines[line - 1]
    subject = f"`{scope.qualified_name}`" if scope.parent else "The code outside functions"
    return Finding(
        "CAN001",
        f"{subject} was not checked, though the rest of the file was: {error.reason}",
        Span(line, len(text) - len(text.lstrip()), line, len(text)),
        scope=scope.qualified_name,
    )
