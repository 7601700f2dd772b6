"""Settling times, survivors, the observer hook, the dump and the timeline."""

import asyncio
import contextlib
import gc
import json
import logging
import math
import sys
import threading
from asyncio import CancelledError, create_task, sleep
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime_harness import GUARD, LONG, fail, logged, on_loops, on_virtual_time, soon, start, ticks, until

from cancel_lint.runtime import (
    EventKind,
    Group,
    Reason,
    Scope,
    Settling,
    Shield,
    abandon_on_cancel,
    cleanup,
    dump_tree,
    events,
    metrics,
    observe,
    record,
    reset_settling,
    settling,
    survivors,
    to_thread,
)

HOSTILE = "a\x1b[2J\nb\u202e\ud800"


async def deaf(seconds):
    with Shield(timeout=math.inf):
        await sleep(seconds)  # the deaf line
    await sleep(LONG)


def line_of(location):
    with open(location.file, encoding="utf-8") as source:
        return source.readlines()[location.line - 1]


async def checkout(model_is_deaf_until=1.3, rollback_takes=0.02):
    async def store():
        try:
            await sleep(LONG)
        finally:
            await cleanup(sleep(0.05), timeout=1)

    async def fraud():
        async with Group(name="fraud") as group:
            group.create_task(store(), name="store")
            group.create_task(deaf(model_is_deaf_until), name="model")

    async def rollback():
        await sleep(rollback_takes)

    with Scope(name="request") as request:
        asyncio.get_running_loop().call_later(0.9, request.cancel, "client left")
        try:
            async with Group(name="checkout") as group:
                group.create_task(fraud(), name="fraud")
                group.create_task(sleep(LONG), name="inventory")
        finally:
            await cleanup(rollback(), timeout=5)


@on_virtual_time
async def test_percentiles_have_one_sample_for_each_cancellation():
    reset_settling()
    assert settling() == Settling(0, None, None, None, None, 0)
    for seconds in range(100, 0, -1):
        with Scope() as root, Scope(), Scope():
            root.cancel()
            await deaf(seconds)
        with Scope():
            await sleep(1)
    assert settling() == Settling(100, 50, 90, 99, 100, 0)


@on_virtual_time
async def test_settling_starts_at_entry_for_an_early_cancel_and_at_the_group_for_task_cancel():
    async def grouped():
        with Scope():
            async with Group() as group:
                group.create_task(deaf(7))

    reset_settling()
    scope = Scope()
    scope.cancel()
    await sleep(50)
    with scope:
        await deaf(2)
    task = await start(grouped())
    task.cancel()
    await asyncio.wait([task])
    assert (settling().count, settling().p50, settling().max) == (2, 2, 7)


def test_percentiles_cover_the_most_recent_window():
    reset_settling()
    for seconds in [99.0] * 10 + [1.0] * metrics.SETTLING_WINDOW:
        metrics.record_settling(seconds)
    assert (settling().count, settling().max) == (metrics.SETTLING_WINDOW + 10, 1)


@on_virtual_time
async def test_survivors_are_stragglers_with_their_children_and_abandoned_work():
    async def straggler(token):
        async with Group(token) as group:
            group.create_task(deaf(3), name="grandchild")

    with Scope() as root:
        task = create_task(straggler(root.token), name="straggler")
        await ticks()
        assert not survivors()
        soon(root.cancel)
        await abandon_on_cancel(deaf(2), root.token, why="legacy driver")
    found = {survivor.node.name: survivor for survivor in survivors()}
    assert {name: survivor.is_labelled for name, survivor in found.items()} == {
        "legacy driver": True,
        "straggler": False,
        "grandchild": False,
    }
    assert settling().survivors == 3 and "the deaf line" in line_of(found["grandchild"].location)
    await sleep(100)
    assert task.cancelled() and not survivors()


@on_virtual_time
async def test_an_observer_sees_a_cancellation_from_mark_to_exit():
    seen = []
    with observe(seen.append), Scope(name="outer") as outer:
        async with Group(name="inner") as group:
            group.create_task(deaf(2), name="child")
            await sleep(1)
            assert not seen
            outer.cancel("why")
    assert [(event.kind, event.node.name, event.time) for event in seen] == [
        ("cancelled", "outer", 1),
        ("cancelled", "inner", 1),
        ("cancelled", "child", 1),
        ("delivered", "inner", 1),
        ("held_off", "child", 1),
        ("delivered", "child", 2),
        ("settled", "child", 2),
        ("settled", "inner", 2),
        ("settled", "outer", 2),
    ]
    assert [event.is_root for event in seen] == [True, *[False] * 7, True]
    assert (seen[-1].reason, seen[-1].elapsed) == ("why", 1)
    assert seen[2].node.path().endswith("scope outer > group inner > task child")


