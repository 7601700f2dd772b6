"""Locates a file's comments, and the line where a comment about a given line has to go."""

import re
from typing import NamedTuple

# `tokenize` would cost more than the whole check of most files, and knows no newer syntax.
_LEXEME = re.compile(
    r"""
      \#[^\n]*
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | "(?:[^"\\\n]++|\\.)*+"
    | '(?:[^'\\\n]++|\\.)*+'
    | \\\n
    """,
    re.VERBOSE | re.DOTALL,
)


class Comment(NamedTuple):
    line: int
    column: int
    text: str  # from the "#" to the end of the line


class Comments:
    def __init__(self, text: str) -> None:
        self.by_line: dict[int, Comment] = {}
        self._continued: set[int] = set()  # lines that end inside a string or with a backslash
        line, counted_to = 1, 0
        for match in _LEXEME.finditer(text):
            lexeme = match[0]
            if lexeme[0] != "#" and "\n" not in lexeme:
                continue
            start = match.start()
            line += text.count("\n", counted_to, start)
            counted_to = start
            if lexeme[0] == "#":
                self.by_line[line] = Comment(line, start - text.rfind("\n", 0, start) - 1, lexeme)
            else:
                self._continued.update(range(line, line + lexeme.count("\n")))

    def line_for(self, line: int) -> int:
        """The first line from `line` on that can end in a comment. flake8 looks there too."""
        while line in self._continued:
            line += 1
        return line
