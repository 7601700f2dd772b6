"""Garbage collection in the processes that we own."""

import gc


def collect_rarely() -> None:
    """Syntax trees are many small objects that live long, and the default pace keeps rescanning them."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
