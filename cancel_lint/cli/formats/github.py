"""GitHub Actions workflow commands, which become annotations on the pull request."""

import os
from collections.abc import Iterator

from cancel_lint.cli.formats import Report, portable_path
from cancel_lint.cli.terminal import printable
from cancel_lint.rules.catalog import RULES

_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render(report: Report) -> Iterator[str]:
    base = os.environ.get("GITHUB_WORKSPACE")
    for path, finding in report.each():
        name, span = portable_path(path, base), finding.span
        properties = {"file": name, "line": span.line, "endLine": span.end_line}
        if span.line == span.end_line:  # GitHub takes columns only within one line
            properties |= {"col": span.column + 1, "endColumn": span.end_column + 1}
        properties["title"] = f"cancel-lint {finding.code} ({RULES[finding.code].name})"
        # The job's log shows the message alone, so it repeats the place.
        message = f"{name}:{span.line}:{span.column + 1}: {finding.code} {finding.message}"
        if related := finding.related:
            other = portable_path(related.path or path, base)
            message += f"\n{other}:{related.span.line}:{related.span.column + 1}: {related.message}"
        listed = ",".join(
            f"{key}={str(value).translate(_PROPERTY_ESCAPES)}" for key, value in properties.items()
        )
        yield printable(f"::error {listed}::{message.translate(_DATA_ESCAPES)}")
