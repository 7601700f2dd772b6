import json
import re
from urllib.parse import unquote

import pytest
from scratch_project import BROKEN, CLEAN, DETACH, SWALLOW

from cancel_lint.cli.formats import Report, full, github, sarif
from cancel_lint.cli.terminal import plain
from cancel_lint.findings import Finding, Fix, Related, Span

ODD_NAME = "a b,c:d%e#é\n::warning::x.py"


def parsed(project, output_format, *arguments):
    return json.loads(project.run("check", "--output-format", output_format, *arguments).out)


def rendered(module, finding, **sources):
    """For the shapes of finding that no short program gives."""
    findings = {"/a.py": [finding]}
    return list(module.render(Report(findings, findings, lambda path: sources.get(path[1]), plain)))


def test_concise_is_one_based_and_nothing_else(project):
    project.write("a.py", DETACH)
    run = project.check()
    assert re.fullmatch(r"a\.py:5:5: CAN101 .+\n", run.out)
    assert run.err == ""


def test_full_marks_both_places(project):
    project.write("a.py", SWALLOW)
    out = project.run("check").out
    assert re.search(r"7 \|     except asyncio.CancelledError:\n +\| +\^+\n", out)
    assert re.search(r"\n +\| +-+ \w", out)
    assert "1 can be fixed with --fix --unsafe-fixes" in out


def test_full_aligns_marks_and_elides_a_long_gap():
    source = "\tx = '日本', y\n" + "pass\n" * 9 + "call(\n)\n"
    related = Related(Span(11, 0, 12, 1), "there")
    finding = Finding("CAN101", "here", Span(1, 11, 1, 12), related, Fix("Mend it", True, ()))
    assert rendered(full, finding, a=source) == [
        "/a.py:1:12: CAN101 here",
        "   |",
        " 1 |     x = '日本', y",
        "   |                 ^",
        "   | ...",
        "11 | call(",
        "   | ----- there",
        "   = fix: Mend it",
        "",
    ]


def test_full_follows_a_related_place_into_another_file():
    finding = Finding("CAN301", "here", Span(1, 0, 1, 1), Related(Span(2, 0, 2, 1), "there", "/b.py"))
    assert rendered(full, finding, a="x\n", b="\ny\n")[4:8] == [
        "  --> /b.py:2:1",
        "  |",
        "2 | y",
        "  | - there",
    ]


def test_full_shows_a_window_on_a_long_line():
    finding = Finding("CAN101", "here", Span(1, 5000, 1, 5001))
    _, _, source, mark, _ = rendered(full, finding, a="a" * 5000 + "X" + "a" * 5000)
    assert len(source) < 200
    assert source.index("X") == mark.index("^")


def test_users_text_cannot_drive_the_terminal(project):
    project.write("\x1b[2J\n.py", "x = '\x1b]0;title\x07\u202e'  # noqa: CAN201\n")
    out = project.run("check").out
    assert out.startswith(r"\x1b[2J\n.py:1:")
    assert r"'\x1b]0;title\x07\u202e'" in out


def test_statistics(project):
    for index, source in enumerate([DETACH, SWALLOW, SWALLOW]):
        project.write(f"m{index}.py", source)
    run = project.check("--statistics")
    assert (run.status, run.out) == (1, "2  CAN201  swallowed-cancellation\n1  CAN101  detached-task\n")
    assert parsed(project, "json", "--statistics")[1] == {
        "code": "CAN101",
        "name": "detached-task",
        "count": 1,
    }


def test_a_clean_run_is_still_a_valid_report(project):
    project.write("a.py", CLEAN)
    assert parsed(project, "json") == parsed(project, "gitlab") == []
    assert parsed(project, "sarif")["runs"][0]["results"] == []
    assert project.run("check", "--output-format", "github").out == ""


def test_json(project):
    project.write(ODD_NAME, SWALLOW)
    (finding,) = parsed(project, "json")
    assert (finding["code"], finding["filename"]) == ("CAN201", ODD_NAME)
    assert finding["location"] == {"row": 7, "column": 5}
    assert finding["related"][0]["filename"] == ODD_NAME
    assert finding["fix"]["applicability"] == "unsafe"
    assert "raise" in finding["fix"]["edits"][0]["content"]


