"""Which tokens a function holds, and what an expression does with them."""

import ast
import re
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from cancel_lint.analysis.code.calls import properties
from cancel_lint.analysis.code.configured import is_configured
from cancel_lint.analysis.code.library import RUNTIME, RUNTIME_SCOPES, SHIELD
from cancel_lint.analysis.code.names import (
    assignments,
    external_names,
    instances,
    lineage,
    member,
    resolve,
    type_names,
)
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.syntax import alias_of, enclosing_items, last_name, spelling
from cancel_lint.analysis.code.values import Class, Code, External, Function, Instance, Parameter, Values
from cancel_lint.analysis.source.outline import Argument, Assigned, Declared

_CANTOK = re.compile(r"cantok\.(\w+\.)*\w*Token\(\)")
_OPTIONAL = re.compile(r"\bNone\b|\bOptional\b")


class Kind(Enum):
    RUNTIME = auto()
    AUTOGEN = auto()
    CANTOK = auto()
    CONFIGURED = auto()


class Held(NamedTuple):
    spelling: str
    kind: Kind
    is_optional: bool = False
    is_parameter: bool = False


AMBIENT = Held("current_token()", Kind.RUNTIME)  # that of a scope without an `as`


def kind_of(values: Values, frame: Frame) -> Kind | None:
    for name in type_names(values):
        if name == f"{RUNTIME}.Token()":
            return Kind.RUNTIME
        if name == "autogen_core.CancellationToken()":
            return Kind.AUTOGEN
        if _CANTOK.fullmatch(name):
            return Kind.CANTOK
    classes = tuple(Class(cls) for value in values if type(value) is Instance for cls in lineage(value.frame))
    if is_configured(classes, frame, ("autogen_core.CancellationToken",)):
        return Kind.AUTOGEN  # its source lies within the project
    objects = tuple(value for value in values if type(value) is External and value.name.endswith("()"))
    return (
        Kind.CONFIGURED
        if is_configured((*classes, *objects), frame, frame.program.options.token_types)
        else None
    )


def is_token(node: cst.CSTNode | None, frame: Frame) -> bool:
    if type(node) is cst.BinaryOperation:  # cantok adds tokens together
        return is_token(node.left, frame) or is_token(node.right, frame)
    return kind_of(resolve(node, frame), frame) is not None


@remembered(on_recursion=[])
def token_parameters(function: Frame) -> list[tuple[Argument, Kind]]:
    found = []
    for parameter in function.scope.arguments.values():
        if parameter.annotation and _may_name_token(parameter.annotation, function):
            outside = function.parent or function
            if kind := kind_of(instances(function.expression(parameter.annotation), outside), outside):
                found.append((parameter, kind))
    return found


@remembered(on_recursion=[])
def given_tokens(frame: Frame) -> list[Held]:
    """Those that come from the caller: parameters first, then attributes of `self`."""
    if not (frame.vocabulary.has_tokens and frame.scope.is_function):
        return []
    found = [Held(p.name, kind, _may_be_none(p), True) for p, kind in token_parameters(frame)]
    receiver = frame.scope.receiver
    if (
        receiver
        and frame.parent
        and frame.scope.name != "__init__"
        and not frame.scope.is_decorated("classmethod")
    ):
        for cls in lineage(frame.parent):
            found += [
                held._replace(spelling=f"{receiver}.{held.spelling}") for held in _token_attributes(cls)
            ]
    return found


def held_at(node: cst.CSTNode, frame: Frame) -> Held | None:
    """The token to use at `node`: the innermost open scope's, or else the caller's. None in a `Shield`."""
    if not frame.vocabulary.has_tokens:
        return None
    held, is_in_nameless_scope = None, False
    for item in enclosing_items(node, frame.body):
        scopes = external_names(item.item, frame) & RUNTIME_SCOPES
        if SHIELD in scopes:
            return held
        if scopes and not held and not _is_unrelated_scope(Code(item.item, frame), name := alias_of(item)):
            held = Held(f"{name}.token", Kind.RUNTIME) if name else None
            is_in_nameless_scope = not name
    return held or next(iter(given_tokens(frame)), AMBIENT if is_in_nameless_scope else None)


