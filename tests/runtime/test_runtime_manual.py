"""Every Python example in the runtime's manual prints what the manual says it does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cancel_lint import runtime

ROOT = Path(__file__).parents[2]
PAGES = {name: (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("runtime.md", "observing.md")}
EXAMPLES = [
    pytest.param(*example, id=f"{name}-{number}")
    for name, text in PAGES.items()
    for number, example in enumerate(re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", text, re.S), 1)
]


def without_timings(output):
    return re.sub(r"[\d,.]+ m?s\b|[━█]+", "", output).split()


@pytest.mark.parametrize(("code", "output"), EXAMPLES)
def test_example(code, output, tmp_path):
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert without_timings(result.stdout) == without_timings(output)


def test_no_example_is_left_out():
    assert len(EXAMPLES) == sum(text.count("```python") for text in PAGES.values())


def test_every_function_and_event_is_in_the_manual():
    functions = [name for name in runtime.__all__ if name.islower()]
    manual = "".join(PAGES.values())
    assert not [name for name in (*functions, *runtime.EventKind.__members__) if name not in manual]
