"""Sends findings and summaries where they belong. Only `full` mixes the two."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module

from cancel_lint.cli.formats import Formatter, Report
from cancel_lint.cli.terminal import counted, paint, plain, printable, wants_colour
from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Result
from cancel_lint.findings import Finding


class Output:
    def __init__(self, arguments: Namespace, linter: Linter, *, stdout_is_taken: bool) -> None:
        self._arguments = arguments
        self._linter = linter
        self._stream = sys.stderr if stdout_is_taken else sys.stdout

    def note(self, message: str) -> None:
        if not self._arguments.quiet:
            print(printable(message), file=sys.stderr)

    def report(self, results: dict[str, Result], new: dict[str, list[Finding]], changes: int) -> None:
        arguments = self._arguments
        on_stdout = self._stream is sys.stdout and not arguments.output_file
        report = Report(
            {path: findings for path, findings in new.items() if findings},
            {path: result.findings for path, result in results.items() if result.findings},
            self._linter.workspace.text,
            paint if on_stdout and wants_colour() else plain,
        )
        self._write("".join(f"{line}\n" for line in self._formatter()(report)))
        if changes or arguments.add_noqa:
            self.note(self._changes_line(changes))
        if arguments.quiet or arguments.diff:
            return
        if arguments.output_format == "full" and on_stdout:
            print(*self._summary(report, len(results)), sep="\n")
        elif sys.stderr.isatty():
            print(*self._summary(report, len(results)), sep="\n", file=sys.stderr)

    def _formatter(self) -> Formatter:
        name = self._arguments.output_format
        if self._arguments.statistics:
            from cancel_lint.cli.formats import statistics

            return statistics.as_json if name == "json" else statistics.as_table
        formatter: Formatter = import_module(f"cancel_lint.cli.formats.{name}").render
        return formatter

    def _write(self, text: str) -> None:
        if not (path := self._arguments.output_file):
            self._stream.write(text)
            self._stream.flush()
            return
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None

    def _changes_line(self, changes: int) -> str:
        if self._arguments.add_noqa:
            return f"Added {counted(changes, 'noqa comment')}."
        return f"{'Would fix' if self._arguments.diff else 'Fixed'} {counted(changes, 'finding')}."

    def _summary(self, report: Report, files: int) -> Iterator[str]:
        findings = [finding for _, finding in report.each()]
        known = sum(map(len, report.including_known.values())) - len(findings)
        amount = counted(len(findings), "finding") if findings else "no findings"
        beyond = f" beyond the {known} in the baseline" if known else ""
        yield f"Checked {counted(files, 'file')}: {amount}{beyond}."
        safeties = [finding.fix.safe for finding in findings if finding.fix]
        if (safe := safeties.count(True)) and not self._arguments.fix:
            yield f"{safe} can be fixed with --fix."
        if (unsafe := safeties.count(False)) and not (self._arguments.fix and self._arguments.unsafe_fixes):
            yield f"{unsafe} can be fixed with --fix --unsafe-fixes; --diff in place of --fix shows how."
