"""What a stream needs of a bus. Each stream has an adapter of its own."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from offbeat.daemon.read.reader import Message
from offbeat.storage.journal import Receipts

INBOX_BYTES = 32 << 20
"""Past this the bus is not read, so the backlog stays with the broker."""
GROUP_BYTES = 2 << 20
MESSAGE_COST = 200
"""Roughly the memory that a message takes besides its payload."""


class Undelivered(Exception):
    """The broker refused a message. It may take it later."""


@dataclass(slots=True)
class Group:
    """Messages that are committed and then acknowledged together. The last three fields are the adapter's own."""

    messages: list[Message]
    size: int
    receipts: Receipts | None = None
    acknowledgements: bytes = b""
    connection: object = None
    arrived: float = field(default_factory=time.monotonic)


class Inbox:
    """What has arrived and is not yet in the journal."""

    def __init__(self, on_room: Callable[[], None]) -> None:
        self._groups: deque[Group] = deque()
        self._on_room = on_room
        self.filled = asyncio.Event()
        self.size = self.count = 0
        self.gathering = False
        """Nothing is taken before the next call of `on_room`, so an adapter can save itself many small reads."""

    def __bool__(self) -> bool:
        return bool(self._groups)

    @property
    def full(self) -> bool:
        return self.size >= INBOX_BYTES

    @property
    def waited(self) -> float:
        return time.monotonic() - self._groups[0].arrived if self._groups else 0.0

    def put(self, group: Group) -> None:
        self._groups.append(group)
        self.size += group.size
        self.count += len(group.messages)
        self.filled.set()

    async def gather(self, seconds: float) -> None:
        """Let more arrive."""
        self.gathering = True
        await asyncio.sleep(seconds)
        self.gathering = False
        if not self.full:
            self._on_room()

    def take(self) -> Group:
        """The oldest groups, joined. There must be one."""
        was_full, taken = self.full, [self._groups.popleft()]
        first, size = taken[0], taken[0].size
        while self._groups and size < GROUP_BYTES and self._groups[0].connection is first.connection:
            taken.append(self._groups.popleft())
            size += taken[-1].size
        messages = [message for group in taken for message in group.messages]
        receipts = [group.receipts for group in taken if group.receipts]
        joined = receipts[-1]._replace(data=b"".join(each.data for each in receipts)) if receipts else None
        self.size -= size
        self.count -= len(messages)
        if not self._groups:
            self.filled.clear()
        if was_full and not self.full:
            self._on_room()
        acknowledgements = b"".join(group.acknowledgements for group in taken)
        return Group(messages, size, joined, acknowledgements, first.connection, first.arrived)


class Bus(Protocol):
    inbox: Inbox
    memory: dict[str, Any]
    """Plain data that the stream stores for the adapter, and hands back at the next start."""
    window: int
    """How many messages the broker is likely to send before it waits for acknowledgements."""
    max_payload: int
    repeats: int
    """Messages that came again, and were not counted again."""

    @property
    def subscribed(self) -> bool: ...

    @property
    def connections(self) -> int: ...

    @property
    def behind(self) -> bool:
        """Whether what arrives now has waited in a backlog."""

    @property
    def backlog(self) -> float:
        """About how many seconds it has waited."""

    @property
    def settled(self) -> int:
        """How many receipts are no longer needed."""

    async def run(self, while_connected: Callable[[], Awaitable[None]]) -> None:
        """Fill the inbox, reconnecting as needed. Disconnects and returns when `while_connected` returns."""

    def stop_receiving(self) -> None: ...

    def acknowledge(self, group: Group) -> None: ...

    async def publish(self, channel: str, payload: bytes, *, retain: bool = False) -> None:
        """Returns once the broker has it, under the stream's output topic. Raises Undelivered."""

    async def announce(self, status: bytes) -> None:
        """Publish the stream's status. Raises Undelivered."""
