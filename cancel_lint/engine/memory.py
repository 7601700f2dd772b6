"""The pace of garbage collection."""

import gc


def collect_rarely() -> None:
    """Syntax trees are many small objects that live long, and the default pace keeps rescanning them.

    So the analysis avoids reference cycles, such as a nested function that calls itself, or breaks them.
    """
    gc.set_threshold(1_000_000, 20, 20)
