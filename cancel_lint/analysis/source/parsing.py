"""Every call into a parser. Text here is decoded, with "\\n" line ends and no BOM.

Helpers for unusual text are imported where they are needed, to keep them out of start-up.
"""

import ast
import re
import symtable
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from cancel_lint.analysis.source import limits

if TYPE_CHECKING:
    import libcst

T = TypeVar("T")

# What the interpreter's parser raises. ValueError is for NUL bytes and lone surrogates.
_REJECTIONS = (SyntaxError, ValueError, MemoryError, RecursionError)


class UnreadableError(Exception):
    """The text is not valid Python, or is past a limit. Lines count from 1, columns from 0."""

    def __init__(self, reason: str, line: int = 1, column: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.column = column


def check_syntax(text: str) -> None:
    """Raise exactly when `parse_outline` would, without the cost of building its tree."""
    try:
        _parse_or_mask(text, _symbols)
    except UnreadableError:
        # A symbol table also fails on code that parses, such as a stray `nonlocal`.
        parse_outline(text)


def parse_outline(text: str) -> tuple[ast.Module, str]:
    """Return the `ast` of a file, and the text that its byte offsets refer to.

    That text is the original, or a copy with syntax newer than this interpreter masked
    character for character, so that lines and code point columns stay the same.
    """
    tree, parsed = _parse_or_mask(text, _tree)
    if parsed is not text:
        from cancel_lint.analysis.source.newer_syntax import restore_statements

        restore_statements(tree)
    return tree, parsed


def parse_as_it_is(text: str) -> ast.Module | None:
    """The `ast` of a text, or None if this interpreter rejects it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return _tree(text)
        except _REJECTIONS:
            return None


def parse_block(text: str) -> "libcst.Module":
    """Parse statements cut from a file that `parse_outline` has accepted."""
    import libcst

    if "lazy" in text and re.search(r"lazy[\s\\]+(?:import|from)", text):
        from cancel_lint.analysis.source.newer_syntax import lazy_imports
        from cancel_lint.analysis.source.skeleton import Skeleton

        source = Skeleton(text)
        text = source.replaced(lazy_imports(source))
    return _parse_or_respell(text, libcst.parse_module)


def parse_expression(text: str) -> "libcst.BaseExpression":
    """Parse one expression. The text may be anything, since string annotations come this way."""
    import libcst

    return _parse_or_respell(text, libcst.parse_expression)


def _tree(text: str) -> ast.Module:
    with limits.recursion_headroom(1000):
        return ast.parse(text)


def _symbols(text: str) -> object:
    # Less headroom than for the tree, which has more levels: what passes here must pass there.
    with limits.recursion_headroom(300):
        return symtable.symtable(text, "<unknown>", "exec")


def _parse_or_mask(text: str, parse: Callable[[str], T]) -> tuple[T, str]:
    with warnings.catch_warnings(action="ignore"):
        try:
            try:
                return parse(text), text
            except SyntaxError:
                from cancel_lint.analysis.source.newer_syntax import mask

                masked = mask(text, _interpreter_accepts, _libcst_accepts)
                if masked == text:
                    raise
                text = masked
                return parse(text), text
        except _REJECTIONS as error:
            raise _explain(error, text) from None


def _explain(error: Exception, text: str) -> UnreadableError:
    if stray := re.search("[\0\ud800-\udfff]", text):
        offset = stray.start()
        return UnreadableError(
            "source code cannot contain " + ("a null byte" if stray[0] == "\0" else "a lone surrogate"),
            text.count("\n", 0, offset) + 1,
            offset - text.rfind("\n", 0, offset) - 1,
        )
    if isinstance(error, SyntaxError):
        return UnreadableError(error.msg, error.lineno or 1, max((error.offset or 1) - 1, 0))
    if isinstance(error, ValueError):
        return UnreadableError(str(error))
    return _too_deep(text) or UnreadableError("too deeply nested or too large for Python's own parser")


def _too_deep(text: str) -> UnreadableError | None:
    if line := limits.line_past_max_depth(text):
        return UnreadableError(f"nested or chained past the limit of {limits.MAX_DEPTH:,} levels", line)
    return None


def _interpreter_accepts(text: str) -> bool:
    try:
        _symbols(text)
    except _REJECTIONS:
        return False
    return True


def _libcst_accepts(text: str) -> bool:
    try:
        parse_block(text)
    except UnreadableError:
        return False
    return True


def _parse_or_respell(text: str, parse: Callable[[str], T]) -> T:
    depth = limits.depth_bound(text)
    if depth > limits.MAX_DEPTH and (refusal := _too_deep(text)):
        raise refusal
    try:
        return _call_libcst(text, depth, parse)
    except UnreadableError:
        from cancel_lint.analysis.source.libcst_gaps import respell

        respelled = respell(text)
        if respelled == text:
            raise
        return _call_libcst(respelled, depth, parse)


def _call_libcst(text: str, depth: int, parse: Callable[[str], T]) -> T:
    try:
        return limits.call_with_stack_for(depth, lambda: parse(text))
    except BaseException as error:
        # A panic in libcst's Rust code is no `Exception`, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        reason = str(getattr(error, "message", error)).partition("\n")[0] or type(error).__name__
        line = min(getattr(error, "raw_line", 1), text.count("\n") + 1)
        raise UnreadableError(f"libcst rejects it: {reason}", line) from None
