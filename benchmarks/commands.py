"""The tools that the benchmarks compare, and how one run of them is measured. Needs a POSIX system."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

Command = list[str | Path]

SCRIPTS = Path(sysconfig.get_path("scripts"))
CANCEL_LINT: Command = [SCRIPTS / "cancel-lint", "check", "--isolated", "--output-format=concise"]
RUFF: Command = [SCRIPTS / "ruff", "check", "--isolated", "--output-format=concise", "--no-cache"]
# Only the checks that overlap ours, which spares it most of its work.
FLAKE8_ASYNC: Command = [SCRIPTS / "flake8-async", "--enable=ASYNC102,ASYNC103,ASYNC104,ASYNC300"]


class Run(NamedTuple):
    wall: float
    cpu: float  # user and system seconds, worker processes included
    peak_mb: float
    output: str
    errors: str


def run(command: Command) -> Run:
    """A tool that fails would look fast, so a failure ends the benchmark."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        result = Run(wall, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, output.read(), errors.read())
    if process.returncode not in (0, 1) or "Traceback (most recent call last)" in result.errors:
        sys.exit(f"{command[0]} failed with status {process.returncode}:\n{result.errors}")
    if unchecked := [line for line in result.output.splitlines() if ": CAN001 " in line]:
        sys.exit(f"cancel-lint reported CAN001 {len(unchecked)} times, first:\n{unchecked[0]}")
    return result


def versions(*distributions: str) -> str:
    return ", ".join(f"{name} {version(name)}" for name in distributions)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|" + "---|" * len(titles))
