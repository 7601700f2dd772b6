from contextlib import contextmanager

import pytest
from lsprotocol import types
from scratch_project import CLEAN, DETACH, LOST_CONTEXT, NO_ENTRY_CHECK, SWALLOW
from scripted_editor import Editor, codes

SUBMITS = """\
from concurrent.futures import ThreadPoolExecutor

from audit import record


def submit(pool: ThreadPoolExecutor):
    return pool.submit(record)
"""
READS_CONTEXT = """\
from contextvars import ContextVar

user = ContextVar("user")


def record():
    return "😀", user.get()
"""
READS_NOTHING = "def record():\n    return 1\n"


@contextmanager
def running_editor(root, capabilities=None):
    editor = Editor(root, capabilities)
    try:
        yield editor
    finally:
        editor.quit()


@pytest.fixture(scope="module")
def shared_editor(tmp_path_factory):
    with running_editor(tmp_path_factory.mktemp("editor")) as editor:
        yield editor


@pytest.fixture
def editor(shared_editor, project):
    """One server for all tests, since it takes a while to start. Each has a project of its own."""
    shared_editor.root = project.root
    project.configure("")
    yield shared_editor
    for name in shared_editor.texts:
        shared_editor.close(name)
    shared_editor.texts.clear()
    messages, shared_editor.messages = shared_editor.messages, []
    assert messages == []


def extent(diagnostic_or_location):
    start, end = diagnostic_or_location.range.start, diagnostic_or_location.range.end
    return start.line, start.character, end.line, end.character


def test_diagnostics_follow_unsaved_text(editor, project):
    project.write("app é.py", CLEAN)
    [found] = editor.open("app é.py", DETACH)
    assert (found.code, found.source) == ("CAN101", "cancel-lint")
    assert found.severity == types.DiagnosticSeverity.Warning
    assert extent(found) == (4, 4, 4, 30)
    assert editor.type("app é.py", CLEAN) == []
    assert codes(editor.type("app é.py", DETACH, CLEAN, SWALLOW)) == ["CAN201"]
    editor.close("app é.py")
    editor.expect("app é.py", [])


def test_an_untitled_buffer_is_checked_and_another_language_is_not(editor):
    editor.open("pyproject.toml", "[tool.cancel-lint]\n", language="toml")
    assert codes(editor.open("untitled:Untitled-1", DETACH)) == ["CAN101"]
    assert editor.hover("pyproject.toml", 0, 0) is None
    assert editor.uri("pyproject.toml") not in editor.published


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_ranges_count_utf16_units_and_only_real_line_ends(editor, line_end):
    text = "# \f \u2028\n" + DETACH.replace(
        "asyncio.create_task(job())", "'😀é'; asyncio.create_task(job('😀'))"
    )
    [found] = editor.open("app.py", text.replace("\n", line_end))
    assert extent(found) == (5, 11, 5, 41)


def test_an_editor_may_choose_utf8_and_report_file_events(project):
    capabilities = types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=["utf-8", "utf-16"]),
        workspace=types.WorkspaceClientCapabilities(
            did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
        ),
    )
    with running_editor(project.root, capabilities) as editor:
        assert editor.capabilities.position_encoding == "utf-8"
        [found] = editor.open("app.py", DETACH.replace("    asyncio", "    '😀é'; asyncio"))
        assert found.range.start.character == 14
        assert [one.method for one in editor.registrations] == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]

        project.configure("ignore = ['CAN101']")
        event = types.FileEvent(editor.uri("pyproject.toml"), types.FileChangeType.Created)
        editor.notify(
            editor.client.workspace_did_change_watched_files, types.DidChangeWatchedFilesParams([event])
        )
        assert editor.actions("app.py", 4) == []
        editor.expect("app.py", [])


def test_the_related_location_may_be_in_another_file(editor, project):
    project.write("audit.py", READS_CONTEXT)
    [found] = editor.open("app.py", SUBMITS)
    [related] = found.related_information
    assert related.location.uri == editor.uri("audit.py")
    assert extent(related.location) == (6, 17, 6, 27)


def test_hover_explains_the_rule(editor):
    editor.open("app.py", DETACH + "# CAN201, but not CAN999\n")
    on_finding = editor.hover("app.py", 4, 10)
    assert "CAN101 detached-task" in on_finding.contents.value
    assert "## Good" in on_finding.contents.value
    assert extent(on_finding) == (4, 4, 4, 30)
    assert "swallowed-cancellation" in editor.hover("app.py", 5, 4).contents.value
    assert [editor.hover("app.py", *at) for at in [(0, 0), (4, 1), (5, 20), (99, 0)]] == [None] * 4


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        (LOST_CONTEXT, True),
        (SWALLOW, False),
        (SWALLOW.rstrip(), False),
        ("\ufeff" + LOST_CONTEXT.replace("\n", "\r\n"), True),
        ("# coding: latin-1\n" + NO_ENTRY_CHECK, True),
    ],
    ids=["import", "unsafe", "no final newline", "BOM and CRLF", "latin-1"],
)
def test_a_quick_fix_does_what_the_command_line_does(editor, project, text, safe):
    [found] = editor.open("app.py", text)
    fix, _ = editor.actions("app.py", found.range.start.line)
    assert (fix.kind, codes(fix.diagnostics)) == ("quickfix", [found.code])
    assert (fix.is_preferred, "unsafe" in fix.title) == (safe, not safe)
    assert editor.apply("app.py", fix) == []

    encoding = "latin-1" if "latin-1" in text else "utf-8"
    path = project.write("copy.py", text.encode(encoding))
    project.check("--fix", "--unsafe-fixes", "copy.py")
    assert editor.texts["app.py"] == path.read_bytes().decode(encoding)


