"""Where and how one run of a sweep is cancelled, and the text that names it for a replay."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple, TypeAlias


class Means(StrEnum):
    SCOPE = "scope"
    TASK = "task"


class Strike(NamedTuple):
    means: Means
    point: int
    """Counted from the start of the scenario, which is point 0, or else from the strike before."""


Plan: TypeAlias = tuple[Strike, ...]

_UNCANCELLED = "never"
_STRIKE = re.compile(r"(scope|task)@([0-9]+)")


def format_plan(plan: Plan) -> str:
    return "+".join(f"{strike.means}@{strike.point}" for strike in plan) or _UNCANCELLED


def parse_plan(text: str) -> Plan:
    if text == _UNCANCELLED:
        return ()
    matches = [_STRIKE.fullmatch(part) for part in str(text).split("+")]
    if not all(matches):
        raise ValueError(f"replay must be a point as a failed sweep names it, like 'task@3', not {text!r}")
    return tuple(Strike(Means(match[1]), int(match[2])) for match in matches if match)
