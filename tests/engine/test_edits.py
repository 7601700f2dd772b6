import pytest

from cancel_lint.engine.edits import apply_fixes
from cancel_lint.findings import Edit, Fix, Span


def insert(line, column, text):
    return Edit(Span(line, column, line, column), text)


def fix(*edits):
    return Fix("", True, edits)


def test_a_shared_edit_is_applied_once():
    shared = insert(1, 0, "import m\n")
    fixes = [fix(shared, insert(2, 0, "m.")), fix(shared, insert(3, 0, "m."))]
    assert apply_fixes(b"\na\nb\n", fixes) == (b"import m\n\nm.a\nm.b\n", 2)


def test_edits_at_one_place_keep_their_order():
    assert apply_fixes(b"c\n", [fix(insert(1, 0, "b."), insert(1, 0, "a."))]) == (b"b.a.c\n", 1)


@pytest.mark.parametrize("second", [Edit(Span(1, 2, 1, 4), "z"), insert(1, 3, "z"), insert(1, 1, "z")])
def test_a_fix_that_meets_another_waits(second):
    fixes = [fix(Edit(Span(1, 0, 1, 3), "x")), fix(second, insert(2, 0, "z"))]
    assert apply_fixes(b"abcd\ne\n", fixes) == (b"xd\ne\n", 1)


@pytest.mark.parametrize("bad", ["(\n", "await x\n", "break\n"])
def test_a_fix_that_would_not_compile_is_dropped_alone(bad):
    assert apply_fixes(b"a\nb\n", [fix(insert(1, 0, bad)), fix(insert(2, 0, "c."))]) == (b"a\nc.b\n", 1)


def test_newer_syntax_can_be_fixed():
    assert apply_fixes(b"type A = int\nb\n", [fix(insert(2, 0, "c."))]) == (b"type A = int\nc.b\n", 1)


def test_new_lines_end_like_their_neighbours():
    fixes = [fix(insert(line, 0, "x\n")) for line in (1, 2, 3, 4)]
    assert apply_fixes(b"a\nb\rc\r\nd", fixes)[0] == b"x\na\nx\rb\rx\r\nc\r\nx\r\nd"


@pytest.mark.parametrize(
    ("header", "word"),
    [
        (b"\xef\xbb\xbf", "é😀".encode()),
        (b"# coding: latin-1\n", b"\xe9\xe8"),
        (b"# coding: cp932\n", b"\x87\x90\x95\x5c"),  # decoding and encoding would change the first
    ],
)
def test_columns_count_characters_and_bytes_are_kept(header, word):
    line = header.count(b"\n") + 1
    before = header + b"x = '" + word + b"', y\n"
    assert apply_fixes(before, [fix(insert(line, 10, "z."))])[0] == before.replace(b"y\n", b"z.y\n")


def test_text_that_the_encoding_lacks_is_refused():
    before = b"# coding: ascii\nx\n"
    assert apply_fixes(before, [fix(insert(2, 0, "é."))]) == (before, 0)
