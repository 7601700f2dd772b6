"""The pytest plugin. Every test run loads it, so it has no hooks and imports nothing until it is asked."""

from collections.abc import Iterator

import pytest


@pytest.fixture
def no_leaked_tasks(request: pytest.FixtureRequest) -> Iterator[None]:
    """Fail the test if it leaves asyncio tasks behind."""
    from cancel_lint.testing.leaks import LeakWatch

    with LeakWatch() as watch, pytest.MonkeyPatch.context() as patches:
        if isinstance(request.node, pytest.Function):
            patches.setattr(request.node, "obj", watch.watch(request.node.obj))
        yield
    watch.raise_if_leaked()
