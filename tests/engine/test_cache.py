import json
import os
import stat
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scratch_project import BROKEN, CLEAN, DETACH, LOST_CONTEXT, SWALLOW, Project

import cancel_lint
from cancel_lint.analysis.project.workspace import Question, Workspace
from cancel_lint.analysis.source.decoding import read_source
from cancel_lint.engine import stamps
from cancel_lint.engine.linter import Linter

SPAWNER = "import asyncio\n\n\ndef launch(job):\n    return asyncio.create_task(job)\n"
NO_SPAWNER = SPAWNER.replace("asyncio.create_task(job)", "list()".ljust(24))  # of the same size
CALLER = "from app.jobs import launch\n\n\nasync def start(job):\n    launch(job())\n"
AS_JSON = ("--output-format", "json")


@pytest.fixture
def app(project):
    project.write("app/__init__.py", "")
    project.write("app/caller.py", CALLER)
    return project


def settle():
    """Wait until the cache can trust the times of the files just written."""
    time.sleep(0.06)


def files_checked(project, *arguments):
    with mock.patch.object(Linter, "check", autospec=True, side_effect=Linter.check) as check:
        project.check(*arguments)
    return [os.path.basename(call.args[1]) for call in check.call_args_list]


def shards(project):
    return [path for path in (project.root / ".cancel_lint_cache").rglob("*-*") if path.is_file()]


def test_a_warm_run_checks_nothing_and_loses_nothing(project):
    project.write("a.py", SWALLOW)
    project.write("b.py", LOST_CONTEXT)
    cold = project.check(*AS_JSON)
    assert len(json.loads(cold.out)) == 2
    assert files_checked(project) == []
    assert project.check(*AS_JSON) == cold


def test_a_warm_run_reads_no_source(app):
    app.write("app/jobs.py", SPAWNER)
    settle()
    app.check()
    with mock.patch("cancel_lint.analysis.project.workspace.read_source", side_effect=read_source) as read:
        assert app.check().places == ["app/caller.py:5 CAN101"]
    assert [call.args[0] for call in read.call_args_list if os.path.exists(call.args[0])] == []


def test_only_what_changed_is_checked_again(project):
    project.write("a.py", SWALLOW)
    project.write("b.py", DETACH)
    project.check()
    project.write("a.py", SWALLOW)
    project.write("b.py", "# edited\n" + DETACH)
    assert files_checked(project) == ["b.py"]


def test_a_module_that_appears_changes_and_goes(app):
    assert app.check("app/caller.py").status == 0
    jobs = app.write("app/jobs.py", SPAWNER)
    assert app.check("app/caller.py").status == 1
    app.write("app/jobs.py", NO_SPAWNER)
    assert app.check("app/caller.py").status == 0
    app.write("app/jobs.py", SPAWNER)
    assert app.check("app/caller.py").status == 1
    jobs.unlink()
    assert app.check("app/caller.py").status == 0


def test_the_cache_is_warm_again_after_an_edit_in_another_package(app):
    app.configure("")
    app.write("app/jobs.py", "from lib.jobs import launch\n")
    app.write("lib/__init__.py", "")
    for source, status in [(NO_SPAWNER, 0), (SPAWNER, 1), (NO_SPAWNER, 0)]:
        app.write("lib/jobs.py", source)
        settle()
        assert app.check().status == status
        assert files_checked(app) == []


