"""One line for each finding: `path:line:column: CODE message`."""

from collections.abc import Iterator

from cancel_lint.cli.formats import Report
from cancel_lint.cli.terminal import printable, shown_path
from cancel_lint.findings import Finding, Span


def render(report: Report) -> Iterator[str]:
    return (headline(report, path, finding) for path, finding in report.each())


def headline(report: Report, path: str, finding: Finding) -> str:
    place = report.paint(location(path, finding.span), None)
    return f"{place}: {report.paint(finding.code, 'red')} {printable(finding.message)}"


def location(path: str, span: Span) -> str:
    return f"{printable(shown_path(path))}:{span.line}:{span.column + 1}"
