"""A worker's journal, which is its log in JetStream. The state folder only caches what has been applied from it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from offbeat.daemon.bus.pull_consumer import PullConsumer
from offbeat.daemon.cluster.applier import LogApplier
from offbeat.daemon.cluster.checkpoint_store import CheckpointStore, copy_of
from offbeat.daemon.cluster.exchange import PeerExchange
from offbeat.daemon.cluster.history import CommandLog, VocabularyLog
from offbeat.daemon.cluster.log import LogReader, LogWriter
from offbeat.daemon.cluster.ownership import PartitionOwnership
from offbeat.daemon.cluster.pipeline import WorkerPipeline
from offbeat.daemon.cluster.router import Router
from offbeat.daemon.inputs.base import Group
from offbeat.daemon.stream.entries import Action, Swap, Tick
from offbeat.daemon.stream.maintenance import Maintenance
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.stream.thread import EngineThread
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import StateError

log = logging.getLogger(__name__)

_STORE_EVERY, _STORE_BYTES = 60.0, 256 << 20
"""A checkpoint goes to JetStream after this long with events, or this much log."""
_LAST_STORE = 20.0
_COMMAND_SECONDS = 60


class ClusterJournal:
    """Routes messages to the logs of the workers that own their keys, and applies this worker's log."""

    def __init__(
        self,
        setup: StreamSetup,
        thread: EngineThread[WorkerPipeline],
        ownership: PartitionOwnership,
        checkpoints: CheckpointStore,
        secret: str | None,
    ) -> None:
        self.thread, self._setup, self._ownership, self._checkpoints = thread, setup, ownership, checkpoints
        self.numbering = ownership.place.worker, ownership.place.workers
        pipeline, streams, identity = thread.durable.pipeline, ownership.streams, ownership.layout.identity
        vocabulary_log = VocabularyLog(streams, identity, pipeline.vocabulary.revision)
        command_log, writer = CommandLog(streams, identity, secret), LogWriter(streams, ownership)
        consumer = PullConsumer(streams.js, streams.log, writer.subject, pipeline.marks.log)
        reader = LogReader(consumer, pipeline, ownership.term, vocabulary_log, command_log, setup.troubles)
        self.applier = LogApplier(thread, writer, reader, command_log, setup.troubles)
        self._router = Router(pipeline, writer, vocabulary_log, setup.troubles)

    @property
    def takes_turns(self) -> bool:
        """Whether the workers can divide the reading. They cannot if the reader remembers earlier messages."""
        return not self._router.reader.remembers

    async def furthest(self) -> int:
        """Return the last input message that has reached this worker, even if a gap lies before it."""
        return await self.thread.call(lambda: self.applier.pipeline.sequencer.furthest)

    async def rewind(self) -> int:
        """Take the router's reader back to the input that has been applied, and return that position."""
        applier = self.applier
        position, memory = await self.thread.call(
            lambda: (applier.pipeline.sequencer.position, applier.pipeline.reader.state())
        )
        self._router.reader.restore(memory)
        return position

    async def add(self, name: str, group: Group, on_safe: Callable[[], None]) -> None:
        """The group's position must be a `Coverage`, because only the input stream gives all workers one order."""
        await self._router.route(group.messages, group.position)
        on_safe()

    async def record(self, action: Action) -> None:
        """Return once the action is applied or, for a tick, once it is in the log."""
        if isinstance(action, Tick):
            await self.applier.writer.append(action)
        elif isinstance(action, Swap):
            await self.applier.submit(action)
        else:
            try:
                async with asyncio.timeout(_COMMAND_SECONDS):
                    await self.applier.order(action)
            except TimeoutError:
                raise StateError("NATS is away or this worker is behind; the command may yet take effect") from None

    async def run(self, maintenance: Maintenance, drained: asyncio.Event) -> None:
        exchange = PeerExchange(self._ownership, self.applier, self._router, maintenance, self._setup.troubles)
        await first_of(self.applier.run(drained), exchange.run(), self._store_when_due(maintenance))

    async def close(self, *, connected: bool) -> None:
        if connected:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_STORE):
                    await self._checkpoints.store(copy_of(self.thread.durable))
                    return
        log.warning(
            "%s: no last checkpoint in JetStream; the next start reads the log instead", self._setup.config.name
        )

    async def store(self) -> None:
        """Store a checkpoint in JetStream."""
        await self._checkpoints.store(await self.thread.call(copy_of, self.thread.durable))

    async def _store_when_due(self, maintenance: Maintenance) -> None:
        reader, durable, every = self.applier.reader, self.thread.durable, self._setup.config.options.checkpoint_every
        while True:
            stored, events, read = time.monotonic(), durable.status.events, reader.bytes
            while True:
                await asyncio.sleep(1)
                age, changed = time.monotonic() - stored, durable.status.events != events
                if age >= every or (changed and age >= _STORE_EVERY) or reader.bytes - read >= _STORE_BYTES:
                    break
            started = time.monotonic()
            await self.store()
            maintenance.seconds["upload"] = time.monotonic() - started
