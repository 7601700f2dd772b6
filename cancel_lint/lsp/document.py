"""An editor's buffer, and the translation between its positions and ours."""

import os
import re
from difflib import SequenceMatcher
from functools import cached_property
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from cancel_lint.findings import Span

_BOM = "\ufeff"
# The protocol and Python agree on these. pygls also splits at form feeds, so its lines are no use.
_LINE_END = re.compile(r"\r\n?|\n")
_WHOLE_LINE = re.compile(r".*\n|.+")


def path_of(uri: str) -> str:
    """A buffer that is no file, such as an untitled one, stands in the working folder."""
    return os.path.abspath(to_fs_path(uri) or f"{quote(uri, safe='')}.py")


class Document:
    """One version of a buffer."""

    def __init__(self, uri: str, source: str, version: int | None, codec: PositionCodec) -> None:
        self.uri = uri
        self.path = path_of(uri)
        self.version = version
        self._source = source
        self._codec = codec

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_END.split(self._source.removeprefix(_BOM))

    @cached_property
    def text(self) -> str:
        """What findings refer to: "\\n" line ends and no BOM."""
        return "\n".join(self.lines)

    def range_of(self, span: Span) -> types.Range:
        return types.Range(
            self._position(span.line, span.column), self._position(span.end_line, span.end_column)
        )

    def edits_to(self, text: str) -> list[types.TextEdit]:
        """Only the lines that differ are replaced, so that the cursor and marks stay where they are."""
        old, new = _WHOLE_LINE.findall(self.text), _WHOLE_LINE.findall(text)
        line_end = found[0] if (found := _LINE_END.search(self._source)) else "\n"
        return [
            types.TextEdit(
                self.range_of(Span(old_start + 1, 0, old_end + 1, 0)),
                "".join(new[new_start:new_end]).replace("\n", line_end),
            )
            for change, old_start, old_end, new_start, new_end in SequenceMatcher(
                None, old, new
            ).get_opcodes()
            if change != "equal"
        ]

    def _position(self, line: int, column: int) -> types.Position:
        if line > len(self.lines):
            line, column = len(self.lines), len(self.lines[-1])
        before = self.lines[line - 1][:column]
        if line == 1 and self._source.startswith(_BOM):
            before = _BOM + before
        return types.Position(line - 1, self._codec.client_num_units(before))
