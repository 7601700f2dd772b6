"""Recognises the calls that hand a callable to another thread."""

from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.calls import with_arguments
from cancel_lint.analysis.code.library import THREAD_CALLS
from cancel_lint.analysis.code.names import is_external, member, resolve, type_names
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import Sequence, argument, is_constant, last_name, receiver_of, spelling
from cancel_lint.analysis.code.values import Class, External, Function, Instance, Parameter, Values
from cancel_lint.analysis.project.mentions import POOL_METHODS

_THREAD_POOLS = frozenset({"concurrent.futures.ThreadPoolExecutor()", "multiprocessing.pool.ThreadPool()"})
_THREADS = {"threading.Thread": (1, "target"), "threading.Timer": (1, "function")}


class Submission(NamedTuple):
    call: cst.Call
    work: cst.BaseExpression
    arguments: list[cst.BaseExpression]
    pool: Values = ()
    is_many: bool = False  # one callable for many workers
    is_certain: bool = True  # that it is a thread, and not a process
    is_carried: bool = False  # the context is copied on the way


def submission_at(call: cst.Call, frame: Frame) -> Submission | None:
    name, receiver = last_name(call.func), receiver_of(call)
    if (
        name == "run"
        and call.args
        and last_name(inner := call.args[0].value) in ("submit", "run_in_executor")
    ):
        # `context.run(pool.submit, work)` puts only the submitting in that context.
        submission = submission_at(call.with_changes(func=inner, args=call.args[1:]), frame)
        return submission and submission._replace(call=call, is_certain=False)
    if receiver and name == "run_in_executor":
        if any(type(value) is Function for value in resolve(call.func, frame)):
            return None
        pool = argument(call, 0, "executor")
        return _to_pool(call, 1, None if is_constant(pool, "None") else pool, frame)
    if receiver and name in ("submit", *POOL_METHODS):
        return _to_pool(call, 0, receiver, frame)
    if name in ("to_thread", "run_sync") and call.args and is_external(call.func, frame, THREAD_CALLS):
        return Submission(call, call.args[0].value, [given.value for given in call.args[1:]], is_carried=True)
    if name in frame.vocabulary.words["thread"]:
        return _to_thread(call, frame)
    return None


def _to_pool(
    call: cst.Call, position: int, pool: cst.BaseExpression | None, frame: Frame
) -> Submission | None:
    name = last_name(call.func)
    work = argument(call, position, "func")
    if work is None:
        return None
    pools = resolve(pool, frame)
    if spelling(pool) == "super()" and frame.owner:
        pools = tuple(map(External, type_names((Instance(frame.owner),))))
    looks_like_pool = name == "run_in_executor" or any(
        word in spelling(pool).rpartition(".")[2].lower() for word in ("pool", "executor")
    )
    if name == "submit" or looks_like_pool:
        pools = with_arguments(pools)
    kinds = type_names(pools) - {"concurrent.futures.Executor()"}
    is_certain = pool is None or bool(kinds & _THREAD_POOLS)
    is_unknown = not kinds and not any(type(value) is Instance for value in pools)
    if not (is_certain or (is_unknown and looks_like_pool and name in ("submit", "run_in_executor"))):
        return None
    rest = [given.value for given in call.args if given.value not in (work, pool)]
    known = tuple(value for value in pools if type(value) is not Parameter)
    return Submission(
        call, work, _spread(rest) if name.startswith("apply") else rest, known, "map" in name, is_certain
    )


def _to_thread(call: cst.Call, frame: Frame) -> Submission | None:
    for made in resolve(call.func, frame):
        if type(made) is External and made.name in _THREADS:
            work = argument(call, *_THREADS[made.name])
        elif type(made) is Class and "threading.Thread()" in type_names((Instance(made.frame),)):
            runs = [
                each.frame.scope.text
                for each in member(Instance(made.frame), "run")
                if type(each) is Function
            ]
            target = argument(call, None, "target")
            is_target_run = not runs or (target and "super().run" in runs[0])
            work = target if is_target_run else cst.Attribute(call, cst.Name("run"))
        else:
            continue
        rest = [given.value for given in call.args if given.value is not work]
        return Submission(call, work, _spread(rest), (made,)) if work else None
    return None


def _spread(given: list[cst.BaseExpression]) -> list[cst.BaseExpression]:
    """The members of `args=(...)` and `kwargs={...}`."""
    collections = [each for each in given if isinstance(each, Sequence | cst.Dict)]
    return [element.value for each in collections for element in each.elements] or [
        each for each in given if type(each) is cst.Name
    ]
