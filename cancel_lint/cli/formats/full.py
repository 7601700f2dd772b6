"""Each finding with its source, and both of the places involved marked."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from cancel_lint.cli.formats import Report
from cancel_lint.cli.formats.concise import headline, location
from cancel_lint.cli.terminal import printable
from cancel_lint.findings import Finding, Span

_MAX_GAP = 3  # lines shown between the two places
_WINDOW = 160  # characters shown of a long line


class _Mark(NamedTuple):
    span: Span
    symbol: str
    colour: str
    label: str = ""


def render(report: Report) -> Iterator[str]:
    @lru_cache(maxsize=8)  # findings come file by file
    def lines_of(path: str) -> list[str]:
        return text.split("\n") if (text := report.source(path)) else []

    for path, finding in report.each():
        yield headline(report, path, finding)
        marks = _marks(path, finding)
        width = max(len(str(mark.span.line)) for in_file in marks.values() for mark in in_file)
        for file, in_file in marks.items():
            if file != path:
                yield f"{' ' * width} {report.paint('-->', 'blue')} {location(file, in_file[0].span)}"
            for number, text in _excerpt(report, lines_of(file), in_file):
                yield f"{report.paint(f'{number:>{width}} |', 'blue')} {text}".rstrip()
        if fix := finding.fix:
            kind = "fix" if fix.safe else "unsafe fix"
            yield f"{' ' * width} {report.paint(f'= {kind}:', 'blue')} {printable(fix.title)}"
        yield ""


def _marks(path: str, finding: Finding) -> dict[str, list[_Mark]]:
    marks = {path: [_Mark(finding.span, "^", "red")]}
    if related := finding.related:
        marks.setdefault(related.path or path, []).append(_Mark(related.span, "-", "cyan", related.message))
    return marks


def _excerpt(report: Report, lines: list[str], marks: list[_Mark]) -> Iterator[tuple[str, str]]:
    """Rows, each as what goes left of the margin and what goes right of it."""
    marked = sorted({mark.span.line for mark in marks if mark.span.line <= len(lines)})
    if not marked:
        return
    elided = marked[-1] - marked[0] - 1 > _MAX_GAP
    yield "", ""
    for number in marked if elided else range(marked[0], marked[-1] + 1):
        if elided and number == marked[-1]:
            yield "", "..."
        line = lines[number - 1]
        here = [mark for mark in marks if mark.span.line == number]
        first = min((mark.span.column for mark in here), default=0)
        start = max(0, first - _WINDOW // 4) if len(line) > _WINDOW else 0
        window = line[start : start + _WINDOW]
        lead = "..." if start else ""
        yield str(number), lead + _displayed(window) + ("..." if start + _WINDOW < len(line) else "")
        for (_, column, end_line, end_column), symbol, colour, label in here:
            before = _width(window[: column - start])
            through = _width(window[: end_column - start] if end_line == number else window.rstrip())
            underline = f"{symbol * max(through - before, 1)} {printable(label)}".rstrip()
            yield "", " " * (len(lead) + before) + report.paint(underline, colour)


def _displayed(source: str) -> str:
    return printable(source.replace("\t", "    ").replace("\f", " "))


def _width(source: str) -> int:
    text = _displayed(source)
    if text.isascii():
        return len(text)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
