import os
import shutil

import pytest
from scratch_project import BROKEN, LOST_CONTEXT, NO_ENTRY_CHECK, SWALLOW

from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Examiner
from cancel_lint.engine.rewriting import Rewriter, safe_fixes
from cancel_lint.findings import Edit, Fix, Span

CHECKED = NO_ENTRY_CHECK.replace("    await", "    token.check()\n    await")

WAYS_TO_SAVE = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "form feed, no final newline": lambda text: f"\f\n{text}".rstrip().encode(),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_fix_keeps_every_other_byte(project, way):
    saved = WAYS_TO_SAVE[way]
    path = project.write("a.py", saved(NO_ENTRY_CHECK))
    assert project.check("--fix") == (0, b"", "Fixed 1 finding.\n")
    assert path.read_bytes() == saved(CHECKED)
    assert project.check("--fix", "-", stdin=saved(NO_ENTRY_CHECK)).stdout == saved(CHECKED)


def test_a_fix_keeps_mode_and_links_and_replaces_the_file_whole(project):
    path = project.write("real/a.py", NO_ENTRY_CHECK)
    path.chmod(0o750)
    (project.root / "link.py").symlink_to(path)
    with path.open() as reader:
        assert project.check("--fix").status == 0
        assert reader.read() == NO_ENTRY_CHECK
    assert path.read_text() == CHECKED
    assert path.stat().st_mode & 0o777 == 0o750
    assert (project.root / "link.py").is_symlink()
    assert os.listdir(path.parent) == ["a.py"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_fix_by_root_keeps_the_owner(project):
    path = project.write("a.py", NO_ENTRY_CHECK)
    os.chown(path, 1234, 5678)
    project.check("--fix")
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == (CHECKED, 1234, 5678)


def test_unsafe_fixes_have_to_be_asked_for(project):
    project.write("a.py", SWALLOW)
    assert project.check("--fix").places == project.check("--unsafe-fixes").places == ["a.py:7 CAN201"]
    assert project.read("a.py") == SWALLOW
    assert project.check("--fix", "--unsafe-fixes").status == 0
    assert project.read("a.py") == SWALLOW + "        raise\n"


def test_fixes_share_an_import_and_a_second_run_changes_nothing(project):
    source = LOST_CONTEXT.replace("    return pool", "    pool.submit(audit)\n    return pool")
    path = project.write("a.py", source)
    assert project.check("--fix") == (0, b"", "Fixed 2 findings.\n")
    assert path.read_text().count("import") <= source.count("import") + 1
    written = path.stat()
    assert project.check("--fix", "--unsafe-fixes") == (0, b"", "")
    assert path.stat().st_ino == written.st_ino


def test_what_is_left_is_reported_at_its_new_place(project):
    project.write("a.py", NO_ENTRY_CHECK + SWALLOW)
    assert project.check("--fix").places == ["a.py:13 CAN201"]


def test_a_suppressed_finding_is_not_fixed(project):
    source = NO_ENTRY_CHECK.rstrip() + "  # noqa: CAN501\n"
    project.write("a.py", source)
    assert project.check("--fix") == (0, b"", "")
    assert project.read("a.py") == source


def test_the_cleanup_timeout_setting(project):
    project.configure("cleanup-timeout = 12.5")
    project.write(
        "a.py",
        SWALLOW.replace("except asyncio.CancelledError", "finally").replace("print", "await queue.put"),
    )
    assert project.check("--fix", "--unsafe-fixes").status == 0
    assert "12.5" in project.read("a.py")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_diff_is_what_fix_would_do(project, way):
    saved = WAYS_TO_SAVE[way]
    path = project.write("my app/a.py", saved(NO_ENTRY_CHECK))
    run = project.check("--diff")
    assert (run.status, path.read_bytes()) == (1, saved(NO_ENTRY_CHECK))
    project.write("fix.patch", run.stdout)
    assert project.execute("patch", "--binary", "-p0", "-i", "fix.patch").status == 0
    assert path.read_bytes() == saved(CHECKED)


@pytest.mark.parametrize("name", [" a.py", '"a\\b".py', "a\tb.py", "é\n.py", "é.py"])
@pytest.mark.parametrize("tool", ["patch -f -p0 -i", "git apply -p0"])
def test_a_diff_applies_whatever_the_file_is_called(project, name, tool):
    project.write(name, NO_ENTRY_CHECK)
    project.write("fix.patch", project.check("--diff").stdout)
    project.execute(*tool.split(), "fix.patch")
    assert project.read(name) == CHECKED


def test_a_diff_fails_only_on_changes_and_unreadable_files(project):
    project.write("a.py", SWALLOW)
    assert project.check("--diff") == (0, b"", "")
    project.write("b.py", BROKEN)
    run = project.check("--diff")
    assert (run.status, run.out) == (1, "")
    assert "CAN001" in run.err


@pytest.mark.parametrize("source", [SWALLOW.encode(), BROKEN.encode(), b"\xff\n"])
def test_standard_input_comes_back_even_if_nothing_is_fixed(project, source):
    path = project.write("a.py", NO_ENTRY_CHECK)
    run = project.check("--fix", "--stdin-filename", "a.py", stdin=source)
    assert (run.status, run.stdout, path.read_text()) == (1, source, NO_ENTRY_CHECK)
    assert run.err.startswith("a.py:")
    project.configure('exclude = ["a.py"]')
    assert project.check("--fix", "--force-exclude", "--stdin-filename", "a.py", stdin=source)[:2] == (
        0,
        source,
    )


def test_a_pipe_cannot_be_fixed_and_keeps_its_findings(project):
    run = project.module("cancel_lint", "check", "--fix", "/dev/stdin", stdin=NO_ENTRY_CHECK)
    assert (run.status, run.places) == (1, ["/dev/stdin:5 CAN501"])
    assert "not a regular file" in run.err


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write everything")
def test_a_read_only_file_is_left_alone(project):
    project.write("a.py", NO_ENTRY_CHECK).chmod(0o444)
    run = project.check("--fix")
    assert (run.places, project.read("a.py")) == (["a.py:5 CAN501"], NO_ENTRY_CHECK)
    assert "Permission denied" in run.err


@pytest.fixture
def rewriter(project):
    linter = Linter()
    path = str(project.write("a.py", NO_ENTRY_CHECK))
    return Rewriter(linter, {path: Examiner(linter).examine(path)})


def test_a_file_saved_after_the_check_is_fixed_as_it_now_is(project, rewriter):
    project.write("a.py", "# new\n" + NO_ENTRY_CHECK)
    rewriter.rewrite(safe_fixes)
    rewriter.save()
    assert project.read("a.py") == "# new\n" + CHECKED


def test_a_file_saved_after_the_rewrite_is_not_overwritten(project, rewriter):
    rewriter.rewrite(safe_fixes)
    path = project.write("a.py", SWALLOW)
    rewriter.save()
    assert path.read_text() == SWALLOW
    assert "changed" in rewriter.problems[str(path)]
    assert rewriter.changes.total() == 0


def test_fixes_that_never_settle_are_abandoned(project, rewriter):
    rewriter.rewrite(lambda text, findings: [Fix("", True, (Edit(Span(1, 0, 1, 0), "# again\n"),))])
    rewriter.save()
    assert project.read("a.py") == NO_ENTRY_CHECK
    assert [finding.span.line for result in rewriter.results.values() for finding in result.findings] == [5]
    assert rewriter.problems


def test_a_function_whose_fix_would_bring_a_new_finding_is_left_alone(project):
    futile = (
        "async def close(link):\n"
        "    try:\n"
        "        await link.flush()\n"
        "    except BaseException:\n"
        "        pass\n"
        "    finally:\n"
        "        if link.is_closed:\n"
        "            return\n"
    )
    path = project.write("a.py", f"{SWALLOW}\n\n{futile}")
    status, _, errors = project.check("--fix", "--unsafe-fixes")
    assert (status, errors.splitlines()[0]) == (1, "Fixed 1 finding.")
    assert path.read_text().endswith(futile)
    assert "raise" in path.read_text()


def test_a_fix_uses_an_import_that_the_function_repeats(project):
    path = project.write(
        "a.py",
        "import asyncio\n\n\nasync def f(link):\n    import asyncio\n\n"
        "    try:\n        await link.flush()\n    except BaseException:\n        pass\n",
    )
    assert project.check("--fix", "--unsafe-fixes").status == 0
    assert "except asyncio.CancelledError:" in path.read_text()
