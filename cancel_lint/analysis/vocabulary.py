"""Finds the project's own names that may stand for a trigger: aliases, wrappers and helpers.

This reads a whole package for every file checked, so it searches text and parses only the few
functions around a hit. It may name too much, which costs time, but never too little.
"""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from cancel_lint.analysis.parsing import UnreadableError, parse_outline

# An entry is "topic:word".
SEEDS = {
    "spawn": ("create_task", "ensure_future", "run_coroutine_threadsafe", "Task"),
    "thread": ("run_in_executor", "submit", "Thread", "Timer", "ThreadPoolExecutor", "ThreadPool"),
    "catch": ("CancelledError", "Cancelled", "BaseException", "get_cancelled_exc_class"),
    "scope": (
        *("timeout", "timeout_at", "move_on_after", "move_on_at", "fail_after", "fail_at", "CancelScope"),
        *("TaskGroup", "create_task_group", "open_nursery"),
    ),
}
# Common words, which mean something to us only in a package that has the "tokens" mark.
TOKEN_SEEDS = {
    "runtime": ("Scope", "Shield", "Group"),
    "token": ("Token", "CancellationToken", "AbstractToken"),
}
# Words whose presence anywhere in a package switches a family of rules on.
MARKS = {
    "ambient": ("contextvars", "threading.local", "flask", "opentelemetry", "structlog", "loguru"),
    "tokens": ("cancel_lint", "CancellationToken", "cantok"),
}
MAX_ROUNDS = 6  # wrappers of wrappers

_ALIAS = re.compile(r"\s+as\s+(\w+)")
_ASSIGNED = re.compile(r"\s*(?:\w+\.)*(\w+)\s*(?::[^=]*)?=(?!=)(?:[\s\w.,*+(]|\(\)|\)\s*\+|#[^\n]*\n)*\Z")
_SUBCLASS = re.compile(r"\s*class\s+(\w+)[^:]*\Z")
_CONTINUATION = re.compile(r"[\s\w.,*+()]*(?:#.*)?")
_DEF = re.compile(r"(?:async\s+)?def\s+(\w+)")
_CALLABLE_POSITIONS = {"run_in_executor": 1, "Timer": 1, "submit": 0, "map": 0, "partial": 0, "Thread": -1}


def indirect_triggers(texts: list[str], known: str) -> list[str]:
    """The entries that `texts` add to the seeds and to the space-separated entries in `known`."""
    start = {f"{topic}:{word}" for topic, words in SEEDS.items() for word in words} | set(known.split())
    found = {
        f"mark:{mark}" for mark, words in MARKS.items() if any(w in text for text in texts for w in words)
    }
    if any(re.search(r"from threading import[^\n(]*(\([^)]*)?\blocal\b", text) for text in texts):
        found.add("mark:ambient")
    if "mark:tokens" in found | start:
        found |= {f"{topic}:{word}" for topic, words in TOKEN_SEEDS.items() for word in words}
    fresh = start | found
    for _ in range(MAX_ROUNDS):
        fresh = {name for entry in fresh for name in _stand_ins(entry, texts)} - found - start
        found |= fresh
    return sorted(found)


def occurrences(text: str, word: str) -> Iterator[int]:
    """Offsets of `word` as a whole identifier."""
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if (
            not (f"_{text[at - 1]}".isidentifier() and at)
            and not f"_{text[end : end + 1] or ' '}".isidentifier()
        ):
            yield at
        at = text.find(word, end)


def _stand_ins(entry: str, texts: list[str]) -> Iterator[str]:
    topic, _, word = entry.partition(":")
    for text in texts if topic != "mark" else ():
        if word in text:
            yield from _stand_ins_within(text, topic, word)


@lru_cache(maxsize=8192)  # an editor asks again after each keystroke
def _stand_ins_within(text: str, topic: str, word: str) -> frozenset[str]:
    names = set()
    for at in occurrences(text, word):
        end = at + len(word)
        is_called = text.startswith("(", end)
        if topic == "scope" and word == "timeout" and not is_called and not _is_imported(text, at):
            continue  # nearly always a number
        line_start = text.rfind("\n", 0, at) + 1
        if text[line_start:at].lstrip().startswith(("except", "def ", "async def ", "#", "raise ")):
            continue
        if (not is_called or word == "get_cancelled_exc_class") and (
            alias := _alias_at(text, at, end, topic)
        ):
            names.add(alias)
        if topic in _WRAPPER_TESTS and (is_called or word == "ThreadPoolExecutor"):
            for name, source in _enclosing_functions(text, line_start):
                if not name.startswith("__") and _WRAPPER_TESTS[topic](source, word):
                    names.add(name)
    return frozenset(f"{topic}:{name}" for name in names)


