"""Rewriting users' files."""

import errno
import os
import stat
import sys
from contextlib import suppress

from cancel_lint.analysis.source.decoding import read_bytes
from cancel_lint.analysis.source.parsing import UnreadableError


def read_rewritable(path: str) -> bytes:
    if not os.path.isfile(path):  # a pipe would read as empty the second time, and so as clean
        raise UnreadableError("it is not a regular file")
    return read_bytes(path)


def write_atomically(path: str, data: bytes) -> None:
    """Readers see the old content or the new. The file keeps its mode and owner, and a symlink stays one."""
    from boltons.fileutils import atomic_save

    target = os.path.realpath(path)
    before = os.stat(target) if os.path.exists(target) else None
    # A rename would replace even a device, or a file that is protected from writing.
    if before and not stat.S_ISREG(before.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file", path)
    if before and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    with atomic_save(target, part_file=f".cancel-lint-{os.getpid()}.part", overwrite_part=True) as file:
        file.write(data)
        if before and sys.platform != "win32":
            with suppress(OSError):  # matters most for root in a container, who is allowed to
                os.fchown(file.fileno(), before.st_uid, before.st_gid)
