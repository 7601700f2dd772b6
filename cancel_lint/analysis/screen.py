"""Decides from text which functions a rule could fire in, so that the rest is never parsed by libcst."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from cancel_lint.analysis.layout import Layout
from cancel_lint.analysis.mentions import SEEDS, mentions, occurrences
from cancel_lint.analysis.options import Options
from cancel_lint.analysis.outline import Outline, Scope
from cancel_lint.analysis.vocabulary import indirect_triggers
from cancel_lint.analysis.workspace import Workspace

Trigger = Literal["spawn", "cancel", "catch", "cleanup", "thread", "generator", "group", "token"]

_POOL_METHODS = ("map", "imap", "imap_unordered", "starmap", "map_async", "apply", "apply_async")
_GROUP_SPAWNS = ("create_task", "start_soon", "start")

_BARE_EXCEPT = re.compile(r"except[\s\\]*:")
_WAIT = re.compile(r"\bawait\b|\basync\s+(?:with|for)\b")
_JUMP = re.compile(r"\b(?:return|break|continue|raise)\b")
_EXIT_VERDICT = re.compile(r"\braise +\w|\breturn +(?!None\b|False\b)\S")
_WITH = re.compile(r"\bwith\b")


class Vocabulary:
    """For each topic, the words that can stand for it in one file."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.words: dict[str, set[str]] = defaultdict(set, {topic: set(SEEDS[topic]) for topic in SEEDS})
        for entry in entries:
            topic, _, word = entry.partition(":")
            self.words[topic].add(word)
        self.has_ambient_context = "ambient" in self.words["mark"]
        self.has_thread_locals = "local" in self.words["mark"]
        self.has_tokens = "tokens" in self.words["mark"]
        if self.has_tokens:
            self.words["scope"].update(self.words["runtime"])


_shared_vocabulary = lru_cache(maxsize=64)(Vocabulary)


def vocabulary_for(layout: Layout, options: Options, workspace: Workspace) -> Vocabulary:
    known = {f"spawn:{name.rpartition('.')[2]}" for name in options.spawners}
    known |= {f"token:{name.rpartition('.')[2]}" for name in options.token_types}
    known |= {"mark:tokens"} if options.token_types else set()
    known |= {"mark:ambient"} if options.context_readers else set()
    configured = " ".join(sorted(known))
    packages, loose = layout.neighbours
    for package in packages:
        known.update(workspace.vocabulary(package, configured))
    if packages != [layout.package] or loose or not workspace.scans(layout.path):
        # Wrappers here may wrap those of another package.
        texts = [workspace.text(path) or "" for path in {layout.path, *loose}]
        known.update(indirect_triggers(texts, " ".join(known)))
    return _shared_vocabulary(frozenset(known))


class Screen:
    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._text = text
        self._words = vocabulary.words
        self._vocabulary = vocabulary

    def hits(self, trigger: Trigger) -> list[int]:
        """Offsets at which the trigger may be."""
        text = self._text
        match trigger:
            case "spawn":
                return self._find(self._words["spawn"])
            case "cancel":
                return self._find(["cancel"])
            case "thread" if self._vocabulary.has_ambient_context:
                pools = _POOL_METHODS if self._may_hold_pool() else ()
                copying = ("to_thread",) if self._vocabulary.has_thread_locals else ()
                return self._find([*self._words["thread"], *pools, *copying])
            case "catch" | "cleanup" if "async" in text or (
                trigger == "catch" and self._has_synchronous_catch()
            ):
                bare = [match.start() for match in _BARE_EXCEPT.finditer(text)]
                return bare + self._find([*self._words["catch"], "finally", "__aexit__", "__exit__"])
            case "generator" if "yield" in text and self._find(self._words["scope"]):
                return self._find(["yield"])
            case "group" if "async with" in text:
                return self._find(_GROUP_SPAWNS) if self._find(self._words["scope"] - {"timeout"}) else []
            case "token" if self._vocabulary.has_tokens:
                return self._find(["def", *self._words["runtime"]])
        return []

    def scopes(self, trigger: Trigger, hits: list[int], outline: Outline) -> list[Scope]:
        return [scope for scope in outline.scopes_at(hits) if self._confirms(trigger, scope)]

    def _confirms(self, trigger: Trigger, scope: Scope) -> bool:
        match trigger:
            case "catch" | "cleanup":
                return scope.is_function and self._may_meet_cancellation(trigger, scope)
            case "generator":
                return bool(_WITH.search(scope.text)) and self._mentions(scope, self._words["scope"])
            case "group":
                return scope.is_async and bool(_WITH.search(scope.text))
        return True

    def _may_meet_cancellation(self, trigger: Trigger, scope: Scope) -> bool:
        text = scope.text
        is_manager = not scope.is_async and bool(scope.decorators) and "yield" in text
        if scope.name == "__exit__":
            return trigger == "catch" and bool(_EXIT_VERDICT.search(text))
        if not scope.is_async and not (trigger == "catch" and (is_manager or self._vocabulary.has_tokens)):
            return False
        if trigger == "cleanup" and not _WAIT.search(text):
            return False
        if (
            scope.name == "__aexit__"
            or _BARE_EXCEPT.search(text)
            or self._mentions(scope, self._words["catch"])
        ):
            return True
        wanted = _JUMP if trigger == "catch" else _WAIT
        return any(wanted.search(block) for block in scope.final_blocks())

    def _has_synchronous_catch(self) -> bool:
        """Without `async`, a cancellation comes only from a token or from the block of a context manager."""
        text = self._text
        return (
            self._vocabulary.has_tokens
            or "def __exit__" in text
            or ("contextmanager" in text and "yield" in text)
        )

    def _may_hold_pool(self) -> bool:
        lowered = self._text.lower()
        return "pool" in lowered or "executor" in lowered or bool(self._find(self._words["thread"]))

    def _find(self, words: Iterable[str]) -> list[int]:
        return [at for word in words for at in mentions(self._text, word)]

    @staticmethod
    def _mentions(scope: Scope, words: Iterable[str]) -> bool:
        return any(word in scope.text and list(occurrences(scope.text, word)) for word in words)
