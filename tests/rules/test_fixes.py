"""Each fix removes its finding, adds no other, and writes what a person would."""

import shutil
from collections import Counter

import pytest
from expectations import DEFAULT_CODES, FIXTURES, check

from cancel_lint.cli.main import main


def fix_all(path):
    main(["check", "--isolated", "--no-cache", "--fix", "--unsafe-fixes", str(path)])


def test_fixing_every_fixture_leaves_only_old_findings_without_a_fix(tmp_path):
    copy = shutil.copytree(FIXTURES, tmp_path / "fixtures")
    paths = sorted(copy.rglob("*.py"))
    before = {path: Counter(finding.code for finding in check(path, DEFAULT_CODES)) for path in paths}
    fix_all(copy)
    fixed = {path: path.read_text() for path in paths}
    for path, text in fixed.items():
        compile(text, path.name, "exec")
        findings = check(path, DEFAULT_CODES)
        assert not [finding for finding in findings if finding.fix], path
        assert not Counter(finding.code for finding in findings) - before[path], path
    fix_all(copy)
    assert {path: path.read_text() for path in paths} == fixed


FIXES = {
    "the entry check goes under the docstring, above comments": (
        "from cancel_lint.runtime import Token\n"
        'def f(a, t: Token | None):\n\t"""Doc."""\n\t# why\n\ta.send()\n',
        "from cancel_lint.runtime import Token\n"
        'def f(a, t: Token | None):\n\t"""Doc."""\n\tif t is not None:\n\t\tt.check()\n\t# why\n\ta.send()\n',
    ),
    "the token goes after a trailing argument in brackets": (
        "from cancel_lint.runtime import Token\n"
        "def g(a, stop: Token = None): ...\ndef f(t: Token):\n    t.check()\n    g((1))\n",
        "from cancel_lint.runtime import Token\n"
        "def g(a, stop: Token = None): ...\ndef f(t: Token):\n    t.check()\n    g((1), stop=t)\n",
    ),
    "an import avoids a name that is taken": (
        "from contextvars import ContextVar\nv = ContextVar('v')\n"
        "def f(loop, contextvars):\n    loop.run_in_executor(None, v.get)\n",
        "import contextvars as contextvars_\nfrom contextvars import ContextVar\nv = ContextVar('v')\n"
        "def f(loop, contextvars):\n    loop.run_in_executor(None, contextvars_.copy_context().run, v.get)\n",
    ),
    "a deadline leaves the lines of a string alone": (
        'import trio\nasync def f(a):\n  try:\n    await a.x()\n  finally:\n    await a.y("""1\n    2""")\n',
        "import trio\nasync def f(a):\n  try:\n    await a.x()\n  finally:\n"
        '    with trio.move_on_after(5, shield=True):\n      await a.y("""1\n    2""")\n',
    ),
    "a catch-all gets a handler ahead of it": (
        "import sys\nasync def f(a):\n    try:\n        await a.x()\n    except:\n        pass\n",
        "import asyncio\nimport sys\nasync def f(a):\n    try:\n        await a.x()\n"
        "    except asyncio.CancelledError:\n        raise\n    except:\n        pass\n",
    ),
    "a task is cancelled in a finally": (
        "import asyncio\nasync def f(a):\n    t = asyncio.create_task(a.x())\n    await a.y()\n    await t\n",
        "import asyncio\nasync def f(a):\n    t = asyncio.create_task(a.x())\n"
        "    try:\n        await a.y()\n        await t\n    finally:\n        t.cancel()\n",
    ),
}


@pytest.mark.parametrize(("before", "after"), FIXES.values(), ids=FIXES)
def test_what_a_fix_writes(before, after, tmp_path):
    path = tmp_path / "sample.py"
    path.write_text(before)
    fix_all(path)
    assert path.read_text() == after


def test_no_reraise_is_offered_that_would_skip_cancelling_a_task(tmp_path):
    path = tmp_path / "sample.py"
    path.write_text(
        "import asyncio\nasync def f(a):\n    t = asyncio.create_task(a.x())\n    try:\n        await a.y()\n"
        "    except asyncio.CancelledError:\n        pass\n    t.cancel()\n"
    )
    assert [(finding.code, finding.fix) for finding in check(path)] == [("CAN201", None)]


def test_the_copied_context_reaches_every_worker(tmp_path, capsys):
    path = tmp_path / "sample.py"
    path.write_text(
        "import threading, time\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "from contextvars import ContextVar\nv = ContextVar('v', default='lost')\nseen = []\n"
        "def note(n=0):\n    time.sleep(0.01)\n    seen.append(v.get())\n"
        "v.set('kept')\nwith ThreadPoolExecutor(3) as pool:\n    pool.submit(note, n=1)\n"
        "    list(pool.map(note, range(3)))\n"
        "thread = threading.Thread(target=note, args=(1,))\nthread.start()\nthread.join()\n"
    )
    main(["check", "--isolated", "--no-cache", "--fix", str(path)])
    exec(path.read_text(), namespace := {})
    assert namespace["seen"] == ["kept"] * 5
