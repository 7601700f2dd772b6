"""`cancel-lint rule`: the rules' own explanations, one at a time or as the page docs/rules.md."""

from cancel_lint.engine.errors import UsageError, suggestion
from cancel_lint.rules.catalog import RULES, RuleInfo

_INTRODUCTION = """\
<!-- Made by `cancel-lint rule --all > docs/rules.md`. Edit the docstrings in cancel_lint/rules/. -->

# Rules

`cancel-lint rule CODE` prints any section of this page. Opt-in rules run only when they are
[selected](configuration.md#choosing-rules).
"""


def explain(wanted: str | None, *, everything: bool) -> str:
    if everything:
        return manual()
    if wanted is None:
        return "\n".join(f"{rule.code}  {rule.name:24}{_summary_line(rule)}" for rule in RULES.values())
    for rule in RULES.values():
        if wanted.upper() == rule.code or wanted == rule.name:
            return _section(rule, "#")
    hint = suggestion(wanted, [rule.name for rule in RULES.values()]) or "; `cancel-lint rule` lists them"
    raise UsageError(f"unknown rule `{wanted}`{hint}")


def manual() -> str:
    table = ["| Code | Name | What it finds |", "|---|---|---|"]
    table += [
        f"| [{rule.code}](#{rule.code.lower()}-{rule.name}) | {rule.name} | {_summary_line(rule)} |"
        for rule in RULES.values()
    ]
    return "\n\n".join(
        [_INTRODUCTION.rstrip(), "\n".join(table), *(_section(r, "##") for r in RULES.values())]
    )


def summary(rule: RuleInfo) -> str:
    return " ".join(rule.explanation().partition("\n\n")[0].split())


def _summary_line(rule: RuleInfo) -> str:
    return summary(rule) if rule.default else f"Opt-in. {summary(rule)}"


def _section(rule: RuleInfo, heading: str) -> str:
    opt_in = "" if rule.default else f"Opt-in: turn it on with `--extend-select {rule.code}`.\n\n"
    body = rule.explanation().replace("\n\n## ", f"\n\n{heading}# ")
    return f"{heading} {rule.code} {rule.name}\n\n{opt_in}{body}"
