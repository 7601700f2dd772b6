"""The file patterns of `exclude` and `per-file-ignores`."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate
from itertools import product


class Patterns:
    """Globs as ruff reads them: one with no slash matches a name at any depth, and `*` crosses folders."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        globs = [glob for pattern in patterns for glob in self._plain_globs(pattern)]
        self._regex = re.compile("|".join(map(translate, globs))) if globs else None

    def match(self, path: str) -> bool:
        """Whether a pattern names this very file or folder."""
        if self._regex is None or not path.startswith(self._prefix):
            return False
        relative = path.removeprefix(self._prefix).replace(os.sep, "/")
        return bool(self._regex.match(f"/{relative}") or self._regex.match(os.path.basename(path)))

    def cover(self, path: str) -> bool:
        """Whether a pattern names this file or a folder that holds it."""
        while self._regex is not None and len(path) > len(self._prefix):
            if self.match(path):
                return True
            path = os.path.dirname(path)
        return False

    def _plain_globs(self, pattern: str) -> list[str]:
        """Spell out `{a,b}` and `**/`, which fnmatch lacks. A leading slash anchors a glob."""
        from bracex import expand

        globs = []
        if pattern.startswith(self._prefix):
            pattern = f"/{pattern.removeprefix(self._prefix)}"
        for glob in expand(pattern.replace(os.sep, "/")):
            glob = glob.rstrip("/")
            if "/" in glob or glob.startswith("*"):
                glob = "/" + glob.removeprefix("./").lstrip("/")
            first, *rest = glob.split("**/")
            for gaps in product(("", "*/"), repeat=len(rest)):
                globs.append(first + "".join(gap + part for gap, part in zip(gaps, rest, strict=True)))
        return globs
