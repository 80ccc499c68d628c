"""Recognises a message that an MQTT broker sends again because its acknowledgement never got there.

Such a message has its DUP flag set, keeps its packet id, and comes before any new message on the next connection. So it
is enough to keep a receipt (the packet id and a checksum of topic and payload) until the broker is known to have seen
the acknowledgement. A new event that merely looks like an old one has no DUP flag or another packet id, and counts.
"""

from offbeat.storage.journal import Receipts

SIZE = 6
_MOST = 30_000
"""Well under the 65,535 messages after which a broker must use a packet id again."""


class Redelivery:
    def __init__(self, stored: Receipts) -> None:
        self._total, self._kept = stored.total, bytearray(stored.data)
        self.expected: set[bytes] = set()
        """Receipts that may still come again on this connection. Clear it at the first message without DUP."""

    @property
    def settled(self) -> int:
        return self._total - len(self._kept) // SIZE

    def reconnect(self) -> None:
        kept = bytes(self._kept)
        latest = {kept[at : at + 2]: kept[at : at + SIZE] for at in range(0, len(kept), SIZE)}
        self.expected = set(latest.values())

    def add(self, receipts: list[bytes]) -> Receipts:
        data = b"".join(receipts)
        self._total += len(receipts)
        self._kept += data
        del self._kept[: -_MOST * SIZE]
        return Receipts(self._total, data)

    def settle(self, total: int) -> None:
        """The broker has seen the acknowledgements that were sent for the first `total` receipts."""
        if not self.expected:
            del self._kept[: max(total - self.settled, 0) * SIZE]
