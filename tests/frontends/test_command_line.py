import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from scratch_project import CLEAN, DETACH, REPOSITORY, SWALLOW

from cancel_lint import __version__
from cancel_lint.rules.catalog import RULES

COMMAND = [sys.executable, "-m", "cancel_lint"]

# Runs the command with each file taking a while, and says when the first has begun.
SLOW = """
import os, time
from cancel_lint.cli.main import run
from cancel_lint.engine.linter import Linter

check = Linter.check

def slow(self, path):
    os.write(1, b"begun\\n")
    time.sleep(0.3)
    return check(self, path)

Linter.check = slow
run()
"""


def in_terminal(project, *command, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = os.environ | {"TERM": "xterm"} | environment
    with subprocess.Popen(command, cwd=project.root, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_exit_status(project):
    project.write("a.py", CLEAN)
    assert project.run("check") == (0, b"Checked 1 file: no findings.\n", "")
    project.write("b.py", SWALLOW)
    assert project.run("check").status == 1
    assert project.run("check", "--exit-zero").status == 0
    assert project.run("check", "a.py", "--quiet", "b.py").places == ["b.py:7 CAN201"]


def test_two_dashes_end_the_flags(project):
    project.write("--fix.py", SWALLOW)
    project.write("a.py", DETACH)
    assert project.check("--", "--fix.py").places == ["--fix.py:7 CAN201"]
    assert len(project.check("a.py", "-q", "--", "--fix.py").places) == 2


def test_version(project):
    assert project.module("cancel_lint", "--version").out == f"cancel-lint {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "COMMAND"),
        ("check --select CAN201,CAN999", "CAN999"),
        ("check --ignore E501", "E501"),
        ("check --select ,", "--select"),
        ("check --write-baseline=", "--write-baseline"),
        ("check --baseline a --write-baseline b", "different files"),
        ("check --jobs 0", "--jobs"),
        ("check --output-format xml", "xml"),
        ("check --sel CAN201", "--sel"),
        ("check --add-noqa --fix", "--add-noqa cannot be used with --fix"),
        ("check --statistics --output-format sarif", "--statistics"),
        ("check --prune-baseline", "--baseline"),
        ("check --baseline absent.jsonl", "absent.jsonl"),
        ("check --write-baseline a.py/known.jsonl", "known.jsonl"),
        ("check --output-file .", "cannot write"),
        ("check - a.py", "standard input"),
        ("rule CAN999", "CAN999"),
    ],
)
def test_misuse_is_named(project, arguments, named):
    project.write("a.py", CLEAN)
    run = project.run(*arguments.split())
    assert run.status == 2
    assert named in run.err


def test_standard_input_stands_in_for_the_file(project):
    project.configure('per-file-ignores = {"tests/*" = ["CAN201"]}')
    project.write("a.py", DETACH)
    assert project.check("-", stdin=SWALLOW).places == ["-:7 CAN201"]
    assert project.check("--stdin-filename", "a.py", "-", stdin=SWALLOW).places == ["a.py:7 CAN201"]
    assert project.check("--stdin-filename", "tests/new.py", stdin=SWALLOW).places == []
    assert project.check().places == ["a.py:5 CAN101"]


@pytest.mark.parametrize("source", [CLEAN, SWALLOW])
def test_libcst_is_imported_only_to_analyse(project, source):
    def imports_libcst():
        return "libcst" in project.module("cancel_lint", "check", PYTHONPROFILEIMPORTTIME="1").err

    project.write("a.py", source)
    assert imports_libcst() == (source == SWALLOW)
    assert not imports_libcst()


def test_colour(project):
    project.write("a.py", "x = 1  # noqa: CAN201\n")
    assert "\x1b[" in in_terminal(project, *COMMAND, "check")
    assert "\x1b[" in in_terminal(project, *COMMAND, "check", "--diff")
    assert "\x1b" not in in_terminal(project, *COMMAND, "check", NO_COLOR="1")
    assert "\x1b" not in project.module("cancel_lint", "check").out


def test_progress_shows_on_long_runs_in_a_terminal(project):
    for index in range(4):
        project.write(f"m{index}.py", CLEAN)
    slow = (sys.executable, "-c", SLOW, "check", "--no-cache")
    assert re.search(r"Checking.*\d/4", in_terminal(project, *slow))
    assert project.execute(*slow).err == ""


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_is_quiet_and_leaves_no_worker(project, jobs):
    for index in range(600):
        project.write(f"m{index}.py", CLEAN)
    with subprocess.Popen(
        [sys.executable, "-c", SLOW, "check", "--jobs", jobs],
        cwd=project.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=60)  # returns once every worker has let go of the pipes
    assert (process.returncode, err) == (130, b"")


def test_a_closed_pipe_is_quiet(project):
    project.write("a.py", "x = 1  # noqa: CAN201\n")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "check"], cwd=project.root, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_closed_streams_still_give_the_status(project):
    project.write("a.py", CLEAN)
    assert project.execute("sh", "-c", '"$@" check >&- 2>&-', "sh", *COMMAND).status == 0
    run = project.execute("sh", "-c", '"$@" check - <&-', "sh", *COMMAND)
    assert (run.status, run.err) == (2, "error: standard input is closed\n")


def test_a_terminal_that_lacks_a_character(project):
    project.write("a.py", "é = 1  # noqa: CAN201\n")
    run = project.module("cancel_lint", "check", PYTHONIOENCODING="ascii")
    assert (run.status, run.err) == (1, "")
    assert r"\xe9 = 1" in run.out


def test_rule_explains_by_code_or_name(project):
    run = project.run("rule", "CAN201")
    assert run.out.startswith("# CAN201 swallowed-cancellation\n")
    assert RULES["CAN201"].explanation() in run.out
    assert run == project.run("rule", "swallowed-cancellation")
    assert [line.split()[0] for line in project.run("rule").out.splitlines()] == list(RULES)


def test_the_rules_page_is_current(project):
    page = (REPOSITORY / "docs/rules.md").read_text(encoding="utf-8")
    assert page == project.run("rule", "--all").out, "run: cancel-lint rule --all > docs/rules.md"
