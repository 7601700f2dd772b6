"""A file's findings together with the evidence for them, so that one can tell later if they still hold."""

from typing import NamedTuple

from cancel_lint.analysis.project.workspace import Question
from cancel_lint.engine.linter import Linter
from cancel_lint.findings import Finding

Answer = tuple[Question, str]  # with the digest of what the disk said


class Result(NamedTuple):
    findings: list[Finding]
    answers: list[Answer] | None  # None if the file could not be checked


class Examiner:
    """Checks files while nothing changes. Make a new one after a change."""

    def __init__(self, linter: Linter) -> None:
        self._linter = linter
        self._answers: dict[Question, Answer] = {}

    def examine(self, path: str) -> Result:
        findings, consulted = self._linter.check(path)
        return Result(findings, None if consulted is None else [self.answer(asked) for asked in consulted])

    def answer(self, question: Question) -> Answer:
        if question not in self._answers:
            self._answers[question] = question, self._linter.workspace.digest(question)
        return self._answers[question]
