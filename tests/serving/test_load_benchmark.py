import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LOAD = Path(__file__).parents[2] / "benchmarks" / "load.py"


@pytest.mark.skipif(shutil.which("redis-server") is None, reason="needs redis-server")
def test_dropped_clients_leave_no_task_and_no_connection():
    command = [sys.executable, LOAD, "--clients", "150", "--at-once", "100"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert "| Requests cancelled and settled | 150 | 150 |" in result.stdout
