import subprocess
import sys

import pytest

from cancel_lint.analysis.source.limits import MAX_DEPTH, depth_bound, line_past_max_depth
from cancel_lint.analysis.source.parsing import (
    UnreadableError,
    check_syntax,
    parse_block,
    parse_expression,
    parse_outline,
)

# Each gives text that is about `n` levels deep in libcst's tree.
CHAINS = {
    "or": lambda n: "a" + " or a" * n,
    "sum": lambda n: "a" + " + a" * n,
    "shift": lambda n: "a" + " << a" * n,
    "calls": lambda n: "a" + ".b(1, 2)" * (n // 2),
    "unary": lambda n: "-" * n + "a",
    "conditional": lambda n: "a" + " if a else a" * n,
    "lambda": lambda n: "lambda a, b: " * n + "a",
    "loops": lambda n: "[a" + " for a, b in c" * n + "]",
    "strings": lambda n: "(" + "'a'\n" * n + ")",
    "field": lambda n: "f'{a" + " or a" * n + "}'",
    "stacked": lambda n: "(" * 10 + "a" + (" or a" * (n // 10) + ", b)") * 10,
    "elif": lambda n: "if a: pass\n" + "elif a:\n    if b: pass\n" * n,
}


@pytest.mark.parametrize("shape", CHAINS)
def test_deep_code_within_the_limit_is_parsed(shape):
    text = CHAINS[shape](MAX_DEPTH - 50) + "\n"
    check_syntax(text)
    assert len(parse_outline(text)[0].body) == len(parse_block(text).body) == 1


@pytest.mark.parametrize("shape", CHAINS)
@pytest.mark.parametrize("depth", [MAX_DEPTH + 50, 100_000])
def test_libcst_never_sees_code_past_the_limit(shape, depth):
    text = CHAINS[shape](depth)
    assert depth_bound(text) > MAX_DEPTH
    for parse in (parse_block, parse_expression):
        with pytest.raises(UnreadableError, match="limit of 2,500 levels"):
            parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "a = b.c(d)\n" * 5000,
        "a.b(); " * 5000,
        "table = {" + "'key': lambda a, b: f(a + b),\n" * 5000 + "}",
        "if a: pass\nelif b: pass\nelse: pass\n" * 5000,
        "text = '''" + "(a or " * 5000 + "'''  # " + "-" * 5000,
    ],
    ids=["lines", "semicolons", "table", "branches", "string"],
)
def test_length_is_not_depth(text):
    assert line_past_max_depth(text) is None


@pytest.mark.parametrize("parse", [check_syntax, parse_outline])
@pytest.mark.parametrize("deep", ["a" + "+a" * 300_000, "-" * 300_000 + "a", "[*" * 100_000], ids="+-[")
def test_what_the_interpreter_finds_too_deep_is_reported_on_its_line(parse, deep):
    with pytest.raises(UnreadableError, match="nested") as caught:
        parse(f"a = 1\nb = {deep}\n")
    assert caught.value.line == 2


def test_neither_a_small_stack_nor_a_high_recursion_limit_lets_a_parser_crash():
    program = """
import sys, threading
import libcst
from cancel_lint.analysis.source.parsing import UnreadableError, parse_block, parse_outline

sys.setrecursionlimit(1_000_000)
try:
    parse_outline("a" + "+a" * 300_000)
except UnreadableError:
    print(sys.getrecursionlimit())
threading.stack_size(2**20)
thread = threading.Thread(target=lambda: print(len(parse_block("a" + " or a" * 2400).body)))
thread.start()
thread.join()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1000000", "1"]
