"""Time every way into cancel-lint beside its peers, and print a table. docs/performance.md has the method."""

import argparse
import asyncio
import os
import platform
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from commands import CANCEL_LINT, FLAKE8_ASYNC, RUFF, Command, Run, print_header, print_row, run, versions
from editor_latency import edit_latencies
from fetch_corpus import add_corpus_option, fetch

SAMPLE_LINES = 200_000
ROUNDS = 3
COLD: Command = [*CANCEL_LINT, "--select=CAN", "--no-cache"]
ALONE: Command = [*COLD, "--jobs=1"]
PARSE_ALL = """\
import ast, pathlib, sys
for folder in sys.argv[1:]:
    for path in pathlib.Path(folder).rglob("*.py"):
        try:
            ast.parse(path.read_bytes())
        except SyntaxError:  # newer than this interpreter
            pass
"""
# Ten lines in which rules of three families have paths to follow.
FUNCTION_PART = """\
    task{n} = asyncio.create_task(work({n}))
    try:
        if await work({n}):
            await task{n}
    except asyncio.CancelledError:
        log({n})
        raise
    finally:
        task{n}.cancel()
        await connection.close()
"""


class Row(NamedTuple):
    what: str
    measured: str
    result: str
    target: str = ""
    met: bool | None = None


def at_least(what: str, measured: str, ratio: float, target: float) -> Row:
    return Row(what, measured, f"{ratio:.2f}x", f"at least {target}x", ratio >= target)


def at_most(what: str, measured: str, ratio: float, target: float) -> Row:
    return Row(what, measured, f"{ratio:.2f}x", f"at most {target}x", ratio <= target)


def best_runs(*commands: Command, rounds: int = ROUNDS, before: Callable[[], object] = object) -> list[Run]:
    """Each command's fastest run. They take turns, so that a slow spell of the machine hits them all."""
    runs: list[list[Run]] = [[] for _ in commands]
    for _ in range(rounds):
        before()
        for own, command in zip(runs, commands, strict=True):
            own.append(run(command))
    return [min(own, key=lambda one: one.wall) for own in runs]


class Inputs:
    """Chosen by position and size, never by how they perform."""

    def __init__(self, packages: list[Path], scratch: Path) -> None:
        self.packages = packages
        self.scratch = scratch
        self.lines = {
            path: path.read_bytes().count(b"\n")
            for package in packages
            for path in sorted(package.rglob("*.py"))
        }

    @cached_property
    def sample(self) -> list[Path]:
        """The files of the first packages in the list, as many packages as reach `SAMPLE_LINES`."""
        files: list[Path] = []
        for package in self.packages:
            if self.count(files) < SAMPLE_LINES:
                files += [path for path in self.lines if path.is_relative_to(package)]
        return files

    def count(self, files: list[Path]) -> int:
        return sum(self.lines[path] for path in files)

    def async_files_near(self, length: int, count: int) -> list[Path]:
        """Of the files with ten async functions or more, those nearest to that many lines."""
        files = [path for path in self.lines if path.read_bytes().count(b"async def ") >= 10]
        return sorted(files, key=lambda path: abs(self.lines[path] - length))[:count]

    def copy_of(self, path: Path) -> Path:
        """The file in a copy of its package, where it can be changed."""
        package = next(package for package in self.packages if path.is_relative_to(package))
        shutil.copytree(package, self.scratch / package.name, dirs_exist_ok=True)
        return self.scratch / package.name / path.relative_to(package)

    def write(self, name: str, text: str) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.scratch), name)
        path.write_text(text)
        return path


def against_flake8_async(inputs: Inputs) -> Iterator[Row]:
    [ours] = best_runs([*ALONE, *inputs.sample])
    peer = run([*FLAKE8_ASYNC, *inputs.sample])
    what = f"No cache, one process, {inputs.count(inputs.sample):,} lines: CPU time against flake8-async"
    yield at_least(what, f"{ours.cpu:.2f} s; {peer.cpu:.0f} s", peer.cpu / ours.cpu, 100)


def whole_corpus(inputs: Inputs) -> Iterator[Row]:
    one, parse, two = best_runs(
        [*ALONE, *inputs.packages],
        [sys.executable, "-c", PARSE_ALL, *inputs.packages],
        [*COLD, "--jobs=2", *inputs.packages],
    )
    if one.output != two.output:
        sys.exit("one worker and two workers disagree")
    what = f"No cache, one process, {sum(inputs.lines.values()):,} lines: CPU time against `ast.parse`"
    yield at_most(what, f"{one.cpu:.2f} s; {parse.cpu:.2f} s", one.cpu / parse.cpu, 2)
    what = "Two workers against one, wall time"
    yield at_least(what, f"{two.wall:.2f} s; {one.wall:.2f} s", one.wall / two.wall, 1.7)
    peak = max(one.peak_mb, two.peak_mb)
    measured = f"{one.peak_mb:.0f} MB alone; {two.peak_mb:.0f} MB with workers"
    yield Row("Peak memory of a process", measured, f"{peak:.0f} MB", "at most 300 MB", peak <= 300)


