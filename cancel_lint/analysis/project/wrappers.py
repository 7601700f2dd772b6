"""Guesses, without parsing its file, whether the function around a call is a wrapper of that call."""

import ast
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from cancel_lint.analysis.project.mentions import ALL_SEEDS
from cancel_lint.analysis.source.parsing import UnreadableError, parse_outline

_HEADER = re.compile(r"\n([ \t\f]*+)(def|async +def|class) +(\w+)")
_PASSING = ("cast", "list", "set", "tuple", "run", "gather", "wrap_future")
_CALLABLE_POSITIONS = {"run_in_executor": 1, "Timer": 1, "submit": 0, "partial": 0, "Thread": 1}
_CALLABLE_TYPE = re.compile("Call|Func|Fn|Any|^[A-Z]$")


class FunctionText(NamedTuple):
    name: str
    is_async: bool
    is_nested: bool
    source: str
    preamble: str  # the lines before it, with any decorators


class _Header(NamedTuple):
    start: int
    margin: int
    outer: int  # the index of the definition around it, or -1
    keyword: str
    name: str


def enclosing_functions(text: str, at: int) -> Iterator[FunctionText]:
    """Going by indentation, as far out as the nearest class."""
    headers = _headers(text)
    index = bisect_right(headers, at, key=lambda header: header.start) - 1
    while index >= 0 and (header := headers[index]).keyword != "class":
        function = _function_at(text, index)
        if at < header.start + len(function.source):
            yield function
        index = header.outer


@lru_cache(maxsize=8)
def _headers(text: str) -> list[_Header]:
    headers: list[_Header] = []
    for match in _HEADER.finditer(f"\n{text}"):
        margin, outer = len(match[1].rpartition("\f")[2]), len(headers) - 1
        while outer >= 0 and headers[outer].margin >= margin:
            outer = headers[outer].outer
        headers.append(_Header(match.start(), margin, outer, match[2], match[3]))
    return headers


@lru_cache(maxsize=64)
def _function_at(text: str, index: int) -> FunctionText:
    headers = _headers(text)
    start, margin, outer, keyword, name = headers[index]
    after = _block_end(margin).search(text, start)
    is_nested = outer >= 0 and headers[outer].keyword != "class"
    preamble = text[max(start - 400, 0) : start].rpartition("\n\n")[2]
    return FunctionText(
        name, keyword != "def", is_nested, text[start : after.start() if after else None], preamble
    )


@lru_cache
def _block_end(margin: int) -> re.Pattern[str]:
    return re.compile(rf"\n[ \t]{{0,{margin}}}[\w@]")


@lru_cache(maxsize=4)
def _nodes(function: FunctionText) -> list[ast.AST] | None:
    """None if the text was cut wrongly, by a string that is indented less than its code."""
    try:
        return list(
            ast.walk(
                parse_outline(
                    f"if 1:\n{function.source}" if function.source[0] in " \t" else function.source
                )[0]
            )
        )
    except UnreadableError:
        return None


def _callee(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _returns_the_task(function: FunctionText, word: str) -> bool:
    if not re.search(r"\breturn +(?!None\b|True\b|False\b)\S", function.source):
        return False
    if (nodes := _nodes(function)) is None:
        return True
    holders: set[str] = set()

    def holds(node: ast.AST | None) -> bool:
        match node:
            case None:
                return False
            case ast.Name() | ast.Attribute():
                return bool(holders) and ast.unparse(node) in holders
            case ast.Await():
                return _callee(node.value) == word and word not in ALL_SEEDS
            case ast.Call():
                return _callee(node) == word or (_callee(node) in _PASSING and any(map(holds, node.args)))
        return any(map(holds, ast.iter_child_nodes(node)))

    relevant = [
        node
        for node in nodes
        if type(node) in (ast.Assign, ast.AnnAssign, ast.NamedExpr, ast.Call, ast.Return)
    ]
    for node in relevant * 2:  # twice, since `ast.walk` is not in source order
        targets: Iterable[ast.expr] = ()
        match node:
            case ast.Assign() if holds(node.value):
                targets = node.targets
            case ast.AnnAssign() | ast.NamedExpr() if holds(node.value):
                targets = [node.target]
            case ast.Call(func=ast.Attribute(attr="append" | "add", value=box)) if any(map(holds, node.args)):
                targets = [box]
            case ast.Return() if holds(node.value):
                return True
        holders.update(ast.unparse(each.value if type(each) is ast.Subscript else each) for each in targets)
    return False


def _hands_on_a_callable(function: FunctionText, word: str) -> bool:
    if (nodes := _nodes(function)) is None:
        return True
    own = next(node for node in nodes if isinstance(node, ast.arguments))
    parameters = {
        each.arg
        for each in (*own.posonlyargs, *own.args, *own.kwonlyargs)
        if each.arg not in ("self", "cls")
        and (not each.annotation or _CALLABLE_TYPE.search(ast.unparse(each.annotation)))
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)) if parameters else ():
        candidates = [call.func]
        if (name := _callee(call)) in (word, "partial"):
            position = _CALLABLE_POSITIONS.get(name)
            candidates += call.args[:2] if position is None else call.args[position : position + 1]
            candidates += [
                given.value for given in call.keywords if given.arg in ("target", "function", "func", "fn")
            ]
        if any(getattr(candidate, "id", None) in parameters for candidate in candidates):
            return True
    return False


def _opens_for_caller(function: FunctionText, word: str) -> bool:
    is_manager = "@" in function.preamble and "yield" in function.source
    return is_manager or bool(re.search(rf"return[\s(]+[\w.]*\b{word}\(", function.source))


WRAPPER_TESTS: dict[str, Callable[[FunctionText, str], bool]] = {
    "spawn": _returns_the_task,
    "thread": _hands_on_a_callable,
    "scope": _opens_for_caller,
    "runtime": _opens_for_caller,
}


@lru_cache(maxsize=256)  # an edit leaves most functions as they were
def is_wrapper(function: FunctionText, topic: str, word: str) -> bool:
    return (
        bool(function.name.strip("_")) and function.name[:2] != "__" and WRAPPER_TESTS[topic](function, word)
    )
