"""Bytes to text, the way Python reads a source file."""

import os
from tokenize import detect_encoding

from cancel_lint.analysis.parsing import UnreadableError

MAX_FILE_BYTES = 10 * 2**20


def read_source(path: str) -> str:
    """The file's text, with "\\n" line ends and no BOM."""
    return decode(read_bytes(path))


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            check_size(size := os.fstat(file.fileno()).st_size)
            return file.read() if size else file.read(MAX_FILE_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise UnreadableError(error.strerror or str(error)) from None


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")


def decode(data: bytes) -> str:
    check_size(len(data))
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    encoding = declared_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise UnreadableError(
            f"byte {error.object[error.start]:#04x} is not valid {error.encoding};"
            " save the file as UTF-8 or declare its encoding",
            len(lines),
            len(lines[-1].decode(encoding, "replace")),
        ) from None
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(str(error)) from None


def declared_encoding(data: bytes) -> str:
    """The codec that a BOM or a coding comment names; "utf-8-sig" stands for a BOM."""
    first_lines = b"\n".join(data.split(b"\n", 2)[:2]).splitlines(keepends=True)
    # Unlike the interpreter, tokenize insists that these lines be UTF-8 whatever they declare.
    lines = (line.decode(errors="replace").encode() for line in first_lines)
    try:
        return detect_encoding(lines.__next__)[0]
    except SyntaxError as error:
        raise UnreadableError(error.msg) from None
