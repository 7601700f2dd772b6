"""Findings as diagnostics, and rules as hover text."""

import re
from collections.abc import Callable

from lsprotocol import types

from cancel_lint.engine.selection import UNREADABLE, UNUSED_SUPPRESSION
from cancel_lint.findings import Finding, Span
from cancel_lint.lsp.document import Document
from cancel_lint.rules.catalog import RULES

SOURCE = "cancel-lint"


def diagnostic_for(
    finding: Finding, document: Document, document_at: Callable[[str], Document]
) -> types.Diagnostic:
    unreadable = finding.code == UNREADABLE
    diagnostic = types.Diagnostic(
        range=document.range_of(finding.span),
        message=finding.message,
        severity=types.DiagnosticSeverity.Error if unreadable else types.DiagnosticSeverity.Warning,
        code=finding.code,
        source=SOURCE,
        tags=[types.DiagnosticTag.Unnecessary] if finding.code == UNUSED_SUPPRESSION else None,
    )
    if related := finding.related:
        other = document_at(related.path) if related.path else document
        location = types.Location(other.uri, other.range_of(related.span))
        diagnostic.related_information = [types.DiagnosticRelatedInformation(location, related.message)]
    return diagnostic


def misconfiguration_diagnostic(reason: str, document: Document) -> types.Diagnostic:
    """A pop-up is soon gone, and then the document would look clean."""
    return types.Diagnostic(
        range=document.range_of(Span(1, 0, 1, len(document.lines[0]))),
        message=f"this file was not checked: {reason}",
        severity=types.DiagnosticSeverity.Error,
        source=SOURCE,
    )


def hover_at(position: types.Position, document: Document, findings: list[Finding]) -> types.Hover | None:
    """Explains each rule that fires at the position, or whose code is written there."""
    line = position.line + 1
    places = [(finding.code, finding.span) for finding in findings]
    if line <= len(document.lines):
        written = re.finditer(r"\bCAN\d+\b", document.lines[line - 1])
        places += [
            (code[0], Span(line, code.start(), line, code.end())) for code in written if code[0] in RULES
        ]
    ranges = {
        code: extent
        for code, span in places
        if (extent := document.range_of(span)).start <= position <= extent.end
    }
    if not ranges:
        return None
    sections = [f"# {code} {RULES[code].name}\n\n{RULES[code].explanation()}" for code in ranges]
    contents = types.MarkupContent(types.MarkupKind.Markdown, "\n\n---\n\n".join(sections))
    return types.Hover(contents, next(iter(ranges.values())))
