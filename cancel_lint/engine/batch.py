"""Checks many files: from the cache where it can, and in workers where they pay."""

import os
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from cancel_lint.engine.cache import Cache
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.results import Examiner, Result

# A worker has to import libcst, which takes about as long as checking this much source.
_BYTES_PER_WORKER = 500_000
_BYTES_PER_OPEN = 2_000  # what any file costs, however short
_MIN_FILES_PER_WORKER = 8


def check_files(
    linter: Linter, paths: list[str], cache: Cache | None, jobs: int, on_checked: Callable[[int], None]
) -> dict[str, Result]:
    """Results in the order of `paths`. `on_checked` hears of each file checked, and how many need it."""
    results = {path: result for path in paths if cache and (result := cache.get(path))}
    missing = [path for path in paths if path not in results]
    try:
        with closing(_check(linter, missing, jobs)) as checked:
            for path, result in checked:
                results[path] = result
                if cache:
                    cache.put(path, result)
                on_checked(len(missing))
    finally:
        if cache:
            cache.save()
    return {path: results[path] for path in paths}


def worker_count(paths: list[str], jobs: int) -> int:
    """One means that the files are checked in this process."""
    jobs = min(jobs, len(paths) // _MIN_FILES_PER_WORKER)
    work = 0
    for path in paths:
        if work >= jobs * _BYTES_PER_WORKER:
            break
        with suppress(OSError):
            work += os.path.getsize(path) + _BYTES_PER_OPEN
    return max(1, min(jobs, work // _BYTES_PER_WORKER))


def _check(linter: Linter, paths: list[str], jobs: int) -> Generator[tuple[str, Result]]:
    if (count := worker_count(paths, jobs)) > 1:
        from cancel_lint.engine.workers import check_in_workers

        yield from check_in_workers(linter, paths, count)
    else:
        examiner = Examiner(linter)
        yield from ((path, examiner.examine(path)) for path in paths)