@on_loops
async def test_a_failing_observer_is_logged_and_a_closed_one_hears_nothing(caplog):
    seen = []
    with observe(lambda _: 1 / 0), observe(seen.append), Scope() as scope:
        scope.cancel()
        await sleep(LONG)
    assert scope.interrupted and len(logged(caplog, logging.ERROR)) == len(seen) == 3
    with Scope() as scope:
        scope.cancel()
    assert len(seen) == 3


@on_virtual_time
async def test_no_event_is_built_without_an_observer():
    built, real = [], events.Event
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events, "Event", lambda *args, **kwargs: built.append(1) or real(*args, **kwargs))
        await checkout()
        assert not built
        with observe(repr):
            await checkout()
    assert built


@on_virtual_time
async def test_the_dump_shows_names_reasons_deadlines_and_waiting_lines():
    assert dump_tree() == "no scope is open"
    task = create_task(checkout(), name="handler")
    await sleep(0.91)
    lines = dump_tree().splitlines()
    assert [line.split("  at ")[0] for line in lines] == [
        "task handler",
        "└─ scope request  [cancelled 10 ms ago: client left]",
        "   └─ group checkout  [cancelled 10 ms ago: client left]",
        "      └─ task fraud",
        "         └─ group fraud  [cancelled 10 ms ago: client left]",
        "            ├─ task store",
        "            │  └─ cleanup sleep  [deadline in 990 ms]",
        "            └─ task model",
        "               └─ shield",
    ]
    assert lines[-2].endswith(f"test_runtime_observing.py:{deaf.__code__.co_firstlineno + 2} in deaf")
    await task


@on_loops
async def test_the_dump_follows_threads_generators_and_strangers_from_any_thread():
    dumps = []

    def driver(*, token):
        with Scope(name="query"):
            dumps.append(dump_tree())

    async def rows():
        await sleep(LONG)
        yield

    async def reader(token):
        with Scope(token):
            async for _ in rows():
                pass

    with Scope(name="app") as app:
        task = await start(reader(app.token))
        await to_thread(driver, token=app.token)
    await asyncio.wait([task])
    for expected in ("└─ thread driver  at ", "<locals>.driver\n", "└─ scope query", "follows scope app"):
        assert expected in dumps[0]
    assert "<locals>.rows" in dumps[0]


def test_no_collection_starts_while_another_threads_stack_is_read(monkeypatch):
    read_stacks, was_collecting = sys._current_frames, []
    monkeypatch.setattr(
        sys, "_current_frames", lambda: was_collecting.append(gc.isenabled()) or read_stacks()
    )
    with Scope(), ThreadPoolExecutor(1) as pool:
        dump = pool.submit(dump_tree).result()
    assert was_collecting == [False] and gc.isenabled() and "test_no_collection_starts" in dump


def test_the_dump_of_a_deep_tree_needs_no_recursion():
    with contextlib.ExitStack() as stack:
        for _ in range(2000):
            stack.enter_context(Scope())
        lines = dump_tree().splitlines()
    assert len(lines) == 2001 and lines[0].startswith(f"thread {threading.current_thread().name}")


@on_virtual_time
async def test_the_timeline_names_the_leaf_that_set_the_pace():
    with record() as timeline:
        await checkout()
    *picture, verdict = timeline.render(bar_width=20).splitlines()
    assert picture == [
        "scope request was cancelled (client left) and settled in 420 ms",
        "scope request                 ━━━━━━━━━━━━━━━━━━━━   420 ms",
        "├─ group checkout             ━━━━━━━━━━━━━━━━━━━━   400 ms",
        "│  ├─ task fraud              ━━━━━━━━━━━━━━━━━━━━   400 ms",
        "│  │  └─ group fraud          ━━━━━━━━━━━━━━━━━━━━   400 ms",
        "│  │     ├─ task store        ━━━                     50 ms",
        "│  │     │  └─ cleanup sleep  ━━━                     50 ms",
        "│  │     └─ task model        ████████████████████   400 ms  held off, set the pace",
        "│  └─ task inventory          ━                      0.0 ms",
        "└─ cleanup rollback                              ━   420 ms",
    ]
    assert verdict.startswith("task model set the pace: 400 ms, at ")
    assert "the deaf line" in line_of(timeline.roots()[0].pace_setter().location)


@on_virtual_time
async def test_the_pace_is_set_by_the_longest_wait_and_not_by_the_last_to_finish():
    for rollback_takes, pace_setter in ((0.3, "model"), (0.5, "rollback")):
        with record() as timeline:
            await checkout(rollback_takes=rollback_takes)
        (root,) = timeline.roots()
        assert root.pace_setter().node.name == pace_setter
        assert sum(lane.held_root_for for lane in root.walk()) == pytest.approx(root.end - root.start)


