"""A function that holds a token blocks in a call that neither the token nor a timeout can end.

A token stops nothing by itself. One such wait at the bottom of a tree keeps every ancestor open for as long
as it lasts. The rule knows `time.sleep`, `Event.wait`, `Queue.get`, `Future.result`, `Thread.join`,
`subprocess.run` and their like, and the calls in the `blocking-calls` setting.

A wait inside `with token.on_cancel(...)` has its way out. One inside a `Shield` is labelled.

## Bad

```python
import time

from cancel_lint.runtime import Token


def back_off(seconds, token: Token):
    token.check()
    time.sleep(seconds)
```

## Good

```python
from cancel_lint.runtime import Token


def back_off(seconds, token: Token):
    token.sleep_sync(seconds)
```
"""

import libcst as cst

from cancel_lint.analysis.code.calls import with_arguments
from cancel_lint.analysis.code.configured import is_configured
from cancel_lint.analysis.code.library import each
from cancel_lint.analysis.code.names import external_names, is_external, member, resolve
from cancel_lint.analysis.code.syntax import (
    argument,
    enclosing_items,
    guards,
    is_constant,
    last_name,
    receiver_of,
    spelling,
)
from cancel_lint.analysis.control.scopes import is_finite
from cancel_lint.analysis.threads.submissions import submission_at
from cancel_lint.analysis.tokens.children import is_in_cleanup
from cancel_lint.analysis.tokens.uses import (
    Held,
    Kind,
    carries_token,
    given_tokens,
    held_at,
    is_linked,
    tokens_in,
)
from cancel_lint.rules.base import TokenRule, quoted

# With the position of each one's timeout, if it can be given without its name.
_BLOCKING: dict[str, int | None] = {
    "time.sleep": None,
    **dict.fromkeys(each("subprocess.{}", "run call check_call check_output"), None),
    **dict.fromkeys(each("threading.{}().wait", "Event Condition Barrier"), 0),
    **dict.fromkeys(each("multiprocessing.{}", "Event().wait Process().join"), 0),
    **dict.fromkeys(
        each("{}.get", "queue.Queue() queue.SimpleQueue() queue.LifoQueue() queue.PriorityQueue()"), 1
    ),
    **dict.fromkeys(each("concurrent.futures.Future().{}", "result exception"), 0),
    **dict.fromkeys(each("concurrent.futures.{}", "wait as_completed"), 1),
    "multiprocessing.Queue().get": 1,
    "queue.Queue().join": None,
    "threading.Condition().wait_for": 1,
    "threading.Thread().join": 0,
    "subprocess.Popen().wait": 0,
    "subprocess.Popen().communicate": 1,
}
_WAITS_FOR_CHILD = [name for name in _BLOCKING if name.startswith(("concurrent.", "threading.Thread"))]
_METHODS = {name.rpartition(".")[2] for name in _BLOCKING}
_SHORT_SLEEP = 0.1  # seconds; polling this often is how code without `sleep_sync` listens


class UncancellableLeaf(TokenRule):
    def visit_Call(self, node: cst.Call) -> None:
        name = self._blocking_name(node)
        if name and (held := held_at(node, self.frame)) and not self._has_way_out(node, name):
            self.report(
                node,
                f"{quoted(node, 'This call')} blocks where `{held.spelling}` cannot end it;"
                f" {_cure(name, held)}",
            )

    def _blocking_name(self, call: cst.Call) -> str | None:
        frame = self.frame
        names = external_names(call.func, frame)
        if not names and (method := last_name(call.func)) in _METHODS:
            holders = with_arguments(resolve(receiver_of(call), frame))
            names = {getattr(value, "name", "") for holder in holders for value in member(holder, method)}
        if is_configured(resolve(call.func, frame), frame, frame.program.options.blocking_calls):
            return spelling(call.func)
        return next(iter(names & _BLOCKING.keys()), None)

    def _has_way_out(self, call: cst.Call, name: str) -> bool:
        frame, receiver = self.frame, spelling(receiver_of(call))
        if is_finite(argument(call, _BLOCKING.get(name), "timeout"), frame):
            return True
        if name == "time.sleep":
            pause = argument(call, 0)
            is_short = isinstance(pause, cst.Integer | cst.Float) and pause.evaluated_value <= _SHORT_SLEEP
            is_polling = is_short and self.body.enclosing(call, cst.While) is not None
            return is_polling or any(tokens_in(given, frame) for given in call.args)
        if any(tokens_in(given, frame) for given in call.args) or is_constant(
            argument(call, 0, "block"), "False"
        ):
            return True
        if (
            self._is_interruptible(call)
            or is_in_cleanup(call, frame)
            or self._waits_for_child_with_token(call)
        ):
            return True
        tests = [test for test, _ in guards(call, self.body)]
        is_ready = any(
            spelling(c) == f"{receiver}.done()" for test in tests for c in self.body.find(cst.Call, test)
        )
        return is_ready or self._comes_from_as_completed(call, receiver)

    def _is_interruptible(self, call: cst.Call) -> bool:
        items = (item.item for item in enclosing_items(call, self.body))
        if any(type(item) is cst.Call and last_name(item.func) == "on_cancel" for item in items):
            return True
        # Other libraries' callbacks stay registered, with no block to mark their extent.
        is_foreign = any(held.kind is not Kind.RUNTIME for held in given_tokens(self.frame))
        return is_foreign and is_linked(spelling(receiver_of(call)), self.frame)

    def _waits_for_child_with_token(self, call: cst.Call) -> bool:
        starts = [other for other in self.body.find(cst.Call) if submission_at(other, self.frame)]
        is_child = is_external(call.func, self.frame, _WAITS_FOR_CHILD)
        return is_child and bool(starts) and all(carries_token(start, self.frame) for start in starts)

    def _comes_from_as_completed(self, call: cst.Call, future: str) -> bool:
        loop = self.body.enclosing(call, cst.For)
        return bool(
            loop and spelling(loop.target) == future and spelling(loop.iter).endswith("as_completed()")
        )


def _cure(name: str, held: Held) -> str:
    if held.kind is not Kind.RUNTIME:
        return "wait in short steps, and check the token between them"
    if name == "time.sleep":
        return f"use `{held.spelling}.sleep_sync()`"
    return f"give it a timeout, or end it from `with {held.spelling}.on_cancel(...)`"
