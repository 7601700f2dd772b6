"""`noqa` comments: honouring them, reporting the unused ones (CAN002), and writing them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cancel_lint.engine.comments import Comment, Comments
from cancel_lint.engine.selection import PREFIX, UNREADABLE, UNUSED_SUPPRESSION
from cancel_lint.findings import Edit, Finding, Fix, Span

_CODE = r"(?:[A-Z]+[0-9]+|CAN)\b(?!-)"
_DIRECTIVE = re.compile(
    rf"\#\s*(?P<file>flake8[:=]\s*)?noqa\b(?P<colon>\s*:\s*(?P<codes>{_CODE}(?:[,\s]+{_CODE})*)?)?",
    re.IGNORECASE,
)
_MAY_CONCERN_US = re.compile(r"noqa(?!:)|noqa:.*can")  # searched for in lower case


class Directive(NamedTuple):
    comment: Comment
    match: re.Match[str]

    @property
    def codes(self) -> list[str]:
        return re.findall(_CODE, (self.match["codes"] or "").upper())

    @property
    def prefixes(self) -> list[str]:
        """Of the codes that it covers: all for a bare `noqa`, none for a colon followed by no code."""
        return [""] if self.match["colon"] is None else self.codes

    def span(self, start: int, end: int) -> Span:
        line, column, _ = self.comment
        return Span(line, column + start, line, column + end)


def apply_suppressions(text: str, findings: list[Finding], codes: frozenset[str]) -> list[Finding]:
    """Drop the findings that a comment suppresses, and add one for each comment that is not needed."""
    if not (findings or PREFIX in text) or not _MAY_CONCERN_US.search(text.lower()):
        return findings
    comments = Comments(text)
    lines = text.split("\n")
    whole_file: set[str] = set()
    inline: dict[int, list[Directive]] = {}
    for line, comment in comments.by_line.items():
        for directive in _directives(comment):
            if not directive.match["file"]:
                inline.setdefault(line, []).append(directive)
            elif not lines[line - 1][: comment.column + directive.match.start()].strip():
                whole_file.update(directive.prefixes)

    fired: dict[int, set[str]] = {}
    for finding in findings:
        fired.setdefault(comments.line_for(finding.span.line), set()).add(finding.code)
    # Where part of the file went unchecked, nothing is known about what would have fired.
    if UNUSED_SUPPRESSION in codes and all(finding.code != UNREADABLE for finding in findings):
        findings = findings + [
            _unused_finding(directive, unused, lines[line - 1])
            for line, directives in inline.items()
            for directive in directives
            if (unused := _unused_codes(directive, codes, fired.get(line, set())))
        ]

    covered = {line: whole_file.union(*(d.prefixes for d in on_line)) for line, on_line in inline.items()}

    def is_suppressed(finding: Finding) -> bool:
        return finding.code.startswith(tuple(covered.get(comments.line_for(finding.span.line), whole_file)))

    return sorted((f for f in findings if not is_suppressed(f)), key=lambda finding: finding.span[:2])


def suppression_edits(text: str, findings: list[Finding]) -> list[Edit]:
    """One edit for each line that needs a comment, or a longer one."""
    comments = Comments(text)
    lines = text.split("\n")
    wanted: dict[int, set[str]] = {}
    for finding in findings:
        wanted.setdefault(min(comments.line_for(finding.span.line), len(lines)), set()).add(finding.code)
    edits = []
    for line, codes in wanted.items():
        listed = ", ".join(sorted(codes))
        comment = comments.by_line.get(line)
        existing = [d for d in _directives(comment) if d.codes and not d.match["file"]] if comment else []
        if existing:
            end = existing[0].match.end()
            edits.append(Edit(existing[0].span(end, end), f", {listed}"))
        else:
            end = len(lines[line - 1])
            edits.append(Edit(Span(line, end, line, end), f"  # noqa: {listed}"))
    return edits


def _directives(comment: Comment) -> Iterator[Directive]:
    return (Directive(comment, match) for match in _DIRECTIVE.finditer(comment.text))


def _unused_codes(directive: Directive, enabled: frozenset[str], fired: set[str]) -> list[str]:
    return [
        named
        for named in directive.codes
        if named.startswith(PREFIX)
        and any(code.startswith(named) for code in enabled)
        and not any(code.startswith(named) for code in fired)
    ]


def _unused_finding(directive: Directive, unused: list[str], line: str) -> Finding:
    listed = ", ".join(unused)
    verb, pronoun = ("does", "it") if len(unused) == 1 else ("do", "them")
    return Finding(
        UNUSED_SUPPRESSION,
        f"{listed} {verb} not fire here, so this `noqa` can only hide a future fault; remove {pronoun}",
        directive.span(*directive.match.span()),
        fix=Fix(f"Remove {listed} from the comment", safe=True, edits=(_removal(directive, unused, line),)),
        anchor=listed,
    )


def _removal(directive: Directive, unused: list[str], line: str) -> Edit:
    """Takes out the codes, or the whole directive. Whatever else the comment says stays."""
    match = directive.match
    if kept := [code for code in directive.codes if code not in unused]:
        return Edit(directive.span(*match.span("codes")), ", ".join(kept))
    rest = directive.comment.text[match.end() :].lstrip(" \t,:;-")
    if rest:
        end = len(directive.comment.text) - len(rest)
        return Edit(directive.span(match.start(), end), "" if rest.startswith("#") else "# ")
    number, start, _, _ = directive.span(*match.span())
    if before := line[:start].rstrip():
        return Edit(Span(number, len(before), number, len(line)), "")
    return Edit(Span(number, 0, number + 1, 0), "")
