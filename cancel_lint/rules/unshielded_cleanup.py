"""Under trio or anyio, cleanup awaits without a shield.

Their cancellation is a state, not an event: every await inside a cancelled scope raises at once. The cleanup
is cut short at its first suspension. Shield it, with a deadline.

`aclose()` is exempt, since these libraries require it to close even when cancelled. asyncio delivers a
cancellation once and needs no shield. The unsafe fix adds a shield of `cleanup-timeout` seconds.

## Bad

```python
import anyio


async def reserve(stock):
    stock.held += 1
    try:
        await anyio.sleep(60)
    finally:
        await anyio.sleep(0.01)  # lets the last write land
        stock.held -= 1
```

## Good

```python
import anyio


async def reserve(stock):
    stock.held += 1
    try:
        await anyio.sleep(60)
    finally:
        with anyio.move_on_after(5, shield=True):
            await anyio.sleep(0.01)  # lets the last write land
        stock.held -= 1
```
"""

import libcst as cst

from cancel_lint.analysis.cleanup.sites import cleanup_waits
from cancel_lint.analysis.cleanup.waits import Unset, Wait, WaitSearch, is_in_memory
from cancel_lint.analysis.code.backend import backend_of
from cancel_lint.analysis.code.library import CHECKPOINTS, GROUPS, RUNTIME, each
from cancel_lint.analysis.code.names import resolve, type_names
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import enclosing_items, last_name, receiver_of
from cancel_lint.analysis.code.values import External, Instance
from cancel_lint.analysis.control.scopes import is_shield
from cancel_lint.rules.advice import deadline, deadline_fix
from cancel_lint.rules.base import Rule

_FINISH_WHEN_CANCELLED = each("{}", "aclose aclose_forcefully __aexit__ cancel_shielded_checkpoint")


class _CutSearch(WaitSearch):
    def is_cover(self, item: cst.WithItem, wait: Wait, frame: Frame, unset: Unset) -> bool:
        return is_shield(item, frame, wait)

    def is_harmless_call(self, call: cst.Call, frame: Frame, unset: Unset) -> bool:
        if last_name(call.func) not in _FINISH_WHEN_CANCELLED:
            return False
        # A project's own `aclose` is held to that only if its class says that it is such a resource.
        receivers = resolve(receiver_of(call), frame)
        is_resource = any(name.startswith(("trio.", "anyio.")) for name in type_names(receivers))
        return (
            is_resource
            or last_name(call.func) != "aclose"
            or not any(type(each) is Instance for each in receivers)
        )

    def is_harmless_library_call(self, callee: External, call: cst.Call, frame: Frame) -> bool:
        return callee.name in CHECKPOINTS or callee.name in ("asyncio.shield", f"{RUNTIME}.cleanup")

    def is_harmless_manager(self, manager: External, item: cst.WithItem, frame: Frame) -> bool:
        if manager.name in GROUPS:
            return is_shield(item, frame)
        return "timeout" in manager.name.lower() or is_in_memory(manager.name)


class UnshieldedCleanup(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        return backend_of(frame).is_level_triggered

    def visit_scope(self) -> None:
        search = _CutSearch()
        for cleanup in cleanup_waits(self.frame):
            # A shield around the whole `try` keeps outer cancellations away from its cleanup too.
            is_shielded = any(
                is_shield(item, self.frame, cleanup.wait) for item in enclosing_items(cleanup.wait, self.body)
            )
            if not is_shielded and search.find(cleanup.wait, self.frame, cleanup.clause):
                self.report(
                    cleanup.wait,
                    f"Under {backend_of(self.frame).value} this wait in {cleanup.setting} raises at once in a"
                    f" cancelled scope, so the cleanup is cut short; use {deadline(self.frame)}",
                    fix=deadline_fix(cleanup.wait, self.frame),
                )
