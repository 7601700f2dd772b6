"""A JSON array with an object for each finding. Keys that ruff also has mean what they do there."""

import json

from cancel_lint.cli.formats import Report, portable_path
from cancel_lint.findings import Finding, Fix, Span
from cancel_lint.rules.catalog import RULES


def render(report: Report) -> list[str]:
    return [json.dumps([_finding(*item) for item in report.fingerprinted()], indent=2)]


def _finding(path: str, finding: Finding, fingerprint: str) -> dict[str, object]:
    related = finding.related
    return {
        "code": finding.code,
        "name": RULES[finding.code].name,
        "message": finding.message,
        "filename": portable_path(path),
        **_locations(finding.span),
        "related": [
            {
                "message": related.message,
                "filename": portable_path(related.path or path),
                **_locations(related.span),
            }
        ]
        if related
        else [],
        "fix": finding.fix and _fix(finding.fix),
        "fingerprint": fingerprint,
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        "message": fix.title,
        "applicability": "safe" if fix.safe else "unsafe",
        "edits": [{"content": edit.text, **_locations(edit.span)} for edit in fix.edits],
    }


def _locations(span: Span) -> dict[str, object]:
    return {
        "location": {"row": span.line, "column": span.column + 1},
        "end_location": {"row": span.end_line, "column": span.end_column + 1},
    }
