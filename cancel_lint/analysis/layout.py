"""Where a file stands in its project, and where its imports lead. Needs no parsing."""

import os
import re
import sys
from functools import cached_property

from cancel_lint.analysis.workspace import Workspace

# We know what these do from tables, so we do not read them even when they lie beside the project.
_LIBRARIES = sys.stdlib_module_names | {
    *("anyio", "trio", "async_timeout", "cancel_lint", "cantok", "typing_extensions", "exceptiongroup"),
    *("flask", "loguru", "opentelemetry", "structlog", "httpx", "pytest"),
}
_FROM = re.compile(r"from[ \t]+([\w.]+)[ \t]+import")
_IMPORT = re.compile(r"import[ \t]+([\w., \t]+)")
MAX_SIBLINGS = 400


class Layout:
    def __init__(self, path: str, text: str, workspace: Workspace) -> None:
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

    @cached_property
    def neighbours(self) -> tuple[list[str], list[str]]:
        """The packages, then the loose files, that this file is part of or imports."""
        packages = {self.package: None} if self.package else {}
        loose = {} if self.package else {self.path: None}
        pending = [self]
        while pending:
            layout = pending.pop()
            for place in filter(None, map(layout.find, layout._imported_modules)):
                if any(place.startswith(package + os.sep) for package in packages) or place in loose:
                    continue
                if (text := self._workspace.text(place) if place.endswith(".py") else None) is None:
                    continue
                imported = Layout(place, text, self._workspace)
                if imported.package:
                    packages[imported.package] = None
                else:
                    loose[place] = None
                    pending.append(imported)
        return list(packages), list(loose)

    def files_mentioning(self, word: str) -> list[str]:
        """Among the files that may use this one: its package, or the loose files that name it."""
        if self.package:
            return list(self._workspace.search(self.package, word))
        stem = re.compile(rf"(?:from|import)\s[^\n]*\b{re.escape(self.module_name)}\b")
        names = sorted(name for name in self._workspace.listing(self.folder) if name.endswith(".py"))
        paths = [os.path.join(self.folder, name) for name in names[:MAX_SIBLINGS]]
        texts = [(path, self._workspace.text(path) or "") for path in paths if path != self.path]
        return [path for path, text in texts if word in text and stem.search(text)]

    @cached_property
    def _imported_modules(self) -> list[str]:
        plain = [
            part.split()[0]
            for names in _IMPORT.findall(self._text)
            for part in names.split(",")
            if part.strip()
        ]
        return sorted({name for name in (*_FROM.findall(self._text), *plain) if not name.startswith(".")})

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
        for module in self._imported_modules:
            top, *rest = module.split(".")
            if rest and (ancestor := self._ancestor_named(top)) and self.descend(ancestor, rest):
                return ancestor
        return self.folder if any(name.startswith(".") for name in _FROM.findall(self._text)) else None
