"""The cost of the runtime beside anyio and bare asyncio, in CPU time: `python benchmarks/runtime.py`.

Contenders take turns in one process, and each figure is the best of its rounds. No observer is attached.
The exit status is 1 if a ratio misses its target.
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import platform
import sys
import threading
import time
import timeit
import tracemalloc
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, TypeAlias

import anyio

from cancel_lint.runtime import Group, Scope

SCOPES = 20_000
CHECKS = 500_000
GROUPS, CHILDREN = 50, 100
FAN_OUT, DEPTH = 10, 4
TREE_SIZE = sum(FAN_OUT**level for level in range(DEPTH + 1))
NEVER = 3600

Contender: TypeAlias = Callable[[], Coroutine[Any, Any, float]]
"""Does the work, and returns the CPU seconds for one operation."""


async def time_statement(statement: str, number: int, **names: object) -> float:
    timer = timeit.Timer(statement, "gc.enable()", time.process_time, {**globals(), **names})
    return timer.timeit(number) / number


async def time_check() -> float:
    with ExitStack() as stack:
        return await time_statement("token.check()", CHECKS, token=stack.enter_context(Scope()).token)


async def child() -> None:
    await asyncio.sleep(0)


async def time_spawns(make_group: Callable[[], Any]) -> float:
    began = time.process_time()
    for _ in range(GROUPS):
        async with make_group() as group:
            for _ in range(CHILDREN):
                group.create_task(child())
    return (time.process_time() - began) / (GROUPS * CHILDREN)


async def time_anyio_spawns() -> float:
    began = time.process_time()
    for _ in range(GROUPS):
        async with anyio.create_task_group() as group:
            for _ in range(CHILDREN):
                group.start_soon(child)
    return (time.process_time() - began) / (GROUPS * CHILDREN)


class Tree:
    """Tasks that wait for ever. It is timed from the cancellation of its root until the root has exited."""

    def __init__(self, make_group: Callable[[], Any]) -> None:
        self.make_group = make_group
        self.alive = 0
        self.grown = asyncio.Event()

    def spawn(self, group: Any, depth: int) -> None:
        group.create_task(self.node(depth))

    async def node(self, depth: int) -> None:
        self.alive += 1
        if self.alive == TREE_SIZE:
            self.grown.set()
        try:
            if depth == DEPTH:
                await asyncio.get_running_loop().create_future()
            async with self.make_group() as group:
                for _ in range(FAN_OUT):
                    self.spawn(group, depth + 1)
        finally:
            self.alive -= 1

    async def time_settling(self, cancel: Callable[[Any, list[asyncio.Task[None]]], object]) -> float:
        async with self.make_group() as root:
            others = asyncio.all_tasks()
            self.spawn(root, 0)
            spawned = list(asyncio.all_tasks() - others)
            await self.grown.wait()
            gc.collect()
            began = time.process_time()
            cancel(root, spawned)
        spent = time.process_time() - began
        if self.alive:
            raise RuntimeError(f"{self.alive} tasks outlived the root")
        return spent


class AnyioTree(Tree):
    def spawn(self, group: Any, depth: int) -> None:
        group.start_soon(self.node, depth)


@dataclass
class Case:
    name: str
    ours: Contender
    anyio: Contender | None = None
    stdlib: Contender | None = None
    most_of_stdlib: float = 1.3
    least_gain_on_anyio: float = 2.0


CASES = [
    Case(
        "enter and leave a scope",
        partial(time_statement, "with Scope(): pass", SCOPES),
        partial(time_statement, "with anyio.CancelScope(): pass", SCOPES),
    ),
    Case(
        "the same with a deadline",
        partial(time_statement, "with Scope(timeout=NEVER): pass", SCOPES),
        partial(time_statement, "with anyio.move_on_after(NEVER): pass", SCOPES),
    ),
    Case(
        "spawn and join, a task",
        partial(time_spawns, Group),
        time_anyio_spawns,
        partial(time_spawns, asyncio.TaskGroup),
    ),
    Case(
        f"settle {TREE_SIZE:,} tasks",
        lambda: Tree(Group).time_settling(lambda root, _: root.cancel()),
        lambda: AnyioTree(anyio.create_task_group).time_settling(lambda root, _: root.cancel_scope.cancel()),
        lambda: Tree(asyncio.TaskGroup).time_settling(lambda _, spawned: spawned[0].cancel()),
    ),
    Case(
        "token.check()",
        time_check,
        stdlib=partial(time_statement, "event.is_set()", CHECKS, event=threading.Event()),
        most_of_stdlib=2.0,
    ),
]


def measure(case: Case, rounds: int) -> dict[Contender | None, float]:
    contenders = [contender for contender in (case.ours, case.anyio, case.stdlib) if contender]
    best: dict[Contender | None, float] = {}
    for _ in range(rounds):
        for contender in contenders:
            gc.collect()
            seconds = asyncio.run(contender())
            best[contender] = min(seconds, best.get(contender, seconds))
    return best


async def memory_growth(scopes: int) -> int:
    """Bytes kept after so many scopes with deadlines under one parent, every tenth of them cancelled."""

    async def churn(count: int) -> None:
        for number in range(count):
            with Scope(parent.token, timeout=NEVER) as scope:
                if number % 10 == 0:
                    scope.cancel()
                    await asyncio.sleep(0)

    with Scope() as parent:
        await churn(1000)
        tracemalloc.start()
        await churn(scopes)
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    return kept


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="turns for each contender")
    parser.add_argument("--scopes", type=int, default=1_000_000, help="scopes in the memory measurement")
    options = parser.parse_args()
    row = "{:<26}{:>11}{:>11}{:>11}{:>14}{:>15}  {}".format
    print(f"Python {platform.python_version()}, anyio {version('anyio')}, {platform.machine()}")
    print("stdlib is asyncio.TaskGroup, or threading.Event.is_set() for the check\n")
    print(row("", "ours", "anyio", "stdlib", "anyio / ours", "ours / stdlib", "target"))
    misses = 0
    for case in CASES:
        best = measure(case, options.rounds)
        ours, peer, stdlib = best[case.ours], best.get(case.anyio), best.get(case.stdlib)
        is_met = (peer is None or peer / ours >= case.least_gain_on_anyio) and (
            stdlib is None or ours / stdlib <= case.most_of_stdlib
        )
        misses += not is_met
        ratios = (f"{peer / ours:.2f}x" if peer else "", f"{ours / stdlib:.2f}x" if stdlib else "")
        print(row(case.name, *map(duration, (ours, peer, stdlib)), *ratios, "met" if is_met else "MISSED"))
    kept = asyncio.run(memory_growth(options.scopes))
    print(f"\nmemory kept after {options.scopes:,} scopes under one parent: {kept / 1024:.1f} KiB")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
