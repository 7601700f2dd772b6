"""Submissions made through the project's own helpers, which take the callable as a parameter."""

import ast

import libcst as cst

from cancel_lint.analysis.code.calls import as_functions, callees, given_for
from cancel_lint.analysis.code.names import lineage, member, resolve
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import argument, last_name
from cancel_lint.analysis.code.values import Class, External, Function, Instance, Values
from cancel_lint.analysis.project.mentions import POOL_METHODS
from cancel_lint.analysis.threads.ambient import Reach
from cancel_lint.analysis.threads.submissions import Submission, submission_at


def may_offload(frame: Frame) -> bool:
    """Judges from the outline, so that a namesake of a pool's method costs no parse of the body."""
    calls, words = frame.scope.calls, frame.vocabulary.words["thread"]
    for name in calls.keys() & {*words, *POOL_METHODS, "to_thread", "run_sync"}:
        for callee in map(frame.expression, calls[name]):
            values = resolve(callee, frame)
            helpers = [value.frame for value in values if type(value) is Function]
            if helpers and any(
                name in ("submit", "map") or _offloaded_parameters(helper) for helper in helpers
            ):
                return True
            if not helpers and not any(
                type(value) is External and value.name.startswith("builtins.") for value in values
            ):
                return True
    return offloading_decorator(frame) is not None


def offloaded_by(call: cst.Call, frame: Frame) -> Submission | None:
    """The work that `call` runs in another thread."""
    if submission := submission_at(call, frame):
        return submission._replace(is_carried=_carries_context(submission, frame))
    if last_name(call.func) not in frame.vocabulary.words["thread"]:
        return None
    for helper in callees(call, frame):
        for name, is_certain in _offloaded_parameters(helper.frame).items():
            if work := given_for(helper.frame.scope.arguments[name], call, helper):
                rest = [given.value for given in call.args if given.value is not work]
                return Submission(call, work, rest, is_certain=is_certain)
    return None


def offloading_decorator(function: Frame) -> ast.expr | None:
    """The decorator that makes each call of the function run in another thread."""
    words = function.vocabulary.words["thread"]
    for written in function.scope.decorators:
        decorator = function.expression(written)
        is_candidate = last_name(getattr(decorator, "func", decorator)) in words
        helpers = as_functions(resolve(decorator, function.parent or function)) if is_candidate else []
        if any(_offloaded_parameters(helper.frame) for helper in helpers):
            return written
    return None


def reach_of(submission: Submission, frame: Frame) -> Reach:
    reach = Reach(frame, submission.work, submission.arguments, is_carried=submission.is_carried)
    for pool in submission.pool:
        made_by = pool.made_by if type(pool) is External else None
        if (
            made_by
            and type(made_by.node) is cst.Call
            and (initializer := argument(made_by.node, None, "initializer"))
        ):
            reach.set_up_by(Reach(made_by.frame, initializer, []))
    return reach


@remembered(on_recursion={})
def _offloaded_parameters(helper: Frame) -> dict[str, bool]:
    """The parameters that it, or a function within it, calls in another thread, and whether surely once."""
    frames = [helper, *map(helper.program.frame, helper.scope.descendants())]
    return {
        parameter.name: submission.is_certain
        and not submission.is_many
        and not frame.body.enclosing(call, cst.For)
        for frame in frames
        if may_offload(frame) and frame.is_readable()
        for call in frame.body.find(cst.Call)
        if (submission := offloaded_by(call, frame))
        for parameter in reach_of(submission, frame).forwarded
        if parameter.frame is helper
    }


def _carries_context(submission: Submission, frame: Frame) -> bool:
    """Whether the pool or thread itself runs work in the submitter's context."""
    if submission.is_carried or argument(submission.call, None, "context"):
        return True
    for pool in submission.pool or _default_executors(submission, frame):
        if not isinstance(pool, Instance | Class):
            continue
        if submits := as_functions(member(Instance(pool.frame), "submit")):
            return not _offloaded_parameters(submits[0].frame)
        # `run` is on the wrong side of the hand-over.
        methods = (
            method for cls in lineage(pool.frame) for method in cls.scope.children if method.name != "run"
        )
        if any("copy_context" in method.text or "get_current(" in method.text for method in methods):
            return True
    return False


def _default_executors(submission: Submission, frame: Frame) -> Values:
    if last_name(submission.call.func) != "run_in_executor":
        return ()
    return tuple(
        pool
        for setter in frame.mentioning("set_default_executor")
        if setter.is_readable()
        for call in setter.body.find(cst.Call)
        if last_name(call.func) == "set_default_executor"
        for pool in resolve(argument(call, 0), setter)
    )