@on_virtual_time
async def test_abandoned_work_is_shown_and_never_sets_the_pace():
    with record() as timeline:
        with Scope(name="request") as scope:
            soon(scope.cancel)
            await abandon_on_cancel(sleep(2), scope.token, why="model server")
        await sleep(1)
        assert "still running" in str(timeline)
        await sleep(2)
    (root,) = timeline.roots()
    assert root.pace_setter() is root and [(lane.node.name, lane.end) for lane in root.children] == [
        ("model server", 2)
    ]


@on_virtual_time
async def test_each_cancellation_is_a_timeline_of_its_own_and_an_unsettled_one_says_so():
    with record() as timeline:
        await cleanup(sleep(1), timeout=2)
        assert str(timeline) == "nothing was cancelled"
        async with Group() as group:
            group.create_task(checkout())
            group.create_task(checkout(model_is_deaf_until=3))
            await sleep(2)
            headlines = [picture.splitlines()[0] for picture in str(timeline).split("\n\n")]
    assert headlines == [
        "scope request was cancelled (client left) and settled in 420 ms",
        "scope request was cancelled (client left) and is unsettled after 1,100 ms",
    ]


@on_virtual_time
async def test_task_cancel_is_one_timeline_across_the_scopes_that_it_unwinds():
    with record() as timeline:
        task = create_task(checkout(model_is_deaf_until=0.5))
        await sleep(0.1)
        task.cancel()
        await asyncio.wait([task])
    (root,) = timeline.roots()
    assert (root.node.name, root.reason) == ("request", Reason.TASK_CANCELLED.name)
    assert root.start == pytest.approx(0.1) and root.pace_setter().node.name == "model"


@on_virtual_time
async def test_trouble_is_remarked_on():
    with record() as timeline, Scope(grace=1) as scope:
        scope.cancel()
        for _ in range(2):
            with contextlib.suppress(CancelledError):
                await sleep(LONG)
        await cleanup(sleep(LONG), timeout=1)
        with contextlib.suppress(OSError):
            await cleanup(fail(OSError()), timeout=1)
    assert all(remark in str(timeline) for remark in ("cancelled again", "timed out", "failed"))


@on_loops
async def test_a_deaf_thread_sets_the_pace_at_its_own_line():
    began, release = threading.Event(), threading.Event()

    def driver(*, token):
        began.set() or release.wait(GUARD)

    async def interfere():
        await until(began.is_set)
        scope.cancel()
        await sleep(0.2)
        release.set()

    with record() as timeline, Scope() as scope:
        task = create_task(interfere())
        await to_thread(driver, token=scope.token)
    await task
    leaf = timeline.roots()[0].pace_setter()
    assert str(leaf.node) == "thread driver" and "release.wait" in line_of(leaf.location)


def test_a_recording_keeps_only_its_latest_events():
    with record(max_events=4) as timeline:
        for number in range(10):
            with Scope(name=str(number)) as scope:
                scope.cancel()
    assert [root.node.name for root in timeline.roots()] == ["8", "9"]
    assert timeline.events[-1].kind is EventKind.SETTLED


def test_the_trace_has_a_slice_and_a_named_track_for_each_lane(tmp_path, caplog):
    @on_virtual_time
    async def write():
        with record() as timeline:
            await asyncio.gather(checkout(), checkout())
        timeline.write_trace(tmp_path / "trace.json")

    write(caplog)
    trace = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert "└─".encode() in (tmp_path / "trace.json").read_bytes()
    slices = [event for event in trace if event["ph"] == "X"]
    tracks = {(event["pid"], event["tid"]) for event in trace if event["name"] == "thread_name"}
    assert len(slices) == len(tracks) == 18 and tracks == {(event["pid"], event["tid"]) for event in slices}
    assert len({tid for _, tid in tracks} | {pid for pid, _ in tracks}) == 20
    assert [
        (event["name"], event["ts"], event["dur"]) for event in slices if event["args"]["set_the_pace"]
    ] == [("task model (set the pace)", 0, 400_000)] * 2


def test_users_text_stays_text(tmp_path):
    class Unprintable:
        def __str__(self):
            raise ValueError

    with record() as timeline, Scope(name=HOSTILE) as outer, Scope() as inner:
        inner.cancel(Unprintable())
        outer.cancel(HOSTILE)
        dump = dump_tree()
    timeline.write_trace(tmp_path / "trace.json")
    names = [event["name"] for event in json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]]
    assert len(dump.splitlines()) == 3 and r"a\x1b[2J\nb\u202e\ud800" in dump
    assert all(line.isprintable() for line in [*dump.split("\n"), *str(timeline).split("\n"), *names])
