"""Holds a run's results against baselines. A run speaks only for the files and rules that it checked."""

import os
from collections import Counter
from collections.abc import Iterator

from cancel_lint.engine.baseline import Baseline, Entry
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Result
from cancel_lint.engine.selection import UNREADABLE


def baselines_in_use(linter: Linter, paths: list[str], folders: list[str]) -> dict[Baseline, list[str]]:
    """Each baseline with the files that it governs. This loads them, and the settings, or raises."""
    locations = [linter.settings.for_folder(folder).baseline for folder in folders]
    governed: dict[Baseline, list[str]] = {linter.baseline_at(at): [] for at in locations if at}
    for path in paths:
        if (baseline := linter.baseline_for(path)) is not None:
            governed.setdefault(baseline, []).append(path)
    return governed


def stale_entries(
    baseline: Baseline, linter: Linter, results: dict[str, Result], folders: list[str]
) -> list[Entry]:
    """Entries whose finding is gone, or whose file has been deleted from one of the checked `folders`."""
    stale: Counter[Entry] = Counter()
    for path, (findings, answers) in results.items():
        if answers is None or any(finding.code == UNREADABLE for finding in findings):
            continue
        codes = linter.settings.for_file(path).codes_for(path)
        unmatched = baseline.match(path, findings)[1]
        stale |= Counter({entry: count for entry, count in unmatched.items() if entry.code in codes})
    roots = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    for path in baseline.files():
        if path.startswith(roots) and not os.path.lexists(path):
            stale |= baseline.entries_of(path)
    return sorted(stale.elements())


def record(baseline: Baseline, linter: Linter, results: dict[str, Result], folders: list[str]) -> None:
    """Make the baseline agree with the results. CAN001 never enters: it would hide a whole file."""
    baseline.remove(stale_entries(baseline, linter, results, folders))
    baseline.add(_new_entries(baseline, results))


def _new_entries(baseline: Baseline, results: dict[str, Result]) -> Iterator[Entry]:
    for path, result in results.items():
        new, _ = baseline.match(path, result.findings)
        yield from (baseline.entry_for(path, finding) for finding in new if finding.code != UNREADABLE)
