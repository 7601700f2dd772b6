"""Respells the valid code that libcst rejects. The tree keeps its statements, and their order."""

import re
from collections.abc import Iterator

from cancel_lint.analysis.source.newer_syntax import as_f_string
from cancel_lint.analysis.source.skeleton import Replacement, Skeleton


def respell(text: str) -> str:
    source = Skeleton(text)
    return source.replaced(
        [*_parenthesised_annotation_targets(source), *_odd_indents(source), *_t_strings(source)]
    )


def _parenthesised_annotation_targets(source: Skeleton) -> Iterator[Replacement]:
    """`(x): int` becomes `x  : int`."""
    for found in re.finditer(r"(?m)(?:^|(?<=[;:])) *+(\([( ]*+([^(),\n]++)[) ]++):", source.code):
        target = source.text[found.start(2) : found.end(2)]
        if found[1].count("(") == found[1].count(")"):
            yield *found.span(1), target.ljust(len(found[1]))


def _odd_indents(source: Skeleton) -> Iterator[Replacement]:
    """Indentation loses its form feeds, and the lines in it that hold only a backslash."""
    for found in re.finditer(r"(?m)^(?:[ \t]*+(?:\f|\\\n))++[ \t]*", source.text):
        if found.start() == 0 or source.code[found.start() - 1] == "\n":
            # Python starts counting again at a form feed, and uses the first line that has an indent.
            indents = [line.rpartition("\f")[2] for line in found[0].split("\\\n")]
            yield *found.span(), "\n" * (len(indents) - 1) + next(filter(None, indents), "")


def _t_strings(source: Skeleton) -> Iterator[Replacement]:
    """libcst cannot concatenate t-strings, but it can f-strings."""
    for start, end in source.templates:
        yield start, end, as_f_string(source.text[start:end])
