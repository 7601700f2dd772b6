"""GitLab's Code Quality report. It is in Code Climate's format, where `trace` holds related places."""

import json
import os

from cancel_lint.cli.formats import Report, portable_path
from cancel_lint.findings import Span


def render(report: Report) -> list[str]:
    base = os.environ.get("CI_PROJECT_DIR")
    issues = []
    for path, finding, fingerprint in report.fingerprinted(base):
        issue: dict[str, object] = {
            "type": "issue",
            "categories": ["Bug Risk"],
            "check_name": finding.code,
            "description": f"{finding.code} {finding.message}",
            "fingerprint": fingerprint,
            "severity": "major",
            "location": _location(path, finding.span, base),
        }
        if related := finding.related:
            issue["trace"] = {"locations": [_location(related.path or path, related.span, base)]}
        issues.append(issue)
    return [json.dumps(issues, indent=2)]


def _location(path: str, span: Span, base: str | None) -> dict[str, object]:
    return {"path": portable_path(path, base), "lines": {"begin": span.line, "end": span.end_line}}