def test_an_edit_that_keeps_size_and_modification_time(app):
    jobs = app.write("app/jobs.py", NO_SPAWNER)
    before = jobs.stat()
    settle()
    assert app.check().status == 0
    jobs.write_text(SPAWNER)
    os.utime(jobs, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    assert jobs.stat().st_size == before.st_size
    assert app.check().status == 1


@pytest.mark.parametrize(
    ("written", "trusted"), [(99.99, False), (99.5, True), (99, False), (97, True), (500.5, False)]
)
def test_a_stamp_is_trusted_only_once_the_clock_has_ticked(written, trusted):
    nanoseconds = int(written * 10**9)
    status = SimpleNamespace(
        st_mtime_ns=nanoseconds, st_ctime_ns=nanoseconds, st_size=1, st_ino=1, st_mode=stat.S_IFREG
    )
    with mock.patch("time.time_ns", return_value=100 * 10**9), mock.patch("os.stat", return_value=status):
        stamp = stamps.Stamps(Workspace()).of(Question("text", "/a.py"))
    assert bool(stamp) == trusted


def test_settings_and_version_count(project, monkeypatch):
    project.write("a.py", SWALLOW)
    project.check()
    project.configure('bounded-calls = ["db.close"]')
    assert files_checked(project) == ["a.py"]
    assert files_checked(project, "--ignore", "CAN1") == ["a.py"]
    monkeypatch.setattr(cancel_lint, "__version__", "999")
    assert files_checked(project, "--ignore", "CAN1") == ["a.py"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"CAN201", b"CAN101"),
        lambda data: b"\x80\x04" + data,
    ],
)
def test_damage_only_costs_time(project, damage):
    project.write("a.py", SWALLOW)
    cold = project.check()
    (shard,) = shards(project)
    shard.write_bytes(damage(shard.read_bytes()))
    assert project.check() == cold
    assert files_checked(project) == []


def test_a_cache_that_cannot_be_written(project):
    project.write("a.py", SWALLOW)
    project.write(".cancel_lint_cache", "a file in the way")
    assert project.check() == project.check("--no-cache")


def test_the_cache_never_writes_through_a_link(project):
    project.write("a.py", SWALLOW)
    project.check()
    (shard,) = shards(project)
    shard.unlink()
    shard.symlink_to(project.write("notes.txt", "mine"))
    project.check()
    assert project.read("notes.txt") == "mine"


def test_where_the_cache_goes(project):
    project.write("src/a.py", CLEAN)
    project.configure("")
    project.git("init")
    project.git("add", ".")
    project.check("--no-cache")
    assert not (project.root / ".cancel_lint_cache").exists()
    project.check(cwd="src")
    assert shards(project)
    project.check("--cache-dir", "src")
    assert project.git("ls-files", "--others", "--exclude-standard") == ""
    assert files_checked(project, "--cache-dir", "src") == []


def test_concurrent_runs(project):
    for index in range(20):
        project.write(f"p{index}/a.py", f"x = {index}  # noqa: CAN201\n")
    expected = project.check("--no-cache")
    command = [sys.executable, "-m", "cancel_lint", "check", "--output-format", "concise"]
    runs = [subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) for _ in range(3)]
    assert [run.communicate()[0] for run in runs] == [expected.stdout] * 3
    assert project.check() == expected


NAMES = st.sampled_from(
    [
        "app/jobs.py",
        "app/jobs/__init__.py",
        "app/impl.py",
        "app/caller.py",
        "app/__init__.py",
        "lib.py",
        "lib/__init__.py",
    ]
)
CONTENTS = st.sampled_from(
    [
        SPAWNER,
        NO_SPAWNER,
        CALLER,
        "from app.impl import launch\n",
        "from .impl import *\n",
        "from lib import launch\n",
        SWALLOW,
        BROKEN,
    ]
)
STEPS = st.one_of(
    st.tuples(st.just("write"), NAMES, CONTENTS),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("delete"), NAMES, st.none()),
    st.tuples(st.just("configure"), st.sampled_from(["", 'spawners = ["app.jobs.launch"]']), st.none()),
)


@settings(
    max_examples=int(os.environ.get("CACHE_EXAMPLES", 30)), deadline=None, derandomize=True, database=None
)
@given(st.lists(st.tuples(STEPS, st.booleans(), st.sampled_from([".", "app"])), min_size=3, max_size=8))
def test_cached_and_uncached_runs_agree(steps):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        for name, content in {"__init__": "", "jobs": SPAWNER, "impl": SPAWNER, "caller": CALLER}.items():
            project.write(f"app/{name}.py", content)
        assert project.check().places == ["app/caller.py:5 CAN101"]
        for (action, first, second), pause, target in steps:
            if action == "write":
                project.write(first, second)
            elif action == "configure":
                project.configure(first)
            elif action == "delete":
                (project.root / first).unlink(missing_ok=True)
            elif (project.root / first).exists():
                (project.root / second).parent.mkdir(exist_ok=True)
                (project.root / first).replace(project.root / second)
            if pause:
                settle()
            assert project.check(*AS_JSON, target) == project.check(*AS_JSON, "--no-cache", target)
