"""Notices changes to the files that checks have relied on.

Many editors report no changes on disk, Neovim on Linux among them, and none reports those outside
its workspace. So the server looks for itself.
"""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import PurePath

from cancel_lint.analysis.project.workspace import Question, Workspace
from cancel_lint.engine.stamps import Stamps


class DiskWatch:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._expanded: set[Question] = set()
        # The stamp of each file and folder, from a time when the workspace was right about it.
        self._stamps: dict[Question, str] = {}

    def follow(self, questions: Iterable[Question], stamps: Stamps) -> None:
        """`stamps` must have been made before the questions were asked."""
        for question in set(questions) - self._expanded:
            self._expanded.add(question)
            for read in self._reads_behind(question):
                if read not in self._stamps:
                    self._stamps[read] = _stamp(stamps, read)

    def changed_paths(self, open_paths: Container[str]) -> list[str]:
        """The files and folders that differ from what the workspace remembers."""
        disk = Workspace()
        stamps = Stamps(disk)
        changed = []
        for read, before in self._stamps.items():
            if read.path not in open_paths and not (before and _stamp(stamps, read) == before):
                self._stamps[read] = _stamp(stamps, read)
                if disk.digest(read) != self._workspace.digest(read):
                    changed.append(read.path)
        return changed

    def files_may_have_moved(self) -> None:
        """The same questions may now lead to other files."""
        self._expanded.clear()

    def _reads_behind(self, question: Question) -> Iterator[Question]:
        match question.kind:
            case "text" | "listing":
                yield question
            case "root":
                for folder in (question.path, *PurePath(question.path).parents):
                    yield Question("listing", str(folder))
            case _:
                yield Question("listing", question.path)
                for path in self._workspace.python_files(question.path):
                    yield Question("text", path)
                    yield Question("listing", os.path.dirname(path))


def _stamp(stamps: Stamps, read: Question) -> str:
    return stamps.of(Question("text", read.path))  # a folder's own times follow its listing
