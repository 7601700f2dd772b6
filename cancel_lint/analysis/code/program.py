"""What one check knows: the checked file and whatever it has had to read for it.

Conclusions are remembered for one check only. That keeps a file's findings the same whatever
was checked before it, and lets the workspace see everything that they depend on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import libcst as cst

from cancel_lint.analysis.code.body import Body
from cancel_lint.analysis.project.layout import Layout
from cancel_lint.analysis.project.mentions import occurrences
from cancel_lint.analysis.project.options import Options
from cancel_lint.analysis.project.vocabulary import Vocabulary, vocabulary_of
from cancel_lint.analysis.project.workspace import Workspace
from cancel_lint.analysis.source.outline import Outline, Scope
from cancel_lint.analysis.source.outline_cache import OutlineCache
from cancel_lint.analysis.source.parsing import UnreadableError, parse_expression

P = ParamSpec("P")
T = TypeVar("T")

MAX_EXPRESSION_LINES = 80  # longer ones are tables of data
UNKNOWN_EXPRESSION = cst.Ellipsis()


class Program:
    def __init__(self, workspace: Workspace, outlines: OutlineCache, options: Options) -> None:
        self.workspace = workspace
        self.options = options
        self._outlines = outlines
        self._modules: dict[str, Frame | None] = {}
        self._frames: dict[Scope, Frame] = {}

    def module(self, path: str) -> Frame | None:
        """None for a file that is missing or unreadable: its own check reports that."""
        if path not in self._modules:
            self._modules[path] = None
            if (text := self.workspace.text(path)) is not None:
                try:
                    self._modules[path] = self.frame(self._outlines.get(path, text).top)
                except UnreadableError:
                    return None
        return self._modules[path]

    def frame(self, scope: Scope) -> Frame:
        if scope not in self._frames:
            self._frames[scope] = Frame(self, scope)
        return self._frames[scope]

    def close(self) -> None:
        """Break the cycles, so that the memory comes back without a garbage collection."""
        for frame in self._frames.values():
            for conclusion in frame.memo.values():
                if release := getattr(conclusion, "release", None):
                    release()
            vars(frame).clear()
        vars(self).clear()


class Frame:
    """A module, class or function, as seen by one check."""

    def __init__(self, program: Program, scope: Scope) -> None:
        self.program = program
        self.scope = scope
        self.parent: Frame | None = program.frame(scope.parent) if scope.parent else None
        self.module: Frame = self.parent.module if self.parent else self
        self.memo: dict[object, Any] = {}

    @property
    def outline(self) -> Outline:
        return self.scope.outline

    @cached_property
    def layout(self) -> Layout:
        if self.parent:
            return self.module.layout
        return Layout(self.outline.path, self.outline.text, self.program.workspace)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self.parent:
            return self.module.vocabulary
        return vocabulary_of(self.outline.path, self.program.options, self.program.workspace)

    @cached_property
    def body(self) -> Body:
        """Raises `UnreadableError` if libcst rejects the code."""
        parsed = self.outline.parsed
        if self.scope not in parsed:
            parsed[self.scope] = Body(self.scope)
        body: Body = parsed[self.scope]
        return body

    def is_readable(self) -> bool:
        try:
            return self.body is not None
        except UnreadableError:
            return False

    def holds(self, node: cst.CSTNode) -> bool:
        """Whether `node` is part of the body, as opposed to an expression from the outline."""
        return "body" in vars(self) and node in self.body

    def expression(self, node: ast.expr) -> cst.BaseExpression:
        """The CST of an expression from the outline, such as an annotation or an assigned value."""
        parsed = self.outline.parsed
        if node not in parsed:
            if (node.end_lineno or 0) - node.lineno > MAX_EXPRESSION_LINES:
                return UNKNOWN_EXPRESSION
            # A call stands for the object that it makes, so two alike must stay two nodes.
            parse = parse_text.__wrapped__ if isinstance(node, ast.Call) else parse_text
            parsed[node] = parse(ast.unparse(node))
        expression: cst.BaseExpression = parsed[node]
        return expression

    def enclosing(self) -> Iterator[Frame]:
        """This frame, then those around it."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    @cached_property
    def owner(self) -> Frame | None:
        """The class of this method, or of the method around this function."""
        return next((frame.parent for frame in self.enclosing() if frame.scope.receiver), None)

    def mentioning(self, word: str, prefix: str = "") -> Iterator[Frame]:
        """Every scope of the project whose own text has `word`, this module's first."""
        if not word:  # the spelling of something that has no name
            return
        yield from self.module.mentioning_here(word, prefix)
        for path in self.layout.files_mentioning(prefix + word):
            if path != self.outline.path and _offsets(self.program.workspace.text(path) or "", word, prefix):
                module = self.program.module(path)
                yield from module.mentioning_here(word, prefix) if module else ()

    def mentioning_here(self, word: str, prefix: str = "") -> list[Frame]:
        """The same within this scope alone."""
        return list(map(self.program.frame, self.scope.scopes_at(_offsets(self.scope.text, word, prefix))))


def _offsets(text: str, word: str, prefix: str) -> list[int]:
    return [at for at in occurrences(text, word) if text.endswith(prefix, 0, at)]


@lru_cache(maxsize=4096)
def parse_text(text: str) -> cst.BaseExpression:
    try:
        return parse_expression(text)
    except UnreadableError:
        return UNKNOWN_EXPRESSION


def remembered(
    *, on_recursion: Any
) -> Callable[[Callable[Concatenate[Frame, P], T]], Callable[Concatenate[Frame, P], T]]:
    """Remember a conclusion about a frame. A question that leads back to itself gets `on_recursion`."""

    def decorate(conclude: Callable[Concatenate[Frame, P], T]) -> Callable[Concatenate[Frame, P], T]:
        @wraps(conclude)
        def recall(frame: Frame, /, *args: P.args, **kwargs: P.kwargs) -> T:
            key, memo = (conclude, *args), frame.memo
            if key not in memo:
                memo[key] = on_recursion
                try:
                    memo[key] = conclude(frame, *args, **kwargs)
                except UnreadableError:
                    del memo[key]
                    raise
            conclusion: T = memo[key]
            return conclusion

        return recall

    return decorate
