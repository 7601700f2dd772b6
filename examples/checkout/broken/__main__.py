"""Sweep each broken variant and print how it fails: `python -m examples.checkout.broken`."""

import sys
from functools import partial

from cancel_lint.testing import sweep
from examples.checkout.broken.detached_subtree import DetachedSubtree
from examples.checkout.broken.hanging_cleanup import HangingCleanup
from examples.checkout.broken.lost_context import LostContext
from examples.checkout.broken.no_entry_check import NoEntryCheck
from examples.checkout.broken.own_pool import OwnPool
from examples.checkout.broken.swallowed_cancellation import SwallowedCancellation
from examples.checkout.scenarios import audited_checkout

SCENARIOS = {
    "detached_subtree": partial(audited_checkout, kind=DetachedSubtree),
    "swallowed_cancellation": partial(audited_checkout, kind=SwallowedCancellation),
    "lost_context": partial(audited_checkout, kind=LostContext),
    "hanging_cleanup": partial(audited_checkout, kind=HangingCleanup, west_ignores_rollbacks=True),
    "own_pool": partial(audited_checkout, kind=OwnPool),
    "no_entry_check": partial(audited_checkout, kind=NoEntryCheck),
}

if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        try:
            sweep(scenario)
        except AssertionError as failure:
            print(f"== {name} ==\n{failure}\n")
        else:
            sys.exit(f"{name} passed its sweep")
