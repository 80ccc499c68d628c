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

from offbeat.daemon.cluster import blobs
from offbeat.daemon.cluster.blobs import Blob, squeeze, swell
from offbeat.daemon.cluster.history import Signed
from offbeat.daemon.cluster.layout import Tenure
from offbeat.daemon.cluster.pipeline import Automaton, Notes, Share
from offbeat.daemon.cluster.router import Router
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.cluster.tap import Tap
from offbeat.daemon.cluster.worker import LogWorker
from offbeat.daemon.stream.chores import Chores
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import first_of, in_thread
from offbeat.online.errors import InputError
from offbeat.online.sharing.bureau import Note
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


class Exchange:
    def __init__(
        self, streams: Streams, tenure: Tenure, worker: LogWorker, router: Router, chores: Chores, troubles: Troubles
    ) -> None:
        self._streams, self._js, self._tenure, self._place = streams, streams.js, tenure, tenure.place
        self._worker, self._router, self._chores, self._troubles = worker, router, chores, troubles
        self._keys, self._blobs = f"{tenure.key}.{tenure.layout.tag}", f"{streams.work}.blob.{tenure.layout.tag}"
        self._notes = f"{streams.work}.notes.{tenure.layout.identity}"
        self._news: dict[str, tuple[int, bytes]] = {}
        self._has_news = asyncio.Event()
        self._samples: dict[str, _Value] = {}
        self._has_fresh = asyncio.Event()
        self._fresh: dict[str, float] = {}
        """When each sample that is not yet compacted came."""

    async def run(self) -> None:
        jobs = [self._watch(), self._take_news(), self._send_notes(), self._sample()]
        jobs += [self._share()] if self._place.workers > 1 else []
        jobs += [self._take_notes(), self._pool()] if self._place.leads else []
        jobs += [self._take_commands()] if self._worker.orders.has_secret else []
        await first_of(*jobs)

    async def _set(self, name: str, state: State | Callable[[], State], *, inline: bool = True) -> float:
        """Returns the CPU time that it took to make."""

        def packed() -> tuple[bytes, int, float]:
            started, made = time.thread_time(), state() if callable(state) else state
            return squeeze(made), made["revision"], time.thread_time() - started

        data, revision, seconds = await in_thread(packed)
        blob = await blobs.put(self._js, f"{self._blobs}.{name}", data, inline=inline)
        await self._js.publish(f"{self._keys}.{name}", msgspec.msgpack.encode(_Value(blob, revision)))
        return seconds

    def _decoded(self, data: bytes, kind: type[T]) -> T | None:
        try:
            return msgspec.msgpack.decode(data, type=kind)
        except msgspec.DecodeError as error:
            self._troubles.warn("log", f"ignored a message among the workers' that none of them wrote: {error}")
            return None

    async def _watch(self) -> None:
        """It never waits for the engine, so that a fence is noticed at once."""
        async with Tap(self._js, self._streams.keys, f"{self._tenure.key}.>", 0) as tap:
            while True:
                for sequence, raw, data, _ in await tap.take():
                    self._tenure.notice(subject := raw.decode(errors="replace"), sequence, data)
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
                self._chores.touch()
                await self._worker.until(lambda: self._worker.marks.stamp >= stamps[-1])

    async def _copy(self, name: str, sequence: int, data: bytes) -> tuple[int, int] | None:
        if (value := self._decoded(data, _Value)) is None:
            return None
        if name.startswith("sample."):
            self._has_fresh.set()
            self._samples[name] = value
            self._fresh.setdefault(name, time.monotonic())
            return None
        if name == "automaton" and sequence <= self._worker.marks.automaton:
            return None
        if (found := await blobs.get(self._js, self._streams.keys, value.blob)) is None:
            return None  # A newer one is being written.
        entry = Automaton(value.revision, found, sequence) if name == "automaton" else Share(value.revision, found)
        return await self._worker.writer.append(entry)

    async def _share(self) -> None:
        # A share that the last run owed is due at once.
        worker, start = self._worker, self._worker.durable.status.events
        shared, last, cost = (start, -1, -1), -_SHARE_EVERY, 0.0

        def copy() -> tuple[State, float]:
            started = time.thread_time()
            return worker.engine.share(worker.durable.pipeline.marks.log), time.thread_time() - started

        def is_due() -> bool:
            grown = worker.durable.status.events - start >= max(_SHARE_GROWTH * (shared[0] - start), 100)
            rest = _YOUNG_REST * cost if grown else max(_SHARE_EVERY, _SHARE_REST * cost)
            return self._progress() != shared and time.monotonic() - last >= rest

        while True:
            await worker.until(is_due)  # Ticks make sure that this is asked each second.
            shared, (share, seconds) = self._progress(), await worker.call(copy)
            seconds += await self._set(f"share.{self._place.worker}", share)
            last, cost = time.monotonic(), seconds * self._place.workers

    def _progress(self) -> tuple[int, int, int]:
        status = self._worker.durable.status
        return status.events, status.sessions, self._worker.marks.commands

    async def _sample(self) -> None:
        async def send() -> bool:
            if job := await self._worker.call(lambda: self._worker.engine.sample()):
                await self._set(f"sample.{self._place.worker}", job, inline=False)
            return job is not None

        while True:
            await self._worker.until(lambda: self._worker.sample_due)
            await self._chores.attempt("sample", send)
            await asyncio.sleep(4 * _LOOK)

    async def _pool(self) -> None:
        while True:
            await self._has_fresh.wait()
            await asyncio.sleep(_LOOK)
            waited = time.monotonic() - min(self._fresh.values(), default=time.monotonic())
            first = self._fresh and not self._worker.marks.automaton and waited > 8 * _LOOK
            if 2 * len(self._fresh) > self._place.workers or waited > _POOL_PATIENCE or first:
                await asyncio.sleep(4 * _LOOK * (len(self._fresh) < self._place.workers))
                await asyncio.sleep(await self._chores.attempt("compaction", self._compact) or 0)

    async def _compact(self) -> bool:
        self._fresh.clear()
        self._has_fresh.clear()
        found = [await blobs.get(self._js, self._streams.keys, each.blob) for each in list(self._samples.values())]
        if not (samples := await in_thread(lambda: [swell(data) for data in found if data])):
            return False
        era = max(sample["era"] for sample in samples)
        samples = [sample for sample in samples if sample["era"] == era]
        async with self._router.turn:
            await self._router.catch_up(max(sample["revision"] for sample in samples))
            job = await self._worker.call(lambda: self._worker.engine.pooled(samples, self._router.vocabulary))
        await self._set("automaton", job)
        return True

    async def _send_notes(self) -> None:
        worker = self._worker

        def forget(last: Note) -> None:
            """Not by count, as the engine may have been rebuilt meanwhile."""
            unsent = worker.engine.unsent
            with suppress(ValueError):
                del unsent[: [(note.sender, note.number) for note in unsent].index((last.sender, last.number)) + 1]
            worker.unsent = bool(unsent)

        while True:
            await worker.until(lambda: worker.unsent)
            if notes := await worker.call(lambda: worker.engine.unsent[:500]):
                await self._publish_notes(notes)
                await worker.call(forget, notes[-1])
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
        """If the server has lost some, it starts from the first. Those that it has had do nothing."""
        stream, after = self._streams.notes, self._worker.marks.notes
        async with Tap(
            self._js, stream, self._notes, after * (after <= (await self._streams.bounds(stream))[1])
        ) as tap:
            while True:
                if taken := await tap.take():
                    notes = [note for each in taken for note in self._decoded(each.data, list[Note]) or []]
                    await self._worker.submit(Notes(notes, taken[-1].sequence))

    async def _take_commands(self) -> None:
        orders, last = self._worker.orders, self._worker.marks.commands
        async with Tap(self._js, self._streams.history, orders.subject, last) as tap:
            while True:
                for each in await tap.take():
                    try:
                        signed = msgspec.msgpack.decode(each.data, type=Signed)
                        orders.check(signed := Signed(signed.body, signed.signature, each.sequence), last)
                    except (InputError, msgspec.DecodeError) as error:
                        self._troubles.warn("command", f"ignored a command: {error}")
                        continue
                    last = each.sequence
                    await self._worker.submit(signed)
