"""A file, or standard input, as chunks of UTF-8."""

import codecs
import gzip
import io
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self, TypeAlias, cast

from offbeat.online.errors import InputError, SettingError

Progress: TypeAlias = Callable[[int, int | None], None]

CHUNK = 1 << 20
GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    codecs.BOM_UTF16_LE: "is UTF-16 text: add --encoding utf-16",
    codecs.BOM_UTF16_BE: "is UTF-16 text: add --encoding utf-16",
    b"PK\x03\x04": "is a zip archive or a workbook: unpack it, or save it as CSV",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd: pipe it in through zstdcat",
    b"\xfd7zXZ\x00": "is compressed with xz: pipe it in through xzcat",
    b"BZh91AY&SY": "is compressed with bzip2: pipe it in through bzcat",
}


class Source:
    """An open file, unpacked if it is gzipped. `encoding` is None for a binary format."""

    def __init__(self, path: str | Path, encoding: str | None, on_progress: Progress | None = None) -> None:
        self.name = "stdin" if str(path) == "-" else os.fsencode(path).decode(errors="replace")
        self._encoding, self._on_progress = encoding, on_progress
        self._stack = ExitStack()
        try:
            opened = sys.stdin.buffer if str(path) == "-" else self._stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from error
        self._file = cast(io.BufferedReader, opened)
        try:
            status = os.fstat(self._file.fileno())
        except io.UnsupportedOperation:
            status = None
        regular = status if status and stat.S_ISREG(status.st_mode) else None
        self._size = regular.st_size if regular else None
        self._written = regular.st_mtime if regular else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def written(self) -> float:
        return time.time() if self._written is None else self._written

    def chunks(self) -> Iterator[bytes]:
        if self._encoding is None:
            return self._bytes()
        try:
            is_utf8 = "".encode(self._encoding) == b"" and codecs.lookup(self._encoding).name == "utf-8"
        except LookupError as error:
            raise SettingError(f"--encoding: {self._encoding!r} is not a text encoding such as cp1252") from error
        return self._checked(self._bytes() if is_utf8 else self._recoded(self._encoding))

    def _recoded(self, encoding: str) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(self._bytes(), encoding, "replace"))
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {encoding} text ({error})") from error

    def _checked(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        first = next(chunks, b"")
        for mark, advice in _NOT_TEXT.items():
            if first.startswith(mark):
                raise InputError(f"{self.name} {advice}")
        if re.match(rb"(?:[^\0]\0){4}", first):
            raise InputError(f"{self.name} is UTF-16 text: add --encoding utf-16-le")
        # Spreadsheets on a Mac can still end lines with a bare carriage return.
        bare = b"\n" not in first and b"\r" in first[:-1]
        return (chunk.replace(b"\r", b"\n") if bare else chunk for chunk in chain([first], chunks))

    def _bytes(self) -> Iterator[bytes]:
        done = 0
        try:
            packed = hasattr(self._file, "peek") and self._file.peek(2).startswith(GZIP)
            stream = gzip.GzipFile(fileobj=self._file) if packed else self._file
            # A pipe gives what it has, so that a slow writer's lines are not held back.
            while chunk := stream.read(CHUNK) if packed else stream.read1(CHUNK):
                done = done + len(chunk) if self._size is None else self._file.tell()
                yield chunk
                if self._on_progress:
                    self._on_progress(done, self._size)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {self.name} to its end: {error}") from error
