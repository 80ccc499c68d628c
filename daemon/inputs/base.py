"""What a stream needs of an input: it delivers groups of messages, and is told when one is safe."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from offbeat.daemon.read.reader import Message
from offbeat.storage.journal import Receipts


@dataclass(slots=True)
class Group:
    """Messages that are committed in one transaction, and then acknowledged together."""

    messages: list[Message]
    position: Any = None
    """Where the input stands after these messages. It is committed with them, so that each counts once.

    A local journal stores it as JSON, and gives the last one back at the next start.
    """
    receipts: Receipts | None = None
    """For an input that has no position, what recognises these messages if they come again. It is committed too."""
    token: Any = None
    """Whatever the input needs to acknowledge the group. It is not stored."""
    arrived: float = field(default_factory=time.monotonic)


Deliver: TypeAlias = Callable[[Group], Awaitable[None]]
"""Hands a group to the stream. It returns once the journal has it, however long the disk is full or output is slow."""


class InputStatus(NamedTuple):
    """How an input is doing."""

    connected: bool = True
    behind: bool = False
    """What arrives now has waited in a backlog, so the stream's clock stands still."""
    backlog_seconds: float = 0.0
    waiting_bytes: int = 0
    """The size of what has arrived and is not yet in the journal."""
    repeats: int = 0
    """The number of messages that came again, and were not counted again."""
    connections: int = 0

    @classmethod
    def combined(cls, each: Sequence["InputStatus"]) -> "InputStatus":
        """A stream is connected only if all of its inputs are, and behind if any of them is."""
        connected, behind, backlog, waiting, repeats, connections = zip(*each, strict=True)
        return cls(all(connected), any(behind), max(backlog), sum(waiting), sum(repeats), sum(connections))


class StreamInput(Protocol):
    """A source of messages for one stream."""

    async def run(self, deliver: Deliver, stop: asyncio.Event) -> None:
        """Await `deliver` with each group in turn. Once `stop` is set, deliver what is in hand and return."""

    def acknowledge(self, group: Group) -> None:
        """The group is safe in the journal, so its sender may forget it."""

    def status(self) -> InputStatus:
        """This is asked often, so it does no I/O."""
