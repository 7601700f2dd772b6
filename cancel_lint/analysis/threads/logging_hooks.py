"""The project's functions that add to every log record: filters, formatters and record factories."""

from itertools import chain

import libcst as cst

from cancel_lint.analysis.code.calls import as_functions
from cancel_lint.analysis.code.names import external_bases, member, resolve
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import argument, last_name
from cancel_lint.analysis.code.values import Function, Instance


def logging_hooks(module: Frame) -> list[Function]:
    filters = _overriding(module, "Filter", "filter") + _installed(module, "addFilter")
    return [
        *(each for each in filters if _may_change_record(each.frame)),
        *_overriding(module, "Formatter", "format"),
        *_installed(module, "setLogRecordFactory"),
    ]


def _overriding(module: Frame, base: str, method: str) -> list[Function]:
    return [
        function
        for cls in chain(module.mentioning(base, "(logging."), module.mentioning_here(base, "("))
        if cls.scope.is_class and f"logging.{base}" in external_bases(cls)
        for function in as_functions(member(Instance(cls, exact=True), method))
    ]


def _installed(module: Frame, installer: str) -> list[Function]:
    hooks = [
        hook
        for user in module.mentioning(installer)
        if user.is_readable()
        for call in user.body.find(cst.Call)
        if last_name(call.func) == installer
        for hook in resolve(argument(call, 0), user)
    ]
    return as_functions((*hooks, *(method for hook in hooks for method in member(hook, "filter"))))


def _may_change_record(log_filter: Frame) -> bool:
    """One that only reads the record decides what is dropped, and puts no context into the log."""
    record = next((name for name in log_filter.scope.arguments if name != log_filter.scope.receiver), "")
    if not log_filter.is_readable():
        return False
    body = log_filter.body
    return any(
        type(use) is not cst.Attribute
        or use.attr.value == "__dict__"
        or isinstance(body.parent(use), cst.AssignTarget | cst.AugAssign | cst.AnnAssign)
        for use in map(body.parent, body.names.get(record, ()))
    )