def test_suppress_this_line(editor):
    editor.open("app.py", DETACH.replace("job())", "job('😀'))  # noqa: E501"))
    assert editor.actions("app.py", 0) == []
    assert editor.actions("app.py", 4, only=["refactor"]) == []
    suppress = editor.actions("app.py", 4)[-1]
    assert suppress.title.startswith("Suppress this line")
    assert editor.apply("app.py", suppress) == []
    assert editor.texts["app.py"].endswith("job('😀'))  # noqa: E501, CAN101\n")


def test_fix_all_applies_the_safe_fixes_only(editor):
    before = editor.open("app.py", NO_ENTRY_CHECK + LOST_CONTEXT + SWALLOW)
    assert codes(before) == ["CAN501", "CAN301", "CAN201"]
    [fix_all] = editor.actions("app.py", 0, only=["source.fixAll"])
    assert len(editor.actions("app.py", before[0].range.start.line)) == 2  # offering it changed nothing
    assert codes(editor.apply("app.py", fix_all)) == ["CAN201"]


def test_half_typed_code(editor):
    editor.open("app.py", "")
    for length in range(0, len(SWALLOW), 3):
        for found in editor.type("app.py", SWALLOW[:length]):
            assert "internal error" not in found.message
            assert found.range.end.line <= SWALLOW[:length].count("\n")
    [broken] = editor.type("app.py", SWALLOW + "def f(:\n")
    assert (broken.code, broken.severity, broken.range.start.line) == (
        "CAN001",
        types.DiagnosticSeverity.Error,
        8,
    )
    assert editor.actions("app.py", 8) == []
    assert codes(editor.type("app.py", SWALLOW)) == ["CAN201"]


@pytest.mark.parametrize("poison", ["a" + " or a" * 10_000, "(" * 10_000, "\0", "'\ud800'"], ids="o(0s")
def test_text_that_would_crash_a_parser(editor, poison):
    assert codes(editor.open("app.py", f"{DETACH}    b = {poison}\n")) == ["CAN001"]
    assert codes(editor.type("app.py", DETACH)) == ["CAN101"]


def test_an_imported_file_changes_on_disk(editor, project):
    assert editor.open("app.py", SUBMITS) == []
    project.write("audit.py", READS_CONTEXT)
    editor.expect("app.py", ["CAN301"])
    project.write("audit.py", READS_NOTHING)
    editor.expect("app.py", [])
    path = project.write("audit.py", READS_CONTEXT)
    editor.expect("app.py", ["CAN301"])
    path.unlink()
    editor.expect("app.py", [])


def test_an_imported_file_changes_in_another_buffer(editor, project):
    project.write("audit.py", READS_NOTHING)
    assert editor.open("app.py", SUBMITS) == []
    editor.open("audit.py", READS_CONTEXT)
    editor.expect("app.py", ["CAN301"])
    editor.close("audit.py")
    editor.expect("app.py", [])


def test_an_imported_file_is_saved_for_the_first_time(editor):
    editor.open("audit.py", READS_CONTEXT)
    editor.open("app.py", SUBMITS)
    editor.save("audit.py")
    editor.expect("app.py", ["CAN301"])


def test_settings_change(editor, project):
    assert codes(editor.open("src/app.py", DETACH)) == ["CAN101"]
    project.configure("exclude = ['src']")
    editor.expect("src/app.py", [])
    project.configure("")
    editor.expect("src/app.py", ["CAN101"])
    project.configure("select = ['CAN2']", folder="src")
    editor.expect("src/app.py", [])


def test_installed_and_vendored_code_gets_no_warnings(project):
    project.configure("exclude = ['vendor']")
    project.configure("", folder="vendor/lib")
    with running_editor(project.root) as editor:
        assert editor.open("vendor/lib/a.py", DETACH) == []
        assert editor.open("env/lib/site-packages/a.py", DETACH) == []
        assert codes(editor.open("app.py", DETACH)) == ["CAN101"]


def test_wrong_settings_are_shown_until_they_are_mended(editor, project):
    project.configure("selekt = []")
    [shown] = editor.open("app.py", DETACH)
    editor.type("app.py", DETACH + "\n")
    assert "selekt" in shown.message
    assert "selekt" in editor.messages.pop()
    project.configure("")
    editor.expect("app.py", ["CAN101"])


def test_the_baseline_hides_known_findings(editor, project):
    project.write("app.py", DETACH)
    project.check("--write-baseline", "known.jsonl")
    project.configure("baseline = 'known.jsonl'")
    assert codes(editor.open("app.py", SWALLOW + DETACH)) == ["CAN201"]
    project.write("app.py", SWALLOW + DETACH)
    project.check("--write-baseline", "known.jsonl")
    editor.expect("app.py", [])
