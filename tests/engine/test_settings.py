import pytest
from scratch_project import BROKEN, CANCEL_WITHOUT_WAIT, CLEAN, DETACH, SWALLOW

from cancel_lint.engine.patterns import Patterns


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("", "", "001 101 201"),
        ('select = ["CAN2"]', "", "001 201"),
        ('select = ["ALL"]', "", "001 101 107 201"),
        ('select = ["CAN1"]', "", "001 101 107"),
        ("select = []", "", "001"),
        ('extend-select = ["CAN107"]', "", "001 101 107 201"),
        ('ignore = ["CAN1"]', "", "001 201"),
        ('ignore = ["CAN001"]', "", "101 201"),
        ('select = ["CAN101"]\nignore = ["CAN1"]', "", "001 101"),
        ('select = ["CAN101"]\nignore = ["CAN101"]', "", "001"),
        ('select = ["CAN2"]\nignore = ["ALL"]', "", "001 201"),
        ('ignore = ["CAN201"]', "--select CAN2", "001 201"),
        ('ignore = ["CAN201"]', "--extend-select CAN201", "001 101 201"),
        ('select = ["CAN101"]', "--ignore CAN1", "001"),
        ('select = ["CAN101"]', "--isolated", "001 101 201"),
        ("", "--select CAN101,CAN107 --select CAN201 --ignore CAN0", "101 107 201"),
    ],
)
def test_selection(project, settings, flags, expected):
    for index, source in enumerate([BROKEN, DETACH, CANCEL_WITHOUT_WAIT, SWALLOW]):
        project.write(f"m{index}.py", source)
    project.configure(settings)
    assert [place[-3:] for place in project.check(*flags.split()).places] == expected.split()


def test_each_file_takes_the_nearest_table(project):
    project.configure('ignore = ["CAN201"]')
    project.configure("", "own")
    project.write("silent/pyproject.toml", '[project]\nname = "silent"\n')
    for folder in ("plain", "own", "silent"):
        project.write(f"{folder}/a.py", SWALLOW)
    assert project.check().places == ["own/a.py:7 CAN201"]
    assert project.check("a.py", cwd="plain").places == []


def test_per_file_ignores(project):
    project.configure('per-file-ignores = {"tests/*" = ["CAN2"], "!app/*" = ["CAN101"]}')
    for folder in ("app", "tests/deep", "tools"):
        project.write(f"{folder}/detach.py", DETACH)
        project.write(f"{folder}/swallow.py", SWALLOW)
    expected = ["app/detach.py:5 CAN101", "app/swallow.py:7 CAN201", "tools/swallow.py:7 CAN201"]
    assert project.check().places == expected


def test_options_reach_the_analysis(project):
    project.write("a.py", "from vendor import launch\n\n\nasync def start(job):\n    launch(job())\n")
    assert project.check().places == []
    project.configure('spawners = ["vendor.launch"]')
    assert project.check().places == ["a.py:5 CAN101"]


def test_settings_saved_on_windows(project):
    project.write("pyproject.toml", '\ufeff[tool.cancel-lint]\r\nignore = ["CAN001"]\r\n')
    project.write("a.py", BROKEN)
    assert project.check().status == 0


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("token_types = []", "did you mean `token-types`"),
        ('select = ["CAN999"]', "CAN999"),
        ('ignore = ["swallowed-cancellation"]', "CAN201"),
        ('extend-select = ["C"]', "`C`"),
        ('select = "CAN201"', "`select` must be a list"),
        ("exclude = [1]", "`exclude` must be a list"),
        ('per-file-ignores = ["a.py"]', "`per-file-ignores` must be a table"),
        ('per-file-ignores = {"a.py" = ["E501"]}', "E501"),
        ('spawners = ["jobs.spawn()"]', "jobs.spawn()"),
        ("cleanup-timeout = 0", "cleanup-timeout"),
        ("cleanup-timeout = true", "cleanup-timeout"),
        ("cleanup-timeout = nan", "cleanup-timeout"),
        ('exclude = ["{1..9999}"]', "too many alternatives"),
        ("baseline = 1", "`baseline`"),
        ("select = [", "pyproject.toml"),
        ("[tool.cancel_lint]", "[tool.cancel_lint]"),
        ("[tool.CancelLint]", "[tool.CancelLint]"),
        ("extend-exclude = []", "did you mean `exclude`"),
    ],
)
def test_a_bad_setting_is_named(project, settings, named):
    project.configure(settings, "inner")
    project.write("inner/a.py", CLEAN)
    run = project.check()
    assert run.status == 2
    assert named in run.err
    assert "inner/pyproject.toml" in run.err
    assert project.check("--isolated").status == 0


@pytest.mark.parametrize(
    ("pattern", "covered", "uncovered"),
    [
        ("gen", "a/gen/x.py", "a/generic/x.py"),
        ("gen/", "gen/x.py", "gen.py"),
        ("./gen", "gen/x.py", "a/gen/x.py"),
        ("/gen", "gen/x.py", "a/gen/x.py"),
        ("/p/gen", "gen/x.py", "a/gen/x.py"),
        ("*_pb2.py", "a/x_pb2.py", "a/x.py"),
        ("test_*.py", "a/test_x.py", "test_data/x.py"),
        ("a/*.py", "a/b/x.py", "b/a/x.py"),
        ("**/tests/**", "tests/x.py", "mytests/x.py"),
        ("a/**/x.py", "a/x.py", "a/bx.py"),
        ("**/{tests,docs}/*", "a/docs/x.py", "a/src/x.py"),
        ("p", "p/x.py", "x.py"),
    ],
)
def test_patterns(pattern, covered, uncovered):
    patterns = Patterns("/p", [pattern])
    assert patterns.cover(f"/p/{covered}")
    assert not patterns.cover(f"/p/{uncovered}")
