"""One file in, its findings out. Every front end goes through this class. Paths are absolute."""

import ast
import os
from typing import TYPE_CHECKING, NamedTuple

from cancel_lint.analysis.project.workspace import Question, Workspace
from cancel_lint.analysis.source.decoding import check_size, read_source
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.baseline import Baseline
from cancel_lint.engine.exclusion import is_excluded
from cancel_lint.engine.selection import UNREADABLE
from cancel_lint.engine.settings import Overrides, SettingsFinder
from cancel_lint.engine.suppression import apply_suppressions
from cancel_lint.findings import Finding, Span

if TYPE_CHECKING:
    from cancel_lint.rules.checker import Checker

NO_OVERRIDES = Overrides()


class Outcome(NamedTuple):
    findings: list[Finding]  # `noqa` comments are applied, the baseline is not
    consulted: frozenset[Question] | None  # None if the file could not be checked


class Linter:
    """Keep one for a whole run or editing session.

    Its methods raise `UsageError` if the file's settings or baseline are wrong, and nothing else:
    whatever goes wrong with the file itself is a CAN001 finding.
    """

    def __init__(self, overrides: Overrides = NO_OVERRIDES) -> None:
        self.overrides = overrides
        self.settings = SettingsFinder(overrides)
        self.workspace = Workspace()
        self._checker: Checker | None = None
        self._baselines: dict[str, Baseline] = {}

    def findings(self, path: str, text: str, tree: ast.Module | None = None) -> list[Finding]:
        """What to show for `text` as the file at `path`, with exclusion, `noqa` and baseline applied.

        Other files see `text` in place of what is on disk, until `close`.
        """
        self.open(path, text)
        if self.is_excluded(path):
            return []
        return self.new_findings(path, self.check(path, tree).findings)

    def open(self, path: str, text: str) -> None:
        """Use `text` in place of the file on disk. It may have any line ends, and a BOM."""
        self.workspace.overlay(path, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))

    def close(self, path: str) -> None:
        """Go back to the file on disk."""
        self.workspace.overlay(path, None)
        self.workspace.forget(path)

    def file_changed(self, path: str) -> None:
        """A file on disk was changed, created or deleted. It may be source, settings or a baseline."""
        self.workspace.forget(path)
        if not path.endswith(".py"):
            self.reload_settings()

    def reload_settings(self) -> None:
        """Read settings and baselines again when they are next needed."""
        self.settings = SettingsFinder(self.overrides)
        self._baselines.clear()

    def is_excluded(self, path: str) -> bool:
        return is_excluded(path, self.settings)

    def baseline_for(self, path: str) -> Baseline | None:
        location = self.settings.for_file(path).baseline
        return None if location is None else self.baseline_at(location)

    def baseline_at(self, location: str) -> Baseline:
        if location not in self._baselines:
            self._baselines[location] = Baseline.load(location)
        return self._baselines[location]

    def start_baseline(self, location: str) -> Baseline:
        """The baseline at `location`, or an empty one if there is none yet."""
        if not os.path.exists(location) or not os.path.getsize(location):
            self._baselines[location] = Baseline(location)
        return self.baseline_at(location)

    def new_findings(self, path: str, findings: list[Finding]) -> list[Finding]:
        baseline = self.baseline_for(path)
        return findings if baseline is None or not findings else baseline.match(path, findings)[0]

    def check(self, path: str, tree: ast.Module | None = None) -> Outcome:
        """Run the rules on the file's open text, or else on what is on disk."""
        settings = self.settings.for_file(path)
        codes = settings.codes_for(path)
        try:
            text = self._text(path)
            report = self._get_checker().check(path, text, codes, settings.options, tree)
            findings = [finding for finding in report.findings if finding.code in codes]
            if not self.overrides.ignore_noqa:
                findings = apply_suppressions(text, findings, codes)
            return Outcome(findings, report.consulted | {Question("text", path)})
        except UnreadableError as error:
            return self.failure(path, error)
        except Exception as error:
            self._checker = None  # what it has half built must not affect the next file
            return self.failure(path, UnreadableError(_describe_internal(error)))

    def failure(self, path: str, error: UnreadableError) -> Outcome:
        reported = UNREADABLE in self.settings.for_file(path).codes_for(path)
        return Outcome([unreadable_finding(error)] if reported else [], None)

    def _text(self, path: str) -> str:
        if path.lower().endswith(".ipynb"):
            raise UnreadableError("notebooks are not supported; export it as a .py file")
        text = self.workspace.text(path)
        if text is None:
            return read_source(path)  # raises the reason
        check_size(len(text))
        return text

    def _get_checker(self) -> "Checker":
        if self._checker is None:
            from cancel_lint.rules.checker import Checker  # a warm run never gets here

            self._checker = Checker(self.workspace)
        return self._checker


def unreadable_finding(error: UnreadableError) -> Finding:
    span = Span(error.line, error.column, error.line, error.column + 1)
    return Finding(UNREADABLE, f"this file was not checked: {' '.join(error.reason.split())}", span)


def _describe_internal(error: Exception) -> str:
    from traceback import extract_tb

    frame = extract_tb(error.__traceback__)[-1]
    return f"internal error in {frame.name}, which is a bug in cancel-lint: {type(error).__name__}: {error}"
