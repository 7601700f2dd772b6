"""Text for people: safe to print, and coloured where that is welcome."""

import os
import re
import sys

# Control characters could drive the terminal or forge a line; bidirectional ones could reorder it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def wants_colour() -> bool:
    """For standard output. termcolor minds terminals, NO_COLOR and FORCE_COLOR."""
    from termcolor import can_colorize

    return can_colorize()


def paint(text: str, colour: str | None = None) -> str:
    from termcolor import colored

    return colored(text, colour, attrs=["bold"])


def plain(text: str, colour: str | None = None) -> str:
    return text


def complain(level: str, message: str) -> None:
    print(f"{level}: {printable(message)}", file=sys.stderr)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def shown_path(path: str, base: str | None = None) -> str:
    """Relative to `base` or the working folder if it is inside, and otherwise absolute."""
    return path.removeprefix(os.path.join(base or os.getcwd(), ""))
