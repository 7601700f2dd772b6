"""`cancel-lint check`: find the files, check them, act on the findings, and report what is left."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from cancel_lint.analysis.source.decoding import decode
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.cli.output import Output
from cancel_lint.cli.progress import Progress
from cancel_lint.cli.terminal import complain, counted, shown_path
from cancel_lint.engine import gate
from cancel_lint.engine.baseline import Baseline
from cancel_lint.engine.batch import check_files
from cancel_lint.engine.cache import Cache
from cancel_lint.engine.discovery import Discovery, absolute
from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.files import read_rewritable
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.patterns import Patterns
from cancel_lint.engine.results import Examiner, Result
from cancel_lint.engine.selection import UNREADABLE, Selection
from cancel_lint.engine.settings import Overrides

if TYPE_CHECKING:
    from cancel_lint.engine.rewriting import Rewriter

_INCOMPATIBLE = {
    "add_noqa": ("fix", "diff", "write_baseline", "ignore_noqa"),
    "diff": ("write_baseline", "prune_baseline", "statistics", "output_file"),
}
_STALE_ENTRIES_SHOWN = 20


class CheckCommand:
    def __init__(self, arguments: Namespace) -> None:
        _reject_conflicts(arguments)
        self._arguments = arguments
        self._linter = Linter(_overrides(arguments))
        self._cache = None if arguments.no_cache else Cache(self._cache_parent(), self._linter)
        self._stdin = _read_stdin(arguments)
        self._folders = [] if self._stdin is not None else _named_folders(arguments)
        rewrites_stdin = self._stdin is not None and (arguments.fix or arguments.add_noqa)
        self._output = Output(arguments, self._linter, stdout_is_taken=arguments.diff or rewrites_stdin)

    def run(self) -> int:
        arguments = self._arguments
        paths = self._find_files()
        baselines = self._load_baselines(paths)  # before any work, in case one is damaged
        results = self._check(paths)
        rewriter = self._rewrite(results) if arguments.fix or arguments.diff or arguments.add_noqa else None
        for baseline, governed in baselines.items():
            self._update(baseline, {path: results[path] for path in governed})

        new = {path: self._linter.new_findings(path, found) for path, (found, _) in results.items() if found}
        if arguments.diff:  # what the fixes leave is not reported, except that a file went unread
            new = {path: [f for f in findings if f.code == UNREADABLE] for path, findings in new.items()}
        self._output.report(results, new, rewriter.changes.total() if rewriter else 0)
        failed = any(new.values()) or bool(arguments.diff and rewriter and rewriter.rewritten)
        return 1 if failed and not arguments.exit_zero else 0

    def _cache_parent(self) -> str:
        here = os.getcwd()
        return self._arguments.cache_dir or self._linter.settings.for_folder(here).folder or here

    def _find_files(self) -> list[str]:
        arguments = self._arguments
        discovery = Discovery(
            self._linter,
            Patterns(os.getcwd(), arguments.exclude),
            arguments.force_exclude,
            arguments.respect_gitignore,
            partial(complain, "warning"),
        )
        if self._stdin is None:
            return discovery.files(arguments.paths or ["."])
        path = absolute(arguments.stdin_filename or "-")
        return [] if discovery.is_forced_out(path) else [path]

    def _load_baselines(self, paths: list[str]) -> dict[Baseline, list[str]]:
        if self._arguments.write_baseline:
            return {self._linter.start_baseline(absolute(self._arguments.write_baseline)): paths}
        baselines = gate.baselines_in_use(self._linter, paths, self._folders)
        if self._arguments.prune_baseline and not baselines:
            raise UsageError("--prune-baseline needs --baseline FILE, or the `baseline` setting")
        return baselines

    def _check(self, paths: list[str]) -> dict[str, Result]:
        if self._stdin is not None:
            return {path: self._check_stdin(path, self._stdin) for path in paths}
        with closing(Progress(quiet=self._arguments.quiet)) as progress:
            return check_files(self._linter, paths, self._cache, self._arguments.jobs, progress.advance)

    def _check_stdin(self, path: str, data: bytes) -> Result:
        try:
            self._linter.open(path, decode(data))
        except UnreadableError as error:
            self._linter.open(path, "")  # so that the report does not quote the file on disk
            return Result(self._linter.failure(path, error).findings, None)
        return Examiner(self._linter).examine(path)

    def _rewrite(self, results: dict[str, Result]) -> "Rewriter":
        from cancel_lint.cli.diff import print_diff
        from cancel_lint.engine.rewriting import Rewriter, all_fixes, noqa_comments, safe_fixes

        arguments, stdin = self._arguments, self._stdin
        rewriter = Rewriter(self._linter, results, read_rewritable if stdin is None else lambda _: stdin)
        fixes = all_fixes if arguments.unsafe_fixes else safe_fixes
        rewriter.rewrite(noqa_comments if arguments.add_noqa else fixes)
        if arguments.diff:
            for path, data in sorted(rewriter.rewritten.items()):
                print_diff(shown_path(path), rewriter.originals[path], data)
        elif stdin is None:
            rewriter.save()
        else:
            sys.stdout.buffer.write(next(iter(rewriter.rewritten.values()), stdin))
        for path, problem in rewriter.problems.items():
            complain("error", f"{shown_path(path)} was left as it is: {problem}")
        return rewriter

    def _update(self, baseline: Baseline, results: dict[str, Result]) -> None:
        name = shown_path(baseline.path)
        if self._arguments.write_baseline:
            gate.record(baseline, self._linter, results, self._folders)
            baseline.save()
            self._output.note(f"{name} now lists {counted(len(baseline), 'finding')}.")
            return
        if self._arguments.diff:
            return
        stale = gate.stale_entries(baseline, self._linter, results, self._folders)
        amount = counted(len(stale), "stale entry", "stale entries")
        if self._arguments.prune_baseline:
            baseline.remove(stale)
            baseline.save()  # even with nothing stale, since a merge may have left it unsorted
            self._output.note(f"Removed {amount} from {name}.")
            return
        for entry in stale[:_STALE_ENTRIES_SHOWN]:
            complain("warning", f"stale baseline entry: {entry.code} in {entry.path} {entry.scope}".rstrip())
        if stale:
            complain("warning", f"{name} has {amount}; --prune-baseline removes what no longer fires")


def _reject_conflicts(arguments: Namespace) -> None:
    for first, others in _INCOMPATIBLE.items():
        for second in others:
            if getattr(arguments, first) and getattr(arguments, second):
                raise UsageError(f"--{first} cannot be used with --{second}".replace("_", "-"))
    if len({absolute(name) for name in (arguments.baseline, arguments.write_baseline) if name}) > 1:
        raise UsageError("--baseline and --write-baseline name different files")
    if arguments.statistics and arguments.output_format not in ("full", "concise", "json"):
        raise UsageError(f"--statistics cannot be used with --output-format {arguments.output_format}")


def _overrides(arguments: Namespace) -> Overrides:
    selection = Selection(
        None if arguments.select is None else tuple(arguments.select),
        tuple(arguments.extend_select or ()),
        tuple(arguments.ignore or ()),
    )
    baseline = arguments.write_baseline or arguments.baseline
    return Overrides(selection, baseline and absolute(baseline), arguments.isolated, arguments.ignore_noqa)


def _named_folders(arguments: Namespace) -> list[str]:
    return [absolute(name) for name in arguments.paths or ["."] if os.path.isdir(name)]


def _read_stdin(arguments: Namespace) -> bytes | None:
    if "-" not in arguments.paths and arguments.stdin_filename is None:
        return None
    if others := [name for name in arguments.paths if name not in ("-", arguments.stdin_filename)]:
        raise UsageError(f"standard input cannot be checked together with {others[0]}")
    if not sys.stdin:
        raise UsageError("standard input is closed")
    return sys.stdin.buffer.read()
