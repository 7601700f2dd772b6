"""A count for each rule, the commonest first."""

import json
from collections import Counter
from collections.abc import Iterator

from cancel_lint.cli.formats import Report
from cancel_lint.rules.catalog import RULES


def as_table(report: Report) -> Iterator[str]:
    counts = _counts(report)
    for code, count in counts:
        yield f"{count:>{len(str(counts[0][1]))}}  {report.paint(code, 'red')}  {RULES[code].name}"


def as_json(report: Report) -> list[str]:
    rows = [{"code": code, "name": RULES[code].name, "count": count} for code, count in _counts(report)]
    return [json.dumps(rows, indent=2)]


def _counts(report: Report) -> list[tuple[str, int]]:
    return Counter(sorted(finding.code for _, finding in report.each())).most_common()
