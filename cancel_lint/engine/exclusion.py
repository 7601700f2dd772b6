"""Whether a search of the working folder would skip a file that a hook, flake8 or an editor names."""

import os
from collections.abc import Iterator
from contextlib import suppress

from cancel_lint.engine.settings import SettingsFinder

SKIPPED_FOLDERS = (
    *(".bzr", ".git", ".hg", ".svn"),
    *(".direnv", ".eggs", ".nox", ".pixi", ".tox", ".venv", "__pypackages__", "site-packages"),
    *(".cancel_lint_cache", ".ipynb_checkpoints", ".mypy_cache", "__pycache__", "node_modules"),
)


def is_excluded(path: str, settings: SettingsFinder) -> bool:
    """Parents come first, so that the settings inside an excluded folder are never read."""
    return any(settings.for_file(step).exclude.cover(step) for step in _steps_down_to(path))


def is_in_skipped_folder(path: str) -> bool:
    folders = os.path.dirname(path.removeprefix(_working_prefix())).split(os.sep)
    return any(name in SKIPPED_FOLDERS for name in folders)


def _steps_down_to(path: str) -> Iterator[str]:
    """The folders between the working folder and `path`, if it is inside, and then `path`."""
    if (step := _working_prefix()) and path.startswith(step):
        for name in path.removeprefix(step).split(os.sep)[:-1]:
            yield (step := os.path.join(step, name))
    yield path


def _working_prefix() -> str:
    with suppress(OSError):  # a server can outlive the folder that it started in
        return os.path.join(os.getcwd(), "")
    return ""
