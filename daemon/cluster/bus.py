"""The NATS adapter, as a stream sees it. Input comes through the worker's log, so the inbox stays empty."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from offbeat.daemon.bus.base import Group, Inbox, Undelivered
from offbeat.daemon.cluster.intake import Intake
from offbeat.daemon.cluster.streams import Streams
from offbeat.online.sharing.partitions import Place

MAX_PAYLOAD = 100_000
_PATIENCE = 20.0
"""Longer than an election takes. After this, input stops waiting for output."""


class Nats:
    window = repeats = settled = 0

    def __init__(self, streams: Streams, place: Place, intake: Intake) -> None:
        self._js, self._out, self._place, self._intake = streams.js, streams.out, place, intake
        self.inbox = Inbox(lambda: None)
        self.memory: dict[str, Any] = {}
        self.max_payload = min(MAX_PAYLOAD, self._js.chunk)

    @property
    def subscribed(self) -> bool:
        return self._js.client.is_connected and self._intake.flowing

    @property
    def connections(self) -> int:
        return self._js.connections

    @property
    def behind(self) -> bool:
        return self._intake.behind

    @property
    def backlog(self) -> float:
        return self._intake.backlog

    async def run(self, while_connected: Callable[[], Awaitable[None]]) -> None:
        await while_connected()

    def stop_receiving(self) -> None:
        self._intake.stopping.set()

    def acknowledge(self, group: Group) -> None:
        pass

    async def publish(self, channel: str, payload: bytes, *, retain: bool = False) -> None:
        """The stream that captures a channel decides what is retained. Only worker 0 publishes the model."""
        if channel.startswith("model") and not self._place.leads:
            return
        subject = f"{self._out}.{channel.replace('/', '.')}"
        try:
            async with asyncio.timeout(_PATIENCE):
                await self._js.publish(subject, payload)
        except TimeoutError:
            raise Undelivered(f"JetStream has not taken {subject}") from None

    async def announce(self, status: bytes) -> None:
        await self.publish(f"status/{self._place.worker}", status)
        if self._place.leads:
            await self.publish("status", status)
