"""Parsed files, shared by all the checks of a run. Nothing here depends on settings or on other files."""

import ast

from cancel_lint.analysis.source.outline import Outline
from cancel_lint.analysis.source.parsing import parse_outline
from cancel_lint.analysis.source.reparsing import reparse

# Trees take about a kilobyte a line. Files come package by package, so old ones are rarely needed again.
LINES_KEPT = 50_000
# Where old ones are needed again after all, room is made for them, up to this.
MAX_LINES_KEPT = 300_000


class OutlineCache:
    def __init__(self) -> None:
        self._by_path: dict[str, Outline] = {}  # least recently used first
        self._lines = 0
        self._room = LINES_KEPT
        self._evicted: set[str] = set()

    def get(self, path: str, text: str, tree: ast.Module | None = None) -> Outline:
        """Raises `UnreadableError` if the text is not Python."""
        outline = self._by_path.get(path)
        if outline is None or outline.text != text:
            edited = reparse(outline, text) if outline and not tree else None
            outline = edited or Outline(path, text, *((tree, text) if tree else parse_outline(text)))
        if path in self._evicted:
            self._evicted.remove(path)
            self._room = min(self._room + len(outline.lines), MAX_LINES_KEPT)
        if (old := self._take(path)) and old is not outline:
            outline.spare_blocks = old.blocks
            old.release()
        self._by_path[path] = outline
        self._lines += len(outline.lines)
        return outline

    def has(self, path: str, text: str) -> bool:
        return path in self._by_path and self._by_path[path].text == text

    def trim(self) -> None:
        """Only between checks: a check relies on a file having one outline throughout."""
        while self._lines > self._room and (oldest := self._take(next(iter(self._by_path)))):
            self._evicted.add(oldest.path)
            oldest.release()

    def _take(self, path: str) -> Outline | None:
        if outline := self._by_path.pop(path, None):
            self._lines -= len(outline.lines)
        return outline
