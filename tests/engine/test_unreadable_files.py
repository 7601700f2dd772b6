from codecs import BOM_UTF8

import pytest
from scratch_project import BROKEN, DETACH, SWALLOW

from cancel_lint.analysis.source.decoding import MAX_FILE_BYTES
from cancel_lint.rules.checker import Checker

SOURCE = "# first\n# second\n" + SWALLOW.replace("stopped", "arrêté")
LATIN_1 = SOURCE.replace("first", "coding: latin-1")

SAVED_DIFFERENTLY = {
    "bom": BOM_UTF8 + SOURCE.encode(),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "cr, with `encoding=` in the code": (SOURCE + "print(encoding=b)\n").replace("\n", "\r").encode(),
    "mixed line ends": SOURCE.replace("\n", "\r\n", 4).encode(),
    "form feed": SOURCE.replace("asyncio\n\n", "asyncio\n\f\n").encode(),
    "unicode line separators": SOURCE.replace("first", "a\u2028b\x85c\x1cd").encode(),
    "no final newline": SOURCE.rstrip().encode(),
    "latin-1": LATIN_1.encode("latin-1"),
    "latin-1, cr": LATIN_1.replace("\n", "\r").encode("latin-1"),
    "latin-1 above its declaration": SOURCE.replace("first", "é")
    .replace("second", "coding: l1")
    .encode("l1"),
    "shift-jis": SOURCE.replace("first", "coding: sjis 表示").replace("arrêté", "表示").encode("sjis"),
}


@pytest.mark.parametrize("variant", SAVED_DIFFERENTLY)
def test_how_a_file_is_saved_changes_nothing(project, variant):
    project.write("a.py", SOURCE)
    clean = project.check()
    assert clean.places == ["a.py:9 CAN201"]
    project.write("a.py", SAVED_DIFFERENTLY[variant])
    assert project.check() == clean
    assert project.check("--stdin-filename", "a.py", stdin=SAVED_DIFFERENTLY[variant]) == clean


@pytest.mark.parametrize(
    ("content", "place", "cause"),
    [
        (b"x = 1\n\n" + BROKEN.encode(), "3:", "syntax"),
        (b"x = 1\r\ny = 2\r\nz = '\xc3\xa9\xe9'\r\n", "3:7:", "0xe9 is not valid utf-8"),
        (BOM_UTF8 + b"x = '\xff'\n", "1:6:", "0xff"),
        (b"# coding: klingon\n", "1:1:", "klingon"),
        (b"# coding: hex\n", "1:1:", "hex"),
        ("x = 1\n".encode("utf-16"), "1:1:", "save the file as UTF-8"),
        (b"x = 1\n\0", "2:", "null"),
        (b"# noqa\nx = (  # noqa: CAN001\n", "2:", "never closed"),
    ],
)
def test_an_unreadable_file_costs_only_itself(project, content, place, cause):
    project.write("a.py", content)
    project.write("b.py", SWALLOW)
    run = project.check("--select", "CAN2")
    first, second = run.out.splitlines()
    assert run.status == 1
    assert first.startswith(f"a.py:{place}")
    assert "CAN001" in first
    assert cause in first
    assert second.startswith("b.py:7:")
    assert "CAN001" in project.run("check", "a.py").out


def test_the_size_limit(project):
    project.write("at.py", b"#" * MAX_FILE_BYTES)
    project.write("past.py", b"#" * (MAX_FILE_BYTES + 1))
    run = project.check()
    assert run.places == ["past.py:1 CAN001"]
    assert "10 MiB" in run.out


def test_a_notebook_is_refused(project):
    project.write("a.ipynb", '{"cells": []}')  # which is also valid Python
    run = project.check("a.ipynb")
    assert run.places == ["a.ipynb:1 CAN001"]
    assert "notebooks are not supported" in run.out


def test_an_internal_error_costs_one_file_and_is_not_cached(project, monkeypatch):
    project.write("a.py", SWALLOW)
    project.write("b.py", DETACH)
    check = Checker.check

    def failing(self, path, *rest):
        if path.endswith("a.py"):
            raise KeyError("planted")
        return check(self, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Checker, "check", failing)
        run = project.check()
    assert run.places == ["a.py:1 CAN001", "b.py:5 CAN101"]
    assert "KeyError: 'planted'" in run.out
    assert project.check().places == ["a.py:7 CAN201", "b.py:5 CAN101"]
