"""Imports point only downward, as docs/internals.md says."""

import ast

import pytest
from scratch_project import REPOSITORY

LINTER = [
    "findings",
    "analysis.source",
    "analysis.project",
    "analysis.code",
    "analysis.control",
    "analysis.tasks",
    "analysis.threads",
    "analysis.cleanup",
    "analysis.tokens",
    "rules",
    "engine",
    "lsp",
    "flake8_plugin",
    "cli",
]
LIBRARY = ["runtime", "asgi", "testing", "pytest_plugin"]


def imports_of(layer):
    place = REPOSITORY / "cancel_lint" / layer.replace(".", "/")
    for path in place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cancel_lint."):
                yield node.module.removeprefix("cancel_lint.")


@pytest.mark.parametrize("layers", [LINTER, LIBRARY], ids=["linter", "library"])
def test_a_layer_imports_only_itself_and_those_below(layers):
    for height, layer in enumerate(layers, 1):
        upward = {name for name in imports_of(layer) if not name.startswith(tuple(layers[:height]))}
        assert upward == set(), layer
