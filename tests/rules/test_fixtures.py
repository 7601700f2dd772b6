"""Fixtures carry their expected findings inline. Every other line is a look-alike that must stay clean."""

import pytest
from expectations import DEFAULT_CODES, FIXTURES, check, expected, located

from cancel_lint.analysis.project.workspace import Workspace
from cancel_lint.rules.catalog import RULES
from cancel_lint.rules.checker import Checker

ANNOTATED = sorted([*(FIXTURES / "rules").glob("*.py"), *(FIXTURES / "projects").rglob("*.py")])
CASES = sorted([*FIXTURES.glob("*/CAN?/*/bad.py"), *FIXTURES.glob("*/CAN?/*/good.py")])


def name_of(path):
    return path.relative_to(FIXTURES).as_posix()


@pytest.mark.parametrize("path", ANNOTATED, ids=name_of)
def test_findings_are_those_that_the_fixture_expects(path):
    assert located(check(path)) == expected(path.read_text())


@pytest.mark.parametrize("path", CASES, ids=name_of)
def test_a_bad_case_gets_a_finding_of_its_family_and_a_good_one_none(path):
    family = path.parts[-3]
    flagged = any(finding.code.startswith(family) for finding in check(path))
    assert flagged == (path.stem == "bad")


def test_every_rule_has_a_fixture():
    covered = {code for path in ANNOTATED for _, code in expected(path.read_text())}
    assert covered == {code for code, rule in RULES.items() if rule.trigger}


@pytest.mark.parametrize("codes", [DEFAULT_CODES, list(RULES)], ids=["default", "all"])
def test_screening_changes_no_finding(codes):
    for path in ANNOTATED + CASES:
        assert check(path, codes) == check(path, codes, screen=False), path


def test_a_file_gets_the_same_findings_alone_as_after_any_others():
    alone = {path: check(path) for path in ANNOTATED}
    for order in (ANNOTATED, ANNOTATED[::-1]):
        checker = Checker(Workspace())
        assert {path: check(path, checker=checker) for path in order} == alone


@pytest.mark.parametrize("code", [code for code, rule in RULES.items() if rule.trigger])
def test_a_rule_alone_finds_what_it_finds_among_the_others(code):
    for path in ANNOTATED:
        together = [finding for finding in check(path, list(RULES)) if finding.code == code]
        assert check(path, [code]) == together, path
