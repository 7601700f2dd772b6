"""The settings that change what the analysis concludes."""

from typing import NamedTuple


class Options(NamedTuple):
    """Every name is dotted and qualified: `shop.jobs.spawn`, `shop.db.Pool.close`."""

    token_types: tuple[str, ...] = ()
    spawners: tuple[str, ...] = ()  # calls that start a task and return its handle
    context_readers: tuple[str, ...] = ()  # calls or objects that read ambient context
    bounded_calls: tuple[str, ...] = ()  # awaitables that cannot wait for ever
    blocking_calls: tuple[str, ...] = ()  # calls that block their thread
    cleanup_timeout: float = 5  # seconds that the CAN401 and CAN402 fixes write
