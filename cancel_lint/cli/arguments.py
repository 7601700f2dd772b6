"""The command line's grammar. Flags are spelled as ruff's."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace

from cancel_lint import __version__

FORMATS = ("full", "concise", "json", "sarif", "github", "gitlab")


def parse_arguments(argv: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="cancel-lint",
        description="Finds Python code that does not stop, or does not clean up, when it is cancelled.",
        allow_abbrev=False,
    )
    parser.add_argument("-V", "--version", action="version", version=f"cancel-lint {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        help="check files and folders",
        usage="%(prog)s [OPTIONS] [PATHS]",
        epilog="Exit status: 0 if clean, 1 if there are findings, 2 on misuse.",
        allow_abbrev=False,
    )
    _add_file_options(check)
    _add_rule_options(check)
    _add_actions(check)
    _add_output_options(check)
    _add_speed_options(check)

    rule = commands.add_parser("rule", help="explain a rule, or list them").add_mutually_exclusive_group()
    rule.add_argument("rule", nargs="?", metavar="RULE", help="a code or a name")
    rule.add_argument("--all", action="store_true", help="print the whole manual, in Markdown")

    server = commands.add_parser("server", help="run the language server")
    server.add_argument("--stdio", action="store_true", help="the only transport; many editors pass this")

    return _parse_check(check, argv[1:]) if argv[:1] == ["check"] else parser.parse_args(argv)


def _parse_check(check: ArgumentParser, argv: list[str]) -> Namespace:
    """Only the subparser itself can take paths on both sides of a flag, and on 3.11 it then loses `--`."""
    end = argv.index("--") if "--" in argv else len(argv)
    arguments = check.parse_intermixed_args(argv[:end], Namespace(command="check"))
    arguments.paths += argv[end + 1 :]
    return arguments


def _add_file_options(check: ArgumentParser) -> None:
    add = check.add_argument_group("files").add_argument
    add("paths", nargs="*", metavar="PATHS", help="files and folders, or - for standard input (default: .)")
    add("--stdin-filename", metavar="PATH", help="check standard input as the file at this path")
    add("--exclude", action="extend", type=_commas, default=[], metavar="PATTERNS", help="skip these too")
    add("--force-exclude", action="store_true", help="skip excluded files even when they are named")
    add("--respect-gitignore", action=BooleanOptionalAction, default=True, help="skip what git ignores")


def _add_rule_options(check: ArgumentParser) -> None:
    add = check.add_argument_group("rules", "CODES are codes, prefixes or ALL, with commas").add_argument
    for flag, purpose in (
        ("--select", "run these rules only"),
        ("--extend-select", "run these rules too"),
        ("--ignore", "do not run these rules"),
    ):
        add(flag, action="extend", type=_commas, metavar="CODES", help=purpose)
    add("--isolated", action="store_true", help="ignore every pyproject.toml")
    add("--ignore-noqa", action="store_true", help="ignore noqa comments")


def _add_actions(check: ArgumentParser) -> None:
    add = check.add_argument_group("fixes and baselines").add_argument
    add("--fix", action="store_true", help="apply the safe fixes")
    add("--diff", action="store_true", help="print what --fix would change, and write nothing")
    add("--unsafe-fixes", action="store_true", help="include the fixes that take a decision for you")
    add("--add-noqa", action="store_true", help="suppress every finding with a comment")
    add("--baseline", type=_path, metavar="FILE", help="report only the findings that FILE does not list")
    add("--write-baseline", type=_path, metavar="FILE", help="record the findings in FILE")
    add("--prune-baseline", action="store_true", help="remove the baseline's stale entries")


def _add_output_options(check: ArgumentParser) -> None:
    add = check.add_argument_group("output").add_argument
    add("--output-format", choices=FORMATS, default="full", help="(default: full)")
    add("-o", "--output-file", type=_path, metavar="FILE", help="write the findings here")
    add("--statistics", action="store_true", help="print a count for each rule instead of the findings")
    add("-q", "--quiet", action="store_true", help="print no summary and no progress bar")
    add("-e", "--exit-zero", action="store_true", help="exit 0 even if there are findings")


def _add_speed_options(check: ArgumentParser) -> None:
    add = check.add_argument_group("speed").add_argument
    add("-j", "--jobs", type=_jobs, default="auto", metavar="N", help="most workers (default: one a core)")
    add("-n", "--no-cache", action="store_true", help="neither read nor write the cache")
    add(
        "--cache-dir",
        default=os.environ.get("CANCEL_LINT_CACHE_DIR"),
        metavar="FOLDER",
        help="where to put .cancel_lint_cache (default: $CANCEL_LINT_CACHE_DIR, or the project)",
    )


def _commas(value: str) -> list[str]:
    """A comma between braces belongs to a pattern."""
    if items := [item.strip() for item in re.split(r",(?![^{]*})", value) if item.strip()]:
        return items
    raise ArgumentTypeError("expected at least one value")


def _path(value: str) -> str:
    """An unset variable in a script must not switch the flag off."""
    if not value:
        raise ArgumentTypeError("expected the path of a file")
    return value


def _jobs(value: str) -> int:
    if value == "auto":
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if value.isdecimal() and int(value) > 0:
        return int(value)
    raise ArgumentTypeError(f"expected a positive number or `auto`, not {value!r}")
