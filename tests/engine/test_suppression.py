import pytest
from scratch_project import BROKEN, DETACH, SWALLOW


def commented(comment):
    return SWALLOW.replace("Error:", f"Error:  {comment}")


def detaching(statement):
    return DETACH.replace("asyncio.create_task(job())", statement)


@pytest.mark.parametrize(
    ("comment", "codes"),
    [
        ("# noqa: CAN201", []),
        ("#NOQA:can201", []),
        ("# noqa: E722, CAN201 - we stop here", []),
        ("# type: ignore  # noqa: E722 CAN201", []),
        ("# noqa: E722  # noqa: CAN201", []),
        ("# noqa: CAN2", []),
        ("# noqa", []),
        ("# noqa: E722", ["CAN201"]),
        ("# noqa: swallowed-cancellation", ["CAN201"]),
        ("# noqa: can-wait", ["CAN201"]),
        ("# noqa: CAN2011", ["CAN201"]),
        ("# flake8: noqa", ["CAN201"]),
        ("# noqa: CAN101", ["CAN201", "CAN002"]),
        ("# noqa: CAN201, CAN101", ["CAN002"]),
        ("# noqa: CAN201, CAN101, CAN002", []),
        ("# noqa: CAN201, CAN107", []),
    ],
)
def test_comments(project, comment, codes):
    project.write("a.py", commented(comment))
    assert project.check().places == [f"a.py:7 {code}" for code in codes]


def test_a_comment_counts_on_its_own_line_only(project):
    project.write("a.py", SWALLOW.replace('"stopped")', '"stopped")  # noqa: CAN201'))
    assert project.check().places == ["a.py:7 CAN201", "a.py:8 CAN002"]


def test_a_string_is_no_comment(project):
    project.write("a.py", detaching('asyncio.create_task(job("# noqa: CAN101", """\n# noqa: CAN201\n"""))'))
    assert project.check().places == ["a.py:5 CAN101"]


@pytest.mark.parametrize(("header", "status"), [("# flake8: noqa", 0), ("# flake8: noqa: E501", 1)])
def test_a_whole_file_comment(project, header, status):
    project.write("a.py", f"{header}\n{SWALLOW}")
    assert project.check().status == status


def test_ignore_noqa(project):
    project.write("a.py", commented("# noqa: CAN201"))
    assert project.check().places == []
    assert project.check("--ignore-noqa").places == ["a.py:7 CAN201"]


def test_a_rule_that_is_off_has_no_unused_comments(project):
    project.write("a.py", "x = 1  # noqa: CAN201\n")
    assert project.check().out.startswith("a.py:1:8: CAN002 CAN201 does not fire here")
    assert project.check("--ignore", "CAN201").places == []
    assert project.check("--ignore", "CAN002").places == []
    project.configure('per-file-ignores = {"a.py" = ["CAN2"]}')
    assert project.check().places == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = 1  # noqa: CAN201\n", "x = 1\n"),
        ("x = 1  # noqa: CAN201", "x = 1"),
        ("x = 1  # noqa: E501, CAN201, CAN107\n", "x = 1  # noqa: E501, CAN107\n"),
        ("x = 1  # noqa: CAN201 - see the ticket\n", "x = 1  # see the ticket\n"),
        ("x = 1  # noqa: CAN201  # type: ignore\n", "x = 1  # type: ignore\n"),
        ("x = 1  # type: ignore  # noqa: CAN201\n", "x = 1  # type: ignore\n"),
        ("x = 1  # noqa: CAN201  # noqa: CAN101\n", "x = 1\n"),
        ("  # noqa: CAN201\r\nx = 1\r\n", "x = 1\r\n"),
    ],
)
def test_fixing_an_unused_comment(project, before, after):
    project.write("a.py", before)
    assert project.check("--fix").status == 0
    assert project.read("a.py") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SWALLOW, commented("# noqa: CAN201")),
        (commented("# type: ignore"), commented("# type: ignore  # noqa: CAN201")),
        (commented("# noqa: E722 - why"), commented("# noqa: E722, CAN201 - why")),
        (SWALLOW.replace("\n", "\r\n"), commented("# noqa: CAN201").replace("\n", "\r\n")),
        (
            detaching('asyncio.create_task(job("""\n#"""))'),
            detaching('asyncio.create_task(job("""\n#"""))  # noqa: CAN101'),
        ),
        (
            detaching("asyncio.create_task \\\n(job())"),
            detaching("asyncio.create_task \\\n(job())  # noqa: CAN101"),
        ),
    ],
)
def test_add_noqa(project, before, after):
    project.write("a.py", before)
    assert project.check("--add-noqa") == (0, b"", "Added 1 noqa comment.\n")
    assert project.read("a.py") == after
    assert project.check().status == 0
    assert project.check("--add-noqa").err == "Added 0 noqa comments.\n"


def test_add_noqa_cannot_hide_an_unreadable_file(project):
    project.write("a.py", BROKEN)
    run = project.check("--add-noqa")
    assert (run.status, run.places, project.read("a.py")) == (1, ["a.py:1 CAN001"], BROKEN)
