"""What programs other than workers do on JetStream: send events, and fetch the model."""

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator
from functools import partial

from offbeat.daemon.bus.address import Address
from offbeat.daemon.bus.errors import Undelivered
from offbeat.daemon.bus.jetstream import JetStream
from offbeat.daemon.bus.pull_consumer import PullConsumer
from offbeat.daemon.bus.subjects import subject_of
from offbeat.daemon.logs import Throttle

log = logging.getLogger(__name__)


class NatsSender:
    """Publishes the messages of `offbeat send` to JetStream."""

    def __init__(self, address: Address, topic: str) -> None:
        self._subject, self._name, self._count = subject_of(topic, "--topic"), f"offbeat-send-{secrets.token_hex(8)}", 0
        self._js = JetStream(address, self._name, partial(Throttle(log, "send").warn, "broker"))

    async def open(self) -> None:
        await self._js.connect(patient=False)
        if not (await self._js.api("STREAM.NAMES", subject=self._subject))["streams"]:
            raise Undelivered(f"no JetStream stream captures {self._subject}: start a worker first, which makes one")

    async def close(self) -> None:
        await self._js.close()

    async def send(self, payload: bytes) -> None:
        """Return once the stream has the payload. Its id lets JetStream drop the copy that a retry may make."""
        if len(payload) > (most := self._js.client.max_payload - 256):
            raise Undelivered(f"the server takes {most:,} bytes a message, not {len(payload):,}: try a smaller --batch")
        self._count += 1
        await self._js.insist(self._subject, payload, {"Nats-Msg-Id": f"{self._name}-{self._count}"})


async def latest(address: Address, topic: str) -> AsyncGenerator[tuple[str, bytes], None]:
    """Yield the messages that are kept on a topic and below it, and then whatever comes."""
    js = JetStream(address, "offbeat-fetch", partial(Throttle(log, "fetch").warn, "broker"))
    subject = subject_of(topic, "out")
    await js.connect(patient=False)
    try:
        while not (streams := (await js.api("STREAM.NAMES", subject=subject))["streams"]):
            await asyncio.sleep(1)
        async with PullConsumer(js, streams[0], None, 0) as consumer:
            while True:
                for each in await consumer.take():
                    if f"{each.subject.decode(errors='replace')}.".startswith(f"{subject}."):
                        yield each.subject.decode(errors="replace").replace(".", "/"), each.data
    finally:
        await js.close()
