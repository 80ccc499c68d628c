"""The NATS output: publishes a worker's records, models and status to JetStream."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

import msgspec
import nats.errors
from nats.aio.msg import Msg

from offbeat.daemon.bus.errors import Undelivered
from offbeat.daemon.cluster.ownership import PartitionOwnership
from offbeat.daemon.outputs.base import Feed
from offbeat.daemon.outputs.publisher import CHANNELS, MAX_PAYLOAD, STATUS_EVERY, Publisher
from offbeat.daemon.stream.report import Report
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of

_PATIENCE = 20.0
"""This is longer than an election takes. After it, input stops waiting for output."""
_SUMS = ("events", "bits", "sessions", "open_sessions", "evicted_sessions", "overflowed", "messages", "repeats")

_decode_report = msgspec.json.Decoder(Report).decode


class NatsOutput:
    """Publishes for one worker. Worker 0 also publishes the models, and a status with the counts of all."""

    queues = CHANNELS

    def __init__(self, setup: StreamSetup, ownership: PartitionOwnership) -> None:
        self._setup, self._place = setup, ownership.place
        self._js, self._out = ownership.streams.js, ownership.streams.out
        self._peers: dict[int, tuple[float, Report]] = {}
        self._listening: object = None
        self.max_payload = min(MAX_PAYLOAD, self._js.chunk)

    async def run(self, feed: Feed) -> None:
        await first_of(Publisher(self._setup, self, feed).run(), feed.stopped_while_disconnected())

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
        """Return worker 0's status with the counts of all, and the `missing` workers. NATS has no last will."""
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


def create(setup: StreamSetup) -> list[NatsOutput]:
    return [NatsOutput(setup, setup.cluster)] if setup.cluster else []
