"""Finds and validates `[tool.cancel-lint]`, and lays the command line's choices over it."""

import math
import os
import re
from typing import Any, NamedTuple

from cancel_lint.analysis.project.options import Options
from cancel_lint.engine.errors import UsageError, suggestion
from cancel_lint.engine.patterns import Patterns
from cancel_lint.engine.selection import DEFAULT_CODES, Selection, expand

_NAME_LISTS = ["token-types", "spawners", "context-readers", "bounded-calls", "blocking-calls"]
SETTING_NAMES = [
    *("select", "extend-select", "ignore", "exclude", "per-file-ignores", "baseline"),
    *_NAME_LISTS,
    "cleanup-timeout",
]


class Overrides(NamedTuple):
    """What a front end decides, whatever the settings files say."""

    selection: Selection = Selection()
    baseline: str | None = None  # an absolute path
    isolated: bool = False
    ignore_noqa: bool = False


class FileIgnore(NamedTuple):
    patterns: Patterns
    negated: bool
    codes: frozenset[str]


class Settings(NamedTuple):
    folder: str | None  # where the pyproject.toml is, if there is one
    codes: frozenset[str]
    options: Options
    exclude: Patterns
    file_ignores: tuple[FileIgnore, ...]
    baseline: str | None

    def codes_for(self, path: str) -> frozenset[str]:
        codes = self.codes
        for ignore in self.file_ignores:
            if ignore.patterns.cover(path) != ignore.negated:
                codes -= ignore.codes
        return codes


class SettingsFinder:
    """A folder takes the settings of the nearest pyproject.toml that has our table."""

    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._defaults = _settings_from({}, None, overrides)
        self._by_folder: dict[str, Settings] = {}

    def for_file(self, path: str) -> Settings:
        return self.for_folder(os.path.dirname(path))

    def for_folder(self, folder: str) -> Settings:
        if self._overrides.isolated:
            return self._defaults
        if folder not in self._by_folder:
            parent = os.path.dirname(folder)
            own = self._load(folder)
            self._by_folder[folder] = own or (self._defaults if parent == folder else self.for_folder(parent))
        return self._by_folder[folder]

    def _load(self, folder: str) -> Settings | None:
        path = os.path.join(folder, "pyproject.toml")
        if not os.path.isfile(path):
            return None
        try:
            table = _read_table(path)
            return None if table is None else _settings_from(table, folder, self._overrides)
        except (OSError, ValueError, UsageError) as error:
            raise UsageError(f"{path}: {error}") from None


def _read_table(path: str) -> dict[str, Any] | None:
    import tomllib

    with open(path, encoding="utf-8-sig") as file:
        tools = _table(tomllib.loads(file.read()), "tool")
    for name in tools:
        if name != "cancel-lint" and re.fullmatch("cancel.?lint(er)?", name, re.IGNORECASE):
            raise UsageError(f"unknown table [tool.{name}]; write [tool.cancel-lint]")
    return _table(tools, "cancel-lint") if "cancel-lint" in tools else None


def _settings_from(table: dict[str, Any], folder: str | None, overrides: Overrides) -> Settings:
    for key in table:
        if key not in SETTING_NAMES:
            # ruff's `extend-exclude` is spelt more like `extend-select` than like the one that is meant.
            meant = plain if (plain := key.removeprefix("extend-")) in SETTING_NAMES else key
            hint = suggestion(meant, SETTING_NAMES)
            raise UsageError(f"unknown setting `{key}` in [tool.cancel-lint]{hint}")
    selection = Selection(
        _strings(table, "select") if "select" in table else None,
        _strings(table, "extend-select"),
        _strings(table, "ignore"),
    )
    root = folder or ""
    per_file = _table(table, "per-file-ignores")
    baseline = _baseline_path(table, root)
    return Settings(
        folder,
        overrides.selection.applied_to(selection.applied_to(DEFAULT_CODES)),
        _options(table),
        Patterns(root, _strings(table, "exclude")),
        tuple(
            FileIgnore(
                Patterns(root, [pattern.removeprefix("!")]),
                pattern.startswith("!"),
                expand(_strings(per_file, pattern)),
            )
            for pattern in per_file
        ),
        overrides.baseline or baseline,
    )


def _options(table: dict[str, Any]) -> Options:
    values: dict[str, Any] = {key.replace("-", "_"): _dotted_names(table, key) for key in _NAME_LISTS}
    seconds = table.get("cleanup-timeout", Options().cleanup_timeout)
    if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
        raise UsageError(f"`cleanup-timeout` must be a positive number of seconds, not {seconds!r}")
    return Options(**values, cleanup_timeout=seconds)


def _baseline_path(table: dict[str, Any], folder: str) -> str | None:
    if "baseline" not in table:
        return None
    if not isinstance(path := table["baseline"], str) or not path:
        raise UsageError(f"`baseline` must be the path of a file, not {path!r}")
    return os.path.normpath(os.path.join(folder, path))


def _dotted_names(table: dict[str, Any], key: str) -> tuple[str, ...]:
    names = _strings(table, key)
    for name in names:
        if not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(f"`{key}` takes dotted names such as `shop.jobs.spawn`, not `{name}`")
    return names


def _strings(table: dict[str, Any], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UsageError(f"`{key}` must be a list of strings, not {value!r}")
    return tuple(value)


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key, {})
    if not isinstance(value, dict):
        raise UsageError(f"`{key}` must be a table, not {value!r}")
    return value
