"""The NATS input: takes this worker's turns at the input stream, and repairs the gaps in its own log.

The workers take turns on one consumer, and acknowledge nothing. If one dies with messages in hand, every worker finds
a gap in its log, and reads those messages for itself. That also mends whatever an election makes the consumer skip.

A reader that remembers earlier messages, as those of devices do, cannot take turns. Then each worker reads it all.
"""

import asyncio
import random
import time
from collections import deque

import numpy as np

from offbeat.daemon.bus.pull_consumer import PullConsumer, PulledMessage
from offbeat.daemon.bus.subjects import topic_reader
from offbeat.daemon.cluster.journal import ClusterJournal
from offbeat.daemon.cluster.parts import Runs, runs_of
from offbeat.daemon.cluster.router import Coverage
from offbeat.daemon.inputs.base import Deliver, Group, InputStatus
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import StateError

_PART_EVERY, _LONGEST_REST = 0.015, 1.0
_BURST = 2
"""A worker that has rested may take this many turns before it must rest again."""
_LOOK, _OVERDUE = 0.5, 1.0
"""Input that was in the stream this long ago should have been applied."""
_STALLED = 1.5
_SILENT = 10.0


class NatsInput:
    """Reads the input stream for one worker. Each group's position is a `Coverage`, which goes into the logs."""

    _deliver: Deliver
    _stop: asyncio.Event

    def __init__(self, setup: StreamSetup, journal: ClusterJournal) -> None:
        assert setup.cluster is not None
        self._ownership, self._streams, self._troubles = setup.cluster, setup.cluster.streams, setup.troubles
        self._journal, self._applied = journal, journal.applier
        self._topic_of = topic_reader(self._streams.filters)
        self._ends: deque[tuple[float, int]] = deque()
        """When the input stream was last asked, and where it then ended."""
        self._start, self._reading = 0, False
        self._looked = asyncio.Event()

    async def run(self, deliver: Deliver, stop: asyncio.Event) -> None:
        self._deliver, self._stop = deliver, stop
        await first_of(self._watch(), self._in_turns() if self._journal.takes_turns else self._alone())

    def acknowledge(self, group: Group) -> None:
        """JetStream needs no acknowledgement, because the logs say how far the input has been read."""

    def status(self) -> InputStatus:
        js, behind = self._streams.js, self._is_behind()
        flowing = self._reading and bool(self._ends) and time.monotonic() - self._ends[-1][0] < _SILENT
        backlog = max(time.time() - self._applied.arrived, 0.0) if self._ends and behind else 0.0
        return InputStatus(js.client.is_connected and flowing, behind, backlog, connections=js.connections)

    def _is_behind(self) -> bool:
        return not self._ends or self._applied.input < self._ends[0][1]

    def _consumer(self, after: int, shared: str | None = None) -> PullConsumer:
        return PullConsumer(self._streams.js, self._streams.input, None, after, shared)

    async def _watch(self) -> None:
        shrunk = 0
        while True:
            applied, now = self._applied.input, time.monotonic()
            self._start, end = await self._streams.bounds(self._streams.input)
            shrunk = shrunk + 1 if end < applied else 0
            if shrunk > _SILENT / _LOOK:
                raise StateError(f"the JetStream stream {self._streams.input} has been replaced; start again")
            self._ends.append((now, end))
            while len(self._ends) > 1 and now - self._ends[1][0] >= _OVERDUE:
                self._ends.popleft()
            self._looked.set()
            self._looked.clear()
            await asyncio.sleep(_LOOK)

    async def _stall(self) -> None:
        """Return when overdue input has not come for a while, although the log is being read."""
        position, since = -1, 0.0
        while position != self._applied.input or time.monotonic() - since < _STALLED:
            if position != self._applied.input or not self._is_behind() or self._applied.busy:
                position, since = self._applied.input, time.monotonic()
            await self._looked.wait()

    async def _in_turns(self) -> None:
        async with self._consumer(self._applied.input, self._ownership.consumer(self._ownership.layout)) as consumer:
            self._reading = True
            await first_of(self._take_turns(consumer), self._repair())

    async def _take_turns(self, consumer: PullConsumer) -> None:
        """A turn writes to every log, so it has a cost for each worker. Unless input is piling up, the workers rest
        between turns, so that all of them together write about as many parts a second as one alone."""
        taken, rest, free = [], min(_PART_EVERY * self._ownership.place.workers**2, _LONGEST_REST), 0.0

        async def take() -> None:
            await asyncio.sleep(0 if consumer.pending else max(free - time.monotonic() - _BURST * rest, 0))
            await self._applied.until(lambda: not self._applied.has_backlog)
            taken.extend(await consumer.take())

        while not self._stop.is_set():
            await first_of(take(), self._stop.wait())
            if taken and not consumer.pending:
                free = max(free, time.monotonic()) + rest * random.uniform(0.5, 1.5)
            await self._deliver_to_all(taken)
            taken.clear()
        await self._deliver_to_all(await consumer.drain())

    async def _repair(self) -> None:
        while True:
            await self._stall()
            goal = await self._journal.furthest()
            while await self._repair_next():
                # With nothing beyond the gap, no worker is getting anything, and this is the only way on.
                if self._applied.input >= goal and not (
                    self._is_behind() and await self._journal.furthest() == self._applied.input
                ):
                    break

    async def _repair_next(self) -> bool:
        after = self._applied.input
        async with self._consumer(after) as consumer:
            through = await self._deliver_to_self(consumer, after)
        if through > after:
            await first_of(self._applied.until(lambda: self._applied.input >= through), self._stall())
        return through > after

    async def _alone(self) -> None:
        async def read() -> None:
            position = await self._journal.rewind()
            async with self._consumer(position) as consumer:
                self._reading = True
                while True:
                    await self._applied.until(lambda: not self._applied.has_backlog)
                    position = await self._deliver_to_self(consumer, position)
                    await asyncio.sleep(0 if consumer.pending else _PART_EVERY)

        while not self._stop.is_set():
            await first_of(read(), self._stall(), self._stop.wait())

    async def _deliver_to_all(self, pulled: list[PulledMessage]) -> None:
        if pulled:
            pulled = sorted({each.sequence: each for each in pulled}.values())
            runs = runs_of(np.array([each.sequence for each in pulled]))
            await self._deliver(self._group(pulled, runs, for_all=True))

    async def _deliver_to_self(self, consumer: PullConsumer, after: int) -> int:
        """Deliver the consumer's next messages to this worker alone, and return the position that they reach."""
        start, pulled = self._start, [each for each in await consumer.take() if each.sequence > after]
        through = pulled[-1].sequence if pulled else max(start, after)
        if through > after:
            if lost := through - after - len(pulled):
                advice = "raise its limits, or keep the workers running"
                self._troubles.drop("broker", lost, f"{lost:,} messages left the input stream unread: {advice}")
            await self._deliver(self._group(pulled, np.array([[after + 1, through]]), for_all=False))
        return through

    def _group(self, pulled: list[PulledMessage], runs: Runs, *, for_all: bool) -> Group:
        # The stream's timestamp is the time of arrival, however long ago that was, so no message counts as delayed.
        messages, sequences = [], []
        for sequence, subject, data, stored in pulled:
            if (topic := self._topic_of(subject)) is not None:
                messages.append(Message(topic, data, stored, False))
                sequences.append(sequence)
        return Group(messages, Coverage(sequences, runs, pulled[0].time if pulled else 0.0, for_all))
