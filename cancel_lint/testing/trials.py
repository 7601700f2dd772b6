"""One run of a scenario, on a loop of its own, cancelled according to a plan."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from cancel_lint.runtime import Scope, Token, observe
from cancel_lint.runtime.clocks import REAL_TIME
from cancel_lint.testing.failures import SweepFailure
from cancel_lint.testing.leftovers import Tasks, stop_tasks
from cancel_lint.testing.lines import Stack, waiting_stack
from cancel_lint.testing.plans import Means, Plan
from cancel_lint.testing.probes import Moment, Probe, TaskTree
from cancel_lint.testing.survivors import find_survivors
from cancel_lint.testing.virtual_time import VirtualTimeLoop

Scenario: TypeAlias = Callable[[Token], Awaitable[object]]

# A scenario in which nothing happens for this long is waiting to be cancelled.
_FOR_EVER = 365 * 86_400.0
# `cleanup` puts a cancellation off until the next suspension, and needs this many turns to make it land.
_TURNS_TO_LAND = 4


@dataclass(frozen=True)
class Limits:
    bound: float
    virtual_time: bool
    most_points: int
    max_seconds: float


class Point(NamedTuple):
    moment: Moment
    stack: Stack
    trail: int


class Trial:
    def __init__(self, scenario: Scenario, plan: Plan, limits: Limits) -> None:
        self.plan = plan
        self.limits = limits
        # Where each strike of the plan fell, and the points that came after the last.
        self.struck: list[Point] = []
        self.later_points: list[Point] = []
        # Whether it was stopped for going on and on, before its plan was carried out or with no plan.
        self.was_cut_short = False
        self.settling_time = 0.0
        self.error: BaseException | None = None
        self.has_cancelled_itself = False
        self.survivors: Tasks = set()
        self.failure: SweepFailure | None = None
        self._scenario = scenario
        # No grace: a second delivery would rescue the very hangs that a sweep looks for.
        self._scope = Scope(grace=math.inf, name="sweep")
        self._points_passed = 0
        self._struck_at = 0.0
        self._is_over = False
        self._timer: asyncio.TimerHandle | None = None
        # The tasks that suspended again after the scenario's end.
        self._late: set[Probe] = set()

    def run(self, judge: Callable[[Trial], SweepFailure | None]) -> None:
        """Run the scenario, and call `judge` while whatever it left is still alive."""
        factory = VirtualTimeLoop if self.limits.virtual_time else asyncio.SelectorEventLoop
        with asyncio.Runner(loop_factory=factory) as runner:
            self._loop = runner.get_loop()
            self.tree = TaskTree(self._loop, self._at_point)
            try:
                self._run_scenario()
                if self.tree.root.task.done():
                    self.survivors = find_survivors(
                        self.tree, self._late, self.limits.bound - self.settling_time
                    )
                self.failure = judge(self)
            finally:
                self._tear_down()

    def expire(self) -> None:
        """From the real clock's thread: `max_seconds` have passed."""
        with suppress(RuntimeError):  # the loop has just closed
            self._loop.call_soon_threadsafe(self._cut_short)

    def can_expire(self) -> bool:
        return not self._is_over

    def _run_scenario(self) -> None:
        root = self._loop.create_task(self._main())
        root.add_done_callback(lambda _: self._stop())
        self._stop_if_quiet(points_before=-1)
        REAL_TIME.arm(self, REAL_TIME.now() + self.limits.max_seconds)
        with observe(self.tree.observe):
            self._loop.run_forever()
        self._is_over = True
        self.has_cancelled_itself = root.cancelled() and not self.struck
        self.settling_time = self._loop.time() - self._struck_at if self.struck else 0.0

    async def _main(self) -> None:
        try:
            with self._scope as scope:
                self._at_point(Moment.START, self.tree.root)
                await self._start(scope.token)
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:
            self.error = error
            return
        finally:
            self._is_over = True
        for _ in range(_TURNS_TO_LAND if self.struck else 0):
            await asyncio.sleep(0)

    def _start(self, token: Token) -> Awaitable[object]:
        work = self._scenario(token)
        if not inspect.isawaitable(work):
            raise TypeError(f"a scenario is an async function, but {self._scenario!r} returned {work!r}")
        return work

    def _at_point(self, moment: Moment, probe: Probe) -> None:
        if self._is_over:
            if moment is Moment.SUSPENSION:
                self._late.add(probe)
            return
        number = self._points_passed
        self._points_passed += 1
        if len(self.struck) < len(self.plan):
            if number == self.plan[len(self.struck)].point:
                self._strike(_point(moment, probe))
        elif number < self.limits.most_points:
            self.later_points.append(_point(moment, probe))
        else:
            self._cut_short()

    def _strike(self, point: Point) -> None:
        means = self.plan[len(self.struck)].means
        if not self.struck:
            self._struck_at = self._loop.time()
            self._set_timer(self.limits.bound, self._stop_after_this_instant)
            self.tree.forget_cancellations()  # those so far were the scenario's own
        self.struck.append(point)
        self._points_passed = 0
        # This may cut short any kind of wait for a task that is stopping already.
        self.tree.given_time.update(probe.task for probe in self.tree.probes[1:] if probe.task.cancelling())
        if means is Means.SCOPE:
            self._scope.cancel()
        else:
            self.tree.root.task.cancel()

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        self._clear_timer()
        self._timer = self._loop.call_later(seconds, callback)

    def _clear_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _stop_if_quiet(self, points_before: int) -> None:
        points = self._points_passed
        if points == points_before:
            self._stop()
        else:
            self._set_timer(_FOR_EVER, lambda: self._stop_if_quiet(points))

    def _stop_after_this_instant(self) -> None:
        self._set_timer(1e-5, self._stop)  # to settle at the bound is not to pass it

    def _cut_short(self) -> None:
        if not self.struck and not self._is_over:
            self.was_cut_short = self._is_over = True
            self._stop()

    def _stop(self) -> None:
        if self._timer is not None:  # else the scenario's run is over, and the loop is on other business
            self._clear_timer()
            self._loop.stop()

    def _tear_down(self) -> None:
        self._is_over = True
        REAL_TIME.disarm(self)
        self._clear_timer()
        if asyncio.all_tasks(self._loop):
            self._scope.cancel()  # for threads
            self._loop.run_until_complete(stop_tasks(asyncio.all_tasks))
            for probe in self.tree.probes:
                if not probe.task.done():
                    probe.doom()
        self.tree.detach()


def _point(moment: Moment, probe: Probe) -> Point:
    stack = probe.spawned_at if moment in (Moment.SPAWN, Moment.END) else waiting_stack(probe.coroutine)
    return Point(moment, stack, probe.trail)
