"""Finds words in source text, as fast as `str.find` allows."""

import re
from collections.abc import Iterator

from cancel_lint.analysis.project.text_memo import remembered_by_text

# The library names that the rules start from, by topic.
SEEDS = {
    "spawn": ("create_task", "ensure_future", "run_coroutine_threadsafe", "Task"),
    "thread": ("run_in_executor", "submit", "Thread", "Timer", "ThreadPoolExecutor", "ThreadPool"),
    "catch": ("CancelledError", "Cancelled", "BaseException", "get_cancelled_exc_class"),
    "scope": (
        *("timeout", "timeout_at", "move_on_after", "move_on_at", "fail_after", "fail_at", "CancelScope"),
        *("TaskGroup", "create_task_group", "open_nursery"),
    ),
}
POOL_METHODS = ("map", "imap", "imap_unordered", "starmap", "map_async", "apply", "apply_async")
ALL_SEEDS = frozenset(word for words in SEEDS.values() for word in words)

# One search for a stem rules out all the seeds that contain it.
_STEMS = {
    stem: [word for word in ALL_SEEDS if stem in word]
    for stem in (
        *(
            "create_task",
            "ensure_future",
            "_threadsafe",
            "Task",
            "run_in_executor",
            "submit",
            "Thread",
            "Timer",
        ),
        *("ancel", "BaseException", "timeout", "move_on_", "fail_a", "open_nursery"),
    )
}
# Projects use these words for things of their own, so they count only as members of these modules.
_HOMES = {
    "Task": "asyncio",
    "Thread": "threading",
    "Timer": "threading",
    "timeout": r"(?:asyncio|async_timeout)",
}
_RENAMING = re.compile(r"\s+as\s+(\w+)")


def occurrences(text: str, word: str) -> Iterator[int]:
    """Offsets of `word` as a whole identifier."""
    at = text.find(word) if word else -1
    while at >= 0:
        end = at + len(word)
        if not (at and _continues_name(text[at - 1])) and not _continues_name(text[end : end + 1]):
            yield at
        at = text.find(word, end)


def mentions(text: str, word: str) -> list[int]:
    """Offsets at which `word` may mean the thing that we know by that name."""
    if word in ALL_SEEDS:
        return seed_mentions(text).get(word, [])
    return list(occurrences(text, word))


@remembered_by_text
def seed_mentions(text: str) -> dict[str, list[int]]:
    found = {}
    for stem, words in _STEMS.items():
        for word in words if stem in text else ():
            offsets = list(_own_mentions(text, word) if word in _HOMES else occurrences(text, word))
            if offsets:
                found[word] = offsets
    return found


def import_alias(text: str, at: int, word: str) -> str | None:
    """The new name, if this mention is in `import ... word as name`."""
    renaming = _RENAMING.match(text, at + len(word))
    line = text[text.rfind("\n", 0, at) + 1 : at].lstrip() if renaming else ""
    return renaming[1] if renaming and not line.startswith(("except", "with", "async", "case")) else None


def _own_mentions(text: str, word: str) -> Iterator[int]:
    """Calls, subclasses and aliases, not annotations or numbers."""
    if not re.search(_HOMES[word], text):
        return
    is_imported = re.search(rf"from {_HOMES[word]}[\w.]* import\s*(\([^)]*|[^\n]*)(\b{word}\b|\*)", text)
    for at in occurrences(text, word):
        if is_imported or text[at - 1] == ".":
            following = text[at + len(word) : at + len(word) + 1]
            is_class = word != "timeout" and following in (")", ",", "\n") and word != "Task"
            if following == "(" or is_class or import_alias(text, at, word):
                yield at


def _continues_name(character: str) -> bool:
    return character.isalnum() or character == "_"
