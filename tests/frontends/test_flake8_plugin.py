import pytest
from scratch_project import CANCEL_WITHOUT_WAIT, DETACH, LOST_CONTEXT, NO_ENTRY_CHECK, SWALLOW


def flake8(project, *arguments, **options):
    return project.module("flake8", *arguments, **options)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_flake8_and_the_command_line_agree(project, jobs):
    project.configure(
        'exclude = ["gen"]\nbaseline = "known.jsonl"\nspawners = ["vendor.launch"]\n'
        'per-file-ignores = {"ignored.py" = ["CAN2"]}'
    )
    project.write("known.py", DETACH)
    project.check("--write-baseline", "known.jsonl")
    project.write("context.py", LOST_CONTEXT.replace("\n", "\r"))
    project.write("entry.py", "\ufeff" + NO_ENTRY_CHECK.replace("\n", "\r\n"))
    project.write(
        "latin.py", ("# coding: l1\n" + DETACH.replace("    async", "    é = 1; async")).encode("l1")
    )
    project.write("spawner.py", "from vendor import launch\n\n\nasync def start(job):\n    launch(job())\n")
    project.write("suppressed.py", SWALLOW.replace("Error:", "Error:  # noqa: CAN201"))
    project.write("unused.py", "x = 1  # noqa: CAN201\n")
    project.write("opt_in.py", CANCEL_WITHOUT_WAIT)
    project.write("gen/a.py", SWALLOW)
    project.write("gen/pyproject.toml", "{{ not TOML }}")
    project.write("ignored.py", SWALLOW)
    ours = project.check()
    assert [place[-3:] for place in ours.places] == ["301", "501", "101", "101", "002"]
    theirs = flake8(project, "--select", "CAN", "--jobs", jobs)
    assert (theirs.status, theirs.out.replace("./", "")) == (1, ours.out)


@pytest.mark.parametrize(
    ("settings", "flags", "reported"),
    [
        ("", "", False),
        ("", "--ignore E501", False),
        ("", "--extend-select CAN107", True),
        ("", "--select CAN1", True),
        ('extend-select = ["CAN107"]', "", True),
        ('extend-select = ["CAN107"]', "--extend-ignore CAN1", False),
    ],
)
def test_opt_in_rules(project, settings, flags, reported):
    project.configure(settings)
    project.write("a.py", CANCEL_WITHOUT_WAIT)
    run = flake8(project, *flags.split())
    assert (run.places, run.err) == (["a.py:7 CAN107"] if reported else [], "")


def test_standard_input_is_read_in_place_of_the_file(project):
    project.write("a.py", DETACH)
    assert flake8(project, "--stdin-display-name", "a.py", "-", stdin=SWALLOW).places == ["a.py:7 CAN201"]


def test_disable_noqa(project):
    project.write("a.py", SWALLOW.replace("Error:", "Error:  # noqa: CAN201"))
    assert flake8(project, "--disable-noqa").places == ["a.py:7 CAN201"]


def test_a_code_that_flake8_ignores_has_no_unused_comments(project):
    project.write("a.py", "x = 1  # noqa: CAN201\n")
    assert flake8(project, "--extend-ignore", "CAN201") == (0, b"", "")


def test_a_bad_setting_is_reported_and_other_plugins_still_run(project):
    project.configure("selct = []")
    project.write("a.py", "import os\n")
    run = flake8(project)
    assert run.places == ["a.py:1 CAN001"]
    assert "selct" in run.out
    assert "F401" in run.out


@pytest.mark.parametrize(
    ("flags", "places"),
    [
        ("--select CAN2", ["a.py:1 CAN001"]),
        ("--extend-ignore CAN --extend-select CAN201 --select E9", ["a.py:1 CAN001"]),
        ("--select CAN2 --extend-ignore CAN001", []),
        ("--select E9", []),
    ],
)
def test_a_narrow_selection_does_not_hide_a_bad_setting(project, flags, places):
    project.configure("selekt = []")
    project.write("a.py", SWALLOW)
    run = flake8(project, *flags.split())
    assert (run.status, run.places) == (len(places), places)
