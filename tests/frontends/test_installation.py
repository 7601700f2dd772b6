"""Installs the package as its users do. These tests need a package index."""

import shutil
import sys

import pytest
from scratch_project import NO_ENTRY_CHECK, REPOSITORY, SWALLOW, Project


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository that holds the working tree's package."""
    clone = Project(tmp_path_factory.mktemp("clone"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, clone.root)
    shutil.copytree(REPOSITORY / "cancel_lint", clone.root / "cancel_lint")
    clone.git("init")
    clone.git("add", ".")
    clone.git("commit", "-m", "Snapshot")
    return clone


def succeed(run):
    assert run.status == 0, run.out + run.err


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout(project, clone, tmp_path, source):
    if source == "wheel":
        succeed(clone.module("build", "--installer", "uv", "--outdir", tmp_path / "dist"))
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        requirement = f"git+{clone.root.as_uri()}"
    scripts = tmp_path / "venv/bin"
    succeed(project.module("uv", "venv", "--python", sys.executable, scripts.parent))
    succeed(project.module("uv", "pip", "install", "--python", scripts / "python", requirement))
    assert list(scripts.parent.glob("lib/*/site-packages/cancel_lint/py.typed"))
    project.write("a.py", SWALLOW)
    assert project.execute(scripts / "cancel-lint", "check").places == ["a.py:7 CAN201"]
    assert project.execute(scripts / "flake8").places == ["a.py:7 CAN201"]
    assert "## Bad" in project.execute(scripts / "cancel-lint", "rule", "CAN201").out
    succeed(project.execute(scripts / "cancel-lint", "check", "--fix", "--unsafe-fixes"))


def test_both_hooks_through_pre_commit(project, clone, tmp_path):
    def hook(name):
        project.git("add", ".")
        return project.module("pre_commit", "run", name, PRE_COMMIT_HOME=str(tmp_path / "hooks"))

    project.git("init")
    project.write(
        ".pre-commit-config.yaml",
        f"repos:\n- repo: {clone.root}\n  rev: {clone.git('rev-parse', 'HEAD')}\n"
        "  hooks:\n  - id: cancel-lint\n  - id: cancel-lint-fix\n",
    )
    project.configure('exclude = ["gen"]\nbaseline = "known.jsonl"')
    project.write("old.py", SWALLOW)
    project.check("--write-baseline", "known.jsonl")
    project.write("old.py", "# one more comment\n" + SWALLOW)
    project.write("gen/a.py", SWALLOW)
    succeed(hook("cancel-lint"))

    project.write("new.py", NO_ENTRY_CHECK)
    failed = hook("cancel-lint")
    assert (failed.status, failed.places) == (1, ["new.py:5 CAN501"])
    assert "files were modified by this hook" in hook("cancel-lint-fix").out
    assert "token.check()" in project.read("new.py")
    succeed(hook("cancel-lint"))
