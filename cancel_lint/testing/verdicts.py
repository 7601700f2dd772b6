"""Deciding whether a run went wrong, and saying where."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any

from cancel_lint.runtime.events import name_of_work
from cancel_lint.runtime.log import printable
from cancel_lint.testing.failures import Fault, SweepFailure
from cancel_lint.testing.leftovers import abandoned_tasks
from cancel_lint.testing.lines import is_third_party, quote, waiting_stack
from cancel_lint.testing.plans import Means, format_plan
from cancel_lint.testing.probes import Probe
from cancel_lint.testing.trials import Trial

_MOST_TASKS_SHOWN = 8
_MEANS = {Means.SCOPE: "its scope", Means.TASK: "Task.cancel()"}


def judge(trial: Trial) -> SweepFailure | None:
    root = trial.tree.root
    if trial.struck:
        if (swallower := _swallower(trial)) is not None:
            headline = f"the cancellation was swallowed: {swallower} returned as if there had been none"
            return _failure(trial, Fault.SWALLOWED, headline, [swallower.task])
        if trial.error is not None:
            headline = f"the cancellation was replaced: the scenario raised {printable(repr(trial.error))}"
            return _failure(trial, Fault.RAISED, headline, [root.task])
        # A loop that was blocked runs no timer, so the scenario may have ended after the bound.
        if not root.task.done() or trial.settling_time > trial.limits.bound + 1e-6:
            headline = (
                f"settling passed the bound of {trial.limits.bound:g} s: "
                "cleanup hangs, a wait is deaf, or a task caught the cancellation and carried on"
            )
            alive = asyncio.all_tasks(trial.tree.loop) - abandoned_tasks()
            return _failure(trial, Fault.UNSETTLED, headline, alive or [root.task])
    if count := len(trial.survivors):
        headline = f"{'a task' if count == 1 else f'{count} tasks'} survived the scenario"
        return _failure(trial, Fault.SURVIVED, headline, [root.task, *trial.survivors])
    return None


def _swallower(trial: Trial) -> Probe | None:
    tree = trial.tree
    root = tree.root
    has_returned = root.task.done() and not root.task.cancelled() and trial.error is None
    was_task_cancelled = any(strike.means is Means.TASK for strike in trial.plan[: len(trial.struck)])
    if has_returned and was_task_cancelled:
        return next(iter(tree.swallowers), root)
    # How a library ends its own background tasks is its business, so long as they end.
    own = (probe for probe in tree.swallowers if probe is root or not is_third_party(probe.hit_at or ()))
    return next((probe for probe in own if probe is not root or trial.error is None), None)


def _failure(trial: Trial, fault: Fault, headline: str, tasks: Iterable[asyncio.Task[Any]]) -> SweepFailure:
    point = format_plan(trial.plan[: len(trial.struck)])
    lines = [headline, *_describe_tasks(trial, set(tasks)), *_describe_strikes(trial)]
    failure = SweepFailure("\n".join([*lines, f'To replay this point alone: sweep(..., replay="{point}")']))
    failure.fault, failure.point, failure.__cause__ = fault, point, trial.error
    return failure


def _describe_tasks(trial: Trial, tasks: set[asyncio.Task[Any]]) -> list[str]:
    probes = [probe for probe in trial.tree.probes if probe.task in tasks]
    # The likely culprit goes first: the top of a stray subtree, or the leaf that the others wait for.
    probes.sort(key=lambda probe: len(probe.lineage()), reverse=not trial.survivors)
    lines = []
    for probe in probes[:_MOST_TASKS_SHOWN]:
        waits_at = waiting_stack(probe.coroutine)
        if probe.hit_at is not None and probe.hit_at != waits_at:
            lines += quote(f"{probe} got a cancellation at", probe.hit_at)
        lines += quote(f"{probe} still waits at", waits_at)
        if probe is not trial.tree.root:
            lines += quote(f"{probe} was started at", probe.spawned_at[-3 if trial.survivors else -1 :])
    if len(probes) > _MOST_TASKS_SHOWN:
        lines.append(f"  and {len(probes) - _MOST_TASKS_SHOWN} more tasks")
    for task in tasks - {probe.task for probe in probes}:  # made with `asyncio.Task(...)`
        lines += quote(f"task {printable(name_of_work(task))} still waits at", waiting_stack(task.get_coro()))
    return lines


def _describe_strikes(trial: Trial) -> list[str]:
    lines: list[str] = []
    for strike, point in zip(trial.plan, trial.struck, strict=False):
        verb = "and again" if lines else "the sweep cancelled the scenario"
        heading = f"{verb} by {_MEANS[strike.means]}, {point.moment} (point {strike.point})"
        lines += quote(heading, point.stack) or [f"  {heading}"]
    return lines or ["  nothing had cancelled the scenario"]
