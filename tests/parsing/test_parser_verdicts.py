import subprocess
import sys
import warnings

import pytest

from cancel_lint.analysis.source.parsing import (
    UnreadableError,
    check_syntax,
    parse_block,
    parse_expression,
    parse_outline,
)


@pytest.mark.parametrize(
    "text", ["", "nonlocal a\n", "def f(a, a): pass\n", "def f():\n    from a import *\n"]
)
def test_what_only_the_compiler_rejects_passes_both_checks(text):
    check_syntax(text)
    assert parse_outline(text)[1] == text


@pytest.mark.parametrize("parse", [check_syntax, parse_outline])
@pytest.mark.parametrize(
    ("text", "reason", "line", "column"),
    [
        ("a = 1\né = (\n", "never closed", 2, 4),
        ("a = 1\nb = '\0'\n", "null byte", 2, 5),
        ("a = 1\n# \ud800\n", "surrogate", 2, 2),
    ],
)
def test_an_error_names_its_cause_and_place(parse, text, reason, line, column):
    with pytest.raises(UnreadableError, match=reason) as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("newer", ["", 'type X = t"\\d{a}"\n'])
def test_checked_code_raises_no_warning(action, newer):
    text = f"{newer}a = '\\d'\nb = 1if a else 2\n"
    with warnings.catch_warnings(record=True, action=action) as seen:
        check_syntax(text)
        parse_outline(text)
        parse_block(text)
    assert seen == []


def test_libcst_is_not_imported_for_ordinary_code():
    program = (
        "import sys; from cancel_lint.analysis.source.parsing import check_syntax, parse_outline;"
        "check_syntax('nonlocal a'); parse_outline('f\"{a}\"'); print('libcst' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize(
    ("text", "equivalent"),
    [
        ("(x): int = 1\n", "x  : int = 1\n"),
        ("if a: ((b.c)): int\n", "if a: b.c    : int\n"),
        ('t"a{x}" t"b"\n', 'f"a{x}" f"b"\n'),
        ("a\n\\\nb = '''\n\\\n'''\n", "a\n\nb = '''\n\\\n'''\n"),
        ("if a:\n    b\n    \\\nc\n", "if a:\n    b\n\n    c\n"),
        ("if a:\n    if b:\n\f        c\n", "if a:\n    if b:\n        c\n"),
    ],
)
def test_valid_code_that_libcst_rejects_is_respelled(text, equivalent):
    assert parse_block(text).deep_equals(parse_block(equivalent))


def test_other_code_that_libcst_rejects_gets_a_message():
    with pytest.raises(UnreadableError, match="libcst rejects it"):
        parse_block("class C(metaclass=type, *bases): pass\n")


@pytest.mark.parametrize("text", ["", "a b", "\0", "\ud800", "'", "(" * 2000, "a\n\nb", "t'a' 'b' b'c'"])
def test_any_text_may_be_offered_as_an_expression(text):
    with pytest.raises(UnreadableError):
        parse_expression(text)
