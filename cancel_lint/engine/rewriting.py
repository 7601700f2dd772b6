"""Rewrites files in memory, pass after pass, until no finding asks for another change."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache

from cancel_lint.analysis.project.workspace import Question
from cancel_lint.analysis.source.decoding import decode
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.edits import apply_fixes
from cancel_lint.engine.files import read_rewritable, write_atomically
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Examiner, Result
from cancel_lint.engine.selection import UNREADABLE
from cancel_lint.engine.suppression import suppression_edits
from cancel_lint.findings import Finding, Fix
from cancel_lint.rules.catalog import RULES

Plan = Callable[[str, list[Finding]], list[Fix]]  # a file's text and findings to the changes wanted

_MAX_PASSES = 100


def safe_fixes(text: str, findings: list[Finding]) -> list[Fix]:
    return [fix for fix in all_fixes(text, findings) if fix.safe]


def all_fixes(text: str, findings: list[Finding]) -> list[Fix]:
    return [finding.fix for finding in findings if finding.fix]


def noqa_comments(text: str, findings: list[Finding]) -> list[Fix]:
    edits = suppression_edits(text, [finding for finding in findings if finding.code != UNREADABLE])
    return [Fix("Suppress", safe=True, edits=(edit,)) for edit in edits]


class Rewriter:
    """Keeps `results` true to the rewritten text. A change to one file can alter another's findings."""

    def __init__(
        self, linter: Linter, results: dict[str, Result], read: Callable[[str], bytes] = read_rewritable
    ) -> None:
        self.results = results
        self.originals: dict[str, bytes] = {}
        self.rewritten: dict[str, bytes] = {}
        self.changes: Counter[str] = Counter()  # how many were made to each file
        self.problems: dict[str, str] = {}  # why a file was left as it was
        self._linter = linter
        self._read = read
        self._faults_to_stay: dict[str, Counter[tuple[str, str]]] = {}
        self._withheld: set[tuple[str, str]] = set()  # paths and scopes

    def rewrite(self, plan: Plan) -> None:
        """A function in which the changes would trade one fault for another is left as it is."""
        self._settle(plan)
        while spoiled := self._spoiled() - self._withheld:
            self._withheld |= spoiled
            self._revert({path for path, _ in spoiled})
            self._settle(plan)

    def _settle(self, plan: Plan) -> None:
        changed: list[str] = []
        for _ in range(_MAX_PASSES):
            # The file may have been saved since it was checked, and edits need the exact text.
            self._refresh([path for path in self._planned(plan) if self._load(path)])
            planned = self._planned(plan)
            changed = [
                path for path in planned if path in self.originals and self._apply(path, planned[path])
            ]
            if not changed:
                return
            self._refresh(changed)
        self._abandon(dict.fromkeys(changed, "its fixes never settle, which is a bug in cancel-lint"))

    def save(self) -> None:
        problems = {}
        for path, data in self.rewritten.items():
            try:
                on_disk = self._read(path)
                if on_disk == self.originals[path]:
                    write_atomically(path, data)
                elif on_disk != data:  # equal if it was already written under another name
                    problems[path] = "it was changed by something else during the run"
            except UnreadableError as error:
                problems[path] = error.reason
            except OSError as error:
                problems[path] = error.strerror or str(error)
        self._abandon(problems)

    def _planned(self, plan: Plan) -> dict[str, list[Fix]]:
        planned = {}
        for path, result in self.results.items():
            if result.answers is not None and (new := self._linter.new_findings(path, result.findings)):
                wanted = [finding for finding in new if (path, finding.scope) not in self._withheld]
                planned[path] = plan(self._linter.workspace.text(path) or "", wanted)
        return {path: fixes for path, fixes in planned.items() if fixes}

    def _faults(self, path: str, cured_by: Collection[Fix] = ()) -> Counter[tuple[str, str]]:
        findings = (finding for finding in self.results[path].findings if finding.fix not in cured_by)
        return Counter((each.scope, each.code) for each in findings if RULES[each.code].default)

    def _spoiled(self) -> set[tuple[str, str]]:
        return {
            (path, scope)
            for path in self.rewritten
            for scope, _ in self._faults(path) - self._faults_to_stay[path]
        }

    def _load(self, path: str) -> bool:
        if path in self.originals:
            return False
        try:
            self._show(path, data := self._read(path))
        except UnreadableError as error:
            self.problems[path] = error.reason
            return False
        self.originals[path] = data
        return True

    def _apply(self, path: str, fixes: list[Fix]) -> bool:
        before = self.rewritten.get(path, self.originals[path])
        after, count = apply_fixes(before, fixes)
        if after == before:
            return False
        if path not in self.rewritten:
            self._faults_to_stay[path] = self._faults(path, set(fixes))
        self.rewritten[path] = after
        self.changes[path] += count
        self._show(path, after)
        return True

    def _abandon(self, problems: dict[str, str]) -> None:
        self.problems |= problems
        self._revert(problems)

    def _revert(self, paths: Collection[str]) -> None:
        for path in paths:
            del self.rewritten[path], self.changes[path]
            self._show(path, self.originals[path])
        self._refresh(paths)

    def _show(self, path: str, data: bytes) -> None:
        self._linter.open(path, decode(data))

    def _refresh(self, touched: Collection[str]) -> None:
        """Check again every file whose result rests on an answer that has changed."""
        if not touched:
            return
        examiner = Examiner(self._linter)

        @cache
        def is_outdated(question: Question, digest: str) -> bool:
            concerned = any(path.startswith(question.path) for path in touched)
            return concerned and examiner.answer(question)[1] != digest

        for path, (_, answers) in self.results.items():
            if path in touched if answers is None else any(is_outdated(*answer) for answer in answers):
                self.results[path] = examiner.examine(path)
