"""Choosing the runs of a sweep."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cancel_lint.runtime.abandoning import close_if_coroutine
from cancel_lint.runtime.clocks import require_seconds
from cancel_lint.runtime.loops import running_loop
from cancel_lint.testing.lines import Stack
from cancel_lint.testing.plans import Means, Plan, Strike, parse_plan
from cancel_lint.testing.probes import Moment
from cancel_lint.testing.trials import Limits, Point, Scenario, Trial
from cancel_lint.testing.verdicts import judge

# A scenario that passes this many points is taken to be endless.
_ENDLESS = 20_000
_VISITS_SAMPLED = 5


class PartialSweepWarning(UserWarning):
    """The scenario was too long, or endless, so it was not cancelled at every point."""


@dataclass(frozen=True, slots=True)
class SweepReport:
    points: int
    """Where the scenario was cancelled: its start, each spawn and suspension, and ends of tasks."""
    runs: int
    slowest: float
    """The longest settling time, in seconds."""


def sweep(
    scenario: Scenario,
    *,
    bound: float = 10.0,
    virtual_time: bool = True,
    replay: str | None = None,
    max_points: int = 1_000,
    max_seconds: float = 5.0,
) -> SweepReport:
    """Run `scenario(token)` again and again, cancelling it at each point at which it can be.

    Raises `SweepFailure`, an `AssertionError`, if a cancellation is swallowed or replaced, if a task
    outlives the scenario, or if settling takes more than `bound` seconds. Its `point` is what `replay`
    takes. A scenario with more than `max_points` points, or that runs uncancelled for more than
    `max_seconds` of real time, is swept in part, with a warning.
    """
    __tracebackhide__ = True
    if not callable(scenario):
        close_if_coroutine(scenario)
        raise TypeError(f"a scenario is an async function that takes a token, not {scenario!r}")
    if running_loop() is not None:
        raise RuntimeError("sweep runs event loops of its own, so call it from a synchronous test")
    for name, limit in {"bound": bound, "max_seconds": max_seconds, "max_points": max_points}.items():
        require_seconds(name, limit)
        if limit < 0:
            raise ValueError(f"{name} must not be negative")
    limits = Limits(bound, virtual_time, max(_ENDLESS, max_points + 1), max_seconds)
    runs, slowest = 0, 0.0
    points: set[int] = set()
    for trial in (
        _sweep(scenario, limits, max_points) if replay is None else _replay(scenario, limits, replay)
    ):
        if trial.failure is not None:
            raise trial.failure
        runs += 1
        slowest = max(slowest, trial.settling_time)
        points.update(strike.point for strike in trial.plan[:1] if trial.struck)
    return SweepReport(len(points), runs, slowest)


def _run(scenario: Scenario, plan: Plan, limits: Limits) -> Trial:
    trial = Trial(scenario, plan, limits)
    trial.run(judge)
    if not trial.struck:
        if trial.error is not None:
            trial.error.add_note("The scenario raised this without being cancelled.")
            raise trial.error
        if trial.has_cancelled_itself:
            raise AssertionError("the scenario raised CancelledError without being cancelled")
    return trial


def _replay(scenario: Scenario, limits: Limits, point: str) -> Iterator[Trial]:
    trial = _run(scenario, parse_plan(point), limits)
    yield trial
    if len(trial.struck) < len(trial.plan):
        raise ValueError(f"the scenario ended before it reached the point {point!r}")


def _sweep(scenario: Scenario, limits: Limits, max_points: int) -> Iterator[Trial]:
    uncancelled = _run(scenario, (), limits)
    numbers = _choose(uncancelled, max_points)
    # Each way by which a task reaches an await in its cleanup is cancelled again once, not once for each
    # state that the other tasks can be in, which would square the number of runs.
    repeats: dict[tuple[Means, Point], tuple[Strike, int]] = {}
    missed = set()
    for number in numbers:
        for means in Means:
            first = Strike(means, number)
            trial = _run(scenario, (first,), limits)
            yield trial
            if trial.was_cut_short:
                missed.add(number)
            for later in _choose(trial, max_points):
                point = trial.later_points[later]
                if point.moment is Moment.SUSPENSION:
                    repeats.setdefault((means, point), (first, later))
    for first, later in repeats.values():
        for means in Means:
            if Means.TASK in (first.means, means):  # a scope is cancelled only once
                yield _run(scenario, (first, Strike(means, later)), limits)
    yield uncancelled
    swept = len(numbers) - len(missed)
    if uncancelled.was_cut_short or swept < len(uncancelled.later_points):
        ending = "had not ended after" if uncancelled.was_cut_short else "has"
        warnings.warn(
            f"the scenario {ending} {len(uncancelled.later_points):,} points, and was cancelled at "
            f"{swept:,} of them. Shorten it, or raise max_points or max_seconds",
            PartialSweepWarning,
            stacklevel=3,
        )


def _choose(trial: Trial, max_points: int) -> list[int]:
    """All the points that the run passed, or if they are too many, some visits to each line."""
    if len(trial.later_points) <= max_points and not trial.was_cut_short:
        return list(range(len(trial.later_points)))
    visits: defaultdict[Stack, list[int]] = defaultdict(list)
    for number, point in enumerate(trial.later_points):
        visits[point.stack].append(number)
    last = 0 if trial.was_cut_short else 1
    samples = (numbers[:_VISITS_SAMPLED] + numbers[len(numbers) - last :] for numbers in visits.values())
    return sorted({number for sample in samples for number in sample})
