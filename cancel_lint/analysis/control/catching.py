"""Which exceptions an `except` clause or a `suppress` takes."""

from collections.abc import Iterable
from enum import Flag, auto

import libcst as cst

from cancel_lint.analysis.code.library import CANCELLATIONS
from cancel_lint.analysis.code.names import external_bases, is_external, items_of, resolve
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import Handler, Sequence, last_name, spelling
from cancel_lint.analysis.code.values import Class, External, Instance, Values
from cancel_lint.analysis.source.outline import Imported

_MAX_NESTING = 4  # of tuples in tuples; also ends `ERRORS = (*ERRORS, KeyError)`


class Takes(Flag):
    NOTHING = 0
    CANCELLATION = auto()
    CLOSING = auto()  # GeneratorExit
    SOME_ERRORS = auto()
    ALL_ERRORS = auto()
    EVERYTHING = CANCELLATION | CLOSING | SOME_ERRORS | ALL_ERRORS


def taken_by(clause: Handler | cst.WithItem, frame: Frame) -> Takes:
    if not isinstance(clause, cst.WithItem):
        return Takes.EVERYTHING if clause.type is None else taken_as(clause.type, frame)
    call = clause.item
    if (
        type(call) is not cst.Call
        or not call.args
        or not _may_be_suppress(last_name(call.func), frame.module)
    ):
        return Takes.NOTHING
    is_suppress = is_external(call.func, frame, ["contextlib.suppress"])
    return _union(taken_as(given.value, frame) for given in call.args if is_suppress)


def taken_as(classes: cst.BaseExpression, frame: Frame) -> Takes:
    """What `except classes:` takes."""
    if isinstance(classes, Sequence):
        return _union(taken_as(element.value, frame) for element in classes.elements)
    if type(classes) is cst.BinaryOperation:
        return taken_as(classes.left, frame) | taken_as(classes.right, frame)
    if type(classes) is cst.Call and spelling(classes.func) == "tuple" and classes.args:
        return taken_as(classes.args[0].value, frame)
    name = last_name(classes.func if type(classes) is cst.Call else classes)
    # Resolving every exception would mean reading every module that defines one.
    if name in frame.vocabulary.words["catch"] or name in ("Exception", "GeneratorExit"):
        return _taken(resolve(classes, frame), _MAX_NESTING)
    return Takes.SOME_ERRORS


def is_cancellation(raised: cst.BaseExpression | None, frame: Frame) -> bool:
    """Whether `raise raised` raises a cancellation, going by its class."""
    name = last_name(raised.func if type(raised) is cst.Call else raised)
    if name[:1].isupper() and name not in frame.vocabulary.words["catch"]:
        return False
    return any(
        (
            type(value) is External
            and not CANCELLATIONS.isdisjoint([value.name, value.name.removesuffix("()")])
        )
        or (isinstance(value, Class | Instance) and not CANCELLATIONS.isdisjoint(external_bases(value.frame)))
        for value in resolve(raised, frame)
    )


def _taken(values: Values, depth: int) -> Takes:
    takes = Takes.NOTHING if values else Takes.SOME_ERRORS
    for value in values:
        match value:
            case External(name="builtins.BaseException"):
                takes |= Takes.EVERYTHING
            case External(name="builtins.Exception"):
                takes |= Takes.SOME_ERRORS | Takes.ALL_ERRORS
            case External(name="builtins.GeneratorExit"):
                takes |= Takes.CLOSING
            case External() if value.name in CANCELLATIONS:
                takes |= Takes.CANCELLATION
            case _:
                takes |= _taken(items_of((value,)), depth - 1) if depth else Takes.SOME_ERRORS
    return takes


def _union(parts: Iterable[Takes]) -> Takes:
    takes = Takes.NOTHING
    for part in parts:
        takes |= part
    return takes


def _may_be_suppress(name: str, module: Frame) -> bool:
    imports = (bound for bound in module.scope.bindings.get(name, ()) if isinstance(bound, Imported))
    return name == "suppress" or any(bound.member == "suppress" for bound in imports)
