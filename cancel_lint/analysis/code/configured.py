"""Matches values against the dotted names in the settings."""

from cancel_lint.analysis.code.names import imported, member, merge
from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.code.values import (
    Class,
    External,
    Function,
    Instance,
    Values,
)
from cancel_lint.analysis.source.outline import Imported


def is_configured(values: Values, frame: Frame, configured: tuple[str, ...]) -> bool:
    """Whether a value is one that the settings name, by its own dotted name or one that re-exports it."""
    for value in values if configured else ():
        if isinstance(value, External) and value.name.replace("()", "") in configured:
            return True
        if isinstance(value, Function | Class | Instance):
            if f"{value.frame.layout.module_name}.{value.frame.scope.qualified_name}" in configured:
                return True
            named = [found for name in configured for found in resolve_dotted(frame.module, name)]
            if any(isinstance(found, Function | Class) and found.frame is value.frame for found in named):
                return True
    return False


@remembered(on_recursion=())
def resolve_dotted(module: Frame, dotted: str) -> Values:
    top, *rest = dotted.split(".")
    values = imported(Imported(top), module)
    for name in rest:
        values = merge(member(value, name) for value in values)
    return values