def against_ruff(inputs: Inputs) -> Iterator[Row]:
    cached: Command = [
        *CANCEL_LINT,
        "--select=CAN",
        "--cache-dir",
        inputs.scratch / "cache",
        *inputs.packages,
    ]
    cold = run(cached)
    warm, ruff = best_runs(cached, [*RUFF, "--select=ASYNC,RUF006", *inputs.packages], rounds=7)
    if warm.output != cold.output:
        sys.exit("a cold run and a warm run disagree")
    what = "Warm run over the corpus, wall time against ruff without its cache"
    yield at_most(what, f"{warm.wall:.2f} s; {ruff.wall:.2f} s", warm.wall / ruff.wall, 1)
    what = "First run over the corpus, on all cores, wall time against ruff's"
    yield Row(what, f"{cold.wall:.2f} s; {ruff.wall:.2f} s", f"{cold.wall / ruff.wall:.2f}x")


def one_commit(inputs: Inputs) -> Iterator[Row]:
    def change_and_check(path: Path) -> list[Run]:
        ours: Command = [*CANCEL_LINT, "--select=CAN", "--cache-dir", inputs.scratch / "cache", path]
        run(ours)
        return best_runs(
            ours, [*FLAKE8_ASYNC, path], before=lambda: path.write_bytes(path.read_bytes() + b"edit = 1\n")
        )

    pairs = [change_and_check(inputs.copy_of(path)) for path in inputs.async_files_near(1000, 5)]
    ours, peer = sorted(pairs, key=lambda pair: pair[1].wall / pair[0].wall)[len(pairs) // 2]
    what = "One changed 1,000-line async file, wall time against flake8-async"
    yield at_least(what, f"{ours.wall:.2f} s; {peer.wall:.2f} s", peer.wall / ours.wall, 2.5)


def no_trigger(inputs: Inputs) -> Iterator[Row]:
    path = inputs.write("plain.py", "import json\n\n\ndef load(text):\n    return json.loads(text)\n")
    [timed] = best_runs([*COLD, path])
    imports = run([sys.executable, "-X", "importtime", *COLD, path]).errors
    avoided = "cancel_lint" in imports and "libcst" not in imports
    result = "libcst not imported" if avoided else "libcst imported"
    yield Row("One file with no trigger", f"{timed.wall:.2f} s", result, "libcst not imported", avoided)


def flake8_plugin(inputs: Inputs) -> Iterator[Row]:
    flake8: Command = [sys.executable, Path(__file__).with_name("flake8_without.py")]
    arguments: Command = ["--isolated", "--jobs=1", *inputs.sample]
    ours, plain = best_runs(
        [*flake8, "flake8-async", *arguments], [*flake8, "flake8-async,cancel-lint", *arguments], rounds=2
    )
    if ": CAN" not in ours.output or ": CAN" in plain.output:
        sys.exit("the plugin must report in exactly one of the two flake8 runs")
    what = "flake8 with the plugin against plain flake8, CPU time"
    yield at_most(what, f"{ours.cpu:.1f} s; {plain.cpu:.1f} s", ours.cpu / plain.cpu, 1.1)


def scaling(inputs: Inputs) -> Iterator[Row]:
    def function(parts: int) -> Path:
        body = "".join(FUNCTION_PART.format(n=n) for n in range(parts))
        return inputs.write("long.py", f"import asyncio\n\n\nasync def serve(connection, work, log):\n{body}")

    copies = [shutil.copytree(inputs.packages[0], inputs.scratch / f"copy-{n}") for n in range(10)]
    for what, small, large in (
        ("Ten times the files, CPU time", copies[:1], copies),
        ("Ten times one function's length, CPU time", [function(100)], [function(1000)]),
    ):
        start, one, ten = (
            best.cpu for best in best_runs([*ALONE, function(1)], [*ALONE, *small], [*ALONE, *large])
        )
        yield at_most(what, f"{ten:.2f} s; {one:.2f} s; start-up {start:.2f} s", ten / one, 12)


def editor(inputs: Inputs) -> Iterator[Row]:
    by_file = [asyncio.run(edit_latencies(path, 100)) for path in inputs.async_files_near(2000, 3)]
    p95s = [statistics.quantiles(latencies, n=20)[-1] * 1000 for latencies in by_file]
    measured = "; ".join(f"{p95:.0f} ms" for p95 in p95s)
    what = "Edit to diagnostics in a 2,000-line async file, p95"
    yield Row(what, measured, f"{max(p95s):.0f} ms", "at most 50 ms", max(p95s) <= 50)


BENCHMARKS = {
    "flake8-async": against_flake8_async,
    "corpus": whole_corpus,
    "ruff": against_ruff,
    "commit": one_commit,
    "no-trigger": no_trigger,
    "plugin": flake8_plugin,
    "scaling": scaling,
    "editor": editor,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these: {', '.join(BENCHMARKS)}")
    add_corpus_option(parser)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    packages = fetch(args.corpus)
    print(f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores")
    print(versions("cancel-lint", "libcst", "flake8", "flake8-async", "ruff"), end="\n\n")
    print_header("What", "Measured", "Result", "Target", "Met")
    with tempfile.TemporaryDirectory() as scratch:
        # Every tool runs from bytecode, as after an ordinary install, however it was installed here.
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(scratch, "bytecode")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        inputs = Inputs(packages, Path(scratch))
        run([*COLD, packages[0]])
        for name in args.names or BENCHMARKS:
            for row in BENCHMARKS[name](inputs):
                print_row(*row[:-1], {True: "yes", False: "NO", None: ""}[row.met])


if __name__ == "__main__":
    main()
