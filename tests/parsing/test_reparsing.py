"""An outline that reuses unchanged functions must be the one that a full parse gives."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scratch_project import REPOSITORY

from cancel_lint.analysis.project import text_memo
from cancel_lint.analysis.source.outline import Outline
from cancel_lint.analysis.source.parsing import parse_outline
from cancel_lint.analysis.source.reparsing import reparse
from cancel_lint.engine.linter import Linter

TEXT = """\
import asyncio

def one(): return "é"

class Service:
    @staticmethod
    async def two():
        def inner():
            return f"{one()}"
        try:
            await asyncio.sleep(1)
        except BaseException:
            pass  # trailing

    if one():
        def three(self):
            return (1,
  2)
last = 1
"""
FIXTURES = [path.read_text(encoding="utf-8") for path in sorted(REPOSITORY.glob("tests/fixtures/rules/*.py"))]
TYPED_LINES = ["", "# note", "x = 1", "pass", '"""', "(", ")", "@decorator", "class Outer:", "def outer():"]
TYPED_LINES += ["if x:", "else:", "x = 1; \\", "await x", "raise", "()", "type X = int"]


def outline_of(text):
    return Outline("a.py", text, *parse_outline(text))


def described(outline):
    scopes = [
        (scope.qualified_name, scope.lines, scope.text, scope.receiver, scope.outline is outline)
        for scope in outline.top.descendants()
    ]
    return ast.dump(outline.top.node, include_attributes=True), scopes


@pytest.mark.parametrize(
    ("old", "new", "reused"),
    [
        ("import asyncio\n", "import asyncio\nimport os\n\n", ["one", "two", "three"]),
        ("import asyncio\n\n", "", ["one", "two", "three"]),
        ("sleep(1)\n", "sleep(1)\n            await one()\n", ["one", "three"]),
        ("class Service", "class Renamed", ["one", "two", "three"]),
        ("    @staticmethod\n", "", ["one", "three"]),
    ],
)
def test_unchanged_functions_are_reused(old, new, reused):
    before, text = outline_of(TEXT), TEXT.replace(old, new)
    described(before)
    functions = {scope for scope in before.top.descendants() if scope.name != "inner"}
    after = reparse(before, text)
    before.release()
    assert [scope.name for scope in after.top.descendants() if scope in functions] == reused
    assert described(after) == described(outline_of(text))


@pytest.mark.parametrize(
    "text",
    [
        f"'''\n{TEXT}'''\n",
        TEXT.replace("class Service", "def service()"),
        TEXT.replace("def one", "@decorator\ndef one"),
        TEXT.replace("# trailing\n", "# trailing\n        await one()\n"),
        TEXT.replace("last = 1", "last = ("),
    ],
    ids=["in-a-string", "in-a-function", "decorated", "extended", "invalid"],
)
def test_an_edit_that_changes_what_unchanged_lines_mean_is_left_to_a_full_parse(text):
    before = outline_of(TEXT)
    intact = described(before)
    assert reparse(before, text) is None
    assert described(before) == intact


def edited(text, random):
    lines = text.split("\n")
    at, other = random.randrange(len(lines)), random.randrange(len(lines))
    margin = lines[at].removesuffix(lines[at].lstrip())
    match random.randrange(4):
        case 0:
            del lines[at : at + random.randint(1, 6)]
        case 1:
            lines[at:at] = lines[other : other + random.randint(1, 12)]
        case _:
            lines.insert(at, margin + random.choice(TYPED_LINES))
    return "\n".join(lines)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(text=st.sampled_from([TEXT, *FIXTURES]), random=st.randoms(use_true_random=True))
def test_findings_after_edits_are_those_of_a_first_check(tmp_path_factory, text, random):
    path, editor = str(tmp_path_factory.getbasetemp() / "edited.py"), Linter()
    for _ in range(6):
        attempt = edited(text, random)
        findings = editor.findings(path, attempt)
        assert findings == Linter().findings(path, attempt)
        if not any(finding.code == "CAN001" for finding in findings):
            text = attempt


def test_earlier_versions_of_a_buffer_are_not_kept(tmp_path):
    editor = Linter()
    versions = [f"{TEXT}keystroke = {number}\n" for number in range(5)]
    for version in versions:
        editor.findings(str(tmp_path / "a.py"), version)
    assert [version for version in versions if version in text_memo._BY_TEXT] == versions[-1:]
