"""A bounded buffer for an input whose messages arrive by themselves. It joins them into groups worth a commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from offbeat.daemon.inputs.base import Deliver, Group
from offbeat.storage.journal import Receipts

INBOX_BYTES = 32 << 20
"""Past this size the input stops reading, so the backlog stays with the sender."""
GROUP_BYTES = 2 << 20
MESSAGE_COST = 200
"""A message takes roughly this much memory besides its payload."""
PACE = 0.004
WORTH_COMMITTING = 16 << 10
"""A commit has a fixed cost. So the next waits for about this many bytes, but no longer than PACE after the last."""
_TIMER_LAG = 0.0005
"""The event loop's timers fire up to a millisecond late."""


class Inbox:
    """Holds what has arrived and is not yet in the journal. A joined group's token is the list of its parts' tokens."""

    def __init__(self, on_room: Callable[[], None], window: int) -> None:
        """The input should stop reading while `should_pause` is true, and go on when `on_room` is called."""
        self._groups: deque[tuple[Group, int]] = deque()
        self._on_room = on_room
        self._changed = asyncio.Event()
        self._count, self._gathering, self._closed = 0, False, False
        self.size = 0
        self.window = window
        """How many messages the sender is likely to send before it waits for acknowledgements."""

    @property
    def full(self) -> bool:
        return self.size >= INBOX_BYTES

    @property
    def should_pause(self) -> bool:
        """While the inbox gathers a group nothing is taken from it, so the input can save itself many small reads."""
        return self.full or self._gathering

    @property
    def waited(self) -> float:
        """How many seconds the oldest message has waited here."""
        return time.monotonic() - self._groups[0][0].arrived if self._groups else 0.0

    def put(self, group: Group, size: int) -> None:
        self._groups.append((group, size))
        self.size += size
        self._count += len(group.messages)
        self._changed.set()

    def close(self) -> None:
        """Nothing more will be put, so `run` returns once it has delivered the rest."""
        self._closed = True
        self._changed.set()

    async def run(self, deliver: Deliver) -> None:
        last, pace = 0.0, 0.0
        while self._groups or not self._closed:
            if not self._groups:
                self._changed.clear()
                await self._changed.wait()
                continue
            if (pause := last + pace - time.monotonic() - _TIMER_LAG) > 0 and self._worth(self.size, self._count) < 1:
                await self._gather(pause)
            (group, size), now = self._take(), time.monotonic()
            pace, last = min(PACE, (now - last) / self._worth(size, len(group.messages))), now
            await deliver(group)

    def _worth(self, size: int, count: int) -> float:
        """From 1 on, it is no use waiting for more, or the sender will soon be waiting for acknowledgements."""
        return max((size + 1) / WORTH_COMMITTING, 2 * count / self.window)

    async def _gather(self, seconds: float) -> None:
        self._gathering = True
        await asyncio.sleep(seconds)
        self._gathering = False
        if not self.full:
            self._on_room()

    def _take(self) -> tuple[Group, int]:
        """Remove the oldest groups, and return them as one, with its size."""
        was_full, taken, size = self.full, list[Group](), 0
        while self._groups and size < GROUP_BYTES:
            group, more = self._groups.popleft()
            taken.append(group)
            size += more
        messages = [message for group in taken for message in group.messages]
        receipts = [group.receipts for group in taken if group.receipts]
        joined = Receipts(receipts[-1].total, b"".join(each.data for each in receipts)) if receipts else None
        self.size -= size
        self._count -= len(messages)
        if was_full and not self.full:
            self._on_room()
        return Group(messages, taken[-1].position, joined, [group.token for group in taken], taken[0].arrived), size
