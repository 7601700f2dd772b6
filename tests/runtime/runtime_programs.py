"""Random nested programs, and an interpreter that checks the runtime's promises while it runs them.

The programs never swallow a cancellation, so after one no task may get through an ordinary wait.
Time is counted in ticks of the loop, which makes every interleaving without a thread repeatable.
"""

import asyncio
import contextlib
import math
from asyncio import CancelledError
from collections import defaultdict
from dataclasses import dataclass, field
from unittest import mock

from hypothesis import strategies as st

from cancel_lint.runtime import Group, Scope, Shield, cleanup, current_token, to_thread, use_loop_time

# A result that is ready may be returned first, once; a wait this long cannot be ready that soon.
LONG_ENOUGH = 3


class Boom(Exception):
    pass


ticks = st.integers(0, 12)
timeouts = st.none() | ticks
indices = st.integers(0, 7)

leaves = st.one_of(
    st.tuples(st.just("wait"), st.integers(0, 6)),
    st.tuples(st.just("wait"), st.integers(LONG_ENOUGH, 9)),
    st.tuples(st.just("token_sleep"), st.integers(0, 6)),
    st.tuples(st.just("check")),
    st.tuples(st.just("cancel_scope"), indices),
    st.tuples(st.just("thread"), st.sampled_from(["return", "raise", "sleep", "cancel"])),
)


def compounds(blocks):
    failing_blocks = st.tuples(blocks, st.booleans())
    return st.one_of(
        st.tuples(st.just("scope"), timeouts, st.none() | indices, blocks),
        st.tuples(st.just("shield"), timeouts, blocks),
        st.tuples(st.just("group"), timeouts, st.lists(failing_blocks, max_size=3), failing_blocks),
        st.tuples(st.just("cleanup"), timeouts, failing_blocks),
        st.tuples(st.just("timeout"), ticks, blocks),
        st.tuples(st.just("try_finally"), blocks, blocks),
        st.tuples(st.just("catch"), blocks),
    )


def blocks(depth):
    steps = leaves if depth == 0 else st.one_of(compounds(blocks(depth - 1)), leaves)
    return st.lists(steps, min_size=1, max_size=2 if depth < 4 else 3)


programs = blocks(4)
strikes = st.lists(
    st.tuples(st.integers(0, 20), st.sampled_from(["cancel_scope", "cancel_task"]), indices), max_size=4
)


class Timer:
    def __init__(self, when, callback, args):
        self.callback, self.args, self._when = callback, args, when

    def when(self):
        return self._when

    def cancel(self):
        self.callback = None

    def fire(self):
        if self.callback is not None:
            self.callback(*self.args)


class TickTime:
    """A mixin for a loop, whose clock then advances by one each time round."""

    def start_ticking(self):
        self.tick, self.timers = 0, defaultdict(list)
        self.call_soon(self.advance)

    def advance(self):
        self.tick += 1
        self.call_soon(self.advance)
        for timer in self.timers.pop(self.tick, ()):
            timer.fire()

    def time(self):
        return self.tick

    def call_at(self, when, callback, *args, context=None):
        timer = Timer(when, callback, args)
        self.timers[max(math.ceil(when), self.tick + 1)].append(timer)
        return timer

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.tick + delay, callback, *args)


@dataclass
class Fate:
    """What the interpreter knows about one task, independently of the runtime."""

    task_cancels: int = 0
    limits: list = field(default_factory=list)
    unwinding: int = 0
    raised_by_checks: list = field(default_factory=list)
    is_disturbed: bool = False  # by an error or a foreign cancellation, after which a delivery may repeat
    follows_a_stranger: bool = False  # a parent in another task was cancelled, which nothing here absorbs

    def has_foreign_cancellation(self):
        return self.task_cancels or any(limit.expired() for limit in self.limits)

    def check_displaced_by(self, error):
        while error is not None and error not in self.raised_by_checks:
            error = error.__context__
        return error


def nearest_is_cancelled():
    try:
        return current_token().cancelled
    except LookupError:
        return False