def test_sarif(project):
    project.write(ODD_NAME, SWALLOW)
    project.write("b.py", BROKEN)
    log = parsed(project, "sarif")
    (run,) = log["runs"]
    assert (log["version"], run["columnKind"]) == ("2.1.0", "unicodeCodePoints")
    for result in run["results"]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"]
        assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w.%]+", place["artifactLocation"]["uri"], re.ASCII)
    assert unquote(place["artifactLocation"]["uri"]) == ODD_NAME
    assert (place["region"]["startLine"], place["region"]["startColumn"]) == (7, 5)
    assert run["results"][0]["relatedLocations"][0]["message"]["text"]


def test_sarif_messages_stay_text():
    (log,) = rendered(sarif, Finding("CAN002", "`hooks[0](job, {0})` a[1]", Span(1, 0, 1, 1)))
    assert json.loads(log)["runs"][0]["results"][0]["message"]["text"] == r"`hooks\[0\](job, {{0}})` a[1]"


def test_github(project):
    project.write(ODD_NAME, SWALLOW)
    (line,) = project.run("check", "--output-format", "github").out.splitlines()
    _, command, message = line.split("::", 2)
    properties = dict(pair.split("=") for pair in command.removeprefix("error ").split(","))
    assert (unquote(properties["file"]), properties["line"]) == (ODD_NAME, "7")
    assert unquote(message).startswith(f"{ODD_NAME}:7:5: CAN201 ")


def test_github_gives_no_columns_across_lines():
    (line,) = rendered(github, Finding("CAN101", "100%\r\n", Span(1, 4, 2, 0)))
    title = "cancel-lint CAN101 (detached-task)"
    assert line == f"::error file=/a.py,line=1,endLine=2,title={title}::/a.py:1:5: CAN101 100%25%0D%0A"


def test_gitlab(project):
    project.write("a.py", SWALLOW)
    assert project.run("check", "--output-format", "gitlab", "-o", "out/report.json")[:2] == (1, b"")
    (issue,) = json.loads(project.read("out/report.json"))
    assert (issue["check_name"], issue["severity"]) == ("CAN201", "major")
    assert (issue["location"]["path"], issue["location"]["lines"]["begin"]) == ("a.py", 7)
    assert issue["trace"]["locations"][0]["path"] == "a.py"


@pytest.mark.parametrize(
    ("output_format", "variable"),
    [("gitlab", "CI_PROJECT_DIR"), ("github", "GITHUB_WORKSPACE"), ("sarif", "GITHUB_WORKSPACE")],
)
def test_paths_are_relative_to_the_checkout_in_ci(project, monkeypatch, output_format, variable):
    project.write("service/a.py", SWALLOW)
    from_top = project.run("check", "--output-format", output_format)
    monkeypatch.setenv(variable, str(project.root))
    assert project.run("check", "--output-format", output_format, cwd="service") == from_top


def test_fingerprints_are_unique_and_stable(project):
    def fingerprints(*arguments):
        return [finding["fingerprint"] for finding in parsed(project, "json", *arguments)]

    project.write("a.py", DETACH)
    project.check("--write-baseline", "known.jsonl")
    (first,) = fingerprints()
    project.write("a.py", "# moved\n" + DETACH.replace("(job())", "( job() )") + DETACH.splitlines()[-1])
    project.write("b.py", DETACH)
    now = fingerprints()
    assert now[0] == first
    assert len(set(now)) == 3
    assert fingerprints("--baseline", "known.jsonl") == now[1:]
    assert [issue["fingerprint"] for issue in parsed(project, "gitlab")] == now
    results = parsed(project, "sarif")["runs"][0]["results"]
    assert [result["partialFingerprints"]["cancelLint/v1"] for result in results] == now


def test_the_checkout_may_be_named_through_a_link(project, tmp_path, monkeypatch):
    project.write("app/a.py", SWALLOW)
    (link := tmp_path / "link").symlink_to(project.root)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(link))
    assert "file=app/a.py," in project.run("check", "--output-format", "github", cwd="app").out
