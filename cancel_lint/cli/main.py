"""The entry point: picks the subcommand, and turns every way of ending into an exit status."""

import gc
import io
import os
import sys
from typing import NoReturn, TextIO

from cancel_lint.cli.terminal import complain
from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.memory import collect_rarely

MISUSE = 2
# As a shell reports a death by SIGINT or SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


def run() -> NoReturn:
    """Run as a process of our own."""
    collect_rarely()
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except OSError as error:  # a closed pipe or a full disk; source files never raise this far
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit
        status = PIPE_CLOSED if isinstance(error, BrokenPipeError) else MISUSE
        if status == MISUSE:
            complain("error", str(error))
    gc.freeze()  # nothing is gained by taking the syntax trees apart
    sys.exit(status)


def _tolerant(stream: TextIO | None) -> TextIO:
    """The stream may have been closed by the caller, or lack some of the source's characters."""
    stream = stream or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream


def main(argv: list[str]) -> int:
    from cancel_lint.cli.arguments import parse_arguments

    arguments = parse_arguments(argv)
    try:
        match arguments.command:
            case "check":
                from cancel_lint.cli.check import CheckCommand

                return CheckCommand(arguments).run()
            case "rule":
                from cancel_lint.cli.rule import explain

                print(explain(arguments.rule, everything=arguments.all))
            case "server":
                from cancel_lint.lsp import serve

                serve()
    except UsageError as error:
        complain("error", str(error))
        return MISUSE
    return 0
