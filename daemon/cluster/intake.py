"""Keeps input flowing into the logs: takes this worker's turns at the input, and repairs the gaps in its own log."""

import asyncio
import random
import time
from collections import deque

from offbeat.daemon.cluster.layout import Tenure
from offbeat.daemon.cluster.router import Router
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.cluster.tap import Tap
from offbeat.daemon.cluster.worker import LogWorker
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import StateError

_PART_EVERY, _LONGEST_REST = 0.015, 1.0
_BURST = 2
"""How many turns a router that has rested may take before it must again."""
_LOOK, _OVERDUE = 0.5, 1.0
"""Input that was in the stream this long ago should have been applied."""
_STALLED = 1.5
_SILENT = 10.0


class Intake:
    def __init__(self, streams: Streams, tenure: Tenure, router: Router, worker: LogWorker) -> None:
        self._streams, self._tenure, self._router, self._worker = streams, tenure, router, worker
        self._ends: deque[tuple[float, int]] = deque()
        """When the input stream was last asked, and where it then ended."""
        self._start, self._reading = 0, False
        self.stopping, self._looked = asyncio.Event(), asyncio.Event()

    @property
    def flowing(self) -> bool:
        return self._reading and bool(self._ends) and time.monotonic() - self._ends[-1][0] < _SILENT

    @property
    def behind(self) -> bool:
        return not self._ends or self._worker.input < self._ends[0][1]

    @property
    def backlog(self) -> float:
        """How long ago the input arrived that was last applied, while there is more."""
        return max(time.time() - self._worker.arrived, 0.0) if self._ends and self.behind else 0.0

    async def run(self) -> None:
        """After `stopping`, it routes what it has in hand and returns."""
        await first_of(self._watch(), self._alone() if self._router.reader.remembers else self._in_turns())

    async def _watch(self) -> None:
        shrunk = 0
        while True:
            applied, now = self._worker.input, time.monotonic()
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
        """Returns when overdue input has not come for a while, although the log is being read."""
        position, since = -1, 0.0
        while position != self._worker.input or time.monotonic() - since < _STALLED:
            if position != self._worker.input or not self.behind or self._worker.busy:
                position, since = self._worker.input, time.monotonic()
            await self._looked.wait()

    async def _in_turns(self) -> None:
        streams, layout = self._streams, self._tenure.layout
        async with Tap(streams.js, streams.input, None, self._worker.input, self._tenure.consumer(layout)) as tap:
            self._reading = True
            await first_of(self._take_turns(tap), self._repair())

    async def _take_turns(self, tap: Tap) -> None:
        """A turn writes to every log, so it has a cost for each worker. Unless input is piling up, the routers rest
        between turns, so that all of them together write about as many parts a second as one alone."""
        taken, rest, free = [], min(_PART_EVERY * self._tenure.place.workers**2, _LONGEST_REST), 0.0

        async def take() -> None:
            await asyncio.sleep(0 if tap.pending else max(free - time.monotonic() - _BURST * rest, 0))
            await self._worker.until(lambda: not self._worker.backlog)
            taken.extend(await tap.take())

        while not self.stopping.is_set():
            await first_of(take(), self.stopping.wait())
            if taken and not tap.pending:
                free = max(free, time.monotonic()) + rest * random.uniform(0.5, 1.5)
            await self._router.deal(taken)
            taken.clear()
        await self._router.deal(await tap.drain())

    async def _repair(self) -> None:
        while True:
            await self._stall()
            goal = await self._furthest()
            while await self._repair_next():
                # With nothing beyond the gap, no router is getting anything, and this is the only way on.
                if self._worker.input >= goal and not (self.behind and await self._furthest() == self._worker.input):
                    break

    async def _furthest(self) -> int:
        return await self._worker.call(lambda: self._worker.durable.pipeline.sequencer.furthest)

    async def _repair_next(self) -> bool:
        after = self._worker.input
        async with Tap(self._streams.js, self._streams.input, None, after) as tap:
            through = await self._keep(tap, after)
        if through > after:
            await first_of(self._worker.until(lambda: self._worker.input >= through), self._stall())
        return through > after

    async def _alone(self) -> None:
        async def read() -> None:
            pipeline = self._worker.durable.pipeline
            position, memory = await self._worker.call(lambda: (pipeline.sequencer.position, pipeline.reader.state()))
            self._router.reader.restore(memory)
            async with Tap(self._streams.js, self._streams.input, None, position) as tap:
                self._reading = True
                while True:
                    await self._worker.until(lambda: not self._worker.backlog)
                    position = await self._keep(tap, position)
                    await asyncio.sleep(0 if tap.pending else _PART_EVERY)

        while not self.stopping.is_set():
            await first_of(read(), self._stall(), self.stopping.wait())

    async def _keep(self, tap: Tap, after: int) -> int:
        """Routes the tap's next messages to this worker. Returns the position that they reach."""
        start, deliveries = self._start, [each for each in await tap.take() if each.sequence > after]
        through = deliveries[-1].sequence if deliveries else max(start, after)
        if through > after:
            await self._router.keep(deliveries, after, through)
        return through
