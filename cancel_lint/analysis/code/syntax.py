"""Small questions about the shape of a CST node."""

from collections.abc import Iterator

import libcst as cst

from cancel_lint.analysis.code.tree import Tree

Handler = cst.ExceptHandler | cst.ExceptStarHandler
Sequence = cst.Tuple | cst.List | cst.Set
Comprehension = cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp


def spelling(node: cst.CSTNode | None) -> str:
    """`a.b.c` for a chain of names, with `[]` and `()` for subscripts and calls; otherwise empty."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        return f"{base}.{node.attr.value}" if (base := spelling(node.value)) else ""
    if type(node) is cst.Subscript:
        return f"{base}[]" if (base := spelling(node.value)) else ""
    if type(node) is cst.Call:
        return f"{base}()" if (base := spelling(node.func)) else ""
    return ""


def last_name(node: cst.CSTNode | None) -> str:
    if type(node) is cst.Name:
        return node.value
    return node.attr.value if type(node) is cst.Attribute else ""


def receiver_of(call: cst.Call) -> cst.BaseExpression | None:
    return call.func.value if type(call.func) is cst.Attribute else None


def argument(call: cst.Call, position: int | None, keyword: str = "") -> cst.BaseExpression | None:
    """The argument given by this keyword, or at this position if no `*args` obscures it."""
    for index, given in enumerate(call.args):
        if given.star:
            position = None
        elif given.keyword.value == keyword if given.keyword else index == position:
            return given.value
    return None


def is_constant(node: cst.CSTNode | None, *names: str) -> bool:
    return type(node) is cst.Name and node.value in names


def string_value(node: cst.CSTNode | None) -> str | None:
    return node.raw_value if type(node) is cst.SimpleString else None


def alias_of(item: cst.WithItem | Handler) -> str:
    """The name after `as`."""
    clause = item.asname if isinstance(item, cst.WithItem) else item.name
    return spelling(clause.name) if clause else ""


def targets_of(statement: cst.CSTNode | None) -> list[cst.BaseExpression]:
    match statement:
        case cst.Assign():
            return [target.target for target in statement.targets]
        case cst.AnnAssign() | cst.AugAssign() | cst.NamedExpr():
            return [statement.target]
    return []


def enclosing_items(
    node: cst.CSTNode, tree: Tree, within: cst.CSTNode | None = None
) -> Iterator[cst.WithItem]:
    """The context managers that are open at `node`, innermost first, as far out as `within`."""
    for above, child in tree.climb(node):
        if above is within:
            return
        if type(above) is cst.With:
            items = list(above.items)
            yield from reversed(items[: items.index(child)] if type(child) is cst.WithItem else items)


def guards(node: cst.CSTNode, tree: Tree) -> Iterator[tuple[cst.BaseExpression, bool]]:
    """The tests of the `if`s around `node`, each with the outcome that leads to it."""
    for above, child in tree.climb(node):
        if (type(above) is cst.If or type(above) is cst.IfExp) and child is not above.test:
            yield above.test, child is above.body


def cleanup_clause(node: cst.CSTNode, tree: Tree) -> cst.Finally | Handler | None:
    """The innermost `finally` or `except` around `node`."""
    for above, _ in tree.climb(node):
        if (
            type(above) is cst.Finally
            or type(above) is cst.ExceptHandler
            or type(above) is cst.ExceptStarHandler
        ):
            return above
    return None


def alternatives(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """`a` and `b`, for `a if test else b` and for `a or b`."""
    if type(node) is cst.IfExp:
        return alternatives(node.body) + alternatives(node.orelse)
    return (
        alternatives(node.left) + alternatives(node.right) if type(node) is cst.BooleanOperation else [node]
    )
