"""Decides from text which functions a rule could fire in, so that the rest is never parsed by libcst."""

import ast
import re
from collections.abc import Iterable
from typing import Literal

from cancel_lint.analysis.project.layout import Layout
from cancel_lint.analysis.project.mentions import POOL_METHODS, mentions, occurrences
from cancel_lint.analysis.project.stand_ins import AMBIENT_LIBRARIES
from cancel_lint.analysis.project.vocabulary import Vocabulary
from cancel_lint.analysis.source.outline import Outline, Scope

Trigger = Literal["spawn", "cancel", "catch", "cleanup", "thread", "generator", "group", "token"]

_GROUP_SPAWNS = ("create_task", "start_soon", "start")

_BARE_EXCEPT = re.compile(r"except[\s\\]*:")
_WAIT = re.compile(r"\bawait\b|\basync\s+(?:with|for)\b")
_JUMP = re.compile(r"\b(?:return|break|continue|raise)\b")
_EXIT_VERDICT = re.compile(r"\braise[ (\[]+[^\s#]|\breturn +(?!None\b|False\b)\S")
# A spawn that is awaited on the spot, or the definition of a wrapper.
_SETTLED = re.compile(r"\s*(?:(?:[\w.]+ = )?await +[\w.]*|def +|async def +)")
_USED = re.compile(r"\)\s*[.(\[]")  # what is awaited is then not the task itself
_WORD = re.compile(r"\w+")
_WITH = re.compile(r"\bwith\b")


class Screen:
    def __init__(self, text: str, vocabulary: Vocabulary, layout: Layout) -> None:
        self._text = text
        self._words = vocabulary.words
        self._vocabulary = vocabulary
        self._layout = layout

    def hits(self, trigger: Trigger) -> list[int]:
        """Offsets at which the trigger may be."""
        text = self._text
        match trigger:
            case "spawn":
                plain = self._find(self._words["spawn"] - self._words["awaited-spawn"])
                loose = [at for at in plain if not self._is_settled(at)]
                return loose + self._find(self._words["awaited-spawn"])
            case "cancel":
                return self._find(["cancel"])
            case "thread":
                found = self._find(
                    [*self._words["thread"], *["to_thread"] * self._vocabulary.has_thread_locals]
                )
                if found or "Pool" in text or "pool." in text or "xecutor" in text:
                    found += [at for at in self._find(POOL_METHODS) if text[at - 1] == "."]
                return found if found and self._may_read_ambient_context() else []
            case "catch" | "cleanup" if "async" in text or (
                trigger == "catch" and self._has_synchronous_catch()
            ):
                bare = [match.start() for match in _BARE_EXCEPT.finditer(text)]
                return bare + self._find([*self._words["catch"], "finally", "__aexit__", "__exit__"])
            case "generator" if "yield" in text and self._find(self._words["scope"]):
                return self._find(["yield"])
            case "group" if "async with" in text:
                return self._find(_GROUP_SPAWNS) if self._find(self._words["scope"] - {"timeout"}) else []
            case "token" if self._vocabulary.has_tokens:
                return self._find(["def", *self._words["runtime"]])
        return []

    def scopes(self, trigger: Trigger, hits: list[int], outline: Outline) -> list[Scope]:
        return [scope for scope in outline.top.scopes_at(hits) if self._confirms(trigger, scope)]

    def _confirms(self, trigger: Trigger, scope: Scope) -> bool:
        match trigger:
            case "catch" | "cleanup":
                return self._may_meet_cancellation(trigger, scope)
            case "spawn":
                return not self._words["spawn"].isdisjoint(scope.calls)
            case "thread":
                words = {*self._words["thread"], *POOL_METHODS, "to_thread", "run_sync"}
                return not words.isdisjoint(scope.calls) or (
                    bool(scope.decorators) and self._mentions(scope, self._words["thread"])
                )
            case "generator":
                is_manager = scope.is_decorated("contextmanager", "asynccontextmanager")
                return not is_manager and self._opens_scope(scope) and scope.is_generator
            case "group":
                blocks = [
                    node
                    for node in scope.statements
                    if getattr(node, "items", None) or getattr(node, "finalbody", None)
                ]
                has_resource = len(blocks) > 1 or any(len(getattr(node, "items", ())) > 1 for node in blocks)
                return scope.is_async and has_resource and self._opens_scope(scope)
        return True

    def _is_settled(self, at: int) -> bool:
        text = self._text
        start, end = text.rfind("\n", max(at - 200, 0), at) + 1, text.find("\n", at, at + 200)
        return (
            bool(start and _SETTLED.fullmatch(text, start, at))
            and end > 0
            and not _USED.search(text, at, end)
        )

    def _opens_scope(self, scope: Scope) -> bool:
        return bool(_WITH.search(scope.text)) and not self._words["scope"].isdisjoint(scope.calls)

    def _may_meet_cancellation(self, trigger: Trigger, scope: Scope) -> bool:
        text = scope.text
        is_manager = not scope.is_async and bool(scope.decorators) and scope.is_generator
        if scope.name == "__exit__":
            return trigger == "catch" and bool(_EXIT_VERDICT.search(text))
        if not scope.is_async and not (trigger == "catch" and (is_manager or self._vocabulary.has_tokens)):
            return False
        if trigger == "cleanup" and not _WAIT.search(text):
            return False
        return scope.name == "__aexit__" or any(
            self._is_telling(trigger, scope, node) for node in scope.statements
        )

    def _is_telling(self, trigger: Trigger, scope: Scope, node: ast.AST) -> bool:
        """Whether a clause may see a cancellation, and does more than raise it again."""
        wanted = _WAIT if trigger == "cleanup" else _JUMP
        if isinstance(node, ast.Try | ast.TryStar):
            return bool(node.finalbody and wanted.search(scope.outline.lines_of(node.finalbody)))
        if isinstance(node, ast.With | ast.AsyncWith):
            return trigger == "catch" and self._names_cancellation(
                scope, [item.context_expr for item in node.items]
            )
        if not isinstance(node, ast.ExceptHandler) or (
            node.type and not self._names_cancellation(scope, [node.type])
        ):
            return False
        block, last = scope.outline.lines_of(node.body), node.body[-1]
        if trigger == "cleanup":
            return bool(wanted.search(block))
        return not (isinstance(last, ast.Raise) and last.exc is None and len(wanted.findall(block)) == 1)

    def _names_cancellation(self, scope: Scope, nodes: list[ast.expr]) -> bool:
        return not self._words["catch"].isdisjoint(_WORD.findall(scope.outline.lines_of(nodes)))

    def _has_synchronous_catch(self) -> bool:
        """Without `async`, a cancellation comes only from a token or from the block of a context manager."""
        text = self._text
        return (
            self._vocabulary.has_tokens
            or "def __exit__" in text
            or ("contextmanager" in text and "yield" in text)
        )

    def _may_read_ambient_context(self) -> bool:
        """The vocabulary looks only a few imports deep, and the work may call further."""
        if self._vocabulary.has_ambient_context or not self._layout.package:
            return True
        return any(self._layout.files_mentioning(word) for word in (*AMBIENT_LIBRARIES, "local()"))

    def _find(self, words: Iterable[str]) -> list[int]:
        return [at for word in words for at in mentions(self._text, word)]

    @staticmethod
    def _mentions(scope: Scope, words: Iterable[str]) -> bool:
        return any(word in scope.text and list(occurrences(scope.text, word)) for word in words)
