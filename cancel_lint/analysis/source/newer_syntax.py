"""Makes syntax that is newer than the running interpreter, up to Python 3.15, readable by `ast`.

Masks move nothing around them, so lines and columns stay the same. `ast` then judges all that is
left. What a mask would blank is judged first, and stays unmasked if it is invalid, so that every
error is reported by the interpreter, where it is.
"""

import ast
import keyword
import re
import sys
from collections.abc import Callable, Iterator

from cancel_lint.analysis.source.skeleton import NAME, Replacement, Skeleton

Judge = Callable[[str], bool]

# `type X = ...` is masked as an assignment to an attribute of this name.
_ALIAS_OWNER = "_0_"


class TypeAlias(ast.stmt):
    """Stands for `ast.TypeAlias` before Python 3.13. Walks do not enter it, since it declares no fields."""

    name: ast.Name
    value: ast.expr


def mask(text: str, interpreter_accepts: Judge, libcst_accepts: Judge) -> str:
    source = Skeleton(text)
    masks: list[Replacement] = []
    if sys.version_info < (3, 13):  # 3.12 has both, but without defaults
        masks += _type_parameters(source, libcst_accepts)
        masks += _type_statements(source, libcst_accepts)
    if sys.version_info < (3, 14):
        masks += _templates(source, interpreter_accepts, libcst_accepts)
        masks += _bare_except_tuples(source)
    if sys.version_info < (3, 15):
        masks += lazy_imports(source)
        masks += _unpacking_comprehensions(source)
        masks += _plus_in_patterns(source)
    return source.replaced(masks)


def restore_statements(tree: ast.Module) -> None:
    """Where a mask had to use another kind of node, put the right kind back."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ExceptHandler) and isinstance(masked := node.type, ast.Compare):
            node.type = ast.copy_location(ast.Tuple([masked.left, *masked.comparators], ast.Load()), masked)
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, field, [])
            for index, child in enumerate(block):
                if isinstance(child, ast.Assign):
                    block[index] = _as_type_alias(child) or child
                else:
                    pending.append(child)


def _as_type_alias(statement: ast.Assign) -> TypeAlias | None:
    target = statement.targets[0]
    if isinstance(target, ast.Subscript):
        target = target.value
    if not isinstance(target, ast.Attribute) or getattr(target.value, "id", "") != _ALIAS_OWNER:
        return None
    alias = ast.copy_location(TypeAlias(), statement)
    alias.name = ast.copy_location(ast.Name(target.attr, ast.Store()), target)
    alias.value = statement.value
    return alias


def _blanked(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _are_type_parameters(bracketed: str, libcst_accepts: Judge) -> bool:
    return libcst_accepts(f"class C{bracketed}: pass")


def _type_parameters(source: Skeleton, libcst_accepts: Judge) -> Iterator[Replacement]:
    """`def f[T](x)` becomes `def f(   x)`, and `class C[T]:` becomes `class C( ):`."""
    done = 0
    for found in re.finditer(rf"(?:def(?<!\wdef)|class(?<!\wclass)) +{NAME} *\[", source.code):
        start = found.end() - 1
        if start < done:
            continue
        done = source.closer(start) + 1
        if not _are_type_parameters(source.text[start:done], libcst_accepts):
            return
        if arguments := re.compile(r" *\(").match(source.code, done):
            yield start, arguments.end(), "(" + _blanked(source.text[start + 1 : arguments.end()])
        elif found[0].startswith("class"):
            yield start, done, f"({_blanked(source.text[start + 1 : done - 1])})"


def _type_statements(source: Skeleton, libcst_accepts: Judge) -> Iterator[Replacement]:
    """`type X[T] = int` becomes `_0_. X[0] = int`."""
    for found in re.finditer(rf"type +({NAME}) *(?=[=[])", source.code):
        if keyword.iskeyword(found[1]) or not source.starts_statement(found.start()):
            continue
        start = end = found.end()
        if source.code[start] == "[":
            end = source.closer(start) + 1
            if not _are_type_parameters(source.text[start:end], libcst_accepts):
                return
            yield start + 1, end - 1, _blanked(source.text[start + 1 : end - 1]).replace(" ", "0", 1)
        if re.compile(r" *=(?!=)").match(source.code, end):
            yield found.start(), found.start() + len("type"), f"{_ALIAS_OWNER}."


def as_f_string(literal: str) -> str:
    return re.sub(r"\A([rR]?)[tT]", r"\1f", literal)


def _templates(source: Skeleton, interpreter_accepts: Judge, libcst_accepts: Judge) -> Iterator[Replacement]:
    """A t-string becomes an f-string. One that needs the grammar of Python 3.12 is also blanked."""
    for start, end in source.templates:
        literal = as_f_string(source.text[start:end])
        if interpreter_accepts(literal):
            yield start, end, literal
        elif libcst_accepts(literal):
            opening = source.code.index('"', start) - start
            quote = literal[opening]
            if literal.startswith(quote * 3, opening):
                quote *= 3
            blank = _blanked(literal[opening + len(quote) : -len(quote)])
            if len(quote) == 1:
                blank = re.sub(" ?\n", "\\\\\n", blank)
            yield start, end, literal[:opening] + quote + blank + quote


def _bare_except_tuples(source: Skeleton) -> Iterator[Replacement]:
    """`except A, B:` becomes `except A< B:`, since there is no room for parentheses."""
    for found in re.finditer(r"except(?<!\wexcept)\b", source.code):
        commas = []
        for mark in source.outside_brackets(found.end(), r", *(?=:)|[,:\n]|\bas\b|\bexcept\b"):
            if mark[0][0] == ",":
                trailing = source.code.startswith(":", mark.end())
                commas.append((mark.start(), mark.start() + 1, " " if trailing else "<"))
                continue
            if mark[0] == ":":
                yield from commas
            break


def lazy_imports(source: Skeleton) -> Iterator[Replacement]:
    """`lazy import x` becomes `import      x`."""
    for found in re.finditer(r"lazy( +)(import|from)\b", source.code):
        if source.starts_statement(found.start()):
            yield *found.span(), found[2] + source.text[found.start(1) : found.end(1)] + " " * len("lazy")


def _unpacking_comprehensions(source: Skeleton) -> Iterator[Replacement]:
    """`[*a for a in b]` becomes `[ a for a in b]`, and `{**a for a in b}` becomes `{0:a for a in b}`."""
    for found in re.finditer(r"[([{]\s*+(\*(?!\*))|\{\s*+(\*\*)", source.code):
        following = next(source.outside_brackets(found.end(), r",|\bfor\b"), None)
        if following and following[0] == "for":
            yield (*found.span(1), " ") if found[1] else (*found.span(2), "0:")


def _plus_in_patterns(source: Skeleton) -> Iterator[Replacement]:
    """`case +1:` becomes `case -1:`."""
    if not re.search(r"\+\s*\.?\d", source.code):
        return
    for found in re.finditer(r"\n +case\b", source.code):
        end = next(source.outside_brackets(found.end(), r"[:=\n]|\bif\b"), None)
        if end and end[0] in (":", "if"):
            for plus in re.compile(r"\+").finditer(source.code, found.end(), end.start()):
                yield *plus.span(), "-"
