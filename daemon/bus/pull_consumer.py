"""A JetStream pull consumer that acknowledges nothing, because its reader's own state says where it is.

nats-py's `fetch` is not used. It cannot limit a pull's bytes, it waits for a full batch on a quiet stream, and it costs
more for each message (docs/scaling.md has the figure).
"""

import asyncio
import secrets
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from offbeat.daemon.bus.jetstream import JetStream, JetStreamError, heed_cancellation

_MESSAGES, _BYTES = 10_000, 4 << 20
"""One pull asks for at most this many messages and bytes."""
_EXPIRY, _GRACE = 2.0, 2.0
"""A pull ends after this long. If the server does not say so in time, the consumer is taken to be lost."""
_QUIET = 0.3
_NANO = 10**9


class PulledMessage(NamedTuple):
    """A message as a consumer delivers it."""

    sequence: int
    subject: bytes
    data: bytes
    time: float
    """This is when the stream stored the message, in seconds since 1970."""


class PullConsumer:
    """Gives the messages after a sequence number, each once and in order.

    Consumers with one `shared` name take turns instead. What a consumer has pulled is then lost to all if it fails.
    """

    def __init__(self, js: JetStream, stream: str, subject: str | None, after: int, shared: str | None = None) -> None:
        self._js, self._stream, self._subject, self._shared = js, stream, subject, shared
        self._after = after
        self.pending = 0
        """The server last said that this many messages were still to come."""
        self._name = ""
        self._inbox: Subscription | None = None
        self._buffer: list[PulledMessage] = []
        self._news = asyncio.Event()
        self._count = self._left = self._connection = 0
        self._broken = True

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._close()

    async def take(self) -> list[PulledMessage]:
        """Pull all that there is, within limits, as soon as there is anything. The result may be empty."""
        if not (self._buffer or self._left):
            await self._pull()
        size = -1
        # The server says nothing of a pull that ends with exactly its bytes.
        while self._left and not self._broken and size < (size := len(self._buffer)):
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_QUIET if size else _EXPIRY + _GRACE):
                    await self._news.wait()
        self._broken |= bool(self._left and not self._buffer)
        self._left, taken, self._buffer = 0, self._buffer, []
        return taken

    async def drain(self) -> list[PulledMessage]:
        """Stop pulling, and give whatever was on its way."""
        with suppress(nats.errors.Error, OSError):
            if self._inbox:
                await self._inbox.unsubscribe()
            await self._js.client.flush(1)
        self._inbox, self._left, taken, self._buffer = None, 0, self._buffer, []
        return taken

    async def _pull(self) -> None:
        if self._broken or self._connection != self._js.connections:
            await self._open()
        assert self._inbox is not None
        most = max(_BYTES, 2 * self._js.client.max_payload)
        request = {"batch": _MESSAGES, "max_bytes": most, "expires": int(_EXPIRY * _NANO), "no_wait": True}
        self._left = _MESSAGES
        try:
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{self._name}"
            await self._js.client.publish(subject, msgspec.json.encode(request), reply=self._inbox.subject)
        except (nats.errors.Error, OSError):
            self._broken = True
        heed_cancellation()

    def _deliver(self, subject: bytes, about: list[bytes], data: bytes) -> None:
        sequence = int(about[2])
        if not self._shared:
            self._count += 1
            self._broken |= int(about[3]) != self._count or sequence <= self._after
        if self._shared or not self._broken:
            self._buffer.append(PulledMessage(sequence, subject, data, int(about[4]) / _NANO))
            self._after, self.pending = sequence, int(about[5])
        self._left = max(self._left - 1, 0)
        if not self._left or len(self._buffer) <= 1 or self._broken:
            self._news.set()

    async def _on_status(self, message: Msg) -> None:
        headers = message.headers or {}
        if self._inbox is None or message.subject != self._inbox.subject:
            return
        if headers.get("Status") == "408":
            self.pending = 0
            if "Pending" in headers.get("Description", ""):  # Other workers' pulls will take all that there is.
                await asyncio.sleep(0.01)
        elif "MaxBytes" not in headers.get("Description", "") and "Batch" not in headers.get("Description", ""):
            await asyncio.sleep(0.1)
            self._broken = True
        self._left = 0
        self._news.set()

    async def _open(self) -> None:
        while True:
            await self._close()
            self._name, self._count, self._left = self._shared or f"offbeat-{secrets.token_hex(8)}", 0, 0
            self._connection = self._js.connections
            with suppress(JetStreamError, nats.errors.Error, OSError):
                await self._create()
                self._inbox = await self._js.client.subscribe(self._js.client.new_inbox(), cb=self._on_status)
                break
            await asyncio.sleep(0.2)
            await self._js.api(f"STREAM.INFO.{self._stream}")  # This waits for the stream, or says that it is gone.
        self._js.consumers[self._name.encode()], self._broken = self._deliver, False

    async def _create(self) -> None:
        """A private consumer lives on one server. If that is down, one of another name is likely to go elsewhere."""
        where = f"{self._stream}.{self._name}"
        config = {"name": self._name, "ack_policy": "none", "filter_subject": self._subject or ""}
        start = {"deliver_policy": "by_start_sequence", "opt_start_seq": self._after + 1}
        if self._shared:
            with suppress(JetStreamError):
                await self._js.attempt(f"$JS.API.CONSUMER.INFO.{where}", b"")
                return
            life = {"durable_name": self._name, "inactive_threshold": 7 * 86400 * _NANO}
        else:
            life = {"num_replicas": 1, "mem_storage": True, "inactive_threshold": 15 * _NANO}
        request = {"stream_name": self._stream, "config": config | start | life}
        created = await self._js.attempt(f"$JS.API.CONSUMER.CREATE.{where}", msgspec.json.encode(request))
        self.pending = created.get("num_pending", 0)

    async def _close(self) -> None:
        """The server removes a private consumer that nobody pulls from."""
        self._js.consumers.pop(self._name.encode(), None)
        inbox, self._inbox = self._inbox, None
        with suppress(nats.errors.Error, OSError):
            if inbox:
                await inbox.unsubscribe()
