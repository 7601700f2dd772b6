"""Which library's cancellation a function lives under, so that advice is given in its terms."""

from enum import Enum

from cancel_lint.analysis.code.program import Frame, remembered
from cancel_lint.analysis.project.mentions import occurrences
from cancel_lint.analysis.source.outline import Imported


class Backend(Enum):
    ASYNCIO = "asyncio"
    ANYIO = "anyio"
    TRIO = "trio"

    @property
    def is_level_triggered(self) -> bool:
        """Whether every await in a cancelled scope raises, and not only the first."""
        return self is not Backend.ASYNCIO


@remembered(on_recursion=Backend.ASYNCIO)
def backend_of(frame: Frame) -> Backend:
    """The nearest scope that uses one library alone decides. Mixed code runs on asyncio."""
    imported = _imports(frame)
    for outer in frame.enclosing():
        used = {
            backend for name, backend in imported.items() if outer is frame.module or _mentions(outer, name)
        }
        if used == {Backend.TRIO}:
            return Backend.TRIO
        if used:
            return Backend.ASYNCIO if Backend.ASYNCIO in used else Backend.ANYIO
    return Backend.ASYNCIO


@remembered(on_recursion=False)
def _mentions(frame: Frame, name: str) -> bool:
    return next(occurrences(frame.scope.text, name), None) is not None


def uses_runtime(frame: Frame) -> bool:
    return any(module.startswith("cancel_lint") for _, module in _imported_modules(frame.module))


def _imports(frame: Frame) -> dict[str, Backend]:
    """The names through which the frame can reach each library."""
    by_name = {backend.value: backend for backend in Backend}
    return {
        name: by_name[top]
        for outer in frame.enclosing()
        for name, module in _imported_modules(outer)
        if (top := module.partition(".")[0]) in by_name and name != "*"
    }


@remembered(on_recursion=[])
def _imported_modules(frame: Frame) -> list[tuple[str, str]]:
    return [
        (name, bound.module)
        for name, bindings in frame.scope.bindings.items()
        for bound in bindings
        if isinstance(bound, Imported) and not bound.level
    ]
