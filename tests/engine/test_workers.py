import sys
from unittest import mock

import pytest
from scratch_project import BROKEN, CLEAN, DETACH, SWALLOW

from cancel_lint.engine.batch import worker_count

PADDING = f'"""{"padding " * 3000}"""\n'

# Runs the command with a checker that takes its process down on certain files.
DYING = """
import os, signal
from cancel_lint.cli.main import run
from cancel_lint.rules.checker import Checker

check = Checker.check

def dying(self, path, *rest):
    if path.endswith(("m07.py", "m08.py", "m59.py")):
        os.kill(os.getpid(), signal.SIGKILL)
    return check(self, path, *rest)

Checker.check = dying
run()
"""
CONCISE = ("check", "--output-format", "concise")


@pytest.fixture
def paths(project):
    sources = [SWALLOW, CLEAN, DETACH, BROKEN, CLEAN]
    return [str(project.write(f"p{n // 20}/m{n:02}.py", sources[n % 5] + PADDING)) for n in range(60)]


def test_only_large_runs_get_workers(project, paths):
    assert worker_count(paths, 2) == 2
    assert worker_count(paths, 1) == 1
    assert worker_count(paths, 64) == 3
    assert worker_count(paths[:20], 64) == 1


def test_workers_change_nothing_and_fill_the_cache(project, paths):
    alone = project.check("--no-cache", "--jobs", "1", "--ignore", "CAN001")
    assert len(alone.places) == 24
    assert project.module("cancel_lint", *CONCISE, "--jobs", "3", "--ignore", "CAN001") == alone
    with mock.patch("cancel_lint.rules.checker.Checker.check") as check:
        assert project.check("--jobs", "1", "--ignore", "CAN001", paths[0], paths[57]).status == 1
    check.assert_not_called()


def test_workers_on_systems_that_cannot_fork(project, paths):
    script = (
        "import multiprocessing, sys, types; from cancel_lint.engine import workers;"
        "multiprocessing.set_start_method('spawn'); workers.sys = types.SimpleNamespace(platform='darwin');"
        "from cancel_lint.cli.main import run; run()"
    )
    run = project.execute(sys.executable, "-c", script, *CONCISE, "--no-cache", "--jobs", "2")
    assert run == project.check("--no-cache", "--jobs", "1")


@pytest.mark.skipif(sys.platform != "linux", reason="the workers inherit the dying checker by forking")
def test_a_worker_that_dies_costs_one_file(project, paths):
    lost = ("p0/m07.py", "p0/m08.py", "p2/m59.py")
    healthy = project.check("--no-cache", "--jobs", "1").places
    run = project.execute(sys.executable, "-c", DYING, *CONCISE, "--jobs", "2")
    kept = [place for place in healthy if not place.startswith(lost)]
    assert run.places == sorted(kept + [f"{name}:1 CAN001" for name in lost])
    assert run.out.count("died (Killed)") == 3
    assert project.check("--jobs", "1").places == healthy
