"""The workers' logs, which are their journals.

Routers write parts to every log. A worker writes the rest of its own: ticks, peers' shares, automata, notes and
commands. Each of those is stamped with the writer's term and a number, and counts only if the stamp is the greatest so
far. So a repeat does nothing, and neither does anything that a stale twin writes after its successor.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec

from offbeat.daemon.bus.pull_consumer import PullConsumer, PulledMessage
from offbeat.daemon.cluster import format_1
from offbeat.daemon.cluster.history import CommandLog, Signed, VocabularyLog
from offbeat.daemon.cluster.ownership import Fenced, PartitionOwnership
from offbeat.daemon.cluster.parts import Part
from offbeat.daemon.cluster.pipeline import (
    Logged,
    Notes,
    Parts,
    PooledAutomaton,
    Share,
    Step,
    VocabularyUpdates,
    WorkerPipeline,
)
from offbeat.daemon.cluster.streams import ClusterStreams
from offbeat.daemon.stream.entries import Swap, Tick
from offbeat.daemon.stream.report import Troubles
from offbeat.online.errors import InputError

Own: TypeAlias = Tick | Swap | Share | PooledAutomaton | Notes | Signed

_ABANDONED = 60.0
"""The rest of a part is not waited for after this long. Its router has died, and the gap is repaired."""


class _Piece(msgspec.Struct, array_like=True):
    own: bool
    stamp: tuple[int, int]
    index: int
    count: int
    data: memoryview


@dataclass
class _Unfinished:
    first: PulledMessage
    pieces: dict[int, memoryview] = field(default_factory=dict)


_decode_piece = msgspec.msgpack.Decoder(_Piece).decode
_decode_part = msgspec.msgpack.Decoder(Part).decode
_own = msgspec.msgpack.Decoder(Own)


class LogWriter:
    """Writes parts to any worker's log, and other entries to this worker's, in pieces that the server takes."""

    def __init__(self, streams: ClusterStreams, ownership: PartitionOwnership) -> None:
        self._js, self._term, self._worker = streams.js, ownership.term, ownership.place.worker
        self._prefix = f"{streams.work}.log.{ownership.layout.tag}"
        self.subject = f"{self._prefix}.{self._worker}"
        self._number, self._turn = 0, asyncio.Lock()

    async def send(self, worker: int, part: bytes) -> None:
        await self._write(worker, part, own=False)

    async def append(self, entry: Own) -> tuple[int, int]:
        """Write an entry to this worker's own log, and return its stamp."""
        async with self._turn:
            return await self._write(self._worker, msgspec.msgpack.encode(entry), own=True)

    async def _write(self, worker: int, data: bytes, *, own: bool) -> tuple[int, int]:
        self._number += 1
        stamp, size, view = (self._term, self._number), self._js.chunk, memoryview(data)
        starts = range(0, len(data), size)
        for index, start in enumerate(starts):
            piece = _Piece(own, stamp, index, len(starts), view[start : start + size])
            await self._js.publish(f"{self._prefix}.{worker}", msgspec.msgpack.encode(piece))
        return stamp


class LogReader:
    """Turns a worker's log into entries. It keeps its own positions, as the pipeline's belong to another thread."""

    def __init__(
        self,
        consumer: PullConsumer,
        pipeline: WorkerPipeline,
        term: int,
        vocabulary_log: VocabularyLog,
        command_log: CommandLog,
        troubles: Troubles,
    ) -> None:
        self.consumer, self._term, self._vocabulary_log, self._command_log, self._troubles = (
            consumer,
            term,
            vocabulary_log,
            command_log,
            troubles,
        )
        marks = pipeline.marks
        self._log, self._stamp, self._commands = marks.log, marks.stamp, marks.commands
        self._revision = pipeline.vocabulary.revision
        self._unfinished: dict[tuple[bool, tuple[int, int]], _Unfinished] = {}
        self.bytes = 0
        """This many bytes of the log have been read."""

    async def run(self, apply: Callable[[Logged], Awaitable[None]]) -> None:
        while True:
            async for entry in self.entries(await self.consumer.take()):
                await apply(entry)

    async def entries(self, deliveries: list[PulledMessage]) -> AsyncIterator[Logged]:
        """Yield the entries in these messages. Parts that follow each other are joined, which changes no result."""
        parts: list[Part] = []
        for delivery in deliveries:
            self.bytes += len(delivery.data)
            found, stamp = self._assemble(delivery)
            step, revision = await self._step(found)
            if parts and (revision > self._revision or step is not None):
                yield self._logged(Parts(parts))
                parts = []
            if revision > self._revision:
                updates, self._revision = await self._vocabulary_log.between(self._revision, revision), revision
                yield self._logged(VocabularyUpdates(updates))
            # A restart must read an unfinished entry from its first piece. What it then meets again changes nothing.
            self._log = min((each.first.sequence - 1 for each in self._unfinished.values()), default=delivery.sequence)
            self._stamp = stamp
            if isinstance(found, Part):
                parts.append(found)
            elif step is not None:
                yield self._logged(step)
        if parts:
            yield self._logged(Parts(parts))

    def _logged(self, step: Step) -> Logged:
        return Logged(step, self._log, self._stamp)

    def _assemble(self, delivery: PulledMessage) -> tuple[Part | Own | None, tuple[int, int]]:
        """Return the entry that this piece completes, if it counts, and the greatest stamp after it."""
        for (own, stamp), each in list(self._unfinished.items()):
            if stamp <= self._stamp if own else delivery.time - each.first.time > _ABANDONED:
                del self._unfinished[own, stamp]
        try:
            piece = _decode_piece(delivery.data)
            if piece.own and piece.stamp[0] > self._term:
                raise Fenced("another worker has taken this one's place, so this one stops")
            if piece.own and piece.stamp <= self._stamp:
                return None, self._stamp
            pieces = self._unfinished.setdefault((piece.own, piece.stamp), _Unfinished(delivery)).pieces
            pieces[piece.index] = piece.data
            if len(pieces) < piece.count:
                return None, self._stamp
            del self._unfinished[piece.own, piece.stamp]
            data = b"".join(pieces[index] for index in sorted(pieces))
            return (format_1.decode(_own, data), piece.stamp) if piece.own else (_decode_part(data), self._stamp)
        except msgspec.DecodeError as error:
            self._troubles.warn("log", f"ignored a message in the worker's log that no worker wrote: {error}")
            return None, self._stamp

    async def _step(self, found: Part | Own | None) -> tuple[Step | None, int]:
        """Return what there is to do, other than to take a part, and the revision of the vocabulary that it needs."""
        if isinstance(found, Signed):
            try:
                ordered, revision = await self._command_log.open(found, self._commands)
            except InputError as error:
                self._troubles.warn("command", f"ignored a command, because {error}")
                return None, 0
            self._commands = max(self._commands, ordered.sequence)
            return ordered, revision
        return None if isinstance(found, Part) else found, getattr(found, "revision", 0)
