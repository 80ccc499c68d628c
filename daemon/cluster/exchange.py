"""What a worker tells its peers and hears from them: shares, samples, the automaton, notes and commands.

Shares, samples and the automaton are keys, of which only the newest value matters. Notes and commands are read in
order. Whatever changes the engine is first copied into the worker's own log.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from offbeat.daemon.bus.pull_consumer import PullConsumer
from offbeat.daemon.cluster import blobs, format_1
from offbeat.daemon.cluster.applier import LogApplier
from offbeat.daemon.cluster.blobs import Blob, compress, decompress
from offbeat.daemon.cluster.history import Signed
from offbeat.daemon.cluster.ownership import PartitionOwnership
from offbeat.daemon.cluster.pipeline import Notes, PooledAutomaton, Share
from offbeat.daemon.cluster.router import Router
from offbeat.daemon.stream.maintenance import Maintenance
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import first_of, in_thread
from offbeat.online.errors import InputError
from offbeat.online.sharing.notes import Note
from offbeat.online.state import State

T = TypeVar("T")

_SHARE_EVERY = 2.0
_SHARE_GROWTH = 1.5
"""A young worker also shares whenever its events have grown by this factor."""
_SHARE_REST, _YOUNG_REST = 150, 10
"""Between shares it rests this many times as long as one took to make, for each worker that must take it in. That
holds sharing to about a hundredth of a core."""
_POOL_PATIENCE = 30.0
"""Worker 0 compacts once half of the workers have sent new samples, or one has waited this long."""
_LOOK = 0.25


class _Value(msgspec.Struct):
    blob: Blob
    revision: int


class PeerExchange:
    """Sends this worker's counts, samples and findings to its peers, and copies theirs into its log."""

    def __init__(
        self,
        ownership: PartitionOwnership,
        applier: LogApplier,
        router: Router,
        maintenance: Maintenance,
        troubles: Troubles,
    ) -> None:
        streams = ownership.streams
        self._streams, self._js, self._ownership, self._place = streams, streams.js, ownership, ownership.place
        self._applier, self._router, self._maintenance, self._troubles = applier, router, maintenance, troubles
        self._keys = f"{ownership.key}.{ownership.layout.tag}"
        self._blobs = f"{streams.work}.blob.{ownership.layout.tag}"
        self._notes = f"{streams.work}.notes.{ownership.layout.identity}"
        self._news: dict[str, tuple[int, bytes]] = {}
        self._has_news = asyncio.Event()
        self._samples: dict[str, _Value] = {}
        self._has_fresh = asyncio.Event()
        self._fresh: dict[str, float] = {}
        """This holds the time of arrival of each sample that is not yet compacted."""

    async def run(self) -> None:
        jobs = [self._watch(), self._take_news(), self._send_notes(), self._sample()]
        jobs += [self._share()] if self._place.workers > 1 else []
        jobs += [self._take_notes(), self._pool()] if self._place.leads else []
        jobs += [self._take_commands()] if self._applier.command_log.has_secret else []
        await first_of(*jobs)

    async def _set(self, name: str, state: State | Callable[[], State], *, inline: bool = True) -> float:
        """Publish a state under a key, and return the CPU time that it took to make."""

        def packed() -> tuple[bytes, int, float]:
            started, made = time.thread_time(), state() if callable(state) else state
            return compress(made), made["revision"], time.thread_time() - started

        data, revision, seconds = await in_thread(packed)
        blob = await blobs.put(self._js, f"{self._blobs}.{name}", data, inline=inline)
        await self._js.publish(f"{self._keys}.{name}", msgspec.msgpack.encode(_Value(blob, revision)))
        return seconds

    def _decoded(self, data: bytes, kind: type[T]) -> T | None:
        try:
            return format_1.decode(msgspec.msgpack.Decoder(kind), data)
        except msgspec.DecodeError as error:
            self._troubles.warn("log", f"ignored a message among the workers' that none of them wrote: {error}")
            return None

    async def _watch(self) -> None:
        """Follow the keys. This never waits for the engine, so that a worker notices at once that it is fenced out."""
        async with PullConsumer(self._js, self._streams.keys, f"{self._ownership.key}.>", 0) as consumer:
            while True:
                for sequence, raw, data, _ in await consumer.take():
                    self._ownership.notice(subject := raw.decode(errors="replace"), sequence, data)
                    name = subject.removeprefix(f"{self._keys}.")
                    if name.startswith(("share.", "sample.", "automaton")) and name != f"share.{self._place.worker}":
                        self._news[name] = sequence, data
                        self._has_news.set()

    async def _take_news(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            news, self._news = self._news, {}
            if stamps := [stamp for name, each in news.items() if (stamp := await self._copy(name, *each))]:
                self._maintenance.touch()
                await self._applier.until(lambda: self._applier.marks.stamp >= stamps[-1])

    async def _copy(self, name: str, sequence: int, data: bytes) -> tuple[int, int] | None:
        if (value := self._decoded(data, _Value)) is None:
            return None
        if name.startswith("sample."):
            self._has_fresh.set()
            self._samples[name] = value
            self._fresh.setdefault(name, time.monotonic())
            return None
        if name == "automaton" and sequence <= self._applier.marks.automaton:
            return None
        if (found := await blobs.get(self._js, self._streams.keys, value.blob)) is None:
            return None  # A newer one is being written.
        entry = (
            PooledAutomaton(value.revision, found, sequence) if name == "automaton" else Share(value.revision, found)
        )
        return await self._applier.writer.append(entry)

    async def _share(self) -> None:
        # A share that the last run owed is due at once.
        applier, start = self._applier, self._applier.thread.durable.status.events
        shared, last, cost = (start, -1, -1), -_SHARE_EVERY, 0.0

        def copy() -> tuple[State, float]:
            started = time.thread_time()
            return applier.pipeline.engine.share(applier.pipeline.marks.log), time.thread_time() - started

        def is_due() -> bool:
            grown = applier.thread.durable.status.events - start >= max(_SHARE_GROWTH * (shared[0] - start), 100)
            rest = _YOUNG_REST * cost if grown else max(_SHARE_EVERY, _SHARE_REST * cost)
            return self._progress() != shared and time.monotonic() - last >= rest

        while True:
            await applier.until(is_due)  # Ticks make sure that this is asked each second.
            shared, (share, seconds) = self._progress(), await applier.thread.call(copy)
            seconds += await self._set(f"share.{self._place.worker}", share)
            last, cost = time.monotonic(), seconds * self._place.workers

    def _progress(self) -> tuple[int, int, int]:
        status = self._applier.thread.durable.status
        return status.events, status.sessions, self._applier.marks.commands

    async def _sample(self) -> None:
        async def send() -> bool:
            if job := await self._applier.thread.call(lambda: self._applier.pipeline.engine.sample()):
                await self._set(f"sample.{self._place.worker}", job, inline=False)
            return job is not None

        while True:
            await self._applier.until(lambda: self._applier.sample_due)
            await self._maintenance.attempt("sample", send)
            await asyncio.sleep(4 * _LOOK)

    async def _pool(self) -> None:
        while True:
            await self._has_fresh.wait()
            await asyncio.sleep(_LOOK)
            waited = time.monotonic() - min(self._fresh.values(), default=time.monotonic())
            first = self._fresh and not self._applier.marks.automaton and waited > 8 * _LOOK
            if 2 * len(self._fresh) > self._place.workers or waited > _POOL_PATIENCE or first:
                await asyncio.sleep(4 * _LOOK * (len(self._fresh) < self._place.workers))
                await asyncio.sleep(await self._maintenance.attempt("compaction", self._compact) or 0)

    async def _compact(self) -> bool:
        self._fresh.clear()
        self._has_fresh.clear()
        found = [await blobs.get(self._js, self._streams.keys, each.blob) for each in list(self._samples.values())]
        if not (samples := await in_thread(lambda: [decompress(data) for data in found if data])):
            return False
        era = max(sample["era"] for sample in samples)
        samples = [sample for sample in samples if sample["era"] == era]
        async with self._router.turn:
            await self._router.catch_up(max(sample["revision"] for sample in samples))
            job = await self._applier.thread.call(
                lambda: self._applier.pipeline.engine.pooled(samples, self._router.vocabulary)
            )
        await self._set("automaton", job)
        return True

    async def _send_notes(self) -> None:
        applier = self._applier

        def forget(last: Note) -> None:
            """Drop the notes up to `last`. A count would not do, as the engine may have been rebuilt meanwhile."""
            unsent = applier.pipeline.engine.unsent
            with suppress(ValueError):
                del unsent[: [(note.sender, note.number) for note in unsent].index((last.sender, last.number)) + 1]
            applier.unsent = bool(unsent)

        while True:
            await applier.until(lambda: applier.unsent)
            if notes := await applier.thread.call(lambda: applier.pipeline.engine.unsent[:500]):
                await self._publish_notes(notes)
                await applier.thread.call(forget, notes[-1])
            await asyncio.sleep(0.005)

    async def _publish_notes(self, notes: list[Note]) -> None:
        data = msgspec.msgpack.encode(notes)
        if len(data) <= self._js.chunk:
            await self._js.publish(self._notes, data)
        elif len(notes) > 1:
            await self._publish_notes(notes[: len(notes) // 2])
            await self._publish_notes(notes[len(notes) // 2 :])
        else:
            self._troubles.drop("outbox", 1, "an alert is larger than the server's max_payload, and was dropped")

    async def _take_notes(self) -> None:
        """Copy all notes into the log. If the server has lost some, start from the first, as repeats do nothing."""
        stream, after = self._streams.notes, self._applier.marks.notes
        async with PullConsumer(
            self._js, stream, self._notes, after * (after <= (await self._streams.bounds(stream))[1])
        ) as consumer:
            while True:
                if taken := await consumer.take():
                    notes = [note for each in taken for note in self._decoded(each.data, list[Note]) or []]
                    await self._applier.submit(Notes(notes, taken[-1].sequence))

    async def _take_commands(self) -> None:
        command_log, last = self._applier.command_log, self._applier.marks.commands
        async with PullConsumer(self._js, self._streams.history, command_log.subject, last) as consumer:
            while True:
                for each in await consumer.take():
                    try:
                        signed = msgspec.msgpack.decode(each.data, type=Signed)
                        command_log.check(signed := Signed(signed.body, signed.signature, each.sequence), last)
                    except (InputError, msgspec.DecodeError) as error:
                        self._troubles.warn("command", f"ignored a command: {error}")
                        continue
                    last = each.sequence
                    await self._applier.submit(signed)
