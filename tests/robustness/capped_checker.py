"""Checks programs in a process with a cap on memory and CPU time, so that a crash or hang fails one test."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.workspace import Workspace
from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.edits import apply_fixes
from cancel_lint.rules.catalog import RULES
from cancel_lint.rules.checker import Checker

MEMORY_CAP = 2 * 2**30
CPU_SECONDS = 20  # for one program


class CappedChecker:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._process = None

    def check(self, text, helper="", *, screen=True):
        """Each finding's code, line and message, for `text` beside a module named `helper`."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            command = [sys.executable, __file__, self._folder / "app.py"]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        (self._folder / "helper.py").write_text(helper, encoding="utf-8", errors="backslashreplace")
        print(json.dumps([text, screen]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"the checker ended with status {self._process.wait()}"
        return json.loads(answer)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()


def check_and_verify(path, text, screen):
    """Goes below the engine, which would turn an exception into a finding."""
    Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
    try:
        findings = Checker(Workspace(), screen=screen).check(path, text, RULES, Options()).findings
    except UnreadableError as error:
        return [("CAN001", error.line, error.reason)]
    lines = text.split("\n")
    for line, column, end_line, end_column in (finding.span for finding in findings):
        assert (1, 0) <= (line, column) <= (end_line, end_column), findings
        assert column <= len(lines[line - 1]), findings
    apply_fixes(text.encode(), [finding.fix for finding in findings if finding.fix])
    return [(finding.code, finding.span.line, finding.message) for finding in findings]


if __name__ == "__main__":
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for request in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # its default action ends the process
        print(json.dumps(check_and_verify(sys.argv[1], *json.loads(request))), flush=True)
