"""What has been worked out from a file's text, kept for as long as the file has that text.

A cache of fixed size would not do: it must hold a whole project, and would fill up with keystrokes.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

Extra = TypeVarTuple("Extra")
T = TypeVar("T")

_BY_TEXT: dict[str, dict[object, Any]] = defaultdict(dict)


def remembered_by_text(work_out: Callable[[str, *Extra], T]) -> Callable[[str, *Extra], T]:
    def recall(text: str, *extra: *Extra) -> T:
        memo, key = _BY_TEXT[text], (work_out, extra)
        if key not in memo:
            memo[key] = work_out(text, *extra)
        result: T = memo[key]
        return result

    return recall


def forget_text(text: str | None) -> None:
    _BY_TEXT.pop(text or "", None)
