"""Bytes to text, the way Python reads a source file."""

from importlib.util import decode_source

from cancel_lint.analysis.parsing import UnreadableError


def read_source(path: str) -> str:
    """The file's text, with "\\n" line ends and no BOM."""
    try:
        with open(path, "rb") as file:
            return decode_source(file.read())
    except (OSError, SyntaxError, UnicodeError, LookupError) as error:
        raise UnreadableError(str(error)) from None
