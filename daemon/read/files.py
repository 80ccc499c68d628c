"""A file, or standard input, as chunks of UTF-8."""

import codecs
import gzip
import os
import re
import select
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Self, TypeAlias

from offbeat.online.errors import InputError, SettingError

Progress: TypeAlias = Callable[[int, int | None], None]

CHUNK = 1 << 21
_POLL = 0.1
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
    """An open file, unpacked if it is gzipped. `encoding` is None for a binary format.

    With `follow`, a regular file never ends: it is read on as it grows, is truncated, or is replaced by another.
    """

    def __init__(
        self, path: str | Path, encoding: str | None, on_progress: Progress | None = None, *, follow: bool = False
    ) -> None:
        self._path = None if str(path) == "-" else Path(path)
        self.name = os.fsencode(path).decode(errors="replace") if self._path else "stdin"
        self._encoding, self._on_progress = encoding, on_progress
        try:
            self._file = self._path.open("rb") if self._path else open(0, "rb", closefd=False)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from error
        status = os.fstat(self._file.fileno())
        self._status = status if stat.S_ISREG(status.st_mode) else None
        self._followed = self._path if follow and self._status else None
        self.paused = False
        """Whether the writer has stopped for now, so that nothing should be held back for what may follow."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def is_file(self) -> bool:
        return self._status is not None

    @property
    def written(self) -> float:
        return self._status.st_mtime if self._status else time.time()

    def await_more(self, seconds: float) -> None:
        """Wait up to this long for a pipe's next bytes, and set `paused` if there are none."""
        if self._followed:
            self.paused = self._file.tell() >= os.fstat(self._file.fileno()).st_size
        elif not self.is_file:
            self.paused = not select.select([self._file], [], [], max(seconds, 0))[0]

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
            unpacked = gzip.GzipFile(fileobj=self._file) if self._file.peek(2).startswith(GZIP) else None
            # A pipe gives what it has, so that a slow writer's lines are not held back.
            while chunk := unpacked.read(CHUNK) if unpacked else self._file.read1(CHUNK) or self._more():
                done = self._file.tell() if self._status else done + len(chunk)
                yield chunk
                if self._on_progress:
                    self._on_progress(done, self._status.st_size if self._status else None)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {self.name} to its end: {error}") from error

    def _more(self) -> bytes:
        """At the end of a followed file, wait for what comes next."""
        while self._followed:
            time.sleep(_POLL)
            if chunk := self._file.read1(CHUNK):
                return chunk
            with suppress(FileNotFoundError):
                now, before = self._followed.stat(), os.fstat(self._file.fileno())
                # While the new file is empty, its writer may still be adding to the old one.
                if (now.st_size and not os.path.samestat(now, before)) or before.st_size < self._file.tell():
                    self._file, old = self._followed.open("rb"), self._file
                    with old:
                        return old.read() + (b"\n" if self._encoding == "utf-8" else b"") or self._more()
        return b""
