"""SARIF 2.1.0, with the properties that GitHub code scanning requires."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from cancel_lint import __version__
from cancel_lint.cli.formats import Report, portable_path
from cancel_lint.cli.rule import summary
from cancel_lint.findings import Finding, Span
from cancel_lint.rules.catalog import RULES, RuleInfo

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LINK = re.compile(r"\[([^][]*)\](?=\()")


def render(report: Report) -> list[str]:
    codes = sorted({finding.code for _, finding in report.each()})
    base = os.environ.get("GITHUB_WORKSPACE")
    driver = {"name": "cancel-lint", "version": __version__, "rules": [_rule(RULES[code]) for code in codes]}
    results = [
        _result(path, finding, base)
        | {"ruleIndex": codes.index(finding.code), "partialFingerprints": {"cancelLint/v1": fingerprint}}
        for path, finding, fingerprint in report.fingerprinted(base)
    ]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return [json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)]


def _rule(rule: RuleInfo) -> dict[str, object]:
    explanation = _literal_braces(rule.explanation())
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": _message(summary(rule)),
        "fullDescription": _message(" ".join(" ".join(rule.explanation().split("\n\n")[:2]).split())),
        "help": {"text": explanation, "markdown": explanation},
        "defaultConfiguration": {"level": "error"},
    }


def _result(path: str, finding: Finding, base: str | None) -> dict[str, object]:
    result: dict[str, object] = {
        "ruleId": finding.code,
        "level": "error",
        "message": _message(finding.message),
        "locations": [_location(path, finding.span, base)],
    }
    if related := finding.related:
        place = _location(related.path or path, related.span, base)
        result["relatedLocations"] = [{"id": 1, **place, "message": _message(related.message)}]
    return result


def _location(path: str, span: Span, base: str | None) -> dict[str, object]:
    name = portable_path(path, base)
    region = {
        "startLine": span.line,
        "startColumn": span.column + 1,
        "endLine": span.end_line,
        "endColumn": span.end_column + 1,
    }
    uri = Path(path).as_uri() if os.path.isabs(name) else quote(os.fsencode(name))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> dict[str, str]:
    """Quoted code such as `hooks[0](job)` would otherwise be read as a link."""
    return {"text": _LINK.sub(r"\\[\1\\]", _literal_braces(text))}


def _literal_braces(text: str) -> str:
    """A single brace would start a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
