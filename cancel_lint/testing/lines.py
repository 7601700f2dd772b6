"""The lines of the user's code at which a task stands."""

from __future__ import annotations

import importlib.metadata
import linecache
import os
import sys
from functools import cache
from types import FrameType
from typing import TypeAlias

from cancel_lint.runtime import Location
from cancel_lint.runtime.log import printable
from cancel_lint.runtime.stacks import is_machinery, suspended_frames

Stack: TypeAlias = tuple[Location, ...]
"""Outermost first, without the frames of the standard library, the runtime and this package."""


def waiting_stack(coroutine: object) -> Stack:
    return tuple(_location(frame) for frame in suspended_frames(coroutine) if _is_shown(frame))


def calling_stack() -> Stack:
    """The running task's stack, or the running loop callback's."""
    locations = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_qualname != "Handle._run":
        if _is_shown(frame):
            locations.append(_location(frame))
        frame = frame.f_back
    return tuple(reversed(locations))


def is_third_party(stack: Stack) -> bool:
    files = {location.file for location in stack}
    return all("-packages" + os.sep in file for file in files) and files.isdisjoint(_installed_from_source())


def quote(heading: str, stack: Stack) -> list[str]:
    """The heading, then each line of the stack with its source. Nothing if the stack is empty."""
    lines = [f"  {heading}"] if stack else []
    for location in stack:
        source = printable(linecache.getline(location.file, location.line).strip())
        lines.append(f"    {location}: {source}".removesuffix(": "))
    return lines


def _location(frame: FrameType) -> Location:
    code = frame.f_code
    return Location(code.co_filename, frame.f_lineno, code.co_qualname.rpartition("<locals>.")[2])


def _is_shown(frame: FrameType) -> bool:
    return _is_users_file(frame.f_code.co_filename)


@cache
def _is_users_file(file: str) -> bool:
    return not is_machinery(file) and os.path.dirname(file) != os.path.dirname(__file__)


@cache
def _installed_from_source() -> frozenset[str]:
    """The project under test is in site-packages too when tox installs it, but it came from no index."""
    local = (each for each in importlib.metadata.distributions() if each.read_text("direct_url.json"))
    return frozenset(str(file.locate()) for each in local for file in each.files or ())
