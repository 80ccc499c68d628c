"""The journal as a running stream sees it: the one way by which anything changes the engine."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

from offbeat.daemon.inputs.base import Group
from offbeat.daemon.pipeline import Pipeline
from offbeat.daemon.stream.entries import Action, Messages
from offbeat.daemon.stream.maintenance import Maintenance
from offbeat.daemon.stream.thread import EngineThread
from offbeat.storage.journal import Receipts


class StreamJournal(Protocol):
    """Makes messages and actions durable, and has the engine's thread apply them in one order.

    `LocalJournal` keeps them in the state folder, and `ClusterJournal` in JetStream.
    """

    @property
    def thread(self) -> EngineThread[Any]: ...

    @property
    def numbering(self) -> tuple[int, int]:
        """This worker's number, and how many workers share the stream."""

    async def add(self, name: str, group: Group, on_safe: Callable[[], None]) -> None:
        """Commit a group from the input `name`, and then call `on_safe`. It waits for as long as that takes."""

    async def record(self, action: Action) -> None:
        """Commit an action and have it applied. After an OSError, neither has happened."""

    async def run(self, maintenance: Maintenance, drained: asyncio.Event) -> None:
        """Do the journal's own work until cancelled. Once `drained` is set, apply nothing more."""

    async def close(self, *, connected: bool) -> None:
        """Finish a clean stop. The last checkpoint is written by now, and the engine's thread has ended."""


class LocalJournal:
    """The journal of a daemon that runs alone. An entry is applied as soon as it is in the state folder."""

    numbering = 0, 1

    def __init__(self, thread: EngineThread[Pipeline]) -> None:
        self.thread, self._durable = thread, thread.durable

    def position(self, name: str) -> Any:
        """Return the position that was last committed for the input `name`, or None. Ask before the stream runs."""
        return self._durable.journal.fact(_position_fact(name))

    def receipts(self) -> Receipts:
        """Return the committed receipts that are not yet settled. Ask before the stream runs."""
        return self._durable.journal.receipts()

    def settle_receipts(self, total: int) -> None:
        """The first `total` receipts are no longer needed."""
        self._durable.settled_receipts = total

    async def add(self, name: str, group: Group, on_safe: Callable[[], None]) -> None:
        facts = {} if group.position is None else {_position_fact(name): group.position}
        if group.messages or group.receipts or facts:
            entry = Messages(group.messages)
            await self.thread.insist(lambda: self.thread.record(entry, group.receipts, facts, on_safe))
            self.thread.latency.observe(time.monotonic() - group.arrived)
        else:
            on_safe()

    async def record(self, action: Action) -> None:
        await self.thread.record(action)

    async def run(self, maintenance: Maintenance, drained: asyncio.Event) -> None:
        await asyncio.Future()

    async def close(self, *, connected: bool) -> None:
        """The last checkpoint has left nothing to do."""


def _position_fact(name: str) -> str:
    return f"position.{name}"
