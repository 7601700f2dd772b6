"""The open documents and their findings, kept in step with edits and with the disk."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from cancel_lint.analysis.project.workspace import Question
from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.exclusion import is_in_skipped_folder
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.stamps import Stamps
from cancel_lint.findings import Finding
from cancel_lint.lsp.disk_watch import DiskWatch
from cancel_lint.lsp.document import Document


class Verdict(NamedTuple):
    findings: list[Finding]
    misconfiguration: str | None = None  # why the document could not be checked


class Session:
    def __init__(self) -> None:
        self.linter = Linter()
        self.documents: dict[str, Document] = {}  # by URI
        self._verdicts: dict[str, Verdict] = {}  # by URI; any change anywhere drops them all
        self._watch = DiskWatch(self.linter.workspace)

    def update(self, document: Document) -> None:
        self.documents[document.uri] = document
        self.linter.open(document.path, document.text)
        self._verdicts.clear()

    def close(self, uri: str) -> None:
        self.linter.close(self.documents.pop(uri).path)
        self._verdicts.clear()

    def file_changed(self, path: str) -> None:
        if path in self._open_paths():
            return  # its buffer counts, so saving it need not cost what the workspace has learnt
        self.linter.file_changed(path)
        self._watch.files_may_have_moved()
        self._verdicts.clear()

    def reload_settings(self) -> None:
        self.linter.reload_settings()
        self._verdicts.clear()

    def catch_up_with_disk(self) -> bool:
        """Returns whether anything had changed."""
        changed = self._watch.changed_paths(self._open_paths())
        for path in changed:
            self.file_changed(path)
        return bool(changed)

    def verdict(self, uri: str) -> Verdict:
        if uri not in self._verdicts:
            self._verdicts[uri] = self._check(self.documents[uri].path)
        return self._verdicts[uri]

    def _open_paths(self) -> set[str]:
        return {document.path for document in self.documents.values()}

    def _check(self, path: str) -> Verdict:
        stamps = Stamps(self.linter.workspace)
        for configuration in self._configuration(path):
            # Settings are read past the workspace, but the watch compares with what that remembers.
            self.linter.workspace.text(configuration)
            self._watch.follow([Question("text", configuration)], stamps)
        try:
            if is_in_skipped_folder(path) or self.linter.is_excluded(path):
                return Verdict([])
            findings, consulted = self.linter.check(path)
            self._watch.follow(consulted or (), stamps)
            return Verdict(self.linter.new_findings(path, findings))
        except UsageError as error:
            return Verdict([], str(error))

    def _configuration(self, path: str) -> Iterator[str]:
        for folder in PurePath(path).parents:
            yield str(folder / "pyproject.toml")
        with suppress(UsageError):
            if baseline := self.linter.settings.for_file(path).baseline:
                yield baseline
