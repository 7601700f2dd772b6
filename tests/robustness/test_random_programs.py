"""For a long run: FUZZ_EXAMPLES=20000 pytest tests/robustness/test_random_programs.py"""

import os

import pytest
from capped_checker import CappedChecker
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from random_programs import graft, mutated, programs
from scratch_project import REPOSITORY

LONG_RUN = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(
    max_examples=LONG_RUN or 150,
    derandomize=not LONG_RUN,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # a program grows from a seed, and a smaller seed gives no smaller one
    suppress_health_check=list(HealthCheck),
)
CASES = [path.read_text(encoding="utf-8") for path in sorted(REPOSITORY.glob("tests/fixtures/**/*.py"))]


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    checker = CappedChecker(tmp_path_factory.mktemp("capped"))
    yield checker
    checker.stop()


def assert_checked_in_full(checker, text, helper=""):
    findings = checker.check(text, helper)
    assert [message for code, _, message in findings if code == "CAN001"] == []
    assert findings == checker.check(text, helper, screen=False)


@fuzz
@given(text=programs(), helper=programs())
def test_generated_programs_are_checked_in_full(checker, text, helper):
    assert_checked_in_full(checker, text, helper)


@fuzz
@given(text=st.sampled_from(CASES), random=st.randoms(use_true_random=True))
def test_realistic_programs_with_odd_expressions_are_checked_in_full(checker, text, random):
    assert_checked_in_full(checker, graft(text, random))


@fuzz
@given(text=mutated(st.sampled_from(CASES) | programs()), helper=mutated(programs()))
def test_mutated_programs_are_checked_or_refused(checker, text, helper):
    for _, line, message in checker.check(text, helper):
        assert 1 <= line <= text.count("\n") + 1
        assert message
