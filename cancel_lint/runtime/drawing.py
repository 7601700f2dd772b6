"""Trees and times as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def outline(roots: Sequence[T], children_of: Callable[[T], Sequence[T]]) -> Iterator[tuple[str, T]]:
    """Walk trees from the top down, without recursion, giving each item with the branches that lead to it."""
    stack = [("", "", root) for root in reversed(roots)]
    while stack:
        branch, indent, item = stack.pop()
        yield branch, item
        for position, child in enumerate(reversed(children_of(item))):
            fork, rail = ("├─ ", "│  ") if position else ("└─ ", "   ")
            stack.append((indent + fork, indent + rail, child))


def duration(seconds: float) -> str:
    if seconds >= 10:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"
