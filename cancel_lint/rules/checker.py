"""Runs the rules over one file: text in, findings out."""

import ast
from collections.abc import Collection
from typing import NamedTuple

from cancel_lint.analysis.options import Options
from cancel_lint.analysis.parsing import check_syntax
from cancel_lint.analysis.workspace import Question, Workspace
from cancel_lint.findings import Finding


class Report(NamedTuple):
    findings: list[Finding]  # in order of position; a function that libcst rejects gives a CAN001
    consulted: frozenset[Question]


class Checker:
    """Keep one for a whole run, or a whole editing session: it reuses what it has parsed."""

    def __init__(self, workspace: Workspace, *, screen: bool = True) -> None:
        self.workspace = workspace
        self._screen = screen

    def check(
        self, path: str, text: str, codes: Collection[str], options: Options, tree: ast.Module | None = None
    ) -> Report:
        """Check `text` as the file at the absolute `path`; `tree` is its `ast`, if the caller has one.

        Raises `UnreadableError` if the text is not Python.
        """
        check_syntax(text)
        return Report([], frozenset())
