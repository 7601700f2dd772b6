"""The runtime's logger, and making users' text safe to print."""

import logging

logger = logging.getLogger("cancel_lint.runtime")


def printable(text: object) -> str:
    """Escape control characters, so that a name or a reason cannot forge a line or drive a terminal."""
    try:
        raw = str(text)
    except Exception:
        raw = f"<unprintable {type(text).__name__}>"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in raw)
