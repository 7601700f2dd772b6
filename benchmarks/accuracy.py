"""Print the accuracy table: recall and precision on the labelled sites and the cases, beside the peers."""

import argparse
from pathlib import Path

from commands import CANCEL_LINT, FLAKE8_ASYNC, RUFF, print_header, print_row, run, versions
from fetch_corpus import add_corpus_option, fetch
from score import (
    PEER_CODES,
    Findings,
    Score,
    case_verdicts,
    read_findings,
    scored_sites,
    scores,
    site_verdicts,
)

LABELS = Path(__file__).with_name("labels.tsv")
CASES = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "cases"
TOOLS = ("cancel-lint", "ruff", "flake8-async", "Both peers")
FOOTNOTE = """\
Each cell is recall / precision. The sites are model-labelled. Peers are scored against our definitions,
and flake8-async's ASYNC102 asks whether cleanup is shielded, not whether it is bounded."""


def findings_by_tool(files: list[Path]) -> list[Findings]:
    """In the order of `TOOLS`. A file gets the same findings alone as in a run over its whole package."""
    ruff_codes = ",".join(code for code in PEER_CODES if not code.startswith("ASYNC"))
    ours, ruff, flake8_async = (
        run([*command, *files]).output.splitlines()
        for command in ([*CANCEL_LINT, "--no-cache"], [*RUFF, f"--select={ruff_codes}"], FLAKE8_ASYNC)
    )
    return [read_findings(lines) for lines in (ours, ruff, flake8_async, ruff + flake8_async)]


def cell(score: Score) -> str:
    precision = f"{score.precision:.0%}" if score.found + score.false_alarms else "-"
    return f"{score.recall:.0%} / {precision}"


def print_rows(title: str, by_tool: list[dict[str, Score]]) -> None:
    for family, ours in by_tool[0].items():
        print_row(title, family, str(ours.faults), str(ours.clean), *(cell(tool[family]) for tool in by_tool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_option(parser)
    corpus = parser.parse_args().corpus.resolve()
    fetch(corpus)
    labelled = sorted({corpus / site["path"] for site in scored_sites(LABELS)})
    print(versions("cancel-lint", "ruff", "flake8-async"), end="\n\n")
    print_header("Set", "Family", "Faulty", "Clean", *TOOLS)
    print_rows(
        "Sites", [scores(site_verdicts(found, corpus, LABELS)) for found in findings_by_tool(labelled)]
    )
    cases = sorted(CASES.rglob("*.py"))
    print_rows("Cases", [scores(case_verdicts(found, CASES)) for found in findings_by_tool(cases)])
    print(f"\n{FOOTNOTE}")


if __name__ == "__main__":
    main()
