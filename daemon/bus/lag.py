"""Measures the backlog at a broker by how long the stream's own status takes to come back through its queue."""

import time
from collections import deque

BEHIND_SECONDS = 2.0
"""Input that has waited this long counts as a backlog."""
_PATIENCE = 60.0
"""A broker that has returned no status for this long is taken not to allow it."""


class Lag:
    """The backlog that one connection has measured."""

    def __init__(self, *, resumed: bool) -> None:
        self._sent: deque[tuple[bytes, float]] = deque(maxlen=1000)
        self._connected = time.monotonic()
        self._resumed, self._heard, self._latest = resumed, False, 0.0

    def sent(self, status: bytes) -> None:
        self._sent.append((status, time.monotonic()))

    def heard(self, status: bytes) -> None:
        if any(sent == status for sent, _ in self._sent):
            while (oldest := self._sent.popleft())[0] != status:
                pass
            self._heard, self._latest = True, time.monotonic() - oldest[1]

    @property
    def seconds(self) -> float:
        return max(self._latest, time.monotonic() - self._sent[0][1] if self._sent and self._heard else 0)

    @property
    def behind(self) -> bool:
        if not self._heard:
            return self._resumed and time.monotonic() - self._connected < _PATIENCE
        return self.seconds > BEHIND_SECONDS
