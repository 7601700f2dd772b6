"""Finds the project's own names that may stand for a trigger: aliases, wrappers and helpers.

This reads a whole package for every file checked, so it searches text and parses only the few
functions around a hit. It may name too much, which only costs time: the analysis resolves each name.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cancel_lint.analysis.mentions import ALL_SEEDS, SEEDS, import_alias, mentions, seed_mentions
from cancel_lint.analysis.wrappers import WRAPPER_TESTS, FunctionText, enclosing_functions

# Common words, which mean something to us only in a package that has the "tokens" mark.
TOKEN_SEEDS = {
    "runtime": ("Scope", "Shield", "Group"),
    "token": ("Token", "CancellationToken", "AbstractToken"),
}
# Words whose presence anywhere in a package switches a family of rules on.
MARKS = {
    "ambient": ("contextvars", "flask", "opentelemetry", "structlog", "loguru"),
    "tokens": ("cancel_lint", "CancellationToken", "cantok"),
}
MAX_ROUNDS = 3  # wrappers of wrappers
MAX_NAMESAKES = 2
MAX_ALIAS_LENGTH = 4000

_ASSIGNED = re.compile(r"[ \t]*(?:\w+\.)*(\w+)\s*(?::[^=\n]*)?=(?!=)")
_PLAIN_VALUE = re.compile(r"[\s(]*(?:(?:\w+\.)?partial\(\s*)?(?:\w+(?:\(\))?\.)*")
_TYPE_VALUE = re.compile(r"[\s\w.|\[\"']*")
_CLASS_LIST = re.compile(r"(?:[\s,*+.)\[\]]|\w++(?:\(\))?|(?<!\w)\(|#[^\n]*+)*+")
_DEFAULT = re.compile(r"\bdef\b.*[(,]\s*(\w+)\s*(?::[^=]*)?=\s*(?:[(\[][\w.,\s]*|[\w.]*)$")
_SUBCLASS = re.compile(r"\s*class\s+(\w+)[^:]*")


class _StandIn(NamedTuple):
    name: str
    is_shared: bool = True  # other modules can use it, and build on it in turn


def indirect_triggers(texts: list[str], known: str) -> list[str]:
    """The "topic:word" entries that `texts` add to the seeds and to the space-separated ones in `known`."""
    start = {f"{topic}:{word}" for topic, words in SEEDS.items() for word in words} | set(known.split())
    found = {mark for text in texts for mark in _marks(text)}
    if "mark:tokens" in found | start:
        found |= {f"{topic}:{word}" for topic, words in TOKEN_SEEDS.items() for word in words}
    searched = set[str]()
    fresh = {entry for entry in start | found if not entry.startswith("mark:")}
    for _ in range(MAX_ROUNDS):
        searched |= fresh
        stand_ins = {pair for entry in fresh for pair in _stand_ins(entry, texts)}
        found.update(entry for entry, _ in stand_ins)
        shared = {entry for entry, is_shared in stand_ins if is_shared} - searched
        fresh = {entry for entry in shared if _is_distinctive(entry.partition(":")[2], texts)}
    return sorted(found - start)


def _is_distinctive(name: str, texts: list[str]) -> bool:
    """Building on a wrapper called `close` or `run` would take in half the package."""
    definition = f"def {name}("
    return sum(text.count(definition) for text in texts) <= MAX_NAMESAKES


@lru_cache(maxsize=20_000)  # an editor asks again after each keystroke
def _marks(text: str) -> list[str]:
    found = [f"mark:{mark}" for mark, words in MARKS.items() if any(word in text for word in words)]
    has_local = "threading" in text and re.search(
        r"from threading import\s*(\([^)]*|.*)\blocal\b|\.local\b", text
    )
    return [*found, "mark:ambient", "mark:local"] if has_local else found


def _stand_ins(entry: str, texts: list[str]) -> Iterator[tuple[str, bool]]:
    topic, _, word = entry.partition(":")
    for text in texts:
        if word in (seed_mentions(text) if word in ALL_SEEDS else text):
            yield from (
                (f"{topic}:{name}", is_shared) for name, is_shared in _stand_ins_within(text, topic, word)
            )


@lru_cache(maxsize=20_000)
def _stand_ins_within(text: str, topic: str, word: str) -> frozenset[_StandIn]:
    found = set()
    functions: set[FunctionText] = set()
    for at in mentions(text, word):
        line_start = text.rfind("\n", 0, at) + 1
        if topic == "catch" and (default := _DEFAULT.search(text, line_start, at)):
            found.add(_StandIn(default[1], False))
        if text[line_start:at].lstrip().startswith(("except", "def ", "async def ", "#", "raise ", ">>>")):
            continue
        is_called = text.startswith("(", at + len(word))
        is_named = not is_called and not text.startswith(".", at + len(word))
        if (is_named or word == "get_cancelled_exc_class") and (alias := _alias_at(text, at, topic, word)):
            found.add(alias)
        if is_called and topic in WRAPPER_TESTS:
            functions.update(enclosing_functions(text, line_start))
    wrappers = [each for each in functions if each.name[:2] != "__" and WRAPPER_TESTS[topic](each, word)]
    return frozenset((*found, *(_StandIn(each.name, each.margin <= 4) for each in wrappers)))


def _alias_at(text: str, at: int, topic: str, word: str) -> _StandIn | None:
    if name := import_alias(text, at, word):
        return _StandIn(name)
    start = text.rfind("\n", 0, at) + 1
    if topic != "catch" and (subclass := _SUBCLASS.fullmatch(text, start, at)):
        return _StandIn(subclass[1])
    value = {"catch": _CLASS_LIST, "token": _TYPE_VALUE}.get(topic, _PLAIN_VALUE)
    while not (assigned := _ASSIGNED.match(text, start, at)):  # a tuple may have a line for each class
        if not start or at - start > MAX_ALIAS_LENGTH or not value.fullmatch(text, start, at):
            return None
        start = text.rfind("\n", 0, start - 1) + 1
    is_global = not text[start].isspace()
    if value.fullmatch(text, assigned.end(), at) and (is_global or word in ALL_SEEDS or topic == "catch"):
        return _StandIn(assigned[1], is_global)
    return None
