"""Random nested programs, cancelled at random ticks. RUNTIME_PROGRAMS=100000 makes a long run of it."""

import asyncio
import logging
import os
import sys

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from runtime_programs import programs, run_program, strikes

from cancel_lint.runtime import delivery

LOOP_CLASSES = [asyncio.SelectorEventLoop]
if sys.platform != "win32":
    import uvloop

    LOOP_CLASSES.append(uvloop.Loop)


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "cancel_lint.runtime")


@seed(int(os.environ.get("RUNTIME_SEED", 1)))
@settings(
    max_examples=int(os.environ.get("RUNTIME_PROGRAMS", 600)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs, strikes, st.sampled_from(LOOP_CLASSES), st.booleans())
def test_no_cancellation_is_lost_or_leaks_and_no_child_outlives_its_group(
    program, strikes, loop_class, is_eager
):
    is_eager &= sys.version_info >= (3, 12) and loop_class is asyncio.SelectorEventLoop
    assert run_program(program, strikes, loop_class, is_eager).violations == []


def test_the_interpreter_notices_a_lost_cancellation(monkeypatch):
    program = [("scope", None, None, [("cleanup", None, ([("wait", 5)], False))])]
    arguments = (program, [(3, "cancel_task", 0)], asyncio.SelectorEventLoop, False)
    assert run_program(*arguments).violations == []
    monkeypatch.setattr(delivery, "owe", lambda *_: None)
    assert "lost" in run_program(*arguments).violations[0]
