"""Changes that keep a program's meaning keep its findings."""

import ast
import builtins
from collections import Counter

import pytest
from expectations import FIXTURES, check, codes_for

SAMPLES = sorted(
    [*(FIXTURES / "rules").glob("*.py")]
    + [path for path in FIXTURES.glob("cases/*/*/*.py") if path.stem in ("bad", "good")]
)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def reformat(tree):
    """One statement to a line, no comments, and then a line for each argument of each call."""
    text = ast.unparse(tree)
    if any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree)):
        return {"sample": text}
    lines = text.split("\n")
    calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call) and node.args]
    for line, column in sorted({(arg.lineno, arg.col_offset) for c in calls for arg in c.args}, reverse=True):
        if lines[line - 1][column - 2 : column] == ", " or lines[line - 1][column - 1] == "(":
            lines[line - 1] = f"{lines[line - 1][:column]}\n{' ' * 40}{lines[line - 1][column:]}"
    return {"sample": "\n".join(lines)}


def rename(tree):
    """Every variable, and every function and class at the top level."""
    names = {
        node.id
        for node in ast.walk(tree)
        if isinstance(getattr(node, "ctx", None), ast.Store) and hasattr(node, "id")
    }
    names |= {node.name for node in tree.body if isinstance(node, DEFINITIONS)}
    members = [node for cls in ast.walk(tree) if isinstance(cls, ast.ClassDef) for node in ast.walk(cls)]
    names -= {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    names -= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg | ast.keyword)}
    names -= {node.name for node in members if isinstance(node, DEFINITIONS[:2])}
    new = {
        name: f"{'Z' if name[0].isupper() else 'z'}{number}"
        for number, name in enumerate(sorted(names - {"_"}))
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler)):
            node.name = new.get(node.name, node.name)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [new.get(name, name) for name in node.names]
    return {"sample": ast.unparse(tree)}


def alias_imports(tree):
    new = {}
    quoted = " ".join(
        str(node.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and "[" in str(node.value)
    )
    for statement in tree.body:
        for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
            old = alias.asname or alias.name
            if "." not in old and old not in quoted and not _is_shadowed(old, tree):
                alias.asname = new[old] = f"other_{len(new)}"
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
    return {"sample": ast.unparse(tree)}


def _is_shadowed(name, tree):
    return any(
        getattr(node, "arg", None) == name
        or (getattr(node, "id", None) == name and isinstance(node.ctx, ast.Store))
        for node in ast.walk(tree)
    )


def move_helpers(tree):
    """Each top-level definition and variable goes to a module of its own, which imports what it uses."""
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    rebound = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    modules, homes = {"sample": []}, {}
    for node in tree.body:
        name = getattr(node, "name", None) or getattr(getattr(node, "targets", [None])[0], "id", None)
        uses_rebound = any(getattr(part, "id", None) in rebound for part in ast.walk(node))
        home = f"part_{name.lower()}_{len(modules)}" if name and not uses_rebound else "sample"
        if node not in imports:
            modules.setdefault(home, []).append(node)
            homes[name] = home
    texts = {}
    for home, nodes in modules.items():
        used = {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}
        links = [
            f"from .{homes[name]} import {name}"
            for name in sorted(used - set(dir(builtins)))
            if homes.get(name, home) != home
        ]
        texts[home] = "\n".join([*map(ast.unparse, imports), *links, *map(ast.unparse, nodes)])
    return texts


@pytest.mark.parametrize("change", [reformat, rename, alias_imports, move_helpers])
def test_the_change_keeps_every_finding(change, tmp_path):
    differences = {}
    for number, sample in enumerate(SAMPLES):
        text = sample.read_text()
        folder = tmp_path / f"run{number}" / "package"
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()
        for sibling in sample.parent.glob("*.py") if "cases" in sample.parts else ():
            if sibling not in SAMPLES:
                (folder.parent / sibling.name).write_text(sibling.read_text())
        paths = []
        for name, changed in change(ast.parse(text)).items():
            paths.append(path := folder / f"{name}.py")
            path.write_text(changed + "\n")
        before = Counter(finding.code for finding in check(sample))
        after = Counter(finding.code for path in paths for finding in check(path, codes_for(text)))
        if before != after:
            differences[str(sample.relative_to(FIXTURES))] = {
                "lost": before - after,
                "gained": after - before,
            }
    assert not differences
