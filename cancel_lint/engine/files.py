"""Writing users' files."""

import errno
import os


def write_atomically(path: str, data: bytes) -> None:
    """Readers see the old content or the new. The file keeps its mode, and a symlink stays one."""
    from boltons.fileutils import atomic_save

    target = os.path.realpath(path)
    # A rename would replace even a file that is protected from writing.
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    with atomic_save(target, part_file=f".cancel-lint-{os.getpid()}.part", overwrite_part=True) as file:
        file.write(data)
