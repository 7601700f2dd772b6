"""Output formats. Each module is named after its format, and its `render` gives the lines to print."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cancel_lint.cli.terminal import shown_path
from cancel_lint.findings import Finding


class Report(NamedTuple):
    findings: dict[str, list[Finding]]  # by absolute path
    including_known: dict[str, list[Finding]]  # as they were before the baseline was applied
    source: Callable[[str], str | None]
    paint: Callable[[str, str | None], str]

    def each(self) -> Iterator[tuple[str, Finding]]:
        return ((path, finding) for path, findings in self.findings.items() for finding in findings)

    def fingerprinted(self, base: str | None = None) -> Iterator[tuple[str, Finding, str]]:
        """A fingerprint is unique in the report, and survives line shifts, reformatting and a baseline."""
        from hashlib import sha256

        for path, findings in self.findings.items():
            reported = set(map(id, findings))
            copies: Counter[tuple[str, ...]] = Counter()
            for finding in self.including_known[path]:
                identity = portable_path(path, base), finding.code, finding.scope, finding.anchor
                copies[identity] += 1
                if id(finding) in reported:
                    data = "\0".join([*identity, str(copies[identity])]).encode(errors="surrogatepass")
                    yield path, finding, sha256(data).hexdigest()[:32]


Formatter = Callable[[Report], Iterable[str]]


def portable_path(path: str, base: str | None = None) -> str:
    """With forward slashes, and relative to the checkout `base` or else the working folder."""
    spellings = (base, os.path.realpath(base)) if base else ()
    around = next((folder for folder in spellings if path.startswith(os.path.join(folder, ""))), None)
    return shown_path(path, around).replace(os.sep, "/")
