import json
import os

import pytest
from scratch_project import BROKEN, CLEAN, DETACH, NO_ENTRY_CHECK, SWALLOW, Project

HEADER = '{"format": "cancel-lint baseline", "version": 1}\n'
WRITE = ("--write-baseline", "known.jsonl")
USE = ("--baseline", "known.jsonl")


@pytest.fixture
def adopted(project):
    project.write("app/detach.py", DETACH)
    project.write("app/swallow.py", SWALLOW)
    assert project.check(*WRITE) == (0, b"", "known.jsonl now lists 2 findings.\n")
    return project


def listed(project):
    return [f"{e['path']} {e['code']}" for e in map(json.loads, project.read("known.jsonl").splitlines()[1:])]


def test_the_file_is_versioned_and_sorted(adopted):
    assert adopted.read("known.jsonl").startswith(HEADER)
    assert listed(adopted) == ["app/detach.py CAN101", "app/swallow.py CAN201"]


def test_only_new_findings_fail(adopted):
    assert adopted.check(*USE) == (0, b"", "")
    adopted.write("app/new.py", SWALLOW)
    run = adopted.check(*USE)
    assert (run.status, run.places) == (1, ["app/new.py:7 CAN201"])


def test_entries_survive_line_shifts_and_reformatting(adopted):
    adopted.write("app/swallow.py", "# moved\n\n" + SWALLOW.replace("    ", "\t").replace("\n", "\r\n"))
    adopted.write("app/detach.py", DETACH.replace("(job())", "(\n        job(),  # wrapped\n    )"))
    assert adopted.check(*USE) == (0, b"", "")


def test_a_second_copy_is_new(adopted):
    adopted.write("app/detach.py", DETACH + "    asyncio.create_task(job())\n")
    assert adopted.check(*USE).places == ["app/detach.py:6 CAN101"]
    adopted.check(*WRITE)
    assert adopted.check(*USE).status == 0


def test_the_setting_works_from_any_folder_and_through_a_link(adopted, tmp_path):
    adopted.configure('baseline = "known.jsonl"')
    (tmp_path / "link").symlink_to(adopted.root)
    assert adopted.check(cwd="app") == (0, b"", "")
    assert adopted.check(*USE, str(tmp_path / "link/app")) == (0, b"", "")
    assert Project(adopted.root.rename(tmp_path / "moved")).check() == (0, b"", "")


def test_a_configured_baseline_can_be_written_for_the_first_time(project):
    project.configure('baseline = "known.jsonl"')
    project.write("a.py", SWALLOW)
    assert project.check().status == 2
    assert project.check(*WRITE).status == 0
    assert project.check().status == 0


@pytest.mark.parametrize("action", [WRITE, (*USE, "--prune-baseline")])
@pytest.mark.parametrize("part", [("app/detach.py",), ("--select", "CAN1")])
def test_a_partial_run_leaves_other_entries_alone(adopted, action, part):
    adopted.write("app/detach.py", CLEAN)
    adopted.write("app/swallow.py", CLEAN)
    assert adopted.check(*action, *part).status == 0
    assert listed(adopted) == ["app/swallow.py CAN201"]


def test_stale_entries_are_reported_and_pruned(adopted):
    adopted.write("app/swallow.py", CLEAN)
    (adopted.root / "app/detach.py").unlink()
    run = adopted.check(*USE)
    assert run.status == 0
    assert "CAN201 in app/swallow.py poll" in run.err
    assert "2 stale entries" in run.err
    adopted.write("app/new.py", SWALLOW)
    assert adopted.check(*USE, "--prune-baseline").places == ["app/new.py:7 CAN201"]
    assert listed(adopted) == []


def test_an_unreadable_file_keeps_its_entries_and_gains_none(adopted):
    adopted.write("app/swallow.py", BROKEN)
    run = adopted.check(*WRITE)
    assert (run.status, run.places) == (1, ["app/swallow.py:1 CAN001"])
    assert listed(adopted) == ["app/detach.py CAN101", "app/swallow.py CAN201"]


def test_known_findings_are_not_fixed(project):
    project.write("a.py", NO_ENTRY_CHECK)
    project.check(*WRITE)
    assert listed(project) == ["a.py CAN501"]
    assert project.check(*USE, "--fix").status == 0
    assert project.read("a.py") == NO_ENTRY_CHECK


def test_branches_merge(adopted):
    def commit_with(name):
        adopted.write(name, SWALLOW)
        adopted.check(*WRITE)
        adopted.git("add", ".")
        adopted.git("commit", "-m", name)

    adopted.git("init", "-b", "main")
    commit_with("app/middle.py")
    adopted.git("checkout", "-b", "side")
    commit_with("app/first.py")
    adopted.git("checkout", "main")
    commit_with("app/z_last.py")
    adopted.git("merge", "side", "-m", "merge")
    assert adopted.check(*USE) == (0, b"", "")


def test_pruning_sorts_what_a_merge_left(adopted):
    header, first, second = adopted.read("known.jsonl").splitlines(keepends=True)
    adopted.write("known.jsonl", header + second + first)
    assert adopted.check(*USE, "--prune-baseline") == (0, b"", "Removed 0 stale entries from known.jsonl.\n")
    assert adopted.read("known.jsonl") == header + first + second


def test_a_missing_baseline_says_how_to_make_one(project):
    run = project.check(*USE)
    assert run.status == 2
    assert "--write-baseline" in run.err


def test_a_baseline_never_replaces_a_pipe_or_device(project):
    project.write("a.py", SWALLOW)
    os.mkfifo(pipe := project.root / "known.jsonl")
    run = project.check(*WRITE)
    assert (run.status, pipe.is_fifo()) == (2, True)
    assert "not a regular file" in run.err


def test_a_baseline_checked_out_on_windows(adopted):
    adopted.write("known.jsonl", "\ufeff" + adopted.read("known.jsonl").replace("\n", "\r\n"))
    assert adopted.check(*USE) == (0, b"", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{}\n", "header"),
        (HEADER.replace("1", "2"), "version is 2"),
        (HEADER + '{"path": "a.py", "sco', "line 2"),
        (HEADER + '{"path": "a.py"}\n', "line 2"),
        (HEADER + '{"path": 1, "scope": "", "code": "", "digest": ""}\n', "line 2"),
        (HEADER + "<<<<<<< HEAD\n", "merge conflict"),
        (b"\xff\x00", "utf-8"),
    ],
)
@pytest.mark.parametrize("action", [USE, WRITE])
def test_a_damaged_baseline_is_misuse(project, content, cause, action):
    project.write("a.py", CLEAN)
    before = project.write("known.jsonl", content).read_bytes()
    run = project.check(*action)
    assert run.status == 2
    assert "known.jsonl" in run.err
    assert cause in run.err
    assert (project.root / "known.jsonl").read_bytes() == before
