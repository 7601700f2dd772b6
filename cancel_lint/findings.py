"""What a check reports. Plain data, shared by every layer above the runtime."""

from typing import NamedTuple


class Span(NamedTuple):
    """Lines count from 1 and columns from 0, in code points. The end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Related(NamedTuple):
    """The other place involved in a finding."""

    span: Span
    message: str
    path: str | None = None  # absolute; None for the finding's own file


class Edit(NamedTuple):
    """Replaces a span of the file. Line ends in `text` are "\\n", whatever the file uses."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Two fixes may hold the same edit, an import for example: it is applied once."""

    title: str
    safe: bool
    edits: tuple[Edit, ...]


class Finding(NamedTuple):
    code: str
    message: str
    span: Span
    related: Related | None = None
    fix: Fix | None = None
    # These two identify a finding across line shifts and reformatting.
    scope: str = ""  # the enclosing function's dotted name within its module
    anchor: str = ""  # the flagged code, normalised
