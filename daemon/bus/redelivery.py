"""Recognises a message that an MQTT broker sends again because its acknowledgement never got there.

Such a message has its DUP flag set, keeps its packet id, and comes before any new message on the next connection. So it
is enough to keep a receipt (the packet id and a checksum of topic and payload) until the broker is known to have seen
the acknowledgement. A new event that merely looks like an old one has no DUP flag or another packet id, and counts.
"""

from offbeat.storage.journal import Receipts

SIZE = 6
_MOST = 65_000
"""This is just under the 65,535 messages that can be in flight, after which a broker must use a packet id again."""
_RECENT = 30_000
"""Messages that never arrived follow those that did, and may have the packet ids of any receipts older than this."""


class Redelivery:
    """Keeps the receipts of messages whose acknowledgements the broker may not have seen."""

    def __init__(self, stored: Receipts) -> None:
        self._total, self._kept = stored.total, bytearray(stored.data)
        self._old: set[bytes] = set()
        self.expected: set[bytes] = set()
        """These receipts may still come again on this connection. Clear the set at the first message without DUP."""

    @property
    def settled(self) -> int:
        return self._total - len(self._kept) // SIZE

    def reconnect(self) -> None:
        kept = bytes(self._kept)
        receipts = [kept[at : at + SIZE] for at in range(0, len(kept), SIZE)]
        self.expected = set({receipt[:2]: receipt for receipt in receipts}.values())
        self._old = self.expected.difference(receipts[-_RECENT:])

    def is_repeat(self, receipt: bytes) -> bool:
        if receipt in self.expected:
            return True
        self.expected -= self._old
        self._old = set()
        return False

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
