"""The latest alerts, incidents and drift notices, for people to look at.

It is stored in the same transactions as the outbox, so after a crash the journal gives again exactly what it lacks.
"""

import threading
from itertools import takewhile
from typing import NamedTuple

import msgspec

from offbeat.storage.journal import Journal

ALERTS = 1000
NOTICES = 300
BYTES = 16 << 20

_TABLE = """
CREATE TABLE IF NOT EXISTS archive (number INTEGER PRIMARY KEY, type TEXT, id TEXT, record BLOB, UNIQUE (type, id))
"""


class _Head(msgspec.Struct, gc=False):
    type: str
    id: str
    state: str = "resolved"
    example: str | None = None


class _Item(NamedTuple):
    number: int
    head: _Head
    record: bytes


_decode_head = msgspec.json.Decoder(_Head).decode


class Archive:
    """Holds records in JSON, numbered as they come. An incident's newest record replaces the one before.

    Open incidents always stay, and so does the first alert of each incident that is kept. One thread may put and
    store while another reads.
    """

    def __init__(self, journal: Journal | None = None, *, alerts: int = ALERTS) -> None:
        self._alerts: dict[str, _Item] = {}
        self._notices: dict[str, _Item] = {}
        self._most, self._size, self.last = alerts, 0, 0
        self._gone: list[tuple[int]] = []
        self._lock = threading.Lock()
        if journal:
            with journal.transaction():
                journal.db.execute(_TABLE)
                for number, record in journal.db.execute("SELECT number, record FROM archive ORDER BY number"):
                    self._add(number, record)
        self._stored = self.last

    def put(self, records: bytes) -> None:
        """Add records, given as JSON Lines."""
        with self._lock:
            for record in records.splitlines():
                self._add(self.last + 1, record)
            # Trimming looks at everything, so it waits for a tenth more.
            if len(self._alerts) > 1.1 * self._most or len(self._notices) > 1.1 * NOTICES or self._size > 1.1 * BYTES:
                self._trim()

    def after(self, number: int) -> tuple[int, list[bytes]]:
        """Return the last number, and the records that came after `number`, oldest first."""
        with self._lock:
            return self.last, [item.record for item in self._after(number)]

    def find(self, kind: str, id: str) -> bytes | None:
        item = (self._alerts if kind == "alert" else self._notices).get(id)
        return item and item.record

    def open_incidents(self) -> list[bytes]:
        with self._lock:
            return [item.record for item in self._notices.values() if item.head.state != "resolved"]

    def store(self, journal: Journal) -> None:
        """Bring the table into line, as part of the caller's transaction."""
        (stored,) = journal.db.execute("SELECT coalesce(max(number), 0) FROM archive").fetchone()
        with self._lock:
            rows = [(number, head.type, head.id, record) for number, head, record in self._after(stored)]
            # If the transaction fails these rows stay, to be trimmed again after the next start.
            gone, self._gone, self._stored = self._gone, [], self.last
        journal.db.executemany("DELETE FROM archive WHERE number = ?", gone)
        journal.db.executemany("INSERT OR REPLACE INTO archive VALUES (?, ?, ?, ?)", rows)

    def _after(self, number: int) -> list[_Item]:
        newest_first = (reversed(self._alerts.values()), reversed(self._notices.values()))
        return sorted(item for items in newest_first for item in takewhile(lambda item: item.number > number, items))

    def _add(self, number: int, record: bytes) -> None:
        head = _decode_head(record)
        items = self._alerts if head.type == "alert" else self._notices
        if earlier := items.pop(head.id, None):
            self._size -= len(earlier.record)
        items[head.id] = _Item(number, head, record)
        self._size += len(record)
        self.last = number

    def _trim(self) -> None:
        for item in [item for item in self._notices.values() if item.head.state == "resolved"]:
            if len(self._notices) > NOTICES:
                self._remove(self._notices, item)
        examples = {item.head.example for item in self._notices.values()}
        for item in [item for item in self._alerts.values() if item.head.id not in examples][:-1]:
            if len(self._alerts) > self._most or self._size > BYTES:
                self._remove(self._alerts, item)

    def _remove(self, items: dict[str, _Item], item: _Item) -> None:
        del items[item.head.id]
        self._size -= len(item.record)
        if item.number <= self._stored:
            self._gone.append((item.number,))
