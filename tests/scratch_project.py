"""A throwaway project, sample faults to put in it, and ways to run the front ends there."""

import io
import os
import re
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from cancel_lint.cli.main import main

REPOSITORY = Path(__file__).parent.parent

CLEAN = "async def work(job):\n    await job()\n"

BROKEN = "def broken(:\n    pass\n"

# CAN201 on line 7, with an unsafe fix.
SWALLOW = """\
import asyncio


async def poll(queue):
    try:
        await queue.get()
    except asyncio.CancelledError:
        print("stopped")
"""

# CAN101 on line 5.
DETACH = """\
import asyncio


async def start(job):
    asyncio.create_task(job())
"""

# CAN107, which is opt-in, on line 7.
CANCEL_WITHOUT_WAIT = """\
import asyncio


async def stop(job):
    task = asyncio.create_task(job())
    print("started")
    task.cancel()
"""

# CAN501 on line 5, with a safe fix.
NO_ENTRY_CHECK = """\
from cancel_lint.runtime import Token


async def save(store, token: Token):
    await store.write("café")
"""

# CAN301 on line 11, with a safe fix that needs an import.
LOST_CONTEXT = """\
from contextvars import ContextVar

user = ContextVar("user")


def audit():
    return user.get()


def submit(pool: "ThreadPoolExecutor"):
    return pool.submit(audit)


from concurrent.futures import ThreadPoolExecutor
"""

# Variables that change what the front ends print, or which repository git works on.
_AMBIENT = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR", "CANCEL_LINT_CACHE_DIR", "NO_COLOR", "FORCE_COLOR")


class Run(NamedTuple):
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()

    @property
    def places(self):
        """Each finding as `path:line CODE`."""
        pattern = r"^(?:\./)?(.+?):(\d+):\d+: (CAN\d+) "
        return [f"{path}:{line} {code}" for path, line, code in re.findall(pattern, self.out, re.MULTILINE)]


class Project:
    def __init__(self, root):
        self.root = Path(root).resolve()
        self.root.mkdir(exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def configure(self, settings, folder="."):
        self.write(f"{folder}/pyproject.toml", f"[tool.cancel-lint]\n{settings}\n")

    def run(self, *arguments, stdin=b"", cwd="."):
        """Run the command in this process, which is much quicker than starting one."""
        out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
        source = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
        with (
            chdir(self.root / cwd),
            redirect_stdout(out),
            redirect_stderr(err),
            mock.patch("sys.stdin", source),
        ):
            try:
                status = main(list(arguments))
            except SystemExit as exit:
                status = exit.code
        return Run(status, out.buffer.getvalue(), err.buffer.getvalue().decode())

    def check(self, *arguments, **options):
        return self.run("check", "--output-format", "concise", *arguments, **options)

    def execute(self, *command, stdin="", **environment):
        done = subprocess.run(
            command,
            cwd=self.root,
            input=stdin.encode(),
            capture_output=True,
            env=os.environ | environment,
            timeout=600,
        )
        return Run(done.returncode, done.stdout, done.stderr.decode())

    def module(self, name, *arguments, **options):
        return self.execute(sys.executable, "-m", name, *arguments, **options)

    def git(self, *arguments):
        identity = (
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=no",
        )
        run = self.execute("git", *identity, *arguments)
        assert run.status == 0, run.out + run.err
        return run.out.strip()


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name in _AMBIENT or name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
            monkeypatch.delenv(name)
    return Project(tmp_path / "project")
