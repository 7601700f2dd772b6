"""The cache on disk: one checksummed JSON file for each source folder.

There are no locks and no renames. A shard that was cut short, written by two runs at once, or made
by another version fails its checksum and reads as empty, which costs time and nothing else.
"""

import json
import os
from contextlib import suppress
from typing import Any

from cancel_lint.analysis.project.workspace import summarise

_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",  # tells backup tools to skip it
}


class Shards:
    def __init__(self, location: str, version: str) -> None:
        self._location = location
        self._version = version

    def load(self, folder: str) -> Any:
        """What `save` was given for this folder, or None."""
        try:
            with open(self._path(folder), encoding="ascii") as file:
                checksum, _, body = file.read().partition("\n")
            return json.loads(body) if checksum == self._checksum(folder, body) else None
        except (OSError, ValueError):
            return None

    def save(self, contents: dict[str, Any]) -> None:
        with suppress(OSError):  # a read-only or full disk only makes the next run slower
            os.makedirs(self._location, exist_ok=True)
            for name, text in _MARKERS.items():
                _write(os.path.join(self._location, name), text)
            for folder, content in contents.items():
                body = json.dumps(content, separators=(",", ":"))
                _write(self._path(folder), f"{self._checksum(folder, body)}\n{body}")

    def _path(self, folder: str) -> str:
        return os.path.join(self._location, summarise([folder]))

    def _checksum(self, folder: str, body: str) -> str:
        return summarise([self._version, folder, body])


def _write(path: str, text: str) -> None:
    # A checkout can bring a cache folder with it: never write through a link found there.
    with suppress(FileNotFoundError):
        os.unlink(path)
    with suppress(FileExistsError), open(path, "x", encoding="ascii") as file:
        file.write(text)
