"""However a file is written, it gets the findings of the plain one, through the command and flake8."""

import re

import pytest
from scratch_project import DETACH, LOST_CONTEXT, NO_ENTRY_CHECK, SWALLOW

PLAIN = "#\n" + DETACH + SWALLOW + NO_ENTRY_CHECK + LOST_CONTEXT
EXPECTED = ["app.py:6 CAN101", "app.py:13 CAN201", "app.py:19 CAN501", "app.py:30 CAN301"]


def after_swallow(statements):
    """Add to the function that holds the CAN201, on lines that were there already."""
    return PLAIN.replace('print("stopped")', f'print("stopped"); {statements}')


SPELLINGS = {
    "plain": PLAIN,
    "BOM": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace(":\n", ":\r\n"),
    "tabs": PLAIN.replace("    ", "\t"),
    "form feed lines": PLAIN.replace("\n\n\n", "\n\f\n\n"),
    "form feed indents": re.sub(r"(?m)^(?=.)", "\f", PLAIN),
    "other line separators": after_swallow("'\u2028\x1c\x85'"),
    "latin-1": ("# coding: latin-1" + PLAIN[1:]).encode("latin-1"),
    "shift-jis": ("# coding: shift_jis" + PLAIN[1:].replace("café", "表")).encode("shift_jis"),
    "no final newline": PLAIN.rstrip(),
    "non-ASCII names": re.sub(r"\b(job|queue|token|audit|user|pool)\b", r"\1_größe_名", PLAIN),
}
# flake8 rejects newer syntax before any plugin runs, and its other plugins fail on the rest.
UNUSUAL_CODE = {
    "long or": after_swallow("a" + " or a" * 1000),
    "long call chain": after_swallow("a" + ".b()" * 400),
    "deep brackets": after_swallow("[" * 90 + "]" * 90),
    "parenthesised annotation": after_swallow("(x): int = 1"),
    "lone backslash": PLAIN.replace("\n\n\n", "\n\n\\\n"),
    "type parameters": re.sub(r"def (\w+)\(", r"def \1[T: int = bool, *Ts](", PLAIN),
    "type statement": after_swallow("type X[T] = Annotated[T, f()]"),
    "nested quotes": after_swallow('f"{"é".join(a["b"])}"'),
    "t-strings": after_swallow('t"{a()}" t"b"'),
    "bare except tuple": PLAIN.replace("except asyncio", "except OSError, asyncio"),
    "lazy imports": re.sub(r"(?m)^(import|from) ", r"lazy \1 ", PLAIN),
    "unpacking comprehension": after_swallow("[*f(a) for a in b]"),
}


@pytest.mark.parametrize("spelling", SPELLINGS | UNUSUAL_CODE)
def test_the_command(project, spelling):
    project.write("app.py", (SPELLINGS | UNUSUAL_CODE)[spelling])
    run = project.check("--no-cache", "app.py")
    assert (run.places, run.status) == (EXPECTED, 1)


def test_flake8(project):
    names = [f"{number:02}/app.py" for number in range(len(SPELLINGS))]
    for name, content in zip(names, SPELLINGS.values(), strict=True):
        project.write(name, content)
    run = project.module("flake8", "--isolated", "--select=CAN", *names)
    assert run.places == [f"{name[:3]}{place}" for name in names for place in EXPECTED]


def test_a_400_branch_elif(project):
    branches = "".join(f"    elif job == {number}:\n        await job({number})\n" for number in range(400))
    last = "    else:\n        asyncio.create_task(job())\n"
    project.write("app.py", f"import asyncio\nasync def start(job):\n    if job: pass\n{branches}{last}")
    assert project.check("--no-cache", "app.py").places == ["app.py:805 CAN101"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("a" + " or a" * 10_000, "limit of 2,500 levels"),
        ("class C(metaclass=type, *bases): pass", "libcst rejects it"),
    ],
    ids=["too deep", "rejected"],
)
def test_what_libcst_cannot_parse_costs_one_function_at_most(project, statement, cause):
    project.write("app.py", f"{DETACH}    {statement}\n{SWALLOW}")
    run = project.check("--no-cache", "app.py")
    assert run.places[-1] == "app.py:13 CAN201"
    assert cause in run.out or run.places[0] == "app.py:5 CAN101"
