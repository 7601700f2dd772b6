import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "shutdown.py"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_endless_feed_after_the_order_in_hand(number):
    with subprocess.Popen([sys.executable, EXAMPLE], stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline().rstrip()]
            process.send_signal(number)
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()
        lines += process.stdout.read().splitlines()
    *orders, closed, stopped = lines
    assert (closed, stopped) == ("feed closed", f"stopped cleanly on {number.name}")
    assert orders
    assert [line.replace("packing", "packed") for line in orders[::2]] == orders[1::2]
