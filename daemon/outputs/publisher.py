"""What a stream publishes on any broker: its records, its models and its status."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol

import msgspec

from offbeat.daemon.bus.errors import Undelivered
from offbeat.daemon.outputs.base import Feed
from offbeat.daemon.snapshots import Manifest
from offbeat.daemon.stream.durable import BUS_ROUTES
from offbeat.daemon.stream.published import Edition
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of

CHANNELS = tuple(BUS_ROUTES)
MAX_PAYLOAD = 100_000
STATUS_EVERY = 5.0
_BURST = 1 << 20
_SCORES_PACE = 0.02
"""Each message has a fixed cost, here and for every subscriber. Alerts and incidents never wait."""
_FLUSH_SECONDS = 3.0
"""A stream that is stopping waits this long for the broker to take its last records."""

_decode_lines = msgspec.json.Decoder().decode_lines


class Transport(Protocol):
    """A connection to a broker, as a publisher uses it."""

    max_payload: int

    async def publish(self, channel: str, payload: bytes, *, retain: bool = False) -> None:
        """Return once the broker has the payload, under the stream's output topic. Raises Undelivered."""

    async def announce(self, status: bytes) -> None:
        """Publish the stream's status. Raises Undelivered."""


class Publisher:
    """Publishes a stream's feed for as long as one connection lasts."""

    def __init__(self, setup: StreamSetup, transport: Transport, feed: Feed) -> None:
        self._bus, self._feed, self._troubles = transport, feed, setup.troubles
        self._as_msgpack = setup.config.options.out_format == "msgpack"
        self._chunks: dict[str, int] = feed.memory.setdefault("chunks", {})

    async def run(self) -> None:
        """Return once the stream has stopped, its last records are out and its status says `offline`."""
        await first_of(self._announce(), self._models(), *map(self._drain, CHANNELS), self._flushed())
        offline = msgspec.structs.replace(self._feed.report(), state="offline")
        with suppress(Undelivered):
            await self._bus.announce(msgspec.json.encode(offline))

    async def _flushed(self) -> None:
        await self._feed.drained.wait()
        await first_of(self._feed.flushed(), asyncio.sleep(_FLUSH_SECONDS))

    async def _insist(self, channel: str, send: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await send()
            except Undelivered as error:
                self._troubles.warn(("refused", channel), f"{error}; trying again")
                if channel in CHANNELS:
                    self._feed.set_flowing(channel, False)
                await asyncio.sleep(STATUS_EVERY)

    async def _announce(self) -> None:
        while True:
            await self._insist("status", lambda: self._bus.announce(msgspec.json.encode(self._feed.report())))
            await asyncio.sleep(STATUS_EVERY)

    async def _drain(self, channel: str) -> None:
        self._feed.set_flowing(channel, True)
        try:
            async for records in self._feed.records(channel, _BURST):
                await self._insist(channel, partial(self._send, channel, records))
                self._feed.set_flowing(channel, True)
                if channel == "scores" and len(records) < self._bus.max_payload // 2:
                    await asyncio.sleep(_SCORES_PACE)
        finally:
            self._feed.set_flowing(channel, False)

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
        async for edition in self._feed.editions():
            if edition.manifest.version != sent.version:
                await self._insist("model", partial(self._send_edition, edition, sent.version))
                sent = edition.manifest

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
    """Yield whole lines, at most `size` bytes of them at a time unless one alone is longer."""
    start = 0
    while start < len(records):
        end = records.rfind(b"\n", start, start + size) + 1 or records.index(b"\n", start) + 1
        yield records[start:end]
        start = end
