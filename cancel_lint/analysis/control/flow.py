"""A function's control-flow graph, with edges for exceptions and for cancellation.

A handler or a `finally` appears once for each way of reaching it, so a path needs no stack:
the copy that a cancellation enters also leads where that cancellation goes next.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.library import each
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import Handler, alias_of, is_constant, last_name, spelling
from cancel_lint.analysis.control.catching import Takes, is_cancellation, taken_by
from cancel_lint.analysis.control.paths import THROWS, Role, Step, Way, own_code, reachable
from cancel_lint.analysis.control.suspension import cancellation_points, closing_points
from cancel_lint.analysis.source.parsing import UnreadableError

MAX_STEPS = 200_000
_PROCESS_EXITS = each("{}", "sys.exit os._exit builtins.exit builtins.quit os.abort")


class _Context(NamedTuple):
    """Where each kind of jump goes from here."""

    returned: Step
    thrown: dict[Way, Step]
    broken: Step | None = None
    continued: Step | None = None
    unwinding: Way | None = None
    caught: tuple[tuple[str, Way], ...] = ()  # by the enclosing handlers, with their `as` names


class Flow:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._body = frame.body
        self._deferred: dict[Step, Callable[[], list[Step]]] = {}
        self._all: list[Step] = []
        self._finals: dict[tuple[object, ...], Step] = {}
        self.returned = self._step(Role.END, self._body.block, None)
        self.thrown = {way: self._step(Role.END, self._body.block, way) for way in THROWS}
        self.entry = self._block(self._body.block.body, _Context(self.returned, self.thrown), self.returned)
        self.steps = list(self._reach())
        self._by_node: dict[int, list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.role not in (Role.JOIN, Role.END, Role.LEAVE):
                self._by_node[id(step.node)].append(step)

    def steps_at(self, node: cst.CSTNode) -> list[Step]:
        """Each copy of the step that evaluates `node`; none if it is unreachable."""
        for candidate in (node, *(above for above, _ in self._body.climb(node))):
            if id(candidate) in self._by_node:
                steps = self._by_node[id(candidate)]
                return [step for step in steps if step.role is not Role.CATCH] or steps
            if isinstance(candidate, cst.BaseSmallStatement | cst.BaseSuite):
                break
        return []

    def catches(self, clause: Handler | cst.WithItem | cst.Finally, *ways: Way) -> list[Step]:
        """The steps at which one of these exceptions enters the clause."""
        entries = self._by_node.get(id(clause), ())
        return [
            step for step in entries if step.role in (Role.CATCH, Role.FINALLY) and step.unwinding in ways
        ]

    def arrivals(self, clause: Handler | cst.WithItem | cst.Finally) -> list[cst.CSTNode]:
        """The points in the guarded code from which a cancellation reaches the clause, in source order."""
        sources = self._sources
        on_its_way = reachable(
            self.catches(clause, Way.CANCEL),
            lambda step: [source for source in sources[step] if source.unwinding is Way.CANCEL],
        )
        guarded = self._body.parent(clause)
        assert guarded
        points = {
            id(point): point
            for step in on_its_way
            for source in sources[step]
            if step in source.follow(Way.CANCEL)
            for point in self.points(source)
            if self._body.encloses(guarded, point)
        }
        return sorted(points.values(), key=self._body.order)

    def points(self, step: Step) -> list[cst.CSTNode]:
        return cancellation_points(self._frame, step.node, own_code(step), step.role is Role.LEAVE)

    @cached_property
    def _sources(self) -> dict[Step, list[Step]]:
        found = defaultdict(list)
        for step in self.steps:
            for way, target in step.edges:
                if way is not Way.ERROR:
                    found[target].append(step)
        return found

    def release(self) -> None:
        for step in self._all:
            step.edges.clear()
        vars(self).clear()

    def _reach(self) -> Iterator[Step]:
        seen, pending = {self.entry}, [self.entry]
        while pending:
            yield (step := pending.pop())
            if build := self._deferred.pop(step, None):
                step.edges = [(Way.NEXT, target) for target in build()]
            for _, target in step.edges:
                if target not in seen:
                    seen.add(target)
                    pending.append(target)

    def _step(self, role: Role, node: cst.CSTNode, unwinding: Way | None) -> Step:
        if len(self._all) > MAX_STEPS:
            raise UnreadableError(f"its control flow has more than {MAX_STEPS:,} steps")
        self._all.append(step := Step(role, node, unwinding))
        return step

    def _later(
        self, role: Role, node: cst.CSTNode, unwinding: Way | None, build: Callable[[], list[Step]]
    ) -> Step:
        """A step whose successors are built only if something reaches it."""
        step = self._step(role, node, unwinding)
        self._deferred[step] = build
        return step

    def _evaluate(self, role: Role, node: cst.CSTNode, context: _Context, *edges: tuple[Way, Step]) -> Step:
        step = self._step(role, node, context.unwinding)
        step.edges += edges
        own = own_code(step)
        if own is not None and any(self._body.find(kind, own) for kind in (cst.Call, cst.Await)):
            step.edges.append((Way.ERROR, context.thrown[Way.ERROR]))
        if self.points(step):
            step.edges.append((Way.CANCEL, context.thrown[Way.CANCEL]))
        if own is not None and closing_points(self._frame, own):
            step.edges.append((Way.CLOSE, context.thrown[Way.CLOSE]))
        return step

    def _block(self, statements: Sequence[cst.CSTNode], context: _Context, after: Step) -> Step:
        for statement in reversed(statements):
            after = self._statement(statement, context, after)
        return after

    def _statement(self, node: cst.CSTNode, context: _Context, after: Step) -> Step:
        if type(node) is cst.SimpleStatementLine:
            return self._block(node.body, context, after)
        if type(node) is cst.If:
            return self._if(node, context, after)
        if type(node) is cst.While or type(node) is cst.For:
            return self._loop(node, context, after)
        if type(node) is cst.Try or type(node) is cst.TryStar:
            return self._try(node, context, after)
        if type(node) is cst.With:
            return self._with(node, 0, context, after)
        if type(node) is cst.Match:
            return self._match(node, context, after)
        return self._evaluate(Role.RUN, node, context, (Way.NEXT, self._successor(node, context) or after))

    def _successor(self, node: cst.CSTNode, context: _Context) -> Step | None:
        if type(node) is cst.Return:
            return context.returned
        if type(node) is cst.Break:
            return context.broken
        if type(node) is cst.Continue:
            return context.continued
        if type(node) is cst.Raise:
            return context.thrown[self._raised(node, context)]
        function = node.value.func if type(node) is cst.Expr and type(node.value) is cst.Call else None
        may_exit = last_name(function).endswith(("exit", "quit", "abort"))
        return (
            context.thrown[Way.ERROR]
            if may_exit and is_external(function, self._frame, _PROCESS_EXITS)
            else None
        )

    def _raised(self, node: cst.Raise, context: _Context) -> Way:
        name = spelling(node.exc).removesuffix(".with_traceback()")
        for alias, way in reversed(context.caught):
            if node.exc is None or (alias and name == alias):
                return way
        if node.exc is None:
            return context.unwinding or Way.RAISE
        return Way.CANCEL if is_cancellation(node.exc, self._frame) else Way.RAISE

    def _if(self, node: cst.If, context: _Context, after: Step) -> Step:
        chain = [node]
        while type(chain[-1].orelse) is cst.If:
            chain.append(chain[-1].orelse)
        last = chain[-1].orelse
        otherwise = self._block(last.body.body, context, after) if last else after
        for branch in reversed(chain):
            taken = self._block(branch.body.body, context, after)
            otherwise = self._evaluate(
                Role.TEST, branch.test, context, (Way.TRUE, taken), (Way.FALSE, otherwise)
            )
        return otherwise

    def _loop(self, node: cst.While | cst.For, context: _Context, after: Step) -> Step:
        if isinstance(node, cst.For):
            head = self._evaluate(Role.ITERATE, node, context)
        else:
            head = self._evaluate(Role.TEST, node.test, context)
        inside = context._replace(broken=after, continued=head)
        head.edges.append((Way.TRUE, self._block(node.body.body, inside, head)))
        if not (is_constant(head.node, "True") or getattr(head.node, "value", None) == "1"):
            head.edges.append(
                (Way.FALSE, self._block(node.orelse.body.body, context, after) if node.orelse else after)
            )
        return (
            self._evaluate(Role.RUN, node.iter, context, (Way.NEXT, head))
            if isinstance(node, cst.For)
            else head
        )

    def _match(self, node: cst.Match, context: _Context, after: Step) -> Step:
        otherwise = after
        for case in reversed(node.cases):
            edges = [(Way.TRUE, self._block(case.body.body, context, after))]
            if case.guard or not (type(case.pattern) is cst.MatchAs and case.pattern.pattern is None):
                edges.append((Way.FALSE, otherwise))
            otherwise = self._evaluate(Role.TEST, case, context, *edges)
        return self._evaluate(Role.RUN, node.subject, context, (Way.NEXT, otherwise))

    def _with(self, node: cst.With, index: int, context: _Context, after: Step) -> Step:
        if index == len(node.items):
            return self._block(node.body.body, context, after)
        item, inside = node.items[index], context
        if taken_by(item, self._frame):
            inside = self._guarded([item], context, lambda clause, way: after)
        leave = self._evaluate(Role.LEAVE, item, context, (Way.NEXT, after))
        return self._evaluate(
            Role.ENTER, item, context, (Way.NEXT, self._with(node, index + 1, inside, leave))
        )

    def _try(self, node: cst.Try | cst.TryStar, context: _Context, after: Step) -> Step:
        if final := node.finalbody:
            outside = context

            def through(target: Step, way: Way | None = None) -> Step:
                inside = outside._replace(unwinding=way or outside.unwinding)
                # Shared where they are alike, or a ladder of `finally`s would grow exponentially.
                key = (
                    id(final),
                    target,
                    way,
                    inside.unwinding,
                    inside.returned,
                    inside.broken,
                    *inside.thrown.values(),
                )
                if key not in self._finals:
                    self._finals[key] = self._later(
                        Role.FINALLY, final, way, lambda: [self._block(final.body.body, inside, target)]
                    )
                return self._finals[key]

            after = through(after)
            context = context._replace(
                returned=through(context.returned),
                thrown={way: through(target, way) for way, target in context.thrown.items()},
                broken=context.broken and through(context.broken),
                continued=context.continued and through(context.continued),
            )

        def handle(clause: Handler | cst.WithItem, way: Way) -> Step:
            assert not isinstance(clause, cst.WithItem)
            inside = context._replace(unwinding=way, caught=(*context.caught, (alias_of(clause), way)))
            return self._block(clause.body.body, inside, after)

        finished = self._block(node.orelse.body.body, context, after) if node.orelse else after
        return self._block(node.body.body, self._guarded(node.handlers, context, handle), finished)

    def _guarded(
        self,
        clauses: Sequence[Handler | cst.WithItem],
        context: _Context,
        handle: Callable[[Handler | cst.WithItem, Way], Step],
    ) -> _Context:
        def dispatch(way: Way) -> list[Step]:
            may, must = _TAKEN[way]
            targets = []
            for clause in clauses:
                if (takes := taken_by(clause, self._frame)) & may:
                    targets.append(
                        self._later(Role.CATCH, clause, way, partial(_as_list, handle, clause, way))
                    )
                    if takes & must:
                        return targets
            return [*targets, context.thrown[way]]

        if not clauses:
            return context
        return context._replace(
            thrown={way: self._later(Role.JOIN, clauses[0], way, partial(dispatch, way)) for way in THROWS}
        )


def _as_list(
    handle: Callable[[Handler | cst.WithItem, Way], Step], clause: Handler | cst.WithItem, way: Way
) -> list[Step]:
    return [handle(clause, way)]


# What a clause must take to catch an exception sometimes, and to catch it always.
_TAKEN = {
    Way.CANCEL: (Takes.CANCELLATION, Takes.CANCELLATION),
    Way.CLOSE: (Takes.CLOSING, Takes.CLOSING),
    Way.RAISE: (Takes.SOME_ERRORS, Takes.ALL_ERRORS),
    Way.ERROR: (Takes.SOME_ERRORS, Takes.ALL_ERRORS),
}


@remembered(on_recursion=None)
def flow_of(frame: Frame) -> Flow:
    return Flow(frame)
