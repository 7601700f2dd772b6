"""Where a file stands in its project, and where its imports lead. Needs no parsing."""

import os
import re
import sys
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cancel_lint.analysis.project.workspace import Workspace

# We know what these do from tables, so we do not read them even when they lie beside the project.
_LIBRARIES = sys.stdlib_module_names | {
    *("anyio", "trio", "async_timeout", "cancel_lint", "cantok", "typing_extensions", "exceptiongroup"),
    *("flask", "loguru", "opentelemetry", "structlog", "httpx", "pytest"),
}
_IMPORT = re.compile(r"import[ \t]*(\([^)]*|[ \t*][^\n#;]*)")
_FROM = re.compile(r"\bfrom[ \t]*([\w.]+)[ \t]*$")
_MODULE = re.compile(r"(?:^|,)[ \t]*([^\W\d][\w.]*)")
_NAME = re.compile(r"\b[a-z_]\w*")
MAX_SIBLINGS = 400
AS_BASE = "base:"  # before a word, narrows a search


class Layout:
    def __init__(self, path: str, text: str, workspace: "Workspace") -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self._text = text
        self._workspace = workspace

    @cached_property
    def package(self) -> str | None:
        """The folder of the top-level package, or None for a loose file."""
        top, folder, gaps = None, self.folder, 0
        project = self._workspace.project_root(folder)
        while os.path.basename(folder).isidentifier() and gaps < (2 if top else 3):
            if self._is_package(folder):
                top, gaps = folder, 0
            elif top and (folder == project or not self._is_package(os.path.dirname(folder))):
                break
            else:
                gaps += 1
            if folder == project:
                break
            folder = os.path.dirname(folder)
        return top or self._namespace_package()

    @cached_property
    def module_name(self) -> str:
        root = os.path.dirname(self.package or self.path)
        dotted = os.path.splitext(os.path.relpath(self.path, root))[0].replace(os.sep, ".")
        return dotted.removesuffix(".__init__")

    def find(self, module: str, level: int = 0) -> str | None:
        """A module's file, or the folder of a namespace package."""
        parts = module.split(".") if module else []
        if level:
            base = self.folder
            for _ in range(level - 1):
                base = os.path.dirname(base)
            return self.descend(base, parts)
        if not parts or parts[0] in _LIBRARIES:
            return None
        found = [place for root in self._roots_for(parts[0]) if (place := self.descend(root, parts))]
        return next((place for place in found if place.endswith(".py")), found[0] if found else None)

    def descend(self, folder: str, parts: list[str]) -> str | None:
        for index, part in enumerate(parts, 1):
            names, below = self._workspace.listing(folder), os.path.join(folder, part)
            if index == len(parts) and f"{part}.py" in names:
                if f"{part}/" not in names or not self._is_package(below):
                    return f"{below}.py"
            elif f"{part}/" not in names:
                return None
            folder = below
        return os.path.join(folder, "__init__.py") if self._is_package(folder) else folder

    def imported_files(self) -> list[str]:
        """Going by text, so also those that a docstring or a function imports."""
        places: list[str | None] = []
        for module, names in self._imports:
            place = self.find(module.lstrip("."), len(module) - len(module.lstrip(".")))
            places.append(place)
            if place and (folder := folder_of(place)):
                places += [self.descend(folder, [name]) for name in _NAME.findall(names)]
        return [
            place for place in dict.fromkeys(places) if place and place.endswith(".py") and place != self.path
        ]

    def files_mentioning(self, word: str) -> list[str]:
        """Among the files that may use this one: its package, or the loose files that name it."""
        if self.package:
            return list(self._workspace.search(self.package, word))
        stem = re.compile(rf"(?:from|import)\s[^\n]*\b{re.escape(self.module_name)}\b")
        names = sorted(name for name in self._workspace.listing(self.folder) if name.endswith(".py"))
        paths = [os.path.join(self.folder, name) for name in names[:MAX_SIBLINGS]]
        texts = [(path, self._workspace.text(path) or "") for path in paths if path != self.path]
        return [path for path, text in texts if word.removeprefix(AS_BASE) in text and stem.search(text)]

    @cached_property
    def _imports(self) -> list[tuple[str, str]]:
        """Each module outside the libraries, with the text of the names taken from it."""
        found: list[tuple[str, str]] = []
        for match in _IMPORT.finditer(self._text):
            start = match.start()
            source = _FROM.search(self._text, self._text.rfind("\n", 0, start) + 1, start)
            found += [(source[1], match[1])] if source else [(name, "") for name in _MODULE.findall(match[1])]
        return [(module, names) for module, names in found if module.partition(".")[0] not in _LIBRARIES]

    @cached_property
    def _roots(self) -> list[str]:
        roots = [os.path.dirname(self.package or self.path)]
        if not self._is_package(self.folder):
            roots.insert(0, self.folder)  # a script imports what lies beside it
        if project := self._workspace.project_root(self.folder):
            roots.append(project)
            if "src/" in self._workspace.listing(project):
                roots.append(os.path.join(project, "src"))
        return list(dict.fromkeys(roots))

    def _roots_for(self, top_name: str) -> list[str]:
        ancestor = self._ancestor_named(top_name)
        return [*self._roots, os.path.dirname(ancestor)] if ancestor else self._roots

    def _ancestor_named(self, name: str) -> str | None:
        before, found, _ = (self.folder + os.sep).rpartition(f"{os.sep}{name}{os.sep}")
        return f"{before}{os.sep}{name}" if found else None

    def _is_package(self, folder: str) -> bool:
        return self._workspace.text(os.path.join(folder, "__init__.py")) is not None

    def _namespace_package(self) -> str | None:
        """A folder without `__init__.py` is a package if this file imports through it."""
        for module, names in self._imports:
            top, *rest = module.split(".")
            if not top:
                return self.folder
            if (ancestor := self._ancestor_named(top)) and self.descend(
                ancestor, rest or _NAME.findall(names)[:1] or ["."]
            ):
                return ancestor
        return None


def folder_of(place: str) -> str | None:
    """Where a package's submodules are; None for a plain module."""
    if place.endswith(f"{os.sep}__init__.py"):
        return os.path.dirname(place)
    return None if place.endswith(".py") else place
