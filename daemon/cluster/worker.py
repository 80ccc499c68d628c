"""A stream's worker thread, with the log in front of it: what is recorded is applied only from the log."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, cast

import msgspec

from offbeat.daemon.cluster.history import Orders
from offbeat.daemon.cluster.logbook import Follower, Own, Writer
from offbeat.daemon.cluster.pipeline import Logged, Ordered, WorkerDurable
from offbeat.daemon.stream.entries import Control, Entry, Refused, Rollback, Swap, Tick
from offbeat.daemon.stream.worker import Worker
from offbeat.online.errors import InputError, StateError
from offbeat.online.sharing.member import Member

_COMMAND_SECONDS = 60


class LogWorker(Worker):
    durable: WorkerDurable

    def __init__(self, durable: WorkerDurable, writer: Writer, follower: Follower, orders: Orders) -> None:
        self.arrived = time.time()
        super().__init__(durable)
        self.writer, self.follower, self.orders = writer, follower, orders
        self.busy = False
        self._moved = asyncio.Event()
        self._refusal: tuple[tuple[int, int], int, Refused] | None = None

    @property
    def engine(self) -> Member:
        return self.durable.pipeline.engine

    @property
    def backlog(self) -> bool:
        return self.busy and self.follower.tap.pending > 0

    async def record(self, entry: Entry, receipts: Any = None, on_commit: Any = None) -> None:
        """Returns once it is applied or, for a tick, once it is in the log."""
        if isinstance(entry, Tick):
            await self.writer.append(entry)
        elif isinstance(entry, Swap):
            await self.submit(entry)
        else:
            try:
                async with asyncio.timeout(_COMMAND_SECONDS):
                    await self._order(cast(Control | Rollback, entry))
            except TimeoutError:
                raise StateError("NATS is away or this worker is behind; the command may yet take effect") from None

    async def submit(self, entry: Own) -> tuple[int, int]:
        stamp = await self.writer.append(entry)
        await self.until(lambda: self.marks.stamp >= stamp)
        return stamp

    async def until(self, condition: Callable[[], bool]) -> None:
        """The condition is looked at after each entry."""
        while not condition():
            await self._moved.wait()

    async def apply(self, entry: Logged) -> None:
        """Raises Refused, or OSError if nothing has happened."""
        try:
            await super().record(cast(Entry, entry))
        except Refused as refused:
            self._look()
            self._refusal = entry.stamp, entry.step.sequence if isinstance(entry.step, Ordered) else 0, refused
            raise
        finally:
            self.nudge()

    def nudge(self) -> None:
        self._moved.set()
        self._moved.clear()

    async def _order(self, what: Control | Rollback) -> None:
        if self.engine.place.workers > 1 and not self.orders.has_secret:
            raise InputError("a command for several workers is signed: start each with OFFBEAT_SECRET or --secret-file")
        if isinstance(what, Control):
            await self.call(lambda: self.engine.check(what.command))
        signed = await self.orders.sign(what, self.revision)
        stamp = None if signed.sequence else await self.submit(signed)
        await self.until(lambda: self.marks.commands >= signed.sequence)
        if self._refusal and (self._refusal[0] == stamp or self._refusal[1] == signed.sequence != 0):
            raise self._refusal[2]

    def _look(self) -> None:
        super()._look()
        pipeline = self.durable.pipeline
        self.input, self.revision = pipeline.sequencer.position, pipeline.vocabulary.revision
        self.arrived = pipeline.arrived or self.arrived
        self.unsent, self.sample_due = bool(pipeline.engine.unsent), pipeline.engine.sample_due
        self.marks = msgspec.structs.replace(pipeline.marks)
