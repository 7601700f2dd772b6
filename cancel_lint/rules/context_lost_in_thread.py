"""Work handed to a thread reads ambient context that does not follow it there.

`run_in_executor`, `submit`, `map`, `Thread` and `Timer` start the work in an empty context. It then sees the
default of each `ContextVar`: no deadline, no trace, no request. `asyncio.to_thread` and anyio's and trio's
`to_thread` copy the context; elsewhere, pass `contextvars.copy_context().run` as the callable. Make the copy
before the hand-over, and make one for each job, since two threads cannot enter the same one.

The rule follows project calls to any depth. It knows `ContextVar`, `threading.local`, OpenTelemetry,
structlog, loguru, Flask, `current_token` and the `context-readers` setting. The safe fix copies the context.
No copy carries a thread-local: pass its value as an argument.

Test functions in `test_*.py` and `*_test.py` are left alone: there a thread usually plays another request,
and a test that does need the context fails without it.

## Bad

```python
import asyncio
import contextvars

currency = contextvars.ContextVar("currency", default="USD")


def price_tag(amount):
    return f"{amount} {currency.get()}"


async def label(amount):
    return await asyncio.get_running_loop().run_in_executor(None, price_tag, amount)
```

## Good

```python
import asyncio
import contextvars

currency = contextvars.ContextVar("currency", default="USD")


def price_tag(amount):
    return f"{amount} {currency.get()}"


async def label(amount):
    return await asyncio.to_thread(price_tag, amount)
```
"""

from pathlib import PurePath

import libcst as cst

from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import Comprehension, argument, last_name, spelling
from cancel_lint.analysis.control.flow import flow_of
from cancel_lint.analysis.control.paths import branches, reachable
from cancel_lint.analysis.threads.ambient import Reach, Read
from cancel_lint.analysis.threads.offloading import may_offload, offloaded_by, offloading_decorator, reach_of
from cancel_lint.analysis.threads.submissions import Submission
from cancel_lint.findings import Fix
from cancel_lint.rules.base import Note, Rule, quoted
from cancel_lint.rules.editing import argument_twin, import_name, surround


class ContextLostInThread(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        return not _is_in_a_test(frame) and may_offload(frame)

    def visit_scope(self) -> None:
        decorator, name = offloading_decorator(self.frame), self.frame.scope.name
        if decorator and self.frame.parent and (read := Reach(self.frame.parent, cst.Name(name), []).lost()):
            self.report(
                decorator,
                f"`{name}` reads {read.what} ({self.cite(read.node, read.frame)}), which this decorator's"
                " thread does not have; make the decorator copy the context, or pass the value",
                Note(read.node, "read here", read.frame),
            )

    def visit_Call(self, node: cst.Call) -> None:
        submission = offloaded_by(node, self.frame)
        if submission is None:
            return
        reach = reach_of(submission, self.frame)
        if read := reach.lost():
            self._report_loss(submission, reach, read)
        elif shared := self._shared_context(submission, reach):
            self.report(
                node,
                f"Several workers enter the one context `{shared}`, which raises `RuntimeError` as soon as"
                f" two overlap; give each its own `{shared}.copy()`",
            )

    def _report_loss(self, submission: Submission, reach: Reach, read: Read) -> None:
        is_named = read.frame is not self.frame and read.frame.scope.is_function
        reader = f", in `{read.frame.scope.name}`" if is_named else ""
        subject = f"{quoted(submission.work, 'This work')} reads {read.what}"
        subject += f" ({self.cite(read.node, read.frame)}{reader})"
        fix = None
        if not read.is_copyable:
            problem = "which another thread does not have; read it here and pass the value"
            problem += ", or the proxy's `_get_current_object()`" * ("Flask" in read.what)
        elif reach.copies_too_late:
            problem = (
                "but the context is copied in the worker, where it is empty; copy it before the hand-over"
            )
        else:
            problem = (
                "which does not follow it to the thread; run it through `contextvars.copy_context().run`"
            )
            fix = self._fix(submission)
        self.report(submission.call, f"{subject}, {problem}", Note(read.node, "read here", read.frame), fix)

    def _shared_context(self, submission: Submission, reach: Reach) -> str | None:
        for run in reach.outer_contexts:
            context = getattr(run.node, "value", None)
            name = spelling(context)
            is_local = name in self.frame.scope.bindings and name.isidentifier()
            is_kept = (
                name.startswith(f"{self.frame.scope.receiver}.") and name.count(".") == 1 and "(" not in name
            )
            if (is_local or (is_kept and run.frame is self.frame)) and self._is_repeated(submission, name):
                is_lambdas_own = self.frame.holds(run.node) and name in self.body.inline_variables
                is_other_variable = run.frame is not self.frame and name in run.frame.scope.bindings
                if not is_lambdas_own and not is_other_variable:
                    return name
        return None

    def _is_repeated(self, submission: Submission, context: str) -> bool:
        """Whether more jobs get the same context while this one may be running."""
        call, body = submission.call, self.body
        pools = (getattr(getattr(pool, "made_by", None), "node", None) for pool in submission.pool)
        if any(
            type(p) is cst.Call and getattr(argument(p, 0, "max_workers"), "value", "") == "1" for p in pools
        ):
            return False
        if submission.is_many:
            return True
        if isinstance(body.parent(call), cst.Await) or last_name(body.parent(call)) == "result":
            return False
        mentions = (each for each in body.references(body.block) if spelling(each) == context)
        stores = [each for each in mentions if not isinstance(body.parent(each), cst.Attribute | cst.Arg)]
        loop = next(
            (
                above
                for above, _ in body.climb(call)
                if isinstance(above, cst.For | cst.While | Comprehension)
            ),
            None,
        )
        if loop:
            return not any(body.encloses(loop, store) for store in stores)
        flow = flow_of(self.frame)
        return len(stores) == 1 and any(
            not reachable(flow.steps_at(other), lambda step: branches(step, None))
            .keys()
            .isdisjoint(flow.steps_at(call))
            for other in body.find(cst.Call)
            if body.order(other) < body.order(call)
            and not isinstance(body.parent(other), cst.Await | cst.Attribute)
            and (rival := offloaded_by(other, self.frame))
            and spelling(rival.work) == f"{context}.run"
        )

    def _fix(self, submission: Submission) -> Fix | None:
        call, frame = submission.call, self.frame
        work = argument_twin(frame, call, submission.work) if frame.holds(submission.work) else None
        if work is None:
            return None
        copy, edits = import_name(frame, "contextvars", "copy_context")
        is_positional = any(given.value is submission.work and not given.keyword for given in call.args)
        if submission.is_many:
            edits += surround(
                frame, work, f"lambda *args, context={copy}(), job=", ": context.copy().run(job, *args)"
            )
        elif (
            is_positional
            and last_name(call.func) in ("submit", "run_in_executor")
            and not submission.work.lpar
        ):
            edits += surround(frame, work, f"{copy}().run, ", "")[:1]
        else:
            partial, imports = import_name(frame, "functools", "partial")
            edits += [*imports, *surround(frame, work, f"{partial}({copy}().run, ", ")")]
        # A context cannot be pickled, so a pool that may be one of processes is the user's call.
        return Fix("Copy the context into the thread", submission.is_certain, tuple(edits))


def _is_in_a_test(frame: Frame) -> bool:
    module = PurePath(frame.outline.path).stem
    return (module.startswith("test_") or module.endswith("_test")) and any(
        each.scope.is_function and each.scope.name.startswith("test") for each in frame.enclosing()
    )
