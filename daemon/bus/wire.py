"""Takes the PUBLISH packets out of the bytes that come from an MQTT broker, and leaves the rest for the client library.

paho reads each packet with three system calls and builds several objects for it, which costs more than offbeat's whole
work on an event. It also holds a packet of any size in memory. The layout is that of section 3.3 in MQTT 3.1.1 and 5.
"""

from typing import TypeAlias

DUP = 8
RETAIN = 1

_HEADROOM = 1 << 17
"""This many bytes are enough for any topic and packet id."""

Publish: TypeAlias = tuple[int, bytes, bytes, bytes | None]
"""A packet is its first byte, its id (empty at QoS 0), its topic and its payload (None if that was too long)."""


class Splitter:
    """Parses a broker's bytes as they arrive, into PUBLISH packets and all the others."""

    def __init__(self, *, has_properties: bool, max_payload: int) -> None:
        self._has_properties, self._max_packet = has_properties, max_payload + _HEADROOM
        self._buffer = bytearray()
        self._needed = self._skip = 0
        self.others = bytearray()
        """Whole packets of every other type collect here, for the caller to consume."""

    def feed(self, data: bytes) -> list[Publish]:
        """Return the PUBLISH packets that these bytes complete. Raises ValueError if the bytes are not MQTT."""
        if self._skip:
            data, self._skip = data[self._skip :], max(self._skip - len(data), 0)
        if self._buffer:
            self._buffer += data
            if len(self._buffer) < self._needed:
                return []
            data = bytes(self._buffer)
        found: list[Publish] = []
        try:
            used = self._split(data, found)
        except IndexError as error:
            raise ValueError("a packet is shorter than its header") from error
        self._buffer, self._skip = bytearray(data[used:]), self._skip + max(used - len(data), 0)
        return found

    def _split(self, data: bytes, found: list[Publish]) -> int:
        """Parse the whole packets in `data`, and return where the next one starts."""
        at, size, has_properties = 0, len(data), self._has_properties
        self._needed = 0
        while at + 1 < size:
            first, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                try:
                    length, start = _varint(data, at + 1)
                except IndexError:
                    break
            end, too_long = start + length, length > self._max_packet
            if too_long and first >> 4 != 3:
                raise ValueError("a packet is far too long")
            if (needed := start + _HEADROOM if too_long else end) > size:
                self._needed = needed - at
                break
            if first >> 4 != 3:
                self.others += data[at:end]
            else:
                topic_end = start + 2 + (data[start] << 8 | data[start + 1])
                payload = id_end = topic_end + 2 if first & 6 else topic_end
                if has_properties:
                    payload = payload + 1 if data[payload] == 0 else sum(_varint(data, payload))
                if payload > end:
                    raise IndexError
                body = None if too_long else data[payload:end]
                found.append((first, data[topic_end:id_end], data[start + 2 : topic_end], body))
            at = end
        return at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the variable-length number at `at`, and where it ends."""
    value = 0
    for place in range(4):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise ValueError("a length runs past four bytes")


def acknowledgements(packet_ids: list[bytes]) -> bytes:
    """Encode a PUBACK packet for each packet id."""
    return b"\x40\x02".join([b"", *packet_ids])
