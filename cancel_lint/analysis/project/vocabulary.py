"""The words that can stand for a trigger in a file: library names, and the project's own for them.

A file can use only what it defines or imports, so this follows imports and never reads a whole
package. It may name too much, which only costs time: the analysis resolves each name.
"""

from __future__ import annotations

import os
from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cancel_lint.analysis.project.layout import Layout
from cancel_lint.analysis.project.mentions import SEEDS
from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.stand_ins import Entries, stand_ins

if TYPE_CHECKING:
    from cancel_lint.analysis.project.workspace import Question, Workspace

MAX_IMPORT_DEPTH = 3


class Vocabulary:
    def __init__(self, entries: Entries) -> None:
        self.words: dict[str, set[str]] = defaultdict(set, {topic: set(SEEDS[topic]) for topic in SEEDS})
        for entry in entries:
            topic, _, word = entry.partition(":")
            self.words[topic].add(word)
        self.has_ambient_context = "ambient" in self.words["mark"]
        self.has_thread_locals = "local" in self.words["mark"]
        self.has_tokens = "tokens" in self.words["mark"]
        self.words["scope"] |= self.words["runtime"]
        self.words["spawn"] |= self.words["awaited-spawn"]


def vocabulary_of(path: str, options: Options, workspace: Workspace) -> Vocabulary:
    return _vocabulary(workspace.vocabulary(path, _configured(options)))


_vocabulary = lru_cache(maxsize=1024)(Vocabulary)


@lru_cache
def _configured(options: Options) -> str:
    entries = {f"spawn:{name.rpartition('.')[2]}" for name in options.spawners}
    entries |= {f"token:{name.rpartition('.')[2]}" for name in options.token_types}
    entries |= {"mark:tokens"} if options.token_types else set()
    entries |= {"mark:ambient"} if options.context_readers else set()
    return " ".join(sorted(entries))


class Known(NamedTuple):
    own: Entries
    exported: Entries
    # What these rest on: whole packages, by their folders, and single questions about anything else.
    grounds: frozenset[str | Question]


class Lexicon:
    """Works out each file's entries once, however many files import it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._imports: dict[str, tuple[list[str], frozenset[str | Question]]] = {}
        self._known: dict[str, dict[tuple[int, str], Known]] = defaultdict(dict)
        self._edited: set[str] = set()

    def clear(self) -> None:
        self._imports.clear()
        self._known.clear()

    def note_edit(self, path: str) -> None:
        self._edited.add(path)

    def of(self, path: str, configured: str) -> Known:
        while self._edited:
            self._review(self._edited.pop())
        return self._of(path, MAX_IMPORT_DEPTH, configured)

    def _review(self, path: str) -> None:
        """Most keystrokes change nothing that other files can see, and then all else still holds."""
        self._imports.pop(path, None)
        before = self._known.pop(path, {})
        if any(self._of(path, *key)[1:] != before[key][1:] for key in sorted(before)):
            self.clear()

    def _of(self, path: str, depth: int, configured: str) -> Known:
        known = self._known[path].get((depth, configured))
        if known is None:
            imports, grounds = self._imports_of(path) if depth else ([], self._grounds_for_text(path))
            below = [self._of(imported, depth - 1, configured) for imported in imports]
            inherited = frozenset(configured.split()).union(*(each.exported for each in below))
            own, exported = stand_ins(self._workspace.peek(path) or "", inherited)
            known = Known(own, exported, grounds.union(*(each.grounds for each in below)))
            self._known[path][depth, configured] = known
        return known

    def _grounds_for_text(self, path: str) -> frozenset[str | Question]:
        with self._workspace.listening() as asked:
            package = Layout(path, self._workspace.text(path) or "", self._workspace).package
        return _by_package(asked, package)

    def _imports_of(self, path: str) -> tuple[list[str], frozenset[str | Question]]:
        if path not in self._imports:
            with self._workspace.listening() as asked:
                layout = Layout(path, self._workspace.text(path) or "", self._workspace)
                imports, package = layout.imported_files(), layout.package
            self._imports[path] = imports, _by_package(asked, package)
        return self._imports[path]


def _by_package(asked: set[Question], package: str | None) -> frozenset[str | Question]:
    if package is None:
        return frozenset(asked)
    inside = package + os.sep
    outside = (each for each in asked if each.kind == "root" or not (each.path + os.sep).startswith(inside))
    return frozenset([package, *outside])
