"""The result cache. A result is reused while its settings and every answer that it rests on are the same."""

import os
import sys
from importlib.util import find_spec
from itertools import filterfalse
from typing import Any

import cancel_lint
from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.workspace import Question, Workspace, summarise
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Answer, Result
from cancel_lint.engine.shards import Shards
from cancel_lint.engine.stamps import Stamps, describe
from cancel_lint.findings import Edit, Finding, Fix, Related, Span

FOLDER_NAME = ".cancel_lint_cache"


class _Shard:
    """What is known about one folder."""

    def __init__(self, stored: dict[str, Any]) -> None:
        # A file's name: the key of its settings, its findings, and its answers.
        self.results: dict[str, tuple[str, list[Any], list[Answer]]] = {}
        # A question about the folder or a file in it: a stamp, and the digest that goes with it.
        self.digests: dict[Question, tuple[str, str]] = {}
        self.changed = False
        if stored:
            answers = [(Question._make(question), digest) for question, digest in stored["answers"]]
            for name, (key, findings, numbers) in stored["results"].items():
                self.results[name] = key, findings, [answers[number] for number in numbers]
            for number, stamp in stored["stamps"]:
                self.digests[answers[number][0]] = stamp, answers[number][1]

    def to_json(self, folder: str, today: Stamps) -> dict[str, Any]:
        numbers: dict[Answer, int] = {}  # neighbours share most of their answers

        def number(answer: Answer) -> int:
            return numbers.setdefault(answer, len(numbers))

        results = {
            name: [key, findings, list(map(number, answers))]
            for name, (key, findings, answers) in self.results.items()
            if os.path.exists(os.path.join(folder, name))
        }
        stamps = [
            [number((question, digest)), stamp]
            for question, (stamp, digest) in self.digests.items()
            if stamp == today.of(question)
        ]
        return {"results": results, "stamps": stamps, "answers": list(numbers)}


class Cache:
    """Serves one run, from a folder of its own in `parent`. Make it before the linter reads any file."""

    def __init__(self, parent: str, linter: Linter) -> None:
        self._linter = linter
        self._store = Shards(os.path.join(parent, FOLDER_NAME), _version())
        self._stamps = Stamps(linter.workspace)
        self._shards: dict[str, _Shard] = {}
        self._keys: dict[tuple[frozenset[str], Options], str] = {}
        self._digests: dict[Question, str] = {}
        self._confirmed: set[Answer] = set()  # most are shared by many files

    def get(self, path: str) -> Result | None:
        folder, name = os.path.split(path)
        if (entry := self._shard(folder).results.get(name)) is None:
            return None
        key, findings, answers = entry
        if key != self._key(folder, path):
            return None
        for answer in filterfalse(self._confirmed.__contains__, answers):
            if self._digest(answer[0]) != answer[1]:
                return None
            self._confirmed.add(answer)
        return Result([_finding_from_json(*fields) for fields in findings], answers)

    def put(self, path: str, result: Result) -> None:
        if result.answers is None:
            return  # the cause may be gone next time
        folder, name = os.path.split(path)
        shard = self._shard(folder)
        shard.results[name] = self._key(folder, path), result.findings, result.answers
        shard.changed = True
        for question, digest in result.answers:
            # An answer that draws on several folders can change while one folder's stamp stays.
            if self._digests.get(question) != digest:
                self._remember(question, self._stamps.of(question), digest)

    def save(self) -> None:
        if changed := {
            folder: shard.to_json(folder, self._stamps)
            for folder, shard in self._shards.items()
            if shard.changed
        }:
            self._store.save(changed)

    def _digest(self, question: Question) -> str:
        if question not in self._digests:
            stamp = self._stamps.of(question)
            known = self._shard_about(question).digests.get(question) if stamp else None
            if known and known[0] == stamp:
                self._digests[question] = known[1]
            else:
                self._remember(question, stamp, self._linter.workspace.digest(question))
        return self._digests[question]

    def _remember(self, question: Question, stamp: str, digest: str) -> None:
        self._digests[question] = digest
        if stamp and (shard := self._shard_about(question)).digests.get(question) != (stamp, digest):
            shard.digests[question] = stamp, digest
            shard.changed = True

    def _shard_about(self, question: Question) -> _Shard:
        return self._shard(os.path.dirname(question.path) if question.kind == "text" else question.path)

    def _shard(self, folder: str) -> _Shard:
        if folder not in self._shards:
            self._shards[folder] = _Shard(self._store.load(folder) or {})
        return self._shards[folder]

    def _key(self, folder: str, path: str) -> str:
        settings = self._linter.settings.for_folder(folder)
        choice = codes, options = settings.codes_for(path), settings.options
        if choice not in self._keys:
            self._keys[choice] = summarise(
                [*sorted(codes), repr(options), repr(self._linter.overrides.ignore_noqa)]
            )
        return self._keys[choice]


def _version() -> str:
    """Two installs from git can share a version number, so the code's own files count as well."""
    files = Workspace().python_files(os.path.dirname(cancel_lint.__file__))
    if (libcst := find_spec("libcst")) and libcst.origin:
        files.append(libcst.origin)
    return summarise([cancel_lint.__version__, sys.version, *(describe(os.stat(file)) for file in files)])


def _finding_from_json(
    code: str, message: str, span: list[int], related: Any, fix: Any, scope: str, anchor: str
) -> Finding:
    if related:
        related = Related(Span(*related[0]), *related[1:])
    if fix:
        title, safe, edits = fix
        fix = Fix(title, safe, tuple(Edit(Span(*place), text) for place, text in edits))
    return Finding(code, message, Span(*span), related, fix, scope, anchor)
