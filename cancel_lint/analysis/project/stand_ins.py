"""Finds, in one file's text, the names that it gives to triggers: aliases, wrappers and helpers."""

import re
from typing import NamedTuple

from cancel_lint.analysis.project.mentions import ALL_SEEDS, SEEDS, import_alias, mentions, seed_mentions
from cancel_lint.analysis.project.text_memo import remembered_by_text
from cancel_lint.analysis.project.wrappers import WRAPPER_TESTS, FunctionText, enclosing_functions, is_wrapper

Entries = frozenset[str]  # each is "topic:word"

# Words whose presence switches a family of rules on.
AMBIENT_LIBRARIES = ("contextvars", "flask", "opentelemetry", "structlog", "loguru")
_MARKS = {"mark:ambient": AMBIENT_LIBRARIES, "mark:tokens": ("cancel_lint", "CancellationToken", "cantok")}
_THREAD_LOCAL = re.compile(r"from threading import\s*(\([^)]*|.*)\blocal\b|\.local\b")
# Common words, which mean something to us only where there is the "tokens" mark.
_TOKEN_ENTRIES = frozenset(
    {
        "runtime:Scope",
        "runtime:Shield",
        "runtime:Group",
        "token:Token",
        "token:CancellationToken",
        "token:AbstractToken",
    }
)
_SEED_ENTRIES = {word: f"{topic}:{word}" for topic, words in SEEDS.items() for word in words}

MAX_ROUNDS = 4  # wrappers of wrappers
MAX_WRAPPERS_OF_ONE = 10  # past this it is how the project returns every result, not a way to spawn
MAX_ALIAS_LENGTH = 4000
MAX_LINE_LENGTH = 400

_ASSIGNED = re.compile(r"[ \t]*(?:\w+\.)*(\w+)\s*(?::[^=\n]*)?=(?!=)")
_PLAIN_VALUE = re.compile(r"[\s(]*(?:(?:\w+\.)?partial\(\s*)?(?:\w+(?:\(\))?\.)*")
_TYPE_VALUE = re.compile(r"[\s\w.|\[\"']*")
_CLASS_LIST = re.compile(r"(?:[\s,*+.)\[\]]|\w++(?:\(\))?|(?<!\w)\(|#[^\n]*+)*+")
_DEFAULT = re.compile(r"\bdef\b.*[(,]\s*(\w+)\s*(?::[^=]*)?=\s*(?:[(\[][\w.,\s]*|[\w.]*)$")
_DECORATED = re.compile(r"[ \t]*@(?s:.){0,400}?\bdef +(\w+)")
_SUBCLASS = re.compile(r"\s*class\s+(\w+)[^:]*")


class _StandIn(NamedTuple):
    entry: str
    is_exported: bool = True


@remembered_by_text
def stand_ins(text: str, inherited: Entries) -> tuple[Entries, Entries]:
    """The entries that hold in the file, and those of them that its importers get."""
    exported = set(inherited | _marks(text))
    if "mark:tokens" in exported:
        exported |= _TOKEN_ENTRIES
    private: set[str] = set()
    fresh = {_SEED_ENTRIES[word] for word in seed_mentions(text)}
    fresh.update(entry for entry in exported if entry[:5] != "mark:" and entry.partition(":")[2] in text)
    for _ in range(MAX_ROUNDS):
        found = {each for entry in fresh for each in _stand_ins_for(text, entry)}
        private.update(each.entry for each in found if not each.is_exported)
        fresh = {each.entry for each in found if each.is_exported} - exported
        exported |= fresh
    return frozenset(exported | private), frozenset(exported)


@remembered_by_text
def _marks(text: str) -> Entries:
    found = {mark for mark, words in _MARKS.items() if any(word in text for word in words)}
    has_local = "threading" in text and _THREAD_LOCAL.search(text)
    return frozenset(found | {"mark:ambient", "mark:local"} if has_local else found)


@remembered_by_text
def _stand_ins_for(text: str, entry: str) -> frozenset[_StandIn]:
    topic, _, word = entry.removeprefix("awaited-").partition(":")
    found = set()
    functions: set[FunctionText] = set()
    for at in mentions(text, word):
        line_start = max(text.rfind("\n", max(at - MAX_LINE_LENGTH, 0), at) + 1, at - MAX_LINE_LENGTH)
        if topic == "catch" and (default := _DEFAULT.search(text, line_start, at)):
            found.add(_StandIn(f"catch:{default[1]}", False))
        if text[line_start:at].lstrip().startswith(("except", "def ", "async def ", "#", "raise ", ">>>")):
            continue
        if topic == "spawn" and (decorated := _DECORATED.match(text, line_start)):
            found.add(_StandIn(f"spawn:{decorated[1]}"))
        is_called = text.startswith("(", at + len(word))
        is_named = not is_called and not text.startswith(".", at + len(word))
        if (is_named or word == "get_cancelled_exc_class") and (
            alias := _alias_at(text, line_start, at, topic, word)
        ):
            found.add(alias)
        if is_called and topic in WRAPPER_TESTS:
            functions.update(enclosing_functions(text, at))
    wrappers = [each for each in functions if is_wrapper(each, topic, word)]
    if len(wrappers) <= MAX_WRAPPERS_OF_ONE or word in ALL_SEEDS:
        for wrapper in wrappers:
            kind = "awaited-spawn" if topic == "spawn" and wrapper.is_async else topic
            found.add(_StandIn(f"{kind}:{wrapper.name}", not wrapper.is_nested))
    return frozenset(found)


def _alias_at(text: str, start: int, at: int, topic: str, word: str) -> _StandIn | None:
    if name := import_alias(text, at, word):
        return _StandIn(f"{topic}:{name}")
    if word != "BaseException" and (subclass := _SUBCLASS.fullmatch(text, start, at)):
        return _StandIn(f"{topic}:{subclass[1]}")
    value = {"catch": _CLASS_LIST, "token": _TYPE_VALUE}.get(topic, _PLAIN_VALUE)
    while not (assigned := _ASSIGNED.match(text, start, at)):  # a tuple may have a line for each class
        if not start or at - start > MAX_ALIAS_LENGTH or not value.fullmatch(text, start, at):
            return None
        start = text.rfind("\n", 0, start - 1) + 1
    is_global = not text[start].isspace()
    if value.fullmatch(text, assigned.end(), at) and (is_global or word in ALL_SEEDS or topic == "catch"):
        return _StandIn(f"{topic}:{assigned[1]}", is_global or assigned[1].isupper())
    return None
