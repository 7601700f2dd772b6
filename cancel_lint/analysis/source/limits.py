"""How deep code may go, and the stack that the native parsers need for it.

Both parsers recurse on the C stack, where an overflow kills the process instead of raising.
So depth is measured before libcst sees a text, and libcst is given a stack that is large enough.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# Python 3.11 itself compiles about 2,980 levels.
MAX_DEPTH = 2500
# libcst 1.10 takes 1.3 kB of stack for a level of a chain, and at most 16 kB for a bracket or block.
_SAFE_ON_ANY_STACK = 250
_LARGE_STACK = 64 * 2**20

# Each of these can put libcst's tree one level deeper. Adjacent strings nest, too.
_SYMBOL_LINKS = "([{-+*/%@&|^~.\"'"
_WORD_LINKS = ("or", "and", "not", "if", "for", "lambda", "await")
_TOKEN = (
    r"(?:\A|\n)(?P<indent> *+)(?=(?P<branch>elif\b|else\b)|\S)"
    rf"|\*\*|//|<<|>>|[)\]}},:;{re.escape(_SYMBOL_LINKS)}]|\b(?:{'|'.join(_WORD_LINKS)})\b"
)


def depth_bound(text: str) -> int:
    """No less than the text's depth, blocks aside, and far cheaper to work out."""
    if len(text) <= _SAFE_ON_ANY_STACK:
        return len(text)
    return sum(map(text.count, (*_SYMBOL_LINKS, *_WORD_LINKS, "<<", ">>")))


class _Level:
    """One open bracket, or the statement. Its items are separated by commas."""

    links = 0  # in the current item
    inner = 0  # the depth of the deepest bracket in the current item
    deepest = 0  # of all items so far
    open_lambdas = 0  # commas among a lambda's parameters end no item
    in_for = False  # nor do those in a comprehension's targets


def line_past_max_depth(text: str) -> int | None:
    """The line on which the text goes deeper than `MAX_DEPTH`, if it does. The text may be anything."""
    from cancel_lint.analysis.source.skeleton import Skeleton

    levels = [_Level()]
    blocks: list[int] = []  # the indent of each open block; an `elif` lies inside the branch before it
    for token in re.finditer(_TOKEN, Skeleton(text).code):
        mark, level = token[0], levels[-1]
        if token["indent"] is not None:
            if len(levels) == 1:
                levels = [_Level()]
                _enter_line(blocks, len(token["indent"]), token["branch"] is not None)
        elif mark in ")]}":
            if len(levels) > 1:
                levels.pop()
                levels[-1].inner = max(levels[-1].inner, level.deepest)
        elif mark == ":":
            level.open_lambdas = max(level.open_lambdas - 1, 0)
        elif mark in ",;":
            if mark == ";" or not (level.open_lambdas or level.in_for):
                level.links = level.inner = 0
        else:
            level.links += 1
            level.open_lambdas += mark == "lambda"
            level.in_for |= mark == "for"
            if mark in "([{":
                levels.append(_Level())
        level = levels[-1]
        level.deepest = max(level.deepest, level.links + level.inner)
        if level.deepest + len(levels) + len(blocks) > MAX_DEPTH:
            return text.count("\n", 0, token.end()) + 1
    return None


def _enter_line(blocks: list[int], indent: int, continues_branch: bool) -> None:
    while blocks and (blocks[-1] > indent or (blocks[-1] == indent and not continues_branch)):
        blocks.pop()
    blocks.append(indent)


def call_with_stack_for(depth: int, parse: Callable[[], T]) -> T:
    """Call `parse` here, or on a thread with a large stack if the caller's own might be too small."""
    if depth <= _SAFE_ON_ANY_STACK:
        return parse()
    import threading
    from concurrent.futures import ThreadPoolExecutor

    usual = threading.stack_size(_LARGE_STACK)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(parse).result()
    finally:
        threading.stack_size(usual)


@contextmanager
def recursion_headroom(frames: int) -> Iterator[None]:
    """Allow exactly this many more frames, whatever the limit was.

    Python 3.11 derives the depth that `ast` accepts from the recursion limit, so a raised limit
    would change its verdict, and a very high one would let it overflow the stack.
    """
    before = sys.getrecursionlimit()
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        frames += 1
    sys.setrecursionlimit(frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
