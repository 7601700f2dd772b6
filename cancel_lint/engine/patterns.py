"""The file patterns of `exclude` and `per-file-ignores`."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate
from glob import escape
from itertools import product

from cancel_lint.engine.errors import UsageError


class Patterns:
    """Globs as ruff reads them: one with no slash matches a name at any depth, and `*` crosses folders."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        globs = [glob for pattern in patterns for glob in self._plain_globs(pattern)]
        self._regex = re.compile("|".join(map(translate, globs))) if globs else None

    def match(self, path: str) -> bool:
        """Whether a pattern names this very file or folder. One outside our folder goes by its whole path."""
        if self._regex is None:
            return False
        anchored = "/" + path.removeprefix(self._prefix).replace(os.sep, "/").lstrip("/")
        return bool(self._regex.match(anchored) or self._regex.match(os.path.basename(path)))

    def cover(self, path: str) -> bool:
        """Whether a pattern names this file or a folder that holds it, short of those that hold ours too."""
        while self._regex and os.path.basename(path) and not self._prefix.startswith(path + os.sep):
            if self.match(path):
                return True
            path = os.path.dirname(path)
        return False

    def _plain_globs(self, pattern: str) -> list[str]:
        """Spell out `{a,b}` and `**/`, which fnmatch lacks. A leading slash anchors a glob."""
        globs = []
        if pattern.startswith(self._prefix):
            pattern = f"/{pattern.removeprefix(self._prefix)}"
        for glob in _alternatives(pattern.replace(os.sep, "/")):
            glob = glob.rstrip("/")
            if glob.startswith("../"):
                folder = escape(self._prefix)
                glob = "/" + os.path.normpath(folder + glob).removeprefix(folder).replace(os.sep, "/")
            if "/" in glob or glob.startswith("*"):
                glob = "/" + glob.removeprefix("./").lstrip("/")
            first, *rest = glob.split("**/")
            for gaps in product(("", "*/"), repeat=len(rest)):
                globs.append(first + "".join(gap + part for gap, part in zip(gaps, rest, strict=True)))
        return globs


def _alternatives(pattern: str) -> list[str]:
    from bracex import ExpansionLimitException, expand

    try:
        return expand(pattern)
    except ExpansionLimitException:
        raise UsageError(f"the pattern `{pattern}` has too many alternatives") from None