def _is_imported(text: str, at: int) -> bool:
    return bool(_ALIAS.match(text, at + len("timeout")))


def _alias_at(text: str, at: int, end: int, topic: str) -> str | None:
    if match := _ALIAS.match(text, end):
        return match[1]
    start = text.rfind("\n", 0, at) + 1
    for _ in range(60):  # a tuple of exceptions may have a line for each
        before = text[start:at]
        if topic != "catch" and (match := _SUBCLASS.match(before)):
            return match[1]
        if match := _ASSIGNED.match(before):
            is_plain = "(" not in before or re.search(r"=\s*(\(\s*|(\w+\.)?partial\(\s*)[\w.]*\Z", before)
            return match[1] if topic == "catch" or is_plain else None
        if not start or not _CONTINUATION.fullmatch(before.partition("\n")[0]):
            break
        start = text.rfind("\n", 0, start - 1) + 1
    return None


def _enclosing_functions(text: str, line_start: int) -> Iterator[tuple[str, str]]:
    """Name and source of each function around a line, going by indentation."""
    margin, start = 1 << 30, line_start
    while margin:
        end = text.find("\n", start)
        line = text[start : end if end >= 0 else None]
        code = line.lstrip()
        if code and code[0] not in "#)]\"'" and len(line) - len(code) < margin:
            margin = len(line) - len(code)
            if match := _DEF.match(code):
                after = _block_end(margin).search(text, start)
                source = text[start : after.start() if after else None]
                yield match[1], f"if 1:\n{source}" if margin else source
        if not start:
            return
        start = text.rfind("\n", 0, start - 1) + 1


@lru_cache
def _block_end(margin: int) -> re.Pattern[str]:
    return re.compile(rf"\n[ \t]{{0,{margin}}}[\w@]")


def _on_tree(test: Callable[[list[ast.AST], str], bool], source: str, word: str) -> bool:
    try:
        return test(_nodes(source), word)
    except UnreadableError:  # cut wrongly, by a string that is indented less than its code
        return True


@lru_cache(maxsize=16)
def _nodes(source: str) -> list[ast.AST]:
    return list(ast.walk(parse_outline(source)[0]))


def _callee(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _returns_its_call(nodes: list[ast.AST], word: str) -> bool:
    holders: set[str] = set()

    def holds(node: ast.AST | None) -> bool:
        match node:
            case None:
                return False
            case ast.Name() | ast.Attribute():
                return ast.unparse(node) in holders
            case ast.Await(value=value):
                return _callee(value) == word and word not in SEEDS["spawn"]
            case ast.Call():
                passes_on = _callee(node) in ("cast", "list", "set", "tuple", "run", "gather", "wrap_future")
                return _callee(node) == word or (passes_on and any(map(holds, node.args)))
        return any(map(holds, ast.iter_child_nodes(node)))

    for node in nodes * 2:  # twice, since `ast.walk` is not in source order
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
        holders.update(
            ast.unparse(getattr(t, "value", t) if type(t) is ast.Subscript else t) for t in targets
        )
    return False


def _hands_on_a_parameter(nodes: list[ast.AST], word: str) -> bool:
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)} - {"self", "cls"}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        candidates = [call.func]
        if (name := _callee(call)) in (word, "partial", "map"):
            position = _CALLABLE_POSITIONS.get(name)
            candidates += call.args if position is None else call.args[position : position + 1]
            candidates += [
                given.value
                for given in call.keywords
                if position is None or given.arg in ("target", "function")
            ]
        if any(getattr(candidate, "id", None) in parameters for candidate in candidates):
            return True
    return False


def _opens_for_caller(source: str, word: str) -> bool:
    return "yield" in source or bool(re.search(rf"return\s+\(?\s*[\w.]*\b{word}\(", source))


_WRAPPER_TESTS: dict[str, Callable[[str, str], bool]] = {
    "spawn": lambda source, word: "return" in source and _on_tree(_returns_its_call, source, word),
    "thread": lambda source, word: _on_tree(_hands_on_a_parameter, source, word),
    "scope": _opens_for_caller,
    "runtime": _opens_for_caller,
}
