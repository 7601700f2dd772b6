"""What an expression can stand for. An expression has a tuple of these, empty where nothing is known."""

from dataclasses import dataclass

import libcst as cst

from cancel_lint.analysis.code.program import Frame


@dataclass(frozen=True, slots=True)
class Code:
    """An expression kept as written: a literal, a lambda, a type alias."""

    node: cst.BaseExpression
    frame: Frame


@dataclass(frozen=True, slots=True)
class External:
    """Something outside the project, named by the way to it: `asyncio.Lock().acquire`."""

    name: str
    made_by: Code | None = None  # the call that built the object, where the project has it


@dataclass(frozen=True, slots=True)
class Module:
    path: str  # a file, or the folder of a namespace package
    importer: Frame


@dataclass(frozen=True, slots=True)
class Class:
    frame: Frame


@dataclass(frozen=True, slots=True)
class Instance:
    frame: Frame  # of its class
    exact: bool = False  # built here, so not of a subclass


@dataclass(frozen=True, slots=True)
class Function:
    frame: Frame
    receiver: Instance | Class | None = None  # set if the first parameter is bound


@dataclass(frozen=True, slots=True)
class Parameter:
    frame: Frame
    name: str


@dataclass(frozen=True, slots=True)
class Container:
    """What an annotation such as `dict[str, Worker]` promises."""

    items: "Values"  # what iteration gives
    entries: "Values"  # what a subscript gives
    fields: "tuple[Values, ...]" = ()  # of a tuple, by position


Value = Code | External | Module | Class | Instance | Function | Parameter | Container
Values = tuple[Value, ...]
