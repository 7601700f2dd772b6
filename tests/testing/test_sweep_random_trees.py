"""Random trees of sound constructs pass a sweep, and fail it once any one leaf is faulty."""

import asyncio
import contextlib
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cancel_lint.runtime import Group, Scope, cleanup
from cancel_lint.testing import SweepFailure, sweep


async def in_turn(children, token):
    for child in children:
        await child(token)


async def in_group(children, token):
    async with Group(token) as group:
        for child in children:
            group.create_task(child(group.token))


async def in_task_group(children, token):
    async with asyncio.TaskGroup() as group:
        for child in children:
            group.create_task(child(token))


async def in_gather(children, token):
    await asyncio.gather(*(child(token) for child in children), return_exceptions=True)


async def in_task(children, token):
    await asyncio.create_task(in_turn(children, token))


async def in_scope(children, token):
    with Scope(token, timeout=3600) as scope:
        await in_turn(children, scope.token)


async def in_timeout(children, token):
    async with asyncio.timeout(3600):
        await in_turn(children, token)


async def with_plain_cleanup(children, token):
    try:
        await in_turn(children, token)
    finally:
        await asyncio.sleep(0.1)


async def with_cleanup_step(children, token):
    try:
        await in_turn(children, token)
    finally:
        await cleanup(asyncio.sleep(0.1), timeout=1)
    await asyncio.sleep(0)  # where a cancellation that the step put off lands


async def times_out(token):
    with contextlib.suppress(TimeoutError), Scope(token, timeout=1):
        await asyncio.sleep(2)


async def swallows(token):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.sleep(1)


async def leaks(token):
    child = asyncio.create_task(asyncio.sleep(60))
    await asyncio.sleep(1)
    child.cancel()


async def hangs(token):
    try:
        await asyncio.sleep(1)
    except asyncio.CancelledError:
        await asyncio.Event().wait()
        raise


LEAVES = [
    lambda token: asyncio.sleep(0),
    lambda token: asyncio.sleep(1),
    lambda token: token.sleep(2),
    times_out,
]
BRANCHES = [in_turn, in_group, in_task_group, in_gather, in_task, in_scope, in_timeout]
branches = st.sampled_from([*BRANCHES, with_plain_cleanup, with_cleanup_step])
trees = st.recursive(
    st.sampled_from(LEAVES),
    lambda below: st.builds(partial, branches, st.lists(below, min_size=1, max_size=2)),
    max_leaves=4,
)
seeded = settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@seeded
@given(trees)
def test_a_sound_tree_passes(tree):
    assert sweep(tree).points >= 2


@seeded
@given(st.sampled_from([swallows, leaks, hangs]), st.lists(st.tuples(branches, trees), max_size=3))
def test_one_faulty_leaf_is_found(tree, levels):
    for branch, sibling in levels:
        tree = partial(branch, [sibling, tree])
    with pytest.raises(SweepFailure):
        sweep(tree)
