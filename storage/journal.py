"""One stream's SQLite database: the inputs since its older checkpoint, and whatever must be committed with them."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import lz4.block

from offbeat.online.errors import StateError
from offbeat.storage.files import make_private_folder, open_private

_SETUP = """
PRAGMA page_size = 8192;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = {synchronous};
PRAGMA secure_delete = OFF;
PRAGMA journal_size_limit = 16777216;
CREATE TABLE IF NOT EXISTS entries (position INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS receipts (total INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (queue TEXT, number INTEGER, records BLOB NOT NULL, UNIQUE (queue, number));
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
"""


class Receipts(NamedTuple):
    """The bytes by which an input recognises messages that come again."""

    total: int
    """There have been this many receipts in all, up to the last of these."""
    data: bytes


class Journal:
    """The open database of one stream. Use it from one thread at a time, and write only inside `transaction`."""

    def __init__(self, stream_folder: Path, *, synced: bool = True) -> None:
        """Unless `synced`, a power cut may take the last transactions, though it leaves the database whole."""
        self.path = stream_folder / "journal.sqlite"
        make_private_folder(stream_folder)
        os.close(open_private(self.path))  # SQLite gives its other files the same mode.
        self.last_written = max(path.stat().st_mtime for path in stream_folder.glob("journal.sqlite*"))
        """This is when the database was last written before this opening."""
        self.db = sqlite3.connect(self.path, check_same_thread=False)
        with self._explained():
            self.db.executescript(_SETUP.format(synchronous="FULL" if synced else "NORMAL"))

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(0, str(error), str(self.path)) from error
        except (sqlite3.DatabaseError, lz4.block.LZ4BlockError) as error:
            raise StateError(
                f"{self.path} is damaged ({error}): move it and its -wal file away to go on from the last checkpoint, "
                "without the events that came after it"
            ) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Put all of the block's writes on the disk, or raise OSError and keep none, as when the disk is full."""
        with self._explained(), self.db:
            yield

    def put(self, position: int, entry: bytes) -> None:
        """Store an entry, compressed. SQLite writes each byte twice and logs shrink sixfold, so that saves time."""
        self.db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (position, lz4.block.compress(entry)))

    def after(self, position: int) -> Iterator[tuple[int, bytes]]:
        """Yield the entries after a position. No cursor stays open between them, so the caller may commit meanwhile."""
        query = "SELECT position, entry FROM entries WHERE position > ? ORDER BY position LIMIT 1"
        with self._explained():
            while row := self.db.execute(query, (position,)).fetchone():
                position = row[0]
                yield position, lz4.block.decompress(row[1])

    def trim(self, position: int) -> None:
        self.db.execute("DELETE FROM entries WHERE position <= ?", (position,))

    def put_receipts(self, receipts: Receipts) -> None:
        self.db.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?)", receipts)

    def receipts(self) -> Receipts:
        with self._explained():
            rows = self.db.execute("SELECT total, data FROM receipts ORDER BY total").fetchall()
        return Receipts(rows[-1][0] if rows else 0, b"".join(data for _, data in rows))

    def trim_receipts(self, total: int) -> None:
        self.db.execute("DELETE FROM receipts WHERE total <= ?", (total,))

    def fact(self, name: str, default: Any = None) -> Any:
        with self._explained():
            row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def put_fact(self, name: str, value: Any) -> None:
        if self.fact(name) != value:  # An idle stream should wear the disk as little as it can.
            self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))
