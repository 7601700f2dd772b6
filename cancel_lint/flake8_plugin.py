"""The flake8 plugin."""

import ast
import atexit
import gc
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import ClassVar

from flake8.style_guide import Decision, DecisionEngine

from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.linter import Linter, unreadable_finding
from cancel_lint.engine.memory import collect_rarely
from cancel_lint.engine.selection import PREFIX, UNREADABLE, Selection
from cancel_lint.engine.settings import Overrides
from cancel_lint.findings import Finding
from cancel_lint.rules.catalog import RULES


class Plugin:
    _linter: ClassVar[Linter | None] = None  # one for each process; None if flake8 wants none of our codes

    def __init__(self, tree: ast.Module, filename: str, lines: list[str]) -> None:
        self._tree = tree
        self._path = os.path.abspath(filename)
        self._lines = lines

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        """Our settings choose the rules, and flake8's own selection narrows or extends that choice.

        Opt-in rules stay out of `extend_default_ignore`: a user's `--ignore` would switch them on,
        and `extend-select` in our settings could not.
        """
        # `--select CAN` is how one runs this plugin alone. It does not ask for the opt-in rules.
        chosen = [*(options.select or ()), *(options.extend_select or ())]
        named = tuple(selector for selector in chosen if len(selector) > len(PREFIX))
        ignored = {*(options.ignore or ()), *(options.extend_ignore or ())}
        refused = any(len(selector) > len(PREFIX) and UNREADABLE.startswith(selector) for selector in ignored)
        if len(_unwanted(options)) < len(RULES) and not refused:
            # Or `--select CAN2` would pass a project whose settings stop every check.
            options.extend_select = [*(options.extend_select or ()), UNREADABLE]
        unwanted = _unwanted(options)
        selection = Selection(None, tuple(code for code in RULES if code.startswith(named)), unwanted)
        overrides = Overrides(selection, ignore_noqa=options.disable_noqa)
        cls._linter = Linter(overrides) if len(unwanted) < len(RULES) else None
        atexit.register(gc.freeze)  # nothing is gained by taking the syntax trees apart

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        for finding in self._findings():
            yield finding.span.line, finding.span.column, f"{finding.code} {finding.message}", type(self)

    def _findings(self) -> list[Finding]:
        if self._linter is None:
            return []
        collect_rarely()  # or the trees that we keep would slow down every other plugin too
        try:
            return self._linter.findings(self._path, "".join(self._lines), self._tree)
        except UsageError as error:  # raising would lose every other plugin's output
            return [unreadable_finding(UnreadableError(str(error)))]


def _unwanted(options: Namespace) -> tuple[str, ...]:
    decisions = DecisionEngine(options)
    return tuple(code for code in RULES if decisions.decision_for(code) is Decision.Ignored)
