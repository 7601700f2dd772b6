"""Shows a rewrite as a unified diff."""

import os
import re
import sys
from difflib import diff_bytes, unified_diff
from io import BytesIO

from cancel_lint.analysis.source.decoding import declared_encoding
from cancel_lint.cli.terminal import paint, printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def print_diff(name: str, before: bytes, after: bytes) -> None:
    """A terminal gets text. Anything else gets the file's own bytes, which `patch -p0` can apply."""
    label = _label(name.replace(os.sep, "/"))
    for line in diff_bytes(
        unified_diff, BytesIO(before).readlines(), BytesIO(after).readlines(), label, label
    ):
        if sys.stdout.isatty():
            text = printable(line.decode(declared_encoding(before), "replace").rstrip("\r\n"))
            print(paint(text, _COLOURS[text[0]]) if text[0] in _COLOURS else text)
        else:
            sys.stdout.buffer.write(
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            )


def _label(name: str) -> bytes:
    """The name as git writes it, which patch reads too."""
    label = os.fsencode(name)
    if name.isprintable() and not name.startswith((" ", '"')) and not name.endswith(" "):
        return label + b"\t" if " " in name else label  # the tab shows where the name ends
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match[0]), label)
