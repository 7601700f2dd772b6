"""Which tasks have outlived a scenario without the right to."""

from __future__ import annotations

import asyncio

from cancel_lint.testing.leftovers import Tasks, abandoned_tasks, lingering
from cancel_lint.testing.probes import Probe, TaskTree


def find_survivors(tree: TaskTree, late: set[Probe], seconds_left: float) -> Tasks:
    """Call this when the root has ended. `late` gathers the tasks that suspend again after that."""
    labelled = abandoned_tasks()
    strays = _strays(tree) and tree.loop.run_until_complete(_wait_for_strays(tree, seconds_left))
    # Work that needs no time can finish meanwhile, though nothing ever told it to stop.
    untold = {probe.task for probe in late if _was_never_told(probe, tree)}
    return strays | (untold - _with_offspring(tree.given_time | labelled, tree))


def _strays(tree: TaskTree) -> Tasks:
    return asyncio.all_tasks(tree.loop) - _with_offspring(abandoned_tasks(), tree)


async def _wait_for_strays(tree: TaskTree, seconds: float) -> Tasks:
    strays = await lingering(lambda: _strays(tree))
    if strays and strays <= _with_offspring(tree.given_time, tree):
        await asyncio.wait(strays, timeout=seconds)
        return await lingering(lambda: _strays(tree))
    return strays


def _was_never_told(probe: Probe, tree: TaskTree) -> bool:
    *below, top = probe.lineage()
    return top is tree.root and bool(below) and all(each.hit_at is None for each in below)


def _with_offspring(tasks: Tasks, tree: TaskTree) -> Tasks:
    if not tasks:
        return tasks
    return tasks | {probe.task for probe in tree.probes if any(up.task in tasks for up in probe.lineage())}
