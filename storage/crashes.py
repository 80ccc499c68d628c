"""Finds the journal entry that kills the process, so that one poisonous message cannot cause a crash loop.

Recovery notes in a file what it is about to apply. If that note is still there at the next start, the entry becomes the
suspect and is applied part by part. A part is guilty once it has been fatal twice in a row, because a kill from outside
will hardly strike the same message twice.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offbeat.storage.files import open_private, write_private

WHOLE = -1
_GUILTY = 2
_KEPT = 20
_NOTE = struct.Struct("<5q")
_NOTHING = (0, WHOLE)


class CrashTracker:
    """Remembers, over restarts, which part of which journal entry was being applied when the process died."""

    def __init__(self, stream_folder: Path) -> None:
        self._quarantine = stream_folder / "quarantine"
        self._file = open_private(stream_folder / "suspect")
        note = _NOTE.unpack(os.pread(self._file, _NOTE.size, 0).ljust(_NOTE.size, b"\0"))
        attempt, self._suspect, self._strikes = note[:2], note[2:4], note[4]
        if attempt[0]:
            self._strike(attempt, 1)
        self._note(_NOTHING)

    def close(self) -> None:
        os.close(self._file)

    def is_at(self, position: int) -> bool:
        return bool(self._suspect[0] == position)

    def guilty_part(self, position: int) -> int | None:
        guilty = self.is_at(position) and self._suspect[1] != WHOLE and self._strikes >= _GUILTY
        return self._suspect[1] if guilty else None

    @contextmanager
    def attempt(self, position: int, part: int) -> Iterator[None]:
        self._note((position, part))
        try:
            yield
        except Exception:
            self._strike((position, part), _GUILTY)  # An exception cannot have come from outside.
            raise
        finally:
            self._note(_NOTHING)

    def release(self) -> None:
        """Clear the blame before the guilty part is removed, so that the next does not take it in its place."""
        self._strike((self._suspect[0], WHOLE), 1)
        self._note(_NOTHING)

    def quarantine(self, position: int, part: int, data: bytes) -> Path:
        path = self._quarantine / f"{position:012}-{part}.msgpack"
        write_private(path, data)
        for old in sorted(self._quarantine.glob("*.msgpack"))[:-_KEPT]:
            old.unlink()
        return path

    def _strike(self, attempt: tuple[int, ...], strikes: int) -> None:
        self._strikes = strikes + (self._strikes if attempt == self._suspect else 0)
        self._suspect = attempt

    def _note(self, attempt: tuple[int, ...]) -> None:
        # No sync: the note has to outlive the process, not the machine.
        os.pwrite(self._file, _NOTE.pack(*attempt, *self._suspect, self._strikes), 0)