def is_fresh(node: cst.BaseExpression, frame: Frame) -> bool:
    """Whether a token is a new one, which the caller's cancellation does not reach."""
    return bool(given_tokens(frame)) and _is_fresh(frame, node)


@remembered(on_recursion=False)
def _is_fresh(frame: Frame, node: cst.BaseExpression) -> bool:
    if type(node) is cst.Call:
        makes_token = any(
            type(value) is Class or type(value) is External for value in resolve(node.func, frame)
        )
        is_ambient = last_name(node.func) == "current_token"
        is_derived = _has_token_argument(node, frame) or is_token(getattr(node.func, "value", None), frame)
        return makes_token and not is_ambient and not is_derived and is_token(node, frame)
    if type(node) is cst.Attribute and node.attr.value == "token" and type(node.value) is cst.Name:
        scopes = assignments(node.value, frame)
        return bool(scopes) and all(_is_unrelated_scope(scope, node.value.value) for scope in scopes)
    if type(node) is not cst.Name:
        return False
    if any(type(value) is Parameter for value in resolve(node, frame)) and not _is_overwritten(node, frame):
        return False
    sources = assignments(node, frame)
    is_new = bool(sources) and all(
        source.frame is frame and _is_fresh(frame, source.node) for source in sources
    )
    return is_new and not is_linked(node.value, frame)


def _is_overwritten(read: cst.Name, frame: Frame) -> bool:
    """Whether an assignment outside any branch comes first, so that what the caller gave is gone."""
    body = frame.body
    return frame.holds(read) and any(
        body.end(store) < body.end(read) and (line := body.parent(store)) and body.parent(line) is body.block
        for store in body.stores(read.value)
    )


def _is_unrelated_scope(scope: Code, name: str) -> bool:
    frame, call = scope.frame, scope.node
    if type(call) is not cst.Call or not given_tokens(frame) or is_linked(name, frame):
        return False
    if not external_names(call, frame) & (RUNTIME_SCOPES - {SHIELD}) or any(not a.keyword for a in call.args):
        return False
    # A scope is also cancelled by the one around it.
    items = [item for item in frame.body.find(cst.WithItem) if alias_of(item) == name]
    around = [outer for item in items for outer in enclosing_items(item, frame.body)]
    return all(
        _is_unrelated_scope(Code(outer.item, frame), alias_of(outer))
        for outer in around
        if external_names(outer.item, frame) & RUNTIME_SCOPES and alias_of(outer) != name
    )


def is_linked(name: str, frame: Frame) -> bool:
    """Whether a token is told to cancel it: `token.on_cancel(name.cancel)`, `token.link_future(name)`."""
    body = frame.body
    for read in body.names.get(name, ()):
        for above, _ in body.climb(read):
            if (
                type(above) is cst.Call
                and not body.encloses(above.func, read)
                and _is_token_method(above, frame)
            ):
                return True
    return any(f"{name}.cancel" in child.text for child in frame.scope.children)


def _is_token_method(call: cst.Call, frame: Frame) -> bool:
    return type(call.func) is cst.Attribute and is_token(call.func.value, frame)


def _has_token_argument(call: cst.Call, frame: Frame) -> bool:
    return any(is_token(given.value, frame) for given in call.args)


def tokens_in(code: cst.CSTNode, frame: Frame) -> list[cst.BaseExpression]:
    """The expressions within `code` that give a token which the caller's cancellation reaches."""
    return [
        node for node in frame.body.references(code) if is_token(node, frame) and not is_fresh(node, frame)
    ]


def carries_token(code: cst.CSTNode, frame: Frame) -> bool:
    """Whether `code` has a token in it, or runs something that has one: a closure, a method, a partial."""
    if not frame.vocabulary.has_tokens:
        return False
    if tokens_in(code, frame):
        return True
    body = frame.body
    return any(_stands_for_token(frame, node) for node in body.references(code))


