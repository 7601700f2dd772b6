"""The one way that the analysis looks at the disk, so that a result knows what it depends on."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple
from zlib import adler32, crc32

from cancel_lint.analysis.decoding import read_source
from cancel_lint.analysis.parsing import UnreadableError
from cancel_lint.analysis.vocabulary import indirect_triggers


class Question(NamedTuple):
    """Something that a check asked about the disk.

    text        the content of the file `path`
    listing     the names in the folder `path` that matter to an import; a subfolder's ends in "/"
    root        the nearest folder at or above `path` that looks like the top of a project
    search      which Python files below the folder `path` contain `word`
    vocabulary  the helper names that Python files below the folder `path` define, given the
                space-separated ones that are already known in `word`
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
        self._scans: dict[Question, tuple[str, ...]] = {}

    def overlay(self, path: str, text: str | None) -> None:
        """Read `text` in place of the file, as for an editor's buffer. None goes back to the disk."""
        before = self._read(path)
        if text is None:
            self._overlays.pop(path, None)
        else:
            self._overlays[path] = text
        if self._read(path) != before:
            self._drop_scans(path)

    @contextmanager
    def reading(self, path: str, text: str) -> Iterator[set[Question]]:
        """Stand `text` in for a file during one check, and collect the questions asked meanwhile."""
        before = self._overlays.get(path)
        self.overlay(path, text)
        self.asked = set()
        try:
            yield self.asked
        finally:
            self.asked = set()
            self.overlay(path, before)

    def forget(self, path: str) -> None:
        """The file has been changed, created or deleted."""
        self._texts.pop(path, None)
        self._listings.clear()
        self._trees.clear()
        self._drop_scans(path)

    def text(self, path: str) -> str | None:
        self.asked.add(Question("text", path))
        return self._read(path)

    def listing(self, folder: str) -> frozenset[str]:
        self.asked.add(Question("listing", folder))
        return self._list(folder)

    def project_root(self, folder: str) -> str | None:
        self.asked.add(Question("root", folder))
        while self._list(folder).isdisjoint(ROOT_MARKERS):
            if folder == (folder := os.path.dirname(folder)):
                return None
        return folder

    def search(self, folder: str, word: str) -> tuple[str, ...]:
        return self._scan(
            Question("search", folder, word),
            lambda: [path for path in self.python_files(folder) if word in (self._read(path) or "")],
        )

    def vocabulary(self, folder: str, known: str) -> tuple[str, ...]:
        return self._scan(
            Question("vocabulary", folder, known),
            lambda: indirect_triggers([self._read(path) or "" for path in self.python_files(folder)], known),
        )

    def scans(self, path: str) -> bool:
        """Whether `search` and `vocabulary` see this file; an unsaved or oddly named one they do not."""
        return os.path.basename(path) in self.listing(os.path.dirname(path))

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
                answer = "\0".join(self.vocabulary(question.path, question.word))
        if answer is None:
            return ""
        data = answer.encode(errors="surrogatepass")
        return f"{len(data):x}-{crc32(data):x}-{adler32(data):x}"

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

    def _read(self, path: str) -> str | None:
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

    def _scan(self, question: Question, compute: Callable[[], list[str]]) -> tuple[str, ...]:
        self.asked.add(question)
        if question not in self._scans:
            self._scans[question] = tuple(compute())
        return self._scans[question]

    def _drop_scans(self, path: str) -> None:
        for question in [scan for scan in self._scans if path.startswith(scan.path)]:
            del self._scans[question]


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
