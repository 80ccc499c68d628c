"""The NATS adapter, as a stream sees it. Input comes through the worker's log, so the inbox stays empty."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import nats.errors
from nats.aio.msg import Msg

from offbeat.daemon.bus.base import Group, Inbox, Undelivered
from offbeat.daemon.cluster.intake import Intake
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.stream.publisher import STATUS_EVERY
from offbeat.daemon.stream.report import Report
from offbeat.online.sharing.partitions import Place

MAX_PAYLOAD = 100_000
_PATIENCE = 20.0
"""Longer than an election takes. After this, input stops waiting for output."""
_SUMS = ("events", "bits", "sessions", "open_sessions", "evicted_sessions", "overflowed", "messages", "repeats")

_decode_report = msgspec.json.Decoder(Report).decode


class Nats:
    window = repeats = settled = 0

    def __init__(self, streams: Streams, place: Place, intake: Intake) -> None:
        self._js, self._out, self._place, self._intake = streams.js, streams.out, place, intake
        self.inbox = Inbox(lambda: None)
        self.memory: dict[str, Any] = {}
        self._peers: dict[int, tuple[float, Report]] = {}
        self._listening: object = None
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
            await self._listen()
            await self.publish("status", self._whole(status))

    async def _listen(self) -> None:
        async def hear(message: Msg) -> None:
            with suppress(msgspec.DecodeError):
                report = _decode_report(message.data)
                if report.workers == self._place.workers:
                    self._peers[report.worker] = time.monotonic(), report

        if self._place.workers > 1 and self._listening is not self._js.client:
            with suppress(nats.errors.Error):
                await self._js.client.subscribe(f"{self._out}.status.*", cb=hear)
                self._listening = self._js.client

    def _whole(self, own: bytes) -> bytes:
        """Worker 0's status with the counts of all, and the workers that are `missing`. NATS has no last will."""
        peers = self._peers | {0: (time.monotonic(), _decode_report(own))}
        whole, reports = msgspec.json.decode(own), [report for _, report in peers.values()]
        whole |= {name: sum(getattr(report, name) for report in reports) for name in _SUMS}
        whole |= {name: max(getattr(report, name) for report in reports) for name in ("behind", "backlog_seconds")}
        for name in ("rejected", "dropped"):
            whole[name] = sum((Counter(getattr(report, name)) for report in reports), Counter[str]())
        whole["false_alerts_per_day"] = sum(report.false_alerts_per_day or 0 for report in reports) or None
        fresh = time.monotonic() - 3 * STATUS_EVERY
        online = {worker for worker, (heard, report) in peers.items() if heard > fresh and report.state == "online"}
        return msgspec.json.encode(whole | {"missing": sorted(set(range(self._place.workers)) - online)})
