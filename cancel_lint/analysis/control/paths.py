"""The steps of a flow graph, and ways to walk them."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto

import libcst as cst


class Way(Enum):
    """How control leaves a step, and how it leaves the function."""

    NEXT = auto()
    TRUE = auto()
    FALSE = auto()
    CANCEL = auto()
    CLOSE = auto()  # a generator is dropped at a `yield`
    RAISE = auto()  # a `raise` of something else
    ERROR = auto()  # a call fails


THROWS = (Way.CANCEL, Way.CLOSE, Way.RAISE, Way.ERROR)


class Role(Enum):
    RUN = auto()  # a simple statement, or the subject of a `for` or `match`
    TEST = auto()  # the test of an `if` or `while`, or a `case`
    ITERATE = auto()  # the head of a `for`
    ENTER = auto()  # a `with` item
    LEAVE = auto()  # the end of a `with` item's block
    CATCH = auto()  # a handler, or a `suppress`, takes the exception
    FINALLY = auto()
    JOIN = auto()
    END = auto()


class Step:
    __slots__ = ("edges", "node", "role", "unwinding")

    def __init__(self, role: Role, node: cst.CSTNode, unwinding: Way | None) -> None:
        self.role = role
        self.node = node
        self.unwinding = unwinding  # the exception for which this copy of a handler or `finally` runs
        self.edges: list[tuple[Way, Step]] = []

    def follow(self, *ways: Way) -> list["Step"]:
        return [target for way, target in self.edges if way in ways]


def own_code(step: Step) -> cst.CSTNode | None:
    """What the step itself evaluates, without any block that its node has."""
    if step.role in (Role.RUN, Role.ENTER, Role.TEST):
        return step.node.guard if type(step.node) is cst.MatchCase else step.node
    return None


def reachable(
    starts: Sequence[Step],
    successors: Callable[[Step], Sequence[Step]],
    is_goal: Callable[[Step], bool] = lambda step: False,
) -> dict[Step, Step | None]:
    """Breadth first, until a goal: every step reached, with the one that it was reached from."""
    came_from: dict[Step, Step | None] = dict.fromkeys(starts)
    frontier = list(came_from)
    for step in frontier:
        if is_goal(step):
            break
        for target in successors(step):
            if target not in came_from:
                came_from[target] = step
                frontier.append(target)
    return came_from


def path_to(step: Step, came_from: dict[Step, Step | None]) -> Iterator[Step]:
    """Backwards, from `step` to a start."""
    current: Step | None = step
    while current:
        yield current
        current = came_from[current]


def truth(test: cst.CSTNode, of_atom: Callable[[cst.CSTNode], bool | None]) -> bool | None:
    """Three-valued logic over `not`, `and` and `or`; None is unknown."""
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        inner = truth(test.expression, of_atom)
        return None if inner is None else not inner
    if type(test) is cst.BooleanOperation:
        decisive = type(test.operator) is cst.Or
        sides = (truth(test.left, of_atom), truth(test.right, of_atom))
        return decisive if decisive in sides else None if None in sides else not decisive
    if type(test) is cst.NamedExpr:
        verdict = truth(test.value, of_atom)
        return of_atom(test.target) if verdict is None else verdict
    return of_atom(test)


def branches(step: Step, verdict: bool | None) -> list[Step]:
    """Where the step leads if nothing is thrown, given the verdict on its test."""
    return step.follow(
        Way.NEXT, *{True: [Way.TRUE], False: [Way.FALSE], None: [Way.TRUE, Way.FALSE]}[verdict]
    )
