"""A finding points at the right text, cites the other place, and names the cure in the file's own terms."""

import pytest
from expectations import FIXTURES, check

from cancel_lint.analysis.project.options import Options


@pytest.fixture
def findings_in(tmp_path):
    def run(text, **options):
        path = tmp_path / "sample.py"
        path.write_text(text)
        return check(path, options=Options(**options))

    return run


def marked(text, span):
    return text.split("\n")[span.line - 1][span.column : span.end_column]


def test_spans_count_code_points_and_skip_calls_in_f_strings(findings_in):
    text = (
        "import asyncio\n"
        "async def f(job):\n"
        "    print(f'{job()} øl', job()); task = asyncio.create_task(job())\n"
        "    await job.ready\n"
        "    await task\n"
    )
    [finding] = findings_in(text)
    assert marked(text, finding.span) == "asyncio.create_task(job())"
    assert marked(text, finding.related.span) == "await job.ready"
    assert "line 4" in finding.message


def test_the_other_place_can_be_in_another_file():
    findings = check(FIXTURES / "projects/src_layout/src/shop/orders/service.py")
    [hang] = [finding for finding in findings if finding.code == "CAN401"]
    assert hang.related.path.endswith("store.py")
    assert f"store.py:{hang.related.span.line}" in hang.message


@pytest.mark.parametrize(
    ("imports", "cure"),
    [
        ("import asyncio", "asyncio.timeout"),
        ("import anyio", "anyio.move_on_after"),
        ("import trio", "trio.move_on_after"),
        ("from cancel_lint.runtime import Scope", "cleanup("),
    ],
)
def test_the_cure_is_in_the_library_that_the_file_uses(findings_in, imports, cure):
    text = f"{imports}\nasync def f(a):\n    try:\n        await a.x()\n    finally:\n        await a.y()\n"
    assert cure in findings_in(text)[0].message


@pytest.mark.parametrize(
    ("option", "name", "body", "without", "given"),
    [
        ("spawners", "vendor.go", "def f(a):\n    vendor.go(a())", [], ["CAN101"]),
        ("token_types", "vendor.Stop", "def f(a, stop: vendor.Stop):\n    a.send()", [], ["CAN501"]),
        (
            "context_readers",
            "vendor.user",
            "def f(loop):\n    loop.run_in_executor(None, lambda: vendor.user())",
            [],
            ["CAN301"],
        ),
        (
            "bounded_calls",
            "vendor.Client.close",
            "async def f(a: vendor.Client):\n    try:\n        await a.x()\n"
            "    finally:\n        await a.close()",
            ["CAN401"],
            [],
        ),
        (
            "blocking_calls",
            "vendor.poll",
            "from cancel_lint.runtime import Token\ndef f(t: Token):\n    t.check()\n    vendor.poll()",
            [],
            ["CAN106"],
        ),
        (
            "token_types",
            "sample.Stop",
            "class Stop: ...\ndef f(a, stop: Stop):\n    a.send()\n"
            "def g(a, stop: Stop):\n    stop.poll()\n    a.send()",
            [],
            ["CAN501"],
        ),
    ],
)
def test_settings_teach_the_rules_new_names(findings_in, option, name, body, without, given):
    text = f"import vendor\n{body}\n"
    assert [finding.code for finding in findings_in(text)] == without
    assert [finding.code for finding in findings_in(text, **{option: (name,)})] == given


@pytest.mark.parametrize(
    ("text", "loss"),
    [
        (
            "async def f(steps):\n    first = None\n    for step in steps:\n        try:\n"
            "            await step()\n        except BaseException as error:\n"
            "            if first is None:\n                first = error\n"
            "    if first:\n        raise first\n",
            "lost if `first` already holds an error",
        ),
        (
            "async def f(job):\n    try:\n        await job.run()\n    except OSError:\n        try:\n"
            "            await job.undo()\n        except BaseException:\n            pass\n        raise\n",
            "lost behind the error that is being handled",
        ),
    ],
)
def test_the_message_says_how_a_cancellation_is_lost_behind_another_error(findings_in, text, loss):
    [finding] = findings_in(text)
    assert loss in finding.message


@pytest.mark.parametrize(
    ("module", "function", "codes"),
    [("test_shop", "test_price", []), ("test_shop", "price", ["CAN301"]), ("shop", "test_price", ["CAN301"])],
)
def test_a_thread_in_a_test_function_may_have_a_context_of_its_own(tmp_path, module, function, codes):
    (path := tmp_path / f"{module}.py").write_text(
        "import contextvars, threading\nuser = contextvars.ContextVar('user')\n"
        f"def {function}():\n    threading.Thread(target=lambda: user.get()).start()\n"
    )
    assert [finding.code for finding in check(path)] == codes
