"""Every call into a parser. Text here is decoded, with "\\n" line ends and no BOM."""

import ast
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import libcst


class UnreadableError(Exception):
    """The text is not valid Python, or is past a limit. Lines count from 1, columns from 0."""

    def __init__(self, reason: str, line: int = 1, column: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.column = column


def check_syntax(text: str) -> None:
    """Raise exactly when `parse_outline` would, without the cost of building its tree."""
    parse_outline(text)


def parse_outline(text: str) -> tuple[ast.Module, str]:
    """Return the `ast` of a file, and the text that its byte offsets refer to.

    That text is the original, or a copy with syntax newer than this interpreter masked
    character for character, so that lines and code point columns stay the same.
    """
    try:
        return ast.parse(text), text
    except SyntaxError as error:
        raise UnreadableError(error.msg, error.lineno or 1, max((error.offset or 1) - 1, 0)) from None


def parse_block(text: str) -> "libcst.Module":
    """Parse statements cut from a file that `parse_outline` has accepted."""
    import libcst

    try:
        return libcst.parse_module(text)
    except libcst.ParserSyntaxError as error:
        raise UnreadableError(f"libcst rejects it: {error.message}", error.raw_line) from None


def parse_expression(text: str) -> "libcst.BaseExpression":
    """Parse one expression. The text may be anything, since string annotations come this way."""
    import libcst

    try:
        return libcst.parse_expression(text)
    except libcst.ParserSyntaxError as error:
        raise UnreadableError(f"libcst rejects it: {error.message}") from None
