"""The examples in docs/rules.md are run: the bad one breaks the invariant, and the good one does not."""

import re
from pathlib import Path
from types import ModuleType

import pytest
from rule_demonstrations import DEMONSTRATIONS

from cancel_lint.rules.catalog import RULES

MANUAL = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
# CAN0xx are about the file, not about what it does when it runs.
CODES = [code for code in RULES if not code.startswith("CAN0")]


def load(code, heading):
    source = re.search(rf"^## {code} .*?^### {heading}\s+```python\n(.*?)^```", MANUAL, re.M | re.S)[1]
    module = ModuleType(f"{code} {heading}")
    exec(compile(source, module.__name__, "exec"), vars(module))
    return module


@pytest.mark.parametrize("code", CODES)
def test_the_bad_example_breaks_the_invariant(code):
    demonstration, symptom = DEMONSTRATIONS[code]
    with pytest.raises(AssertionError, match=symptom):
        demonstration(load(code, "Bad"))


@pytest.mark.parametrize("code", CODES)
def test_the_good_example_keeps_it(code):
    demonstration, _ = DEMONSTRATIONS[code]
    demonstration(load(code, "Good"))
