"""A token is stored in a `ContextVar`, a thread-local or a global.

A reader then gets whichever token happens to be there: none in a pool's thread, a stale one in a task that
outlives the request, another request's in a global. A parameter cannot go missing unnoticed. At a framework's
edge, where no parameter can be added, `current_token()` raises instead of returning the wrong token.

## Bad

```python
from cancel_lint.runtime import Token

active = None


async def handle(shop, token: Token):
    global active
    token.check()
    active = token
    await shop.load_basket()
    await shop.charge(active)
```

## Good

```python
from cancel_lint.runtime import Token


async def handle(shop, token: Token):
    token.check()
    await shop.load_basket()
    await shop.charge(token)
```
"""

import libcst as cst

from cancel_lint.analysis.code.names import binding_frame, is_external, resolve, type_names
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import argument, last_name, receiver_of, spelling, targets_of
from cancel_lint.analysis.code.values import Class, Module
from cancel_lint.analysis.tokens.uses import is_token
from cancel_lint.rules.base import Rule, TokenRule


class AmbientToken(Rule):
    @classmethod
    def applies_to(cls, frame: Frame) -> bool:
        makes_token = frame.vocabulary.has_tokens and (
            "Token(" in frame.scope.text or "current_token" in frame.scope.text
        )
        return frame.scope.is_function and (makes_token or TokenRule.applies_to(frame))

    def visit_Call(self, node: cst.Call) -> None:
        name = last_name(node.func)
        if name == "set" and is_token(argument(node, 0), self.frame):
            if is_external(node.func, self.frame, ["contextvars.ContextVar().set"]):
                self._report(node, f"the context variable `{spelling(receiver_of(node))}`")
        elif (
            name == "setattr"
            and is_token(argument(node, 2), self.frame)
            and self._is_local(argument(node, 0))
        ):
            self._report(node, f"the thread-local `{spelling(argument(node, 0))}`")

    def visit_Assign(self, node: cst.Assign) -> None:
        self._visit_store(node, node.value)

    def visit_AnnAssign(self, node: cst.AnnAssign) -> None:
        self._visit_store(node, node.value)

    def _visit_store(self, store: cst.CSTNode, value: cst.BaseExpression | None) -> None:
        for target in targets_of(store) if is_token(value, self.frame) else ():
            holder = target.value if type(target) is cst.Attribute else None
            is_global = (
                type(target) is cst.Name and binding_frame(target.value, self.frame) is self.frame.module
            )
            if self._is_local(holder):
                self._report(store, f"the thread-local `{spelling(target)}`")
            elif is_global or any(isinstance(each, Class | Module) for each in resolve(holder, self.frame)):
                self._report(store, f"the global `{spelling(target)}`")

    def _is_local(self, node: cst.BaseExpression | None) -> bool:
        return "threading.local()" in type_names(resolve(node, self.frame))

    def _report(self, node: cst.CSTNode, where: str) -> None:
        self.report(
            node,
            f"A token is stored in {where}, where a reader may find none, or another's;"
            " pass it as a parameter",
        )
