"""Bytes to text, the way Python reads a source file."""

import os
from codecs import BOM_UTF8
from tokenize import detect_encoding

from cancel_lint.analysis.source.parsing import UnreadableError

MAX_FILE_BYTES = 10 * 2**20
_ASCII_ONLY = bytes(byte if 0 < byte < 128 else ord("?") for byte in range(256))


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
    bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    head = b"\n".join(data.removeprefix(bom).split(b"\n", 2)[:2])
    # tokenize decodes these lines too, by rules that vary with its version and give no position.
    lines = (bom + head.translate(_ASCII_ONLY)).splitlines(keepends=True)
    try:
        return detect_encoding(iter(lines).__next__)[0]
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UnreadableError(str(error)) from None