@remembered(on_recursion=False)
def _stands_for_token(frame: Frame, node: cst.Name | cst.Attribute) -> bool:
    holders = resolve(node.value, frame) if type(node) is cst.Attribute else ()
    getters = [
        getter
        for holder in holders
        if type(holder) is Instance
        for getter in properties(holder, last_name(node))
    ]
    for value in (*resolve(node, frame), *getters):
        holder, _, method = value.name.rpartition(".") if type(value) is External else ("", "", "")
        if (
            type(node) is cst.Name
            and method in ("check", "is_cancelled")
            and kind_of((External(holder),), frame)
        ):
            return True  # `check = token.check`
        if type(value) is Function and value.frame.is_readable():
            is_closure = frame in value.frame.enclosing()
            if is_closure or value.receiver:
                own = {parameter.name for parameter, _ in token_parameters(value.frame)}
                if any(
                    spelling(token) not in own for token in tokens_in(value.frame.body.block, value.frame)
                ):
                    return True
    if type(node) is not cst.Name:
        return False
    stores = frame.body.stores(node.value)
    return any(
        keeps_its_arguments(store.value, frame) and carries_token(store.value, frame) for store in stores
    )


def keeps_its_arguments(node: cst.BaseExpression, frame: Frame) -> bool:
    """Whether it gives something that goes on using them, as opposed to a finished result."""
    if type(node) is not cst.Call:
        return isinstance(node, cst.Lambda | cst.Dict | cst.Tuple | cst.GeneratorExp)
    name = last_name(node.func)
    if name == "partial" or name[:1].isupper():
        return True
    functions = [value.frame for value in resolve(node.func, frame) if type(value) is Function]
    if not functions:
        return frame.scope.is_async and not any(
            n.startswith("builtins.") for n in external_names(node.func, frame)
        )
    return any(each.scope.is_async or each.scope.children or each.scope.is_generator for each in functions)


@remembered(on_recursion=[])
def _token_attributes(cls: Frame) -> list[Held]:
    """Only those that the class is given: one that it makes for itself is there for it to cancel."""
    found = []
    for name, bindings in cls.scope.bindings.items():
        annotations = [bound.annotation for bound in bindings if isinstance(bound, Declared)]
        may_be_token = any(_may_name_token(annotation, cls) for annotation in annotations)
        if may_be_token and (kind := kind_of(member(Instance(cls), name), cls)):
            found.append(Held(name, kind, any(_OPTIONAL.search(ast.unparse(a)) for a in annotations)))
    for method in map(cls.program.frame, cls.scope.children):
        for parameter, kind in token_parameters(method) if method.scope.name == "__init__" else ():
            for store, bindings in method.scope.bindings.items():
                values = [bound.value for bound in bindings if isinstance(bound, Assigned)]
                is_plain = any(getattr(value, "id", None) == parameter.name for value in values)
                if store.startswith(f"{method.scope.receiver}.") and (
                    is_plain or any(_falls_back_from(parameter.name, value) for value in values)
                ):
                    found.append(Held(store.partition(".")[2], kind, is_plain and _may_be_none(parameter)))
    return found


def _falls_back_from(name: str, value: ast.expr) -> bool:
    """`token or Token()`, and the same with `if`."""
    parts = ast.iter_child_nodes(value) if isinstance(value, ast.BoolOp | ast.IfExp) else ()
    return any(getattr(part, "id", None) == name for part in parts)


def _may_be_none(parameter: Argument) -> bool:
    return any(
        part and _OPTIONAL.search(ast.unparse(part)) for part in (parameter.annotation, parameter.default)
    )


def _may_name_token(annotation: ast.expr, frame: Frame) -> bool:
    """Spares resolving every annotation, and with that reading every imported module."""
    written = frame.outline.lines_of([annotation])
    return "Token" in written or any(word in written for word in frame.vocabulary.words["token"])
