"""The one way that the analysis looks at the disk, so that a result knows what it depends on."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Literal, NamedTuple
from zlib import adler32, crc32

from cancel_lint.analysis.project.layout import AS_BASE
from cancel_lint.analysis.project.stand_ins import Entries
from cancel_lint.analysis.project.text_memo import forget_text, remembered_by_text
from cancel_lint.analysis.project.vocabulary import Known, Lexicon
from cancel_lint.analysis.source.decoding import read_source
from cancel_lint.analysis.source.parsing import UnreadableError


class Question(NamedTuple):
    """Something that a check asked about the disk.

    text        the content of the file `path`
    listing     the names in the folder `path` that matter to an import; a subfolder's ends in "/"
    root        the nearest folder at or above `path` that looks like the top of a project
    search      which Python files below the folder `path` contain `word`; after AS_BASE, in the
                bases of a class or in an import's alias
    vocabulary  one file's trigger words, as far as they rest on Python files below the folder `path`;
                `word` has the configured ones, a line break, and that file's path
    """

    kind: Literal["text", "listing", "root", "search", "vocabulary"]
    path: str
    word: str = ""


ROOT_MARKERS = frozenset({"pyproject.toml", "setup.cfg", "setup.py", ".git", ".hg"})
NOT_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages"})


class Workspace:
    """Remembers what it has read, until `forget`. Paths are absolute."""

    def __init__(self) -> None:
        self.asked: set[Question] = set()
        self._overlays: dict[str, str] = {}
        self._texts: dict[str, str | None] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._trees: dict[str, list[str]] = {}
        self._searches: dict[Question, tuple[str, ...]] = {}
        self._roots: dict[str, str | None] = {}
        self._lexicon = Lexicon(self)

    def overlay(self, path: str, text: str | None) -> None:
        """Read `text` in place of the file, as for an editor's buffer. None goes back to the disk."""
        before = self.peek(path)
        if text is None:
            self._overlays.pop(path, None)
        else:
            self._overlays[path] = text
        if (after := self.peek(path)) != before:
            if before is None or after is None:
                self._lexicon.clear()  # an `__init__.py` makes a package by being there
            self._lexicon.note_edit(path)
            for search in list(self._searches):
                if _contains(before, search.word) != _contains(after, search.word):
                    del self._searches[search]
            forget_text(before)

    @contextmanager
    def reading(self, path: str, text: str) -> Iterator[None]:
        """Stand `text` in for a file during one check."""
        before = self._overlays.get(path)
        self.overlay(path, text)
        try:
            yield
        finally:
            self.overlay(path, before)

    @contextmanager
    def listening(self) -> Iterator[set[Question]]:
        """Collects the questions asked meanwhile, in place of any outer listener."""
        outer, self.asked = self.asked, set()
        try:
            yield self.asked
        finally:
            self.asked = outer

    def forget(self, path: str) -> None:
        """The file has been changed, created or deleted."""
        forget_text(self._texts.pop(path, None))
        for remembered in (self._listings, self._trees, self._roots, self._searches, self._lexicon):
            remembered.clear()

    def text(self, path: str) -> str | None:
        self.asked.add(Question("text", path))
        return self.peek(path)

    def listing(self, folder: str) -> frozenset[str]:
        self.asked.add(Question("listing", folder))
        return self._list(folder)

    def project_root(self, folder: str) -> str | None:
        self.asked.add(Question("root", folder))
        return self._root(folder)

    def search(self, folder: str, word: str) -> tuple[str, ...]:
        self.asked.add(question := Question("search", folder, word))
        if question not in self._searches:
            files = self.python_files(folder)
            self._searches[question] = tuple(path for path in files if _contains(self.peek(path), word))
        return self._searches[question]

    def vocabulary(self, path: str, configured: str) -> Entries:
        known = self._lexicon.of(path, configured)
        self.asked.update(
            Question("vocabulary", ground, f"{configured}\n{path}") if isinstance(ground, str) else ground
            for ground in known.grounds
        )
        return known.own

    def digest(self, question: Question) -> str:
        """A short form of today's answer. A result still holds if all its digests do."""
        match question.kind:
            case "text":
                answer = self.text(question.path)
            case "listing":
                answer = "\0".join(sorted(self.listing(question.path)))
            case "root":
                answer = self.project_root(question.path)
            case "search":
                answer = "\0".join(self.search(question.path, question.word))
            case "vocabulary":
                configured, _, path = question.word.partition("\n")
                return _digest_of_vocabulary(self._lexicon.of(path, configured))
        return "" if answer is None else summarise([answer])

    def python_files(self, folder: str) -> list[str]:
        """The files that `search` and `vocabulary` read."""
        if folder not in self._trees:
            files = []
            for name in sorted(self._list(folder)):
                path = os.path.join(folder, name.removesuffix("/"))
                if name.endswith(".py"):
                    files.append(path)
                elif name.endswith("/") and not os.path.islink(path):
                    files += self.python_files(path)
            self._trees[folder] = files
        return self._trees[folder]

    def peek(self, path: str) -> str | None:
        """As `text`, for a caller that accounts for the dependency in another way."""
        if path in self._overlays:
            return self._overlays[path]
        if path not in self._texts:
            try:
                self._texts[path] = read_source(path)
            except UnreadableError:
                self._texts[path] = None
        return self._texts[path]

    def _list(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                with os.scandir(folder) as entries:
                    self._listings[folder] = frozenset(filter(None, map(_listed_name, entries)))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def _root(self, folder: str) -> str | None:
        if folder not in self._roots:
            parent = os.path.dirname(folder)
            is_root = not self._list(folder).isdisjoint(ROOT_MARKERS)
            self._roots[folder] = folder if is_root else None if parent == folder else self._root(parent)
        return self._roots[folder]


def summarise(parts: Iterable[str]) -> str:
    data = "\0".join(parts).encode(errors="surrogatepass")
    return f"{len(data):x}-{crc32(data):x}-{adler32(data):x}"


@lru_cache(maxsize=256)
def _digest_of_vocabulary(known: Known) -> str:
    # A new import brings new grounds, which an old result would not watch.
    grounds = (ground if isinstance(ground, str) else "\n".join(ground) for ground in known.grounds)
    return summarise(sorted([*known.own, *grounds]))


def _contains(text: str | None, word: str) -> bool:
    if word.startswith(AS_BASE):
        return word.removeprefix(AS_BASE) in _bases_and_aliases(text or "")
    return text is not None and word in text


@remembered_by_text
def _bases_and_aliases(text: str) -> str:
    """A hundredth of the text, for the many searches for subclasses."""
    renamed = (text[max(match.start() - 80, 0) : match.start()] for match in re.finditer(" as [A-Z_]", text))
    return " ".join([*re.findall(r"class +\w+([(\[][^:]*)", text), *renamed])


def _listed_name(entry: os.DirEntry[str]) -> str | None:
    name = entry.name
    if name in ROOT_MARKERS:
        return name
    try:
        if name.endswith(".py"):
            return name if entry.is_file() else None
        return f"{name}/" if name.isidentifier() and name not in NOT_SOURCE and entry.is_dir() else None
    except OSError:  # a symlink loop
        return None
