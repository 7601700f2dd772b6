"""Applies fixes to a file's bytes, leaving every byte outside their edits as it was."""

import warnings
from codecs import BOM_UTF8
from collections.abc import Iterable

from cancel_lint.analysis.source.decoding import declared_encoding, decode
from cancel_lint.analysis.source.parsing import UnreadableError, check_syntax
from cancel_lint.findings import Edit, Fix


def apply_fixes(data: bytes, fixes: list[Fix]) -> tuple[bytes, int]:
    """Apply as many fixes as fit together and leave valid Python. Returns the result and their number."""
    chosen = _compatible(fixes)
    if (result := _attempt(data, chosen)) is not None:
        return result, len(chosen)
    chosen, result = [], data
    for fix in fixes:  # one bad fix must not hold back the rest
        if len(trial := _compatible([*chosen, fix])) > len(chosen) and (edited := _attempt(data, trial)):
            chosen, result = trial, edited
    return result, len(chosen)


def _compatible(fixes: list[Fix]) -> list[Fix]:
    """Fixes whose edits neither overlap nor touch, unless they are the same edit."""
    chosen = []
    by_line: dict[int, list[Edit]] = {}
    for fix in fixes:
        own = set(fix.edits)
        placed = [(line, edit) for edit in own for line in range(edit.span.line, edit.span.end_line + 1)]
        if not any(
            other not in own and edit.span[:2] <= other.span[2:] and other.span[:2] <= edit.span[2:]
            for line, edit in placed
            for other in by_line.get(line, ())
        ):
            chosen.append(fix)
            for line, edit in placed:
                by_line.setdefault(line, []).append(edit)
    return chosen


def _attempt(data: bytes, fixes: list[Fix]) -> bytes | None:
    edits = sorted(dict.fromkeys(edit for fix in fixes for edit in fix.edits), key=lambda edit: edit.span)
    text = decode(data)
    try:
        result = _splice(data, edits)
        edited = decode(result)
        # Offsets in a stateful encoding such as ISO-2022 can be wrong, and then the two differ.
        if edited.encode() != _splice_lines(text.encode(), "utf-8", edits):
            return None
        check_syntax(edited)
    except (UnreadableError, UnicodeError):
        return None
    # The compiler knows rules that the parser does not, but only this interpreter's syntax.
    return result if _compiles(edited) or not _compiles(text) else None


def _splice(data: bytes, edits: list[Edit]) -> bytes:
    encoding = declared_encoding(data)
    if encoding == "utf-8-sig":
        return BOM_UTF8 + _splice_lines(data.removeprefix(BOM_UTF8), "utf-8", edits)
    return _splice_lines(data, encoding, edits)


def _splice_lines(data: bytes, encoding: str, edits: Iterable[Edit]) -> bytes:
    lines = data.splitlines(keepends=True)
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line))

    def offset(line: int, column: int) -> int:
        if line > len(lines):
            return len(data)
        return starts[line - 1] + len(lines[line - 1].decode(encoding)[:column].encode(encoding))

    def line_end(line: int) -> str:
        """New lines end like the line that they are put in, or else like the one before."""
        ends = (near[len(near.rstrip(b"\r\n")) :] for near in reversed(lines[max(line - 3, 0) : line]))
        return next(filter(None, ends), b"\n").decode()

    pieces, position = [], 0
    for span, text in edits:
        pieces.append(data[position : offset(span.line, span.column)])
        pieces.append(text.replace("\n", line_end(span.line)).encode(encoding))
        position = offset(span.end_line, span.end_column)
    return b"".join([*pieces, data[position:]])


def _compiles(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "<fixed>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
