"""Turns the paths that a user names into the files to check."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.exclusion import SKIPPED_FOLDERS, is_in_skipped_folder
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.patterns import Patterns

SUFFIXES = (".py", ".pyw")


class Discovery(NamedTuple):
    linter: Linter
    exclude: Patterns  # on top of the settings' own
    force_exclude: bool
    respect_gitignore: bool
    warn: Callable[[str], None]

    def files(self, names: list[str]) -> list[str]:
        """Absolute paths, sorted. A named file is checked whatever it is called."""
        if missing := [name for name in names if not os.path.lexists(name)]:
            raise UsageError(f"no such file or folder: {', '.join(missing)}")
        files: set[str] = set()
        for name in names:
            path = absolute(name)
            if self.is_forced_out(path):
                continue
            found = list(self._files_under(path)) if os.path.isdir(path) else [path]
            if not found:
                self.warn(f"no Python files to check under {name}, after .gitignore and `exclude`")
            files.update(found)
        return sorted(files)

    def is_forced_out(self, path: str) -> bool:
        return self.force_exclude and (
            is_in_skipped_folder(path) or self.exclude.cover(path) or self.linter.is_excluded(path)
        )

    def _files_under(self, root: str) -> Iterator[str]:
        skipped = {root: False}

        def is_skipped(folder: str) -> bool:
            # Parents come first, so that the settings inside an excluded folder are never read.
            if folder not in skipped:
                parent = os.path.dirname(folder)
                skipped[folder] = (
                    is_skipped(parent) or self._excludes(parent, folder) or _is_environment(folder)
                )
            return skipped[folder]

        for path, readable in self._walk(root):
            if not readable:
                if not is_skipped(path):
                    yield path  # to be reported as CAN001
            elif (
                path.endswith(SUFFIXES)
                and path != root
                and not is_skipped(folder := os.path.dirname(path))
                and not self._excludes(folder, path)
                and _is_source(path)
            ):
                yield path

    def _excludes(self, folder: str, path: str) -> bool:
        return self.exclude.match(path) or self.linter.settings.for_folder(folder).exclude.match(path)

    def _walk(self, root: str) -> Iterator[tuple[str, bool]]:
        """Everything that git does not ignore. A folder that cannot be listed comes again, with False."""
        from pathlib import Path

        import ignore
        from ignore.overrides import OverrideBuilder

        top = Path(root)
        pruned = OverrideBuilder(top)
        for name in SKIPPED_FOLDERS:
            pruned.add(f"!{name}/")
        git = self.respect_gitignore
        builder = ignore.WalkBuilder(top).hidden(False).ignore(False).overrides(pruned.build())
        builder.parents(git).git_ignore(git).git_exclude(git).git_global(git)
        # In a repository, a .gitignore above its top must not count. Outside one, any may.
        builder.require_git(any(os.path.exists(folder / ".git") for folder in (top, *top.parents)))
        entries, path = builder.build(), root
        while True:
            try:
                path = str(next(entries).path())
            except StopIteration:
                return
            except (ignore.Error, ignore.IOError) as error:
                if os.path.isdir(path) and not os.access(path, os.R_OK):
                    yield path, False
                else:
                    self.warn(str(error))
            else:
                yield path, True


def absolute(name: str) -> str:
    """If a shell reached the working folder through a link, its `$PWD/a.py` is our `a.py`."""
    path = os.path.join(os.path.abspath(name), "")
    here, alias = os.getcwd(), os.path.join(os.environ.get("PWD", ""), "")
    if alias and path.startswith(alias) and os.path.realpath(alias) == here:
        path = os.path.join(here, path.removeprefix(alias))
    return os.path.normpath(path)


def _is_environment(folder: str) -> bool:
    def holds(name: str) -> bool:
        return os.access(f"{folder}{os.sep}{name}", os.F_OK)

    called_venv = os.path.basename(folder) == "venv"
    return holds("pyvenv.cfg") or holds("conda-meta") or (called_venv and not holds("__init__.py"))


def _is_source(path: str) -> bool:
    """A broken link counts, so that it is reported. A loop of links and an Emacs lock stand for no code."""
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except OSError as error:
        return error.errno != errno.ELOOP and not os.path.basename(path).startswith(".#")
