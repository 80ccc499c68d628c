"""Reads the events out of input messages, and writes to each worker's log those of its keys."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from offbeat.daemon.cluster.history import VocabularyLog
from offbeat.daemon.cluster.log import LogWriter
from offbeat.daemon.cluster.parts import Part, Runs
from offbeat.daemon.cluster.pipeline import LABELLED, WorkerPipeline, partitions_in
from offbeat.daemon.read.reader import Message, Reader
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import in_thread
from offbeat.online.batch import Batch, Column
from offbeat.online.sharing.vocabulary import SharedVocabulary, VocabularyUpdate

log = logging.getLogger(__name__)


class Coverage(NamedTuple):
    """Where a group of messages stands in the input stream."""

    sequences: list[int]
    """These are the messages' sequence numbers."""
    runs: Runs
    """The group stands for all these messages, including those that are gone or on other topics."""
    arrived: float
    for_all: bool
    """If this is false, the group is only for the worker that read it."""


class Router:
    """Turns groups of messages into parts, once the workers have agreed on an id for each symbol in them."""

    def __init__(
        self, pipeline: WorkerPipeline, writer: LogWriter, vocabulary_log: VocabularyLog, troubles: Troubles
    ) -> None:
        self._writer, self._vocabulary_log, self._troubles = writer, vocabulary_log, troubles
        self._place, self._classifies = pipeline.engine.place, pipeline.engine.classifies
        self._owners = self._place.owners(np.arange(LABELLED + 1)).astype(np.int16)
        self.reader = Reader(pipeline.recipe.inputs, troubles.reject)
        self.vocabulary = SharedVocabulary(self.reader.vocabulary())
        """This runs ahead of the engine's vocabulary. Hold `turn` to use it."""
        self.vocabulary.restore(pipeline.vocabulary.state())
        self.turn = asyncio.Lock()

    async def catch_up(self, revision: int) -> None:
        """Bring the vocabulary up to a revision. The caller must hold `turn`."""
        await self._learn(await self._vocabulary_log.between(self.vocabulary.revision, revision))

    async def route(self, messages: list[Message], coverage: Coverage) -> None:
        """Return once the logs have their parts."""
        place, numbered = self._place, list(zip(coverage.sequences, messages, strict=True))
        workers = range(place.workers) if coverage.for_all else range(place.worker, place.worker + 1)
        async with self.turn:
            make = partial(self._parts, coverage.runs, workers, coverage.arrived)
            batch, numbered, parts = await in_thread(partial(self._first_try, numbered, make))
            while not isinstance(parts, dict):
                await self._learn(await self._vocabulary_log.propose(self.vocabulary.revision, parts))
                parts = await in_thread(partial(make, batch, numbered))
        await asyncio.gather(*(self._writer.send(worker, part) for worker, part in parts.items()))

    async def _learn(self, updates: list[VocabularyUpdate]) -> None:
        await in_thread(lambda: list(map(self.vocabulary.learn, updates)))

    def _first_try(
        self, numbered: list[tuple[int, Message]], make: Callable[..., dict[int, bytes] | list[str]]
    ) -> tuple[Batch, list[tuple[int, Message]], dict[int, bytes] | list[str]]:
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
        """Return each worker's part or, if there are new symbols, the values that must be agreed on first."""
        if isinstance(ids := self.vocabulary.ids(batch.symbols), list):
            return ids
        batch, kept = replace(batch, symbols=Column((), ids)), numbered if self.reader.remembers else []
        pieces = {0: batch}
        if self._place.workers > 1:
            partitions = partitions_in(batch, self._classifies)
            owners, everywhere = self._owners.take(partitions), partitions == LABELLED
            pieces = {worker: batch[np.flatnonzero((owners == worker) | everywhere)] for worker in workers}
        about = covers, self.vocabulary.revision, arrived, kept
        return {worker: msgspec.msgpack.encode(Part.of(piece, *about)) for worker, piece in pieces.items()}
