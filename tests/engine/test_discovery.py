import os
import sys

import pytest
from scratch_project import BROKEN, SWALLOW


def checked(project, *arguments, **options):
    """The files that were checked, given that all are broken."""
    return [place.removesuffix(":1 CAN001") for place in project.check(*arguments, **options).places]


def fill(project, *names):
    for name in names:
        project.write(name, BROKEN)


def test_a_walk_takes_python_files_in_order(project):
    fill(project, "b.py", "a/z.py", ".hidden/c.py", "gui.pyw", "notes.txt", "stub.pyi", "build/d.py")
    assert checked(project) == [".hidden/c.py", "a/z.py", "b.py", "build/d.py", "gui.pyw"]


def test_a_named_file_is_checked_once_whatever_it_is_called(project):
    fill(project, "script", "a.py")
    assert checked(project, "script", "a.py", ".", "./a.py") == ["a.py", "script"]


def test_environments_are_skipped(project):
    fill(project, ".venv/a.py", "venv/a.py", "odd/lib/a.py", "conda/a.py", "x/node_modules/a.py")
    fill(project, "lib/venv/__init__.py")
    project.write("odd/pyvenv.cfg", "")
    project.write("conda/conda-meta/history", "")
    assert checked(project) == ["lib/venv/__init__.py"]
    assert checked(project, "odd") == ["odd/lib/a.py"]


@pytest.mark.parametrize("in_repository", [True, False])
def test_gitignore(project, in_repository):
    if in_repository:
        project.git("init")
    fill(project, "out/a.py", "src/a_gen.py", "src/keep_gen.py", "src/local.py", "local.py")
    project.write(".gitignore", "\ufeff/out/\r\n*_gen.py\r\n!keep_gen.py\r\n")
    project.write("src/.gitignore", "local.py\n")
    assert checked(project) == ["local.py", "src/keep_gen.py"]
    assert checked(project, "src") == ["src/keep_gen.py"]
    assert checked(project, "out/a.py") == ["out/a.py"]
    assert len(checked(project, "--no-respect-gitignore")) == 5


def test_a_gitignore_above_the_repository_does_not_count(project):
    project.write(".gitignore", "*\n")
    project.git("init", "inner")
    fill(project, "inner/a.py")
    assert checked(project, cwd="inner") == ["a.py"]


def test_exclude(project):
    project.configure('exclude = ["templates", "*_pb2.py"]')
    fill(project, "templates/a.py", "api/x_pb2.py", "api/x.py", "old.py")
    project.write("templates/pyproject.toml", "{{ not TOML }}")
    assert checked(project) == ["api/x.py", "old.py"]
    assert checked(project, "--exclude", "old.py") == ["api/x.py"]
    assert checked(project, "api/x_pb2.py") == ["api/x_pb2.py"]
    assert checked(project, "--force-exclude", "api/x_pb2.py", "old.py") == ["old.py"]


@pytest.mark.parametrize("pattern", ["gen", "*_pb2.py", "../app/gen", "{gen,x},y", "{root}/app/gen"])
@pytest.mark.parametrize("cwd", ["app", "[elsewhere]"])
def test_the_exclude_flag_from_any_folder(project, pattern, cwd):
    fill(project, "app/a.py", "app/gen/b_pb2.py", "[elsewhere]/c.py")
    flag = "--exclude", pattern.replace("{root}", str(project.root))
    for named in (["../app"], ["--force-exclude", "../app/a.py", "../app/gen/b_pb2.py"]):
        assert [os.path.basename(name) for name in checked(project, *flag, *named, cwd=cwd)] == ["a.py"]


def test_force_exclude_skips_what_a_search_skips(project):
    project.configure('exclude = ["templates", "vendor"]')
    project.write("templates/pyproject.toml", "{{ not TOML }}")
    project.configure("", "vendor/lib")
    names = ["a.py", "templates/a.py", "vendor/lib/a.py", "web/node_modules/gyp/a.py"]
    fill(project, *names)
    assert checked(project, "--force-exclude", *names) == checked(project) == ["a.py"]
    for folder in ("vendor/lib", "web/node_modules/gyp"):
        assert checked(project, "--force-exclude", "a.py", cwd=folder) == ["a.py"]


def test_finding_no_file_is_not_silent(project):
    project.write("docs/index.md", "")
    assert "no Python files to check under docs" in project.check("docs").err


def test_a_missing_path_is_misuse(project):
    fill(project, "a.py")
    run = project.check("a.py", "absent.py")
    assert (run.status, run.out) == (2, "")
    assert "absent.py" in run.err


def test_a_working_folder_reached_through_a_link(project, tmp_path, monkeypatch):
    fill(project, "a.py", "gen/b.py")
    (link := tmp_path / "link").symlink_to(project.root)
    monkeypatch.setenv("PWD", str(link))
    assert checked(project, str(link), "a.py", "--exclude", "./gen") == ["a.py"]


def test_odd_paths(project):
    names = ["[x]*.py", "café/ü.py", "with space/a b.py", "x.py/inner.py"]
    for name in names:
        project.write(name, SWALLOW)
    (project.root / "x.py/up").symlink_to("..")
    (project.root / "loop.py").symlink_to("loop.py")
    (project.root / "folder_link.py").symlink_to("café")
    (project.root / ".#lock.py").symlink_to("user@host.1234")
    os.mkfifo(project.root / "pipe.py")
    assert project.check().places == [f"{name}:7 CAN201" for name in names]
    assert project.check("x.py").places == ["x.py/inner.py:7 CAN201"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(project):
    fill(project, os.fsdecode(b"\xe9t\xe9/\xff.py"))
    assert checked(project) == checked(project) == [r"\udce9t\udce9/\udcff.py"]


def test_a_broken_link_is_reported(project):
    (project.root / "gone.py").symlink_to("nowhere.py")
    assert checked(project) == checked(project, "gone.py") == ["gone.py"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
def test_a_folder_that_cannot_be_listed_is_reported(project):
    fill(project, "locked/a.py", "z.py")
    (project.root / "locked").chmod(0)
    try:
        assert checked(project) == ["locked", "z.py"]
    finally:
        (project.root / "locked").chmod(0o700)
