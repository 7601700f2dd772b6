"""These hold on every interpreter: by masking on an old one, and natively on Python 3.15."""

import ast

import libcst
import pytest

from cancel_lint.analysis.source.parsing import UnreadableError, check_syntax, parse_block, parse_outline

# Each calls `probe()` once, after the new syntax and on its last line.
NEWER = [
    "def f[T](x=probe()): pass",
    "async def f[T: (int, str) = bound(), *Ts = *tuple[int], **P = [int]] (x=probe()): pass",
    "def f[\n    T,  # a ] in a comment\n\n    É: 'a ] in a string',\n](x=probe()): pass",
    "class C[T]: probe()",
    "class C[\n    T\n](Base[T]): probe()",
    "type X = Annotated[int, hidden()]; probe()",
    "if a: type type[\nT\n] = list[T]; probe()",
    "type \\\n  X = int; probe()",
    'f"{a["é"]}"; probe()',
    'f"{"\\n".join(a)}" "plain"; probe()',
    'f"{f"{f"{a}"}"}"; probe()',
    'f"{a  # a " in a comment\n\n}"; probe()',
    'rf"""\\{a["""b"""]!r :>{w:{z}}}{{"""; probe()',
    'f"\\N{DIGIT ONE}{a["b"]:#x}"; probe()',
    't"{a}" Rt"{b["c"]=}"; probe()',
    "try: pass\nexcept A, b.B, (C, D),: probe()",
    "try: pass\nexcept*A,B:probe()",
    "lazy import a.b as c; probe()",
    "lazy from . import (\n    a,\n); probe()",
    "[*a for a in b], {*a for a in b}, (*a async for a in probe())",
    "{\n    **a[1, 2]\n    for a in probe()}",
    'f"{[*a for a in b]}"; probe()',
    "match a:\n    case +1 | {+2.5: _} if probe(): pass",
]


@pytest.mark.parametrize("source", NEWER)
def test_newer_syntax_leaves_positions_alone(source):
    text = source + "\n"
    check_syntax(text)
    parse_block(text)
    tree, parsed = parse_outline(text)
    [call] = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "probe"]
    before = parsed.split("\n")[call.lineno - 1].encode()[: call.col_offset].decode()
    assert call.lineno == text.count("\n")
    assert len(before) == source.split("\n")[-1].index("probe")


def test_statements_keep_their_kinds():
    tree, _ = parse_outline(
        "lazy import a\nlazy from b import c\ntype X[T] = Y\ntry:\n    type Z = int\nexcept A, B | C: pass\n"
    )
    assert [type(node).__name__ for node in tree.body] == ["Import", "ImportFrom", "TypeAlias", "Try"]
    assert [node.col_offset for node in tree.body] == [0, 0, 0, 0]
    alias, guarded = tree.body[2:]
    assert (alias.name.id, alias.value.id) == ("X", "Y")
    assert type(guarded.body[0]).__name__ == "TypeAlias"
    assert ast.unparse(guarded.handlers[0].type) == "(A, B | C)"


def test_look_alikes_are_not_masked():
    old = """\
type = lazy = case = 1
type[a] = type in [b]
text = "type X = 1; lazy import a"  # def f[T]
case[+1]: int = +1
g([*a, *[b for b in c]], {**a}, f"{a!r:>{b}}")
try: pass
except (A, B) as error: a, b = c
"""
    tree, _ = parse_outline(old + "type New = int\n")
    assert list(map(ast.dump, tree.body[:-1])) == list(map(ast.dump, ast.parse(old).body))


@pytest.mark.parametrize(
    "mistake",
    [
        "def f(:",
        "print 'a'",
        "def f[](): pass",
        "def f[T U](): pass",
        "def f[T]: pass",
        "class C[1]: pass",
        "type X[T]",
        "type X =",
        "a = type X = int",
        'f"{a["b"] c}"',
        't"{}"',
        't"{a"',
        "'unterminated",
        "if a: lazy import",
        "a = lazy import b",
        "f(**a for a in b)",
        "[*a, *b for a in c]",
    ],
)
def test_a_mistake_among_newer_syntax_is_reported_on_its_line(mistake):
    text = f'type A = int\nb = t"{{c["d"]}}"\n{mistake}\n'
    for parse in (check_syntax, parse_outline):
        with pytest.raises(UnreadableError) as caught:
            parse(text)
        assert caught.value.line == 3


def test_a_bare_except_tuple_cannot_be_named():
    with pytest.raises(UnreadableError, match="parenthesized"):
        parse_outline("try: pass\nexcept A, B as error: pass\n")


def test_a_lazy_import_is_an_ordinary_import_for_libcst():
    module = parse_block("lazy import a\nlazy from b import c\nd = 'lazy import e'\n")
    assert [type(line.body[0]) for line in module.body] == [libcst.Import, libcst.ImportFrom, libcst.Assign]
    assert "'lazy import e'" in module.code
