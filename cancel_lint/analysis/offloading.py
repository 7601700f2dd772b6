"""Submissions made through the project's own helpers, which take the callable as a parameter."""

import libcst as cst

from cancel_lint.analysis.ambient import Reach
from cancel_lint.analysis.calls import callees, given_for
from cancel_lint.analysis.program import Frame, remembered
from cancel_lint.analysis.submissions import Submission, carries_context, submission_at
from cancel_lint.analysis.syntax import argument, last_name
from cancel_lint.analysis.values import External


def offloaded_by(call: cst.Call, frame: Frame) -> Submission | None:
    """The work that `call` runs in another thread, unless the context goes with it."""
    if submission := submission_at(call, frame):
        return None if carries_context(submission, frame) else submission
    if last_name(call.func) not in frame.program.vocabulary.words["thread"]:
        return None
    for helper in callees(call, frame):
        for name, is_certain in _offloaded_parameters(helper.frame).items():
            if work := given_for(helper.frame.scope.arguments[name], call, helper):
                rest = [given.value for given in call.args if given.value is not work]
                return Submission(call, work, rest, is_certain=is_certain)
    return None


def reach_of(submission: Submission, frame: Frame) -> Reach:
    reach = Reach(frame, submission.work, submission.arguments)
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
    """The parameters that it, or a function within it, calls in another thread."""
    frames = [helper, *map(helper.program.frame, helper.scope.descendants())]
    return {
        parameter.name: submission.is_certain
        for frame in frames
        if frame.is_readable()
        for call in frame.body.find(cst.Call)
        if (submission := offloaded_by(call, frame))
        for parameter in reach_of(submission, frame).forwarded
        if parameter.frame is helper
    }