class Run:
    def __init__(self, loop):
        self.loop = loop
        self.scopes, self.tasks, self.violations = [], [], []
        self.fates = defaultdict(Fate)
        self.seen = set()

    @property
    def fate(self):
        return self.fates[asyncio.current_task()]

    def require(self, condition, promise):
        if not condition:
            self.violations.append(f"tick {self.loop.tick}: {promise}")

    def require_a_cause(self, where):
        fate = self.fate
        has_cause = nearest_is_cancelled() or fate.has_foreign_cancellation() or fate.follows_a_stranger
        self.require(has_cause, f"a cancellation leaked {where}")

    def strike(self, kind, index):
        if kind == "cancel_scope" and self.scopes:
            self.scopes[index % len(self.scopes)].cancel()
        elif kind == "cancel_task" and self.tasks:
            task = self.tasks[index % len(self.tasks)]
            if task.cancel():
                self.fates[task].task_cancels += 1
                self.fates[task].is_disturbed = True

    async def block(self, steps, fails=False):
        for name, *arguments in steps:
            await getattr(self, name)(*arguments)
        if fails:
            raise Boom

    async def task(self, steps, fails):
        self.tasks.append(asyncio.current_task())
        await self.block([*steps, ("wait", LONG_ENOUGH)], fails)

    async def wait(self, length):
        fate = self.fate
        is_doomed = not fate.unwinding and (nearest_is_cancelled() or fate.has_foreign_cancellation())
        try:
            await asyncio.sleep(length)
        except CancelledError:
            self.seen.add("interrupted")
            self.require_a_cause("into a wait")
            raise
        self.require(not is_doomed or 0 < length < LONG_ENOUGH, "a cancellation was lost")

    async def token_sleep(self, length):
        with contextlib.suppress(LookupError):
            await current_token().sleep(length)

    async def check(self):
        with contextlib.suppress(LookupError):
            current_token().check()

    async def cancel_scope(self, index):
        self.strike("cancel_scope", index)

    @contextlib.contextmanager
    def watching(self, scope, parents=()):
        """Goes around a scope's block, and checks what comes out of it."""
        self.scopes.append(scope)
        try:
            yield
        except CancelledError:
            self.fate.follows_a_stranger |= any(parent.cancelled for parent in parents)
            self.require_a_cause("out of a scope")
            raise
        except Exception:
            self.fate.is_disturbed = True
            raise
        finally:
            self.require(scope.token.cancelled, "a token outlived its scope")
            self.seen.update(["absorbed"] * scope.interrupted)

    async def scope(self, timeout, parent_index, steps):
        parents = []
        if parent_index is not None and self.scopes:
            parents.append(self.scopes[parent_index % len(self.scopes)].token)
        scope = Scope(*parents, timeout=timeout)
        with self.watching(scope, parents), scope:
            await self.block(steps)

    async def shield(self, timeout, steps):
        shield = Shield(timeout=math.inf if timeout is None else timeout)
        with self.watching(shield), shield:
            await self.block(steps)

    async def group(self, timeout, children, body):
        group, tasks = Group(timeout=timeout), []
        try:
            with self.watching(group):
                async with group:
                    tasks += [group.create_task(self.task(*child)) for child in children]
                    await self.block(*body)
        finally:
            self.require(all(task.done() for task in tasks), "a child outlived its group")

    async def cleanup(self, timeout, step):
        try:
            await cleanup(lambda _: self.block(*step), timeout=math.inf if timeout is None else timeout)
        except CancelledError:
            self.require(False, "cleanup raised CancelledError")
            raise
        except Exception:
            self.fate.is_disturbed = True
            raise

    async def thread(self, behaviour):
        running = []

        def work(*, token):
            running.append(True)
            try:
                if behaviour == "raise":
                    raise Boom
                if behaviour == "cancel":
                    scope.cancel()
                token.sleep_sync(0.0002 if behaviour == "sleep" else 0)
            finally:
                running.pop()

        scope = Scope()
        with self.watching(scope), scope:
            try:
                await to_thread(work, token=scope.token)
            finally:
                self.require(not running, "a thread outlived its call")

    async def timeout(self, delay, steps):
        fate = self.fate
        # asyncio.timeout takes a request that is pending at its entry for one that has been dealt with.
        if fate.has_foreign_cancellation() and not fate.unwinding:
            await self.block(steps)
            return
        try:
            async with asyncio.timeout(delay) as limit:
                fate.limits.append(limit)
                await self.block(steps)
        except TimeoutError as error:
            if not limit.expired() or not isinstance(error.__cause__, CancelledError):
                raise
            # The documented gap: it expired in a `finally` that a check had led to, and replaced that error.
            if nearest_is_cancelled() and (displaced := fate.check_displaced_by(error)):
                raise displaced from None
        finally:
            fate.is_disturbed |= fate.limits.pop().expired()

    async def try_finally(self, steps, final_steps):
        fate = self.fate
        try:
            await self.block(steps)
        except CancelledError as error:
            if not error.args and not fate.has_foreign_cancellation():
                fate.raised_by_checks.append(error)
            fate.unwinding += 1
            try:
                await self.tidy()
                await self.block(final_steps)
            finally:
                fate.unwinding -= 1
            raise
        await self.block(final_steps)

    async def tidy(self):
        """An ordinary library's unshielded await in a `finally`."""
        fate, was_delivered = self.fate, nearest_is_cancelled()
        try:
            await asyncio.sleep(2)
        except CancelledError:
            is_excused = fate.is_disturbed or fate.has_foreign_cancellation() or not was_delivered
            self.require(is_excused, "a cancellation was delivered twice")
            raise
        self.seen.add("tidied")

    async def catch(self, steps):
        try:
            await self.block(steps)
        except (Boom, TimeoutError, ExceptionGroup):
            self.seen.add("caught")

    async def main(self, program, strikes):
        for tick, kind, index in strikes:
            self.loop.call_later(tick, self.strike, kind, index)
        root = self.loop.create_task(self.task([("catch", program)], False))
        await asyncio.wait([root])
        fate = self.fates[root]
        self.require(root.cancelled() or root.exception() is None, "the root failed")
        self.require(not root.cancelled() or fate.task_cancels or fate.follows_a_stranger, "the root died")
        self.require(root.cancelling() == fate.task_cancels, "the count of cancellations is off")
        if abandoned := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(abandoned)
        while len(asyncio.all_tasks()) > 1:
            await asyncio.sleep(0)


def run_program(program, strikes, loop_class, is_eager):
    loop = type("TickLoop", (TickTime, loop_class), {})()
    run = Run(loop)
    loop.start_ticking()
    loop.set_exception_handler(lambda _, context: run.violations.append(str(context)))
    if is_eager:
        loop.set_task_factory(asyncio.eager_task_factory)
    try:
        # With no grace period, a second delivery cannot rescue a lost one.
        with use_loop_time(loop), mock.patch("cancel_lint.runtime.regions.DEFAULT_GRACE", math.inf):
            loop.run_until_complete(run.main(program, strikes))
    finally:
        loop.close()
    return run
