"""Reads the `# expect: CODE ...` comments of a fixture, and runs the checker."""

import re
from pathlib import Path

from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.workspace import Workspace
from cancel_lint.rules.catalog import RULES
from cancel_lint.rules.checker import Checker

FIXTURES = Path(__file__).parents[1] / "fixtures"
DEFAULT_CODES = [code for code, rule in RULES.items() if rule.default]


def expected(text):
    return sorted(
        (number, code)
        for number, line in enumerate(text.split("\n"), 1)
        if (comment := re.search(r"# expect: (.*)", line))
        for code in comment[1].split()
    )


def codes_for(text):
    """The default rules, and any opt-in rule that the fixture is about."""
    return {*DEFAULT_CODES, *(code for _, code in expected(text))}


def check(path, codes=None, options=None, checker=None, screen=True):
    text = path.read_text()
    checker = checker or Checker(Workspace(), screen=screen)
    return checker.check(str(path), text, codes or codes_for(text), options or Options()).findings


def located(findings):
    return sorted((finding.span.line, finding.code) for finding in findings)
