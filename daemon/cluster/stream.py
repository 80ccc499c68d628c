"""A stream as one worker runs it: the usual stream, with its log, its router and its peers around it."""

import asyncio
import logging
import time
from collections.abc import Sequence
from pathlib import Path

from offbeat.daemon.cluster.bus import Nats
from offbeat.daemon.cluster.exchange import Exchange
from offbeat.daemon.cluster.history import Orders, Syllabus
from offbeat.daemon.cluster.intake import Intake
from offbeat.daemon.cluster.layout import Tenure
from offbeat.daemon.cluster.logbook import Follower, Writer
from offbeat.daemon.cluster.pipeline import Logged, Parts, WorkerDurable
from offbeat.daemon.cluster.router import Router
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.cluster.tap import Tap
from offbeat.daemon.cluster.vault import Vault, copy_of
from offbeat.daemon.cluster.worker import LogWorker
from offbeat.daemon.config import StreamConfig
from offbeat.daemon.receivers.base import Receiver
from offbeat.daemon.stream.entries import Refused
from offbeat.daemon.stream.report import Report, Troubles
from offbeat.daemon.stream.runner import TICK, Stream
from offbeat.daemon.tasks import first_of

log = logging.getLogger(__name__)

_STORE_EVERY, _STORE_BYTES = 60.0, 256 << 20
"""A checkpoint goes to JetStream after this long with events, or this much log."""
_LAST_STORE = 20.0


class WorkerStream(Stream):
    worker: LogWorker

    def __init__(
        self,
        config: StreamConfig,
        folder: Path,
        durable: WorkerDurable,
        troubles: Troubles,
        receivers: Sequence[Receiver],
        *,
        streams: Streams,
        tenure: Tenure,
        vault: Vault,
        secret: str | None,
    ) -> None:
        pipeline, identity, self._tenure, self._vault = durable.pipeline, tenure.layout.identity, tenure, vault
        syllabus, orders = Syllabus(streams, identity, pipeline.vocabulary.revision), Orders(streams, identity, secret)
        writer = Writer(streams, tenure)
        tap = Tap(streams.js, streams.log, writer.subject, pipeline.marks.log)
        worker = LogWorker(durable, writer, Follower(tap, pipeline, tenure.term, syllabus, orders, troubles), orders)
        self._router = Router(streams, pipeline, writer, syllabus, troubles)
        self._input = Intake(streams, tenure, self._router, worker)
        bus = Nats(streams, tenure.place, self._input)
        super().__init__(config, folder, durable, bus, troubles, receivers, worker=worker)
        self._exchange = Exchange(streams, tenure, worker, self._router, self.chores, troubles)

    async def run(self, stop: asyncio.Event) -> None:
        await super().run(stop)
        try:
            if self.bus.subscribed:
                async with asyncio.timeout(_LAST_STORE):
                    await self.store(alone=True)
                    return
        except TimeoutError:
            pass
        log.warning("%s: no last checkpoint in JetStream; the next start reads the log instead", self.name)

    def report(self) -> Report:
        self._messages = self._router.messages
        report, place = super().report(), self._tenure.place
        report.worker, report.workers = place.worker, place.workers
        return report

    async def store(self, *, alone: bool = False) -> None:
        """`alone` says that the stream's thread is not running."""
        durable = self.worker.durable
        copy = copy_of(durable) if alone else await self.worker.call(copy_of, durable)
        await self._vault.store(copy)

    async def _intake(self) -> None:
        await first_of(self._route(), self._follow(), self._exchange.run(), self._store_when_due())

    async def _route(self) -> None:
        self._taking = True  # So that a stream that is stopping waits for it.
        await self._input.run()
        self._taking = False
        await asyncio.Future()

    async def _follow(self) -> None:
        async with self.worker.follower.tap:
            await self.worker.follower.run(self._apply)

    async def _apply(self, entry: Logged) -> None:
        if self._drained.is_set():
            await asyncio.Future()
        self.worker.busy = True
        await self._let_output_catch_up(0.25)
        while True:
            try:
                await self.worker.apply(entry)
            except Refused as refused:
                self.troubles.warn("refused", str(refused))
            except OSError as error:
                self._stall(error)
                await asyncio.sleep(TICK)
                continue
            break
        super()._unstall()
        self.worker.busy = False
        if isinstance(entry.step, Parts) and (arrived := self.worker.durable.pipeline.arrived):
            self.latency.observe(max(time.time() - arrived, 0))

    def _unstall(self) -> None:
        """That a tick has reached the log says nothing about the disk."""

    async def _store_when_due(self) -> None:
        follower, every = self.worker.follower, self.config.options.checkpoint_every
        while True:
            stored, status, read = time.monotonic(), self.worker.durable.status, follower.bytes
            while True:
                await asyncio.sleep(TICK)
                age, changed = time.monotonic() - stored, self.worker.durable.status.events != status.events
                if age >= every or (changed and age >= _STORE_EVERY) or follower.bytes - read >= _STORE_BYTES:
                    break
            started = time.monotonic()
            await self.store()
            self.chores.seconds["upload"] = time.monotonic() - started
