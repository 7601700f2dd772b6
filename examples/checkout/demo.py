"""Run the checkout twice, with a client that leaves at 900 ms, and show how it settles."""

import argparse
import asyncio
import time
from dataclasses import dataclass

from cancel_lint.runtime import Scope, Timeline, dump_tree, record, stats
from examples.checkout.service import Checkout, PromptCheckout
from examples.checkout.shop import Shop

CLIENT_LEAVES_AT = 0.9
LOOK_AT = 1.1


@dataclass
class Visit:
    """What was seen of one checkout. Times are seconds from its start."""

    timeline: Timeline
    tokens_marked: int = 0
    marking_took: float = 0.0
    tree_while_settling: str | None = None
    settled_at: float = 0.0
    abandoned: int = 0


async def visit(kind: type[Checkout]) -> tuple[Visit, dict[str, float]]:
    """What was seen, and when each task ended."""
    loop = asyncio.get_running_loop()
    started = loop.time()

    def leave() -> None:
        before = time.perf_counter()
        request.cancel("the client left")
        seen.marking_took = time.perf_counter() - before
        seen.tokens_marked = sum(token.cancelled for token in shop.tokens.values())

    def look() -> None:
        seen.tree_while_settling = dump_tree()

    timers = [loop.call_later(CLIENT_LEAVES_AT, leave), loop.call_later(LOOK_AT, look)]
    with record() as timeline, Scope(name="request") as request:
        seen, shop = Visit(timeline), Shop(has_client_left=lambda: request.cancelled)
        await kind(shop).run(request.token)
    seen.settled_at, seen.abandoned = loop.time() - started, stats()["abandoned"]
    for timer in timers:
        timer.cancel()
    shop.audit()
    return seen, {name: when - started for name, when in shop.ended_at.items()}


def show(title: str, seen: Visit, ended_at: dict[str, float]) -> None:
    print(f"== {title} ==\n")
    print(
        f"The client left at {CLIENT_LEAVES_AT * 1000:.0f} ms. When cancel() returned, "
        f"{seen.marking_took * 1000:.1f} ms later, "
        f"{seen.tokens_marked} of {len(ended_at)} tasks read cancelled.\n"
    )
    if seen.tree_while_settling is not None:
        print(f"Still open at {LOOK_AT * 1000:,.0f} ms:\n\n{seen.tree_while_settling}\n")
    print("Cleanup finished bottom-up:\n")
    for name, when in ended_at.items():
        print(f"{when * 1000:7,.0f} ms  {name}")
    print(f"\n{seen.timeline}\n")
    print(f"Settled at {seen.settled_at * 1000:,.0f} ms. Abandoned and still running: {seen.abandoned}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.checkout", description=__doc__)
    parser.add_argument("--trace", metavar="FILE", help="also write the first timeline for Perfetto")
    trace = parser.parse_args().trace
    seen, ended_at = asyncio.run(visit(Checkout))
    show("Waiting for the model server, which is deaf until 1,300 ms", seen, ended_at)
    show("With abandon_on_cancel", *asyncio.run(visit(PromptCheckout)))
    if trace is not None:
        seen.timeline.write_trace(trace)
