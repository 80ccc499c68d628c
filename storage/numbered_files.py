"""A folder of numbered, checksummed states: the form of checkpoints and of model versions.

A file is one line of JSON that describes it, then the packed state, then the CRC-32 of both in four big-endian bytes.
"""

import json
import zlib
from itertools import chain
from pathlib import Path
from typing import Any

from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.storage.files import replacing
from offbeat.storage.packing import pieces, unpack


class NumberedFiles:
    """Writes, lists and reads the numbered state files of one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        """List the files' numbers, oldest first."""
        return sorted(int(path.stem) for path in self.folder.glob("*.state") if path.stem.isdecimal())

    def path(self, number: int) -> Path:
        return self.folder / f"{number:08}.state"

    def add(self, about: dict[str, Any], state: State) -> int:
        number = max(self.numbers(), default=0) + 1
        checksum = 0
        with replacing(self.path(number)) as file:
            for piece in chain([json.dumps(about).encode() + b"\n"], pieces(state)):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
            file.write(checksum.to_bytes(4))
        return number

    def about(self, number: int) -> Any:
        """Read a file's description alone, which is quick but unchecked. Raises InputError if it is damaged."""
        with self.path(number).open("rb") as file:
            try:
                return json.loads(file.readline(1 << 16))
            except ValueError as error:
                raise InputError("its first line is damaged") from error

    def load(self, number: int) -> tuple[Any, State]:
        """Read a file's description and state. Raises InputError if the file is damaged."""
        with self.path(number).open("rb") as file:
            head = file.readline()
            body = file.read(max(self.path(number).stat().st_size - len(head) - 4, 0))
            if file.read() != zlib.crc32(body, zlib.crc32(head)).to_bytes(4):
                raise InputError("its checksum is wrong")
        return json.loads(head), unpack(body)

    def remove(self, number: int) -> None:
        self.path(number).unlink(missing_ok=True)
