"""Checks files in worker processes.

The standard pools are no use here: one dead worker breaks or hangs the whole pool, and they cannot
keep neighbouring files on the worker that has already parsed what they import.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

from cancel_lint.analysis.source.parsing import UnreadableError
from cancel_lint.engine.linter import Linter
from cancel_lint.engine.memory import collect_rarely
from cancel_lint.engine.results import Examiner, Result
from cancel_lint.engine.settings import Overrides

_MAX_BATCH = 16


class _Worker:
    """A share of the files, and the process that is working through it."""

    def __init__(self, overrides: Overrides, share: list[str]) -> None:
        self.share = deque(share)
        self.batch: list[str] = []  # sent and not yet answered
        self.suspects: deque[str] = deque()  # were in a batch that killed a process: sent one at a time
        self._overrides = overrides
        self.start()

    def start(self) -> None:
        # Forking saves each worker the imports. It is safe on Linux, as we run no threads.
        context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
        near_end, far_end = context.Pipe()
        self.pipe: Connection = near_end
        self._process = context.Process(
            target=_serve, args=(far_end, self.pipe, self._overrides), daemon=True
        )
        with _interrupts_deferred():
            self._process.start()
        far_end.close()

    def stop(self) -> int | None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return self._process.exitcode

    def send_batch(self, workers: list["_Worker"]) -> None:
        if not self.share and not self.suspects:
            # The far half of the longest share holds the packages that its owner has yet to parse.
            longest = max((worker.share for worker in workers), key=len)
            self.share.extendleft([longest.pop() for _ in range((len(longest) + 1) // 2)])
        if self.suspects:
            self.batch = [self.suspects.popleft()]
        else:
            size = min(_MAX_BATCH, (len(self.share) + 7) // 8)  # smaller near the end, to finish together
            self.batch = [self.share.popleft() for _ in range(size)]
        if self.batch:
            with suppress(OSError):  # a death shows when the answer is due
                self.pipe.send(self.batch)


def check_in_workers(linter: Linter, paths: list[str], count: int) -> Generator[tuple[str, Result]]:
    """`paths` are sorted, so that each share holds whole packages. Results come in any order."""
    for path in paths:
        linter.settings.for_file(path)  # a bad setting must stop the run, not kill a worker
    workers: list[_Worker] = []
    try:
        for index in range(count):
            share = paths[len(paths) * index // count : len(paths) * (index + 1) // count]
            workers.append(_Worker(linter.overrides, share))
        for worker in workers:
            worker.send_batch(workers)
        while busy := [worker for worker in workers if worker.batch]:
            ready = wait([worker.pipe for worker in busy])
            for worker in (worker for worker in busy if worker.pipe in ready):
                results = _receive(linter, worker)
                worker.send_batch(workers)
                yield from results
    finally:
        for worker in workers:
            worker.stop()


def _receive(linter: Linter, worker: _Worker) -> list[tuple[str, Result]]:
    try:
        return list(zip(worker.batch, worker.pipe.recv(), strict=True))
    except (EOFError, OSError):
        status = worker.stop()
    worker.start()
    if len(worker.batch) > 1:
        worker.suspects.extend(worker.batch)
        return []
    cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
    path, error = worker.batch[0], UnreadableError(f"the process that was checking it died ({cause})")
    return [(path, Result(linter.failure(path, error).findings, None))]


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A Ctrl-C in the middle of a fork is lost, or prints a traceback from the new process."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection, parents_end: Connection, overrides: Overrides) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, by stopping us
    parents_end.close()  # or we would never notice that the parent has been killed
    collect_rarely()
    examiner = Examiner(Linter(overrides))
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send([examiner.examine(path) for path in pipe.recv()])
