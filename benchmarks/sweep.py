"""How long a sweep of the checkout example takes: `python benchmarks/sweep.py`.

The exit status is 1 if the median misses the target.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

from commands import print_header, print_row

from cancel_lint.testing import sweep

ROUNDS = 7
TARGET_SECONDS = 2.0


def main() -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from examples.checkout.scenarios import audited_checkout
    from examples.checkout.service import Checkout, PromptCheckout

    print_header("Scenario", "Points", "Runs", "Median", "Slowest round")
    medians = []
    for kind in (Checkout, PromptCheckout):
        seconds = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            report = sweep(partial(audited_checkout, kind=kind))
            seconds.append(time.perf_counter() - started)
        medians.append(statistics.median(seconds))
        times = (f"{medians[-1]:.2f} s", f"{max(seconds):.2f} s")
        print_row(f"`{kind.__name__}`", str(report.points), str(report.runs), *times)
    return int(max(medians) >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
