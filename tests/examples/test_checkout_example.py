import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from cancel_lint.runtime import NodeKind, Scope
from cancel_lint.testing import run_virtual, sweep
from examples.checkout.broken.__main__ import SCENARIOS
from examples.checkout.demo import visit
from examples.checkout.scenarios import audited_checkout
from examples.checkout.service import Checkout, PromptCheckout
from examples.checkout.shop import Shop

ROOT = Path(__file__).parents[2]
PARENTS = {
    **dict.fromkeys(["fraud", "inventory"], "checkout"),
    **dict.fromkeys(["feature store", "model server"], "fraud"),
    **dict.fromkeys(["account", "device"], "feature store"),
    **dict.fromkeys(["east", "west"], "inventory"),
    "kettle": "east",
    "teapot": "east",
    "mugs": "west",
}
# For each variant: the rule that flags it, and how it fails at run time.
BROKEN = {
    "detached_subtree": ("CAN101", "survived the scenario"),
    "swallowed_cancellation": ("CAN201", "was swallowed"),
    "lost_context": ("CAN301", "filed under no order"),
    "hanging_cleanup": ("CAN401", r"(?s)passed the bound.*await connection\.roll_back"),
    "own_pool": ("CAN403", r"(?s)passed the bound.*acquire\(\) as fresh"),
    "no_entry_check": ("CAN501", "authorised after the client had left"),
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_a_client_that_stays_gets_its_order():
    async def stay():
        with Scope() as request:
            return await Checkout(Shop(has_client_left=lambda: False)).run(request.token)

    assert run_virtual(stay()) is True


def test_the_deaf_model_server_holds_up_every_ancestor():
    seen, ended_at = run_virtual(visit(Checkout))
    assert seen.tokens_marked == len(ended_at) == 12
    order = list(ended_at)
    assert all(order.index(child) < order.index(parent) for child, parent in PARENTS.items())
    late = {name: when for name, when in ended_at.items() if when > 1}
    assert late == dict.fromkeys(["model server", "fraud", "checkout"], pytest.approx(1.3))

    [root] = seen.timeline.roots()
    assert root.pace_setter().node.name == "model server"
    tasks = {lane.node.name for lane in root.walk() if lane.node.kind is NodeKind.TASK}
    assert tasks == set(PARENTS)
    assert seen.abandoned == 0


def test_abandoning_the_model_server_settles_promptly_and_counts_the_leak():
    seen, _ = run_virtual(visit(PromptCheckout))
    assert (seen.settled_at, seen.abandoned) == (pytest.approx(0.95), 1)


def test_it_runs_with_one_command(tmp_path):
    result = python("examples/checkout", "--trace", tmp_path / "trace.json")
    assert (result.returncode, result.stderr) == (0, "")
    assert "set the pace" in result.stdout
    assert "== With abandon_on_cancel ==" in result.stdout
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize(
    "options", [{}, {"kind": PromptCheckout}, {"west_ignores_rollbacks": True}], ids=lambda it: str(list(it))
)
def test_the_sound_checkout_passes_a_sweep(options):
    assert sweep(partial(audited_checkout, **options)).points > 24


@pytest.fixture(scope="module")
def findings():
    folder = "examples/checkout/broken"
    return python("-m", "cancel_lint", "check", "--no-cache", "--output-format=concise", folder).stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*/broken/[a-z]*.py")))
def test_a_broken_variant_is_flagged_and_fails(name, findings):
    code, symptom = BROKEN[name]
    assert [line for line in findings.splitlines() if f"{name}.py:" in line and code in line]
    with pytest.raises(AssertionError, match=symptom):
        sweep(SCENARIOS[name])
