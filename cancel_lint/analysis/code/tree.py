"""An index over a CST, built by one read-only traversal."""

import dataclasses
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeVar

import libcst as cst

N = TypeVar("N", bound=cst.CSTNode)
_TRIVIA = (
    "whitespace",
    "lpar",
    "rpar",
    "lbra",
    "rbra",
    "comma",
    "colon",
    "semicolon",
    "dot",
    "equal",
    "star",
    "operator",
    "asynchronous",
    "leading_lines",
    "trailing_whitespace",
    "header",
    "footer",
    "indent",
)
_SOURCE_ORDER: dict[type[cst.CSTNode], tuple[str, ...]] = {
    cst.Name: (),
    cst.SimpleString: (),
    cst.Attribute: ("value",),
    cst.Arg: ("value",),
    cst.IfExp: ("body", "test", "orelse"),
    cst.ExceptHandler: ("type", "body"),
    cst.ExceptStarHandler: ("type", "body"),
    cst.MatchCase: ("pattern", "guard", "body"),
    cst.Lambda: ("params", "body"),
    cst.Parameters: ("posonly_params", "params", "star_arg", "kwonly_params", "star_kwarg"),
    cst.Param: ("default",),
    cst.Import: (),
    cst.ImportFrom: (),
    cst.TypeAlias: (),
}


class _ChildFields(dict[type[cst.CSTNode], tuple[str, ...]]):
    """Last first, as a stack wants them."""

    def __missing__(self, kind: type[cst.CSTNode]) -> tuple[str, ...]:
        fields = (field.name for field in dataclasses.fields(kind) if not field.name.startswith(_TRIVIA))
        self[kind] = _SOURCE_ORDER.get(kind, tuple(fields))[::-1]
        return self[kind]


_CHILD_FIELDS = _ChildFields()


class Tree:
    """Nodes in source order, with parents. It never recurses, so depth costs nothing."""

    def __init__(self, root: cst.CSTNode) -> None:
        self.nodes: list[cst.CSTNode] = []
        self._parents: list[int] = []
        self._by_type: dict[type[cst.CSTNode], list[int]] = defaultdict(list)
        nodes, parents, by_type = self.nodes, self._parents, self._by_type
        pending: list[tuple[Any, int]] = [(root, -1)]
        while pending:
            node, parent = pending.pop()
            index = len(nodes)
            nodes.append(node)
            parents.append(parent)
            by_type[type(node)].append(index)
            for field in _CHILD_FIELDS[type(node)]:
                child = getattr(node, field)
                if type(child) in (tuple, list):
                    pending += [(item, index) for item in reversed(child)]
                elif hasattr(child, "visit"):
                    pending.append((child, index))
        self._indexes = {id(node): index for index, node in enumerate(nodes)}
        self._ends = ends = list(range(1, len(nodes) + 1))
        for index in range(len(nodes) - 1, 0, -1):
            if ends[index] > ends[parents[index]]:
                ends[parents[index]] = ends[index]

    def __contains__(self, node: cst.CSTNode) -> bool:
        return id(node) in self._indexes

    def order(self, node: cst.CSTNode) -> int:
        return self._indexes[id(node)]

    def end(self, node: cst.CSTNode) -> tuple[int, int]:
        """Sorts nodes in the order in which their evaluation ends."""
        index = self._indexes[id(node)]
        return self._ends[index], -index

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        index = self._parents[self._indexes[id(node)]]
        return self.nodes[index] if index >= 0 else None

    def climb(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each ancestor, nearest first, with its child on the way to `node`."""
        index = self._indexes[id(node)]
        while (parent := self._parents[index]) >= 0:
            yield self.nodes[parent], self.nodes[index]
            index = parent

    def enclosing(self, node: cst.CSTNode, kind: type[N]) -> N | None:
        return next((above for above, _ in self.climb(node) if type(above) is kind), None)

    def encloses(self, outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
        start = self._indexes[id(outer)]
        return start <= self._indexes[id(inner)] < self._ends[start]

    def find(self, kind: type[N], within: cst.CSTNode | None = None) -> list[N]:
        """Nodes of exactly this type, `within` itself included."""
        indexes = self._by_type.get(kind)
        if not indexes:
            return []
        if within is not None:
            start = self._indexes[id(within)]
            indexes = indexes[bisect_left(indexes, start) : bisect_left(indexes, self._ends[start])]
        nodes: list[Any] = self.nodes
        return [nodes[index] for index in indexes]

    def references(self, within: cst.CSTNode) -> list[cst.Name | cst.Attribute]:
        names: list[cst.Name | cst.Attribute] = [*self.find(cst.Name, within)]
        return names + self.find(cst.Attribute, within)

    def evaluated(self, kind: type[N], within: cst.CSTNode | None = None) -> list[N]:
        """As `find`, without what a lambda only defines."""
        found = self.find(kind, within)
        lambdas = self.find(cst.Lambda, within) if found else []
        deferred = {id(node) for function in lambdas for node in self.find(kind, function)}
        return [node for node in found if id(node) not in deferred] if deferred else found

    def stores(self, variable: str) -> list[cst.Assign]:
        """The plain assignments to it."""
        return self._stores.get(variable, [])

    @cached_property
    def _stores(self) -> dict[str, list[cst.Assign]]:
        found = defaultdict(list)
        for store in self.find(cst.Assign):
            for each in store.targets:
                if type(each.target) is cst.Name:
                    found[each.target.value].append(store)
        return dict(found)

    @cached_property
    def names(self) -> dict[str, list[cst.Name]]:
        found = defaultdict(list)
        for name in self.find(cst.Name):
            found[name.value].append(name)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[cst.Attribute]]:
        found = defaultdict(list)
        for attribute in self.find(cst.Attribute):
            found[attribute.attr.value].append(attribute)
        return dict(found)

    @cached_property
    def inline_variables(self) -> dict[str, list[tuple[cst.CSTNode, cst.CompFor | cst.Param]]]:
        """Variables of comprehensions and lambdas, with the expression that each is confined to."""
        found: dict[str, list[tuple[cst.CSTNode, cst.CompFor | cst.Param]]] = defaultdict(list)
        for loop in self.find(cst.CompFor):
            extent = next(above for above, _ in self.climb(loop) if type(above) is not cst.CompFor)
            for name in self.find(cst.Name, loop.target):
                found[name.value].append((extent, loop))
        for parameter in self.find(cst.Param):
            if function := self.enclosing(parameter, cst.Lambda):
                found[parameter.name.value].append((function.body, parameter))
        return dict(found)
