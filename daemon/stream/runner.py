"""A running stream: takes messages from its bus through the commit order, keeps its clock, and stops cleanly."""

import asyncio
import copy
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from offbeat.daemon.bus.base import Bus, Group, Undelivered
from offbeat.daemon.config import StreamConfig
from offbeat.daemon.receivers.base import Receiver
from offbeat.daemon.stream.chores import Chores
from offbeat.daemon.stream.durable import BUS_ROUTES, Durable
from offbeat.daemon.stream.entries import Control, Messages, Tick
from offbeat.daemon.stream.published import Published
from offbeat.daemon.stream.publisher import Publisher
from offbeat.daemon.stream.report import Histogram, Report, Troubles
from offbeat.daemon.stream.worker import Worker
from offbeat.daemon.tasks import first_of
from offbeat.online.commands import Command

log = logging.getLogger(__name__)

TICK = 1.0
PACE = 0.004
WORTH_COMMITTING = 16 << 10
"""A commit has a fixed cost. So the next waits for about this many bytes, but no longer than PACE after the last."""
_FAREWELL = 3.0
"""How long a stream that is stopping waits for the broker to take its last output."""


class Stream:
    def __init__(
        self,
        config: StreamConfig,
        folder: Path,
        durable: Durable,
        bus: Bus,
        troubles: Troubles,
        receivers: Sequence[Receiver] = (),
        worker: Worker | None = None,
    ) -> None:
        self.receivers = receivers
        self.name, self.config, self.bus, self.troubles = config.name, config, bus, troubles
        self.worker, self._durable = worker or Worker(durable), durable
        self.chores = Chores(self.worker, Published(folder, self.name), config.options, troubles)
        as_msgpack = config.options.out_format == "msgpack"
        self._publisher = Publisher(bus, self.worker, self.chores, troubles, as_msgpack=as_msgpack)
        self._downtime = max(time.time() - durable.journal.last_written, 0)
        self._drained = asyncio.Event()
        self._taking, self._messages = False, 0
        self.stalled: str | None = None
        """Why the journal cannot be written."""
        self.latency = Histogram()

    @property
    def ready(self) -> bool:
        return self.bus.subscribed and not self.stalled

    async def run(self, stop: asyncio.Event) -> None:
        try:
            await first_of(self._intake(), self._connection(), self._upkeep(stop))
            await self.worker.call(self._last_checkpoint)
        finally:
            self.worker.close()

    async def command(self, command: Command) -> None:
        await self.worker.record(Control(command))

    def report(self) -> Report:
        troubles, outbox = self.troubles, self._durable.outbox.values()
        return Report(
            **msgspec.structs.asdict(self._durable.status),
            stream=self.name,
            state="stalled" if self.stalled else "online" if self.bus.subscribed else "disconnected",
            time=time.time(),
            connected=self.bus.subscribed,
            behind=self.bus.behind,
            backlog_seconds=self.bus.backlog,
            messages=self._messages,
            repeats=self.bus.repeats + self.worker.repeats,
            rejected=dict(troubles.rejected),
            last_rejection=troubles.last_rejection,
            dropped=dict(troubles.dropped),
            inbox_bytes=self.bus.inbox.size,
            outbox_bytes=sum(queue.size for queue in outbox),
            connections=self.bus.connections,
            topics=self.config.options.topic,
            false_alarms=self.config.settings.false_alarms,
            model_version=self.chores.published.edition.manifest.version,
            receivers={receiver.name: receiver.delivery for receiver in self.receivers},
        )

    async def _intake(self) -> None:
        inbox, last, pace = self.bus.inbox, 0.0, 0.0
        while True:
            await inbox.filled.wait()
            # The loop's timers fire up to a millisecond late.
            if (pause := last + pace - time.monotonic() - 0.0005) > 0 and self._worth(inbox.size, inbox.count) < 1:
                await inbox.gather(pause)
            await self._let_output_catch_up(0.25)
            group, now, self._taking = inbox.take(), time.monotonic(), True
            pace, last = min(PACE, (now - last) / self._worth(group.size, len(group.messages))), now
            await self._take(group)
            self._taking = False

    def _worth(self, size: int, count: int) -> float:
        """From 1 on, it is no use waiting for more, or the broker will soon be waiting for acknowledgements."""
        return max((size + 1) / WORTH_COMMITTING, 2 * count / self.bus.window)

    async def _take(self, group: Group) -> None:
        acknowledge = partial(self.bus.acknowledge, group)
        if not group.messages and not group.receipts:
            return acknowledge()
        while True:
            try:
                await self.worker.record(Messages(group.messages), group.receipts, acknowledge)
            except OSError as error:
                self._stall(error)
                await asyncio.sleep(TICK)
            else:
                break
        self._unstall()
        self._messages += len(group.messages)
        self.latency.observe(time.monotonic() - group.arrived)
        return None

    async def _let_output_catch_up(self, share: float) -> None:
        """Wait until no queue is fuller than that, except those whose records the broker is not taking anyway."""
        queues = [self._durable.outbox[name] for name in BUS_ROUTES]
        while any(queue.flowing and queue.size > share * queue.limit for queue in queues):
            await asyncio.sleep(0.01)

    def _stall(self, error: OSError) -> None:
        self.stalled = f"cannot write {error.filename}: {error.strerror}"
        advice = "Nothing is acknowledged, so messages wait at the broker. Make room, and offbeat goes on by itself"
        self.troubles.warn("disk", f"{self.stalled}. {advice}")

    def _unstall(self) -> None:
        if self.stalled:
            self.stalled = None
            log.info("%s: the journal can be written again", self.name)

    async def _upkeep(self, stop: asyncio.Event) -> None:
        """Ends the stream if the connection has not, some time after `stop`."""
        deliveries = (receiver.run(self.worker, self.troubles) for receiver in self.receivers)
        await first_of(self._clock(), self.chores.run(), *deliveries, stop.wait())
        self.bus.stop_receiving()
        deadline = time.monotonic() + 3 * _FAREWELL
        while (self.bus.inbox or self._taking) and not self.stalled and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._drained.set()
        if self.bus.subscribed:
            await asyncio.sleep(2 * _FAREWELL)

    async def _connection(self) -> None:
        await self.bus.run(self._while_connected)
        await self._drained.wait()

    async def _while_connected(self) -> None:
        await first_of(self._publisher.run(self.report), self._flushed())
        with suppress(Undelivered):
            await self.bus.announce(msgspec.json.encode(msgspec.structs.replace(self.report(), state="offline")))

    async def _flushed(self) -> None:
        await self._drained.wait()
        await first_of(self._let_output_catch_up(0), asyncio.sleep(_FAREWELL))

    async def _clock(self) -> None:
        last, live = time.monotonic() - self._downtime, False
        while True:
            now = time.monotonic()
            self._hand_over()
            try:
                # A late tick means that offbeat itself stood still.
                await self.worker.record(Tick(now - last, live and now - last < 5 * TICK and self._is_live()))
            except OSError as error:
                self._stall(error)
            else:
                last = now
                if not self._taking:
                    self._unstall()
            self._count_losses()
            live = self._is_live()
            await asyncio.sleep(TICK)

    def _is_live(self) -> bool:
        return self.ready and not self.bus.behind

    def _hand_over(self) -> None:
        self._durable.bus_memory = copy.deepcopy(self.bus.memory)
        self._durable.settled_receipts = self.bus.settled

    def _count_losses(self) -> None:
        dropped = self.troubles.dropped
        if fresh := sum(queue.dropped for queue in self._durable.outbox.values()) - dropped["outbox"]:
            self.troubles.drop("outbox", fresh, f"the outbox is full, so its {fresh:,} oldest records were dropped")
        if self._durable.quarantined:
            dropped["poison"] = self._durable.quarantined

    def _last_checkpoint(self) -> None:
        self._hand_over()
        try:
            self._durable.checkpoint()()
            self._durable.settle()
        except OSError as error:
            log.warning("%s: no last checkpoint (%s); the next start uses the journal", self.name, error.strerror)
