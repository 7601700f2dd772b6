"""A callee that accepts a token gets none, or a fresh one.

Everything below that call is then deaf to the caller's cancellation. Where that is meant, as in a step that
must finish, open a `Shield` and pass its token. Calls in cleanup are exempt: the caller's token may be
cancelled already.

The safe fix forwards the token.

## Bad

```python
from cancel_lint.runtime import Token


def index_pages(site, token: Token | None = None):
    for page in site.pages():
        if token:
            token.check()
        site.index(page)


def publish(site, token: Token):
    token.check()
    index_pages(site)
```

## Good

```python
from cancel_lint.runtime import Token


def index_pages(site, token: Token | None = None):
    for page in site.pages():
        if token:
            token.check()
        site.index(page)


def publish(site, token: Token):
    token.check()
    index_pages(site, token=token)
```
"""

import libcst as cst

from cancel_lint.analysis.code.calls import callees, given_for
from cancel_lint.analysis.code.syntax import is_constant
from cancel_lint.analysis.code.values import Function
from cancel_lint.analysis.source.outline import Argument
from cancel_lint.analysis.tokens.children import child_started_by, is_labelled
from cancel_lint.analysis.tokens.uses import AMBIENT, Held, held_at, is_fresh, is_token, token_parameters
from cancel_lint.findings import Edit, Fix
from cancel_lint.rules.base import TokenRule, quoted
from cancel_lint.rules.editing import add_keyword, argument_twin


class TokenNotForwarded(TokenRule):
    def visit_Call(self, node: cst.Call) -> None:
        held = held_at(node, self.frame)
        if held is None or is_labelled(node, self.frame) or is_token(node, self.frame):
            return
        callee_name = quoted(node.func, "This callee")
        for given in node.args:
            if is_fresh(given.value, self.frame) and not child_started_by(node, self.frame):
                message = (
                    f"{callee_name} gets a fresh token, which cancelling `{held.spelling}` does not reach"
                )
                self._report(node, message, held, self._replace(node, given.value, held))
                return
        for callee in callees(node, self.frame)[:1] if not any(given.star for given in node.args) else ():
            for parameter, kind in token_parameters(callee.frame)[:1]:
                given_token = given_for(parameter, node, callee)
                if kind is held.kind and (given_token is None or is_constant(given_token, "None")):
                    edits = (
                        self._replace(node, given_token, held)
                        if given_token
                        else self._add(node, callee, parameter, held)
                    )
                    self._report(
                        node,
                        f"{callee_name} accepts a token but gets none, so it cannot be cancelled",
                        held,
                        edits,
                    )

    def _report(self, call: cst.Call, message: str, held: Held, edits: list[Edit]) -> None:
        fix = Fix(f"Pass `{held.spelling}`", True, tuple(edits)) if edits and held is not AMBIENT else None
        self.report(call, f"{message}; pass `{held.spelling}`", fix=fix)

    def _replace(self, call: cst.Call, given: cst.BaseExpression, held: Held) -> list[Edit]:
        """A fresh token that has a name or arguments may carry a deadline, which must not get lost."""
        is_bare = is_constant(given, "None") or (
            type(given) is cst.Call and not given.args and not held.is_optional
        )
        twin = argument_twin(self.frame, call, given) if is_bare else None
        return [Edit(self.frame.outline.span(twin), held.spelling)] if twin else []

    def _add(self, call: cst.Call, callee: Function, parameter: Argument, held: Held) -> list[Edit]:
        positional_only = getattr(callee.frame.scope.node, "args").posonlyargs  # noqa: B009
        if any(each.arg == parameter.name for each in positional_only):
            return []
        return add_keyword(self.frame, call, f"{parameter.name}={held.spelling}")
