"""The file of known findings.

It is JSON Lines: a header, then one sorted line for each finding, so that branches merge line by
line. An entry holds no position, and two copies of a fault are two equal lines.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable
from errno import ENOENT
from typing import NamedTuple, Self

from cancel_lint.engine.errors import UsageError
from cancel_lint.engine.files import write_atomically
from cancel_lint.findings import Finding

FORMAT_NAME = "cancel-lint baseline"
FORMAT_VERSION = 1


class Entry(NamedTuple):
    path: str  # relative to the baseline's folder, with forward slashes
    scope: str
    code: str
    digest: str  # of the flagged code, normalised


def anchor_digest(finding: Finding) -> str:
    from hashlib import sha256

    return sha256(finding.anchor.encode(errors="surrogatepass")).hexdigest()[:16]


class Baseline:
    def __init__(self, path: str, entries: Iterable[Entry] = ()) -> None:
        self.path = path
        self._folder = os.path.realpath(os.path.dirname(path))
        self._real_folders: dict[str, str] = {}
        self._by_file: dict[str, Counter[Entry]] = {}
        self.add(entries)

    @classmethod
    def load(cls, path: str) -> Self:
        try:
            with open(path, encoding="utf-8-sig") as file:
                return cls(path, _parse(file))
        except OSError as error:
            hint = "; `cancel-lint check --write-baseline FILE` makes one" if error.errno == ENOENT else ""
            raise UsageError(f"cannot read the baseline {path}: {error.strerror}{hint}") from None
        except ValueError as error:
            raise UsageError(f"the baseline {path} is damaged or unsupported: {error}") from None

    def __len__(self) -> int:
        return sum(entries.total() for entries in self._by_file.values())

    def files(self) -> list[str]:
        """The real, absolute paths of the files that have entries."""
        return [os.path.normpath(os.path.join(self._folder, name)) for name in self._by_file]

    def entries_of(self, path: str) -> Counter[Entry]:
        return self._by_file.get(self._name(path), Counter()).copy()

    def entry_for(self, path: str, finding: Finding) -> Entry:
        return Entry(self._name(path), finding.scope, finding.code, anchor_digest(finding))

    def match(self, path: str, findings: list[Finding]) -> tuple[list[Finding], Counter[Entry]]:
        """The findings that are new, and the file's entries that matched no finding."""
        unmatched = self.entries_of(path)
        new = []
        for finding in findings:
            entry = self.entry_for(path, finding)
            if unmatched[entry]:
                unmatched[entry] -= 1
            else:
                new.append(finding)
        return new, +unmatched

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._by_file.setdefault(entry.path, Counter())[entry] += 1

    def remove(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._by_file[entry.path][entry] -= 1

    def save(self) -> None:
        entries = [entry for counts in self._by_file.values() for entry in counts.elements()]
        lines = [json.dumps({"format": FORMAT_NAME, "version": FORMAT_VERSION})]
        lines += sorted(json.dumps(entry._asdict()) for entry in entries)
        try:
            os.makedirs(self._folder, exist_ok=True)
            write_atomically(self.path, "".join(f"{line}\n" for line in lines).encode())
        except OSError as error:
            raise UsageError(f"cannot write the baseline {self.path}: {error.strerror}") from None

    def _name(self, path: str) -> str:
        # Real paths, because an editor or a shell may reach the project through a symlink.
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.relpath(os.path.realpath(folder), self._folder)
        return os.path.normpath(os.path.join(self._real_folders[folder], name)).replace(os.sep, "/")


def _parse(lines: Iterable[str]) -> list[Entry]:
    records = [(number, _record(number, line)) for number, line in enumerate(lines, 1) if line.strip()]
    if not records or records[0][1].get("format") != FORMAT_NAME:
        raise ValueError("it does not start with a baseline's header")
    if (version := records[0][1].get("version")) != FORMAT_VERSION:
        raise ValueError(f"its format version is {version!r}, and this release reads {FORMAT_VERSION}")
    entries = []
    for number, record in records[1:]:
        if record.keys() != set(Entry._fields) or not all(type(value) is str for value in record.values()):
            raise ValueError(f"line {number} is not an entry")
        entries.append(Entry(*(str(record[field]) for field in Entry._fields)))
    return entries


def _record(number: int, line: str) -> dict[str, object]:
    if line.startswith("<<<<<<<"):
        raise ValueError(f"line {number} starts an unresolved merge conflict")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError(f"line {number} is not a JSON object")
    return record
