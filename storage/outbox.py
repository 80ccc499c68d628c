"""Records that wait to be delivered: one bounded queue for each destination.

Most records are delivered within milliseconds and never reach the disk, because after a crash the journal gives them
again. `store` writes only those that are still waiting, and must be committed before the journal forgets their inputs.
"""

import threading
from collections import deque
from itertools import takewhile

from offbeat.storage.journal import Journal

_ITEM_COST = 128
"""An item takes roughly this much memory besides its records."""


class Queue:
    """A queue of items of JSON Lines, oldest first. One thread may put and store while another delivers."""

    def __init__(self, journal: Journal, name: str, limit: int) -> None:
        self.name, self.limit = name, limit
        rows = journal.db.execute("SELECT number, records FROM outbox WHERE queue = ? ORDER BY number", (name,))
        self._items: deque[tuple[int, bytes]] = deque(rows)
        self._last = self._items[-1][0] if self._items else 0
        self._lock = threading.Lock()
        self.size = sum(len(records) + _ITEM_COST for _, records in self._items)
        self.flowing = False
        """Set it while the destination takes records and input waits for it. Then the limit drops nothing."""
        self.dropped = 0
        """This counts the records that were pushed out, undelivered, by newer ones."""

    def put(self, records: bytes) -> None:
        with self._lock:
            self._last += 1
            self._items.append((self._last, records))
            self.size += len(records) + _ITEM_COST
            while self.size > self.limit and len(self._items) > 1 and not self.flowing:
                self.dropped += self._pop().count(b"\n")

    def peek(self, size: int) -> tuple[int, bytes]:
        """Return the number to give to `delivered`, and the oldest items, up to the one that passes `size` bytes."""
        number, found = 0, []
        with self._lock:
            for number, records in self._items:  # noqa: B007
                found.append(records)
                if (size := size - len(records)) <= 0:
                    break
        return number, b"".join(found)

    def delivered(self, number: int) -> None:
        with self._lock:
            while self._items and self._items[0][0] <= number:
                self._pop()

    def _pop(self) -> bytes:
        _, records = self._items.popleft()
        self.size -= len(records) + _ITEM_COST
        return records

    def store(self, journal: Journal) -> None:
        """Bring the table into line with the queue, as part of the caller's transaction."""
        query = "SELECT coalesce(max(number), 0) FROM outbox WHERE queue = ?"
        (stored,) = journal.db.execute(query, (self.name,)).fetchone()
        with self._lock:
            first = self._items[0][0] if self._items else self._last + 1
            fresh = list(takewhile(lambda item: item[0] > stored, reversed(self._items)))
        journal.db.execute("DELETE FROM outbox WHERE queue = ? AND number < ?", (self.name, first))
        journal.db.executemany("INSERT INTO outbox VALUES (?, ?, ?)", [(self.name, *item) for item in fresh])


def discard(journal: Journal, name: str) -> None:
    """Forget all that is stored of a queue, as part of the caller's transaction."""
    journal.db.execute("DELETE FROM outbox WHERE queue = ?", (name,))
