"""The plugin, as a project that has installed the package sees it."""

import os
import re
import subprocess
import sys

import pytest

SUITE = """
import asyncio, sys, unittest
import pytest
from cancel_lint.runtime import Scope, abandon_on_cancel
from cancel_lint.testing import sweep

async def leak():
    asyncio.create_task(asyncio.sleep(60))  # the spawn

async def tidy():
    asyncio.create_task(asyncio.sleep(60)).cancel()
    await asyncio.create_task(asyncio.sleep(0))

async def labelled():
    with Scope() as scope:
        asyncio.get_running_loop().call_soon(scope.cancel)
        await abandon_on_cancel(asyncio.sleep(60), scope.token, why="read-only")

bodies = pytest.mark.parametrize("body", [leak, tidy, labelled])

@bodies
def test_asyncio_run(body, no_leaked_tasks):
    asyncio.run(body())

@bodies
def test_own_loop(body, no_leaked_tasks):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(body())
    LOOPS.append(loop)
LOOPS = []

@bodies
@pytest.mark.asyncio
async def test_pytest_asyncio(body, no_leaked_tasks):
    await body()

@pytest.mark.usefixtures("no_leaked_tasks")
class TestMethods:
    @bodies
    @pytest.mark.asyncio
    async def test_method(self, body):
        await body()

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
async def server():
    task = asyncio.create_task(asyncio.sleep(60))
    yield
    task.cancel()

@bodies
@pytest.mark.anyio
async def test_anyio_beside_a_fixtures_task(body, server, no_leaked_tasks):
    await body()

@pytest.mark.usefixtures("no_leaked_tasks")
class TestUnittest(unittest.IsolatedAsyncioTestCase):
    async def test_unittest_leak(self):
        await leak()

    async def test_unittest_tidy(self):
        await tidy()

def test_sweep(no_leaked_tasks):
    sweep(lambda token: tidy())

def test_not_asked():
    asyncio.run(leak())
"""


def run_pytest(folder, source):
    (folder / "test_it.py").write_text(source)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # so that -p below goes by entry point, and no more
    command = [sys.executable, "-m", "pytest", "-v", "-p", "cancel_lint"]
    if "anyio" in source:
        command += ["-p", "anyio", "-p", "asyncio"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return run_pytest(tmp_path_factory.mktemp("suite"), SUITE).stdout


def outcomes(output, name):
    return re.findall(rf"::{re.escape(name)} ([A-Z]+)", output)


@pytest.mark.parametrize(
    "test", ["asyncio_run", "own_loop", "pytest_asyncio", "method", "anyio_beside_a_fixtures_task"]
)
def test_only_a_leak_fails(output, test):
    assert outcomes(output, f"test_{test}[leak]") == ["FAILED"]
    assert outcomes(output, f"test_{test}[tidy]") == ["PASSED"]
    assert outcomes(output, f"test_{test}[labelled]") == ["PASSED"]


def test_unittest_cases(output):
    assert {"FAILED", "ERROR"} & set(outcomes(output, "test_unittest_leak"))
    assert outcomes(output, "test_unittest_tidy") == ["PASSED"]


def test_other_tests_are_left_alone(output):
    assert outcomes(output, "test_not_asked") == outcomes(output, "test_sweep") == ["PASSED"]


def test_the_failure_names_the_spawn(output):
    assert "the test left a task behind" in output
    assert "test_it.py:8 in leak: asyncio.create_task(asyncio.sleep(60))  # the spawn" in output


def test_loading_the_plugin_imports_nothing_else(tmp_path):
    source = """
import sys
def test_modules():
    ours = {name for name in sys.modules if name.startswith(("cancel_lint", "libcst", "flake8"))}
    assert ours == {"cancel_lint", "cancel_lint.pytest_plugin"}
"""
    result = run_pytest(tmp_path, source)
    assert result.returncode == 0, result.stdout


def test_the_library_needs_only_the_standard_library():
    program = (
        "import sys; before = set(sys.modules)\n"
        "import cancel_lint.testing, cancel_lint.asgi\n"
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert [name for name in re.findall(r"'(\w+)'", output) if name[0] != "_"] == ["cancel_lint"]
