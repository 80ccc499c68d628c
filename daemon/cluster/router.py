"""Reads input messages, and sends each worker the events of its keys.

The routers take turns on one consumer, and acknowledge nothing. If one dies with messages in hand, every worker finds
a gap in its parts, and reads those messages for itself. That also mends whatever an election makes the consumer skip.

A reader that remembers earlier messages, as those of devices do, cannot take turns. Then each worker reads it all.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from offbeat.daemon.cluster.history import Syllabus
from offbeat.daemon.cluster.logbook import Writer
from offbeat.daemon.cluster.parts import Part, Runs, runs_of
from offbeat.daemon.cluster.pipeline import LABELLED, WorkerPipeline, partitions_in
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.cluster.subjects import topic_reader
from offbeat.daemon.cluster.tap import Delivery
from offbeat.daemon.read.reader import Message, Reader
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import in_thread
from offbeat.online.batch import NOTHING, Batch, Column
from offbeat.online.sharing.agreed import Agreed, Lesson
from offbeat.online.sharing.echoes import Census, with_echoes

log = logging.getLogger(__name__)


class Router:
    def __init__(
        self, streams: Streams, pipeline: WorkerPipeline, writer: Writer, syllabus: Syllabus, troubles: Troubles
    ) -> None:
        self._writer, self._syllabus, self._troubles = writer, syllabus, troubles
        self._place, self._classifies = pipeline.engine.place, pipeline.engine.classifies
        self._owners = self._place.owners(np.arange(LABELLED + 1)).astype(np.int16)
        self._topic_of = topic_reader(streams.filters)
        self.reader = Reader(pipeline.recipe.inputs, troubles.reject)
        self.vocabulary = Agreed(self.reader.vocabulary())
        """It runs ahead of the engine's. Hold `turn` to use it."""
        self.vocabulary.restore(pipeline.vocabulary.state())
        self.turn, self._census = asyncio.Lock(), Census()
        self.messages = 0

    async def deal(self, deliveries: list[Delivery]) -> None:
        """To all workers."""
        if deliveries:
            deliveries = sorted({each.sequence: each for each in deliveries}.values())
            covers = runs_of(np.array([each.sequence for each in deliveries]))
            await self._route(deliveries, covers, range(self._place.workers))

    async def keep(self, deliveries: list[Delivery], after: int, through: int) -> None:
        """To this worker alone. These are all the messages that there are in the range."""
        if lost := through - after - len(deliveries):
            advice = "raise its limits, or keep the workers running"
            self._troubles.drop("broker", lost, f"{lost:,} messages left the input stream unread: {advice}")
        await self._route(
            deliveries, np.array([[after + 1, through]]), range(self._place.worker, self._place.worker + 1)
        )

    async def catch_up(self, revision: int) -> None:
        """Hold `turn`."""
        await self._learn(await self._syllabus.between(self.vocabulary.revision, revision))

    async def _route(self, deliveries: list[Delivery], covers: Runs, workers: range) -> None:
        async with self.turn:
            make = partial(self._parts, covers, workers, deliveries[0].time if deliveries else 0.0)
            batch, numbered, parts = await in_thread(partial(self._first_try, deliveries, make))
            while not isinstance(parts, dict):
                await self._learn(await self._syllabus.propose(self.vocabulary.revision, parts))
                parts = await in_thread(partial(make, batch, numbered))
        await asyncio.gather(*(self._writer.send(worker, part) for worker, part in parts.items()))
        self.messages += len(numbered)

    async def _learn(self, lessons: list[Lesson]) -> None:
        await in_thread(lambda: list(map(self.vocabulary.learn, lessons)))

    def _first_try(
        self, deliveries: list[Delivery], make: Callable[..., dict[int, bytes] | list[str]]
    ) -> tuple[Batch, list[tuple[int, Message]], dict[int, bytes] | list[str]]:
        # The stream's timestamp is the time of arrival, however long ago that was, so no message counts as delayed.
        numbered = [
            (sequence, Message(topic, data, time, False))
            for sequence, subject, data, time in deliveries
            if (topic := self._topic_of(subject)) is not None
        ]
        try:
            batch = self._read(numbered)
        except Exception:
            batch = self._read(numbered := [each for each in numbered if self._is_harmless(each[1])])
        return batch, numbered, make(batch, numbered)

    def _read(self, numbered: list[tuple[int, Message]]) -> Batch:
        if not numbered:
            return Batch.of([], [])
        batch = self.reader.messages([message for _, message in numbered], numbered=True)
        return replace(batch, lines=np.array([sequence for sequence, _ in numbered])[batch.lines])

    def _is_harmless(self, message: Message) -> bool:
        try:
            self.reader.messages([message])
        except Exception:
            log.exception("a message on %s crashed the reader, which is a bug", message.topic)
            self._troubles.drop("poison", 1, "skipped a message that crashed the reader")
            return False
        return True

    def _parts(
        self, covers: Runs, workers: range, arrived: float, batch: Batch, numbered: list[tuple[int, Message]]
    ) -> dict[int, bytes] | list[str]:
        """Each worker's part or, if there are new symbols, the lesson that must come first."""
        if isinstance(ids := self.vocabulary.ids(batch.symbols), list):
            return ids
        batch, kept = replace(batch, symbols=Column((), ids)), numbered if self.reader.remembers else []
        pieces = {0: batch}
        if self._place.workers > 1:
            partitions = partitions_in(batch, self._classifies)
            owners, everywhere = self._owners.take(partitions), partitions == LABELLED
            rare = self._census.rare_rows(np.where(everywhere, NOTHING, ids) if everywhere.any() else ids)
            pieces = {worker: with_echoes(batch, (owners == worker) | everywhere, rare) for worker in workers}
        about = covers, self.vocabulary.revision, arrived, kept
        return {worker: msgspec.msgpack.encode(Part.of(piece, *about)) for worker, piece in pieces.items()}
