"""The progress bar, which appears on standard error once a run has proved to be a long one."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

_DELAY_SECONDS = 0.5


class Progress:
    def __init__(self, *, quiet: bool) -> None:
        self._wanted = not quiet and sys.stderr.isatty()
        self._due = time.monotonic() + _DELAY_SECONDS
        self._done = 0
        self._bar: tqdm[NoReturn] | None = None

    def advance(self, total: int) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif self._wanted and self._done < total and time.monotonic() > self._due:
            from tqdm import tqdm  # slow to import, so its own `delay` will not do

            tqdm.monitor_interval = 0  # no thread: we may yet have to fork a worker
            self._bar = tqdm(desc="Checking", total=total, initial=self._done, unit="file", leave=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
