"""What a stream sends to its bus, for as long as one connection lasts."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import msgspec

from offbeat.daemon.bus.base import Bus, Undelivered
from offbeat.daemon.snapshots import Manifest
from offbeat.daemon.stream.chores import Chores
from offbeat.daemon.stream.durable import BUS_ROUTES
from offbeat.daemon.stream.published import Edition
from offbeat.daemon.stream.report import Report, Troubles
from offbeat.daemon.stream.worker import Worker
from offbeat.daemon.tasks import first_of

STATUS_EVERY = 5.0
_BURST = 1 << 20
_SCORES_PACE = 0.02
"""Each message has a fixed cost, here and for every subscriber. Alerts and incidents never wait."""

_decode_lines = msgspec.json.Decoder().decode_lines


class Publisher:
    def __init__(self, bus: Bus, worker: Worker, chores: Chores, troubles: Troubles, *, as_msgpack: bool) -> None:
        self._bus, self._worker, self._chores, self._troubles = bus, worker, chores, troubles
        self._as_msgpack = as_msgpack
        self._chunks: dict[str, int] = bus.memory.setdefault("chunks", {})

    async def run(self, report: Callable[[], Report]) -> None:
        await first_of(self._announce(report), self._models(), *map(self._drain, BUS_ROUTES))

    async def _insist(self, channel: str, send: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await send()
            except Undelivered as error:
                self._troubles.warn(("refused", channel), f"{error}; trying again")
                if queue := self._worker.durable.outbox.get(channel):
                    queue.flowing = False
                await asyncio.sleep(STATUS_EVERY)

    async def _announce(self, report: Callable[[], Report]) -> None:
        while True:
            await self._insist("status", lambda: self._bus.announce(msgspec.json.encode(report())))
            await asyncio.sleep(STATUS_EVERY)

    async def _drain(self, channel: str) -> None:
        queue, waiting = self._worker.durable.outbox[channel], self._worker.waiting[channel]
        try:
            while True:
                queue.flowing = True
                if queue.size:
                    number, records = queue.peek(_BURST)
                    await self._insist(channel, partial(self._send, channel, records))
                    queue.delivered(number)
                    if channel == "scores" and len(records) < self._bus.max_payload // 2:
                        await asyncio.sleep(_SCORES_PACE)
                else:
                    waiting.clear()
                    await waiting.wait()
        finally:
            queue.flowing = False

    async def _send(self, channel: str, records: bytes) -> None:
        # As msgpack, a number can take twice the room.
        payloads = list(_split(records, self._bus.max_payload // (2 if self._as_msgpack else 1)))
        if self._as_msgpack:
            payloads = [msgspec.msgpack.encode(_decode_lines(payload)) for payload in payloads]
        if len(payloads) == 1:
            await self._bus.publish(channel, payloads[0])
        else:
            await asyncio.gather(*(self._bus.publish(channel, payload) for payload in payloads))

    async def _models(self) -> None:
        sent = Manifest(stream="", version=0, time=0, snapshots={})  # The broker may have lost what it retained.
        while True:
            self._chores.new_edition.clear()
            if (edition := self._chores.published.edition).manifest.version != sent.version:
                await self._insist("model", partial(self._send_edition, edition, sent.version))
                sent = edition.manifest
            await self._chores.new_edition.wait()

    async def _send_edition(self, edition: Edition, after: int) -> None:
        """The chunks go first, so that whoever sees the manifest can have them all."""
        size, snapshots = self._bus.max_payload, {}
        for name, snapshot in edition.manifest.snapshots.items():
            count = -(-snapshot.bytes // size)
            snapshots[name] = msgspec.structs.replace(snapshot, chunks=count)
            if snapshot.version > after:
                self._chunks[name] = max(count, self._chunks.get(name, 0))
                for number in range(self._chunks[name]):  # An empty one clears what a larger model left behind.
                    chunk = edition.packed[name][number * size : (number + 1) * size]
                    await self._bus.publish(f"model/{name}/{number}", chunk, retain=True)
                self._chunks[name] = count
        manifest = msgspec.structs.replace(edition.manifest, snapshots=snapshots)
        await self._bus.publish("model", msgspec.json.encode(manifest), retain=True)


def _split(records: bytes, size: int) -> Iterator[bytes]:
    """Whole lines, at most `size` bytes of them unless one alone is longer."""
    start = 0
    while start < len(records):
        end = records.rfind(b"\n", start, start + size) + 1 or records.index(b"\n", start) + 1
        yield records[start:end]
        start = end
