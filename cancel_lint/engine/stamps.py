"""Tells from `stat` alone that the files behind a question have not changed."""

import os
import stat
import time

from cancel_lint.analysis.project.workspace import Question, Workspace, summarise

# A file written twice within one tick of its file system's clock keeps its times, so a stamp
# proves nothing until that tick is over. FAT ticks every two seconds, most others within 20 ms.
_COARSE_TICK_NS = 2_100_000_000
_FINE_TICK_NS = 50_000_000


class Stamps:
    """Make it before reading any file. A stamp is "" where `stat` cannot vouch for the content."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._started_ns = time.time_ns()
        self._files: dict[str, str] = {}
        self._trees: dict[str, str] = {}

    def of(self, question: Question) -> str:
        match question.kind:
            case "text":
                return self._of_file(question.path)
            case "listing" | "root":
                return ""  # listing folders again costs little more than a stamp would
            case "search" | "vocabulary":
                return self._of_tree(question.path)

    def _of_tree(self, folder: str) -> str:
        if folder not in self._trees:
            paths = self._workspace.python_files(folder)
            stamps = [self._of_file(path) for path in paths]
            self._trees[folder] = summarise(paths + stamps) if all(stamps) else ""
        return self._trees[folder]

    def _of_file(self, path: str) -> str:
        if path not in self._files:
            try:
                status = os.stat(path)
            except OSError:
                return ""
            # The change time gives away tools that restore the modification time.
            changed = max(status.st_mtime_ns, status.st_ctime_ns)
            tick = _FINE_TICK_NS if status.st_mtime_ns % 10**9 else _COARSE_TICK_NS
            settled = changed + tick < self._started_ns
            self._files[path] = describe(status) if settled and stat.S_ISREG(status.st_mode) else ""
        return self._files[path]


def describe(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns:x}-{status.st_ctime_ns:x}-{status.st_size:x}-{status.st_ino:x}"
