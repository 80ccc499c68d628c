"""One connection to JetStream, whose calls wait out elections and outages.

A call that timed out may have taken effect, and is made again. So whatever is published here must bear repeating.
"""

import asyncio
import base64
import math
import ssl
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import nats.errors
from nats.aio.client import Client

from offbeat.daemon.bus.address import Address, join
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import SettingError, StateError

NO_MESSAGE, NO_STREAM, WRONG_SEQUENCE = 10037, 10059, 10071
_NOT_THERE = (NO_MESSAGE, 10043, 10057)
_TIMEOUT = 3.0
_GONE = 20.0
"""A stream that is not found for this long has been deleted. For a moment, an election can look the same."""
_LARGEST_CHUNK = 1 << 19
_HEADROOM = 1024


class JetStreamError(Exception):
    """JetStream refused a request, with the error `code` of its API, or did not answer, with code 0."""

    def __init__(self, code: int, description: str) -> None:
        super().__init__(description)
        self.code = code


class StoredMessage(NamedTuple):
    """A message that was fetched from a stream by its subject."""

    sequence: int
    data: bytes


class _Client(Client):
    """A NATS client that hands JetStream's deliveries straight to the `PullConsumer` that asked for them.

    This overrides a private method of nats-py. Its own way costs more (docs/scaling.md has the figure), and it stops
    reading for good at a subject that is not UTF-8.
    """

    consumers: dict[bytes, Callable[[bytes, list[bytes], bytes], None]]

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if not reply.startswith(b"$JS.ACK."):
            return await super()._process_msg(sid, subject, reply, data, headers)
        tokens = reply.split(b".")
        about = tokens[3:] if len(tokens) == 9 else tokens[5:]  # The longer form has a domain and an account.
        if deliver := self.consumers.get(about[0]):
            deliver(subject, about, data)
        return None


class JetStream:
    """A client of JetStream's API that reconnects and retries by itself."""

    def __init__(self, address: Address, name: str, warn: Callable[[str], None], inbox: str = "_INBOX") -> None:
        """Answers and deliveries will come on subjects below `inbox`."""
        self.address, self._name, self._warn, self._inbox = address, name, warn, inbox
        self.client = _Client()
        self.consumers = self.client.consumers = {}
        self.connections = 0
        self._connecting = asyncio.Lock()

    @property
    def chunk(self) -> int:
        """How many bytes one message may hold."""
        return min(_LARGEST_CHUNK, self.client.max_payload - _HEADROOM)

    async def connect(self, *, patient: bool = True) -> None:
        """The client learns the cluster's other servers from the first, and moves between them by itself."""
        address, hopeless = self.address, asyncio.get_running_loop().create_future()

        async def on_error(error: Exception) -> None:
            reason = str(error).removeprefix("nats: ") or type(error).__name__
            advice = _advice(error)
            if self.connections or (patient and not advice):
                self._warn(f"trouble with {address}: {reason}; trying again")
            elif not hopeless.done():
                hopeless.set_exception(SettingError(f"cannot connect to {address}: {reason}{advice}"))

        async def on_connection() -> None:
            self.connections += 1

        self.client = _Client()
        self.client.consumers = self.consumers
        login: Any = {"user": address.username, "password": address.password}
        connecting = self.client.connect(
            f"{'tls' if address.tls else 'nats'}://{join(address.host, address.port)}",
            name=self._name,
            tls=address.tls,
            inbox_prefix=self._inbox,
            error_cb=on_error,
            reconnected_cb=on_connection,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=5,
            max_outstanding_pings=3,
            **login,
        )
        await first_of(hopeless, connecting)
        await on_connection()

    async def close(self) -> None:
        with suppress(nats.errors.Error, OSError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT):
                await self.client.close()

    async def attempt(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> Any:
        """Make a request once, and return the answer. Raises JetStreamError."""
        async with self._connecting:
            if self.client.is_closed:  # As it is after any error that the server reports.
                await self.connect()
        try:
            if not self.client.is_connected:  # Or it would be sent at some later time, out of turn.
                raise JetStreamError(0, "no connection")
            answer = msgspec.json.decode((await self.client.request(subject, data, _TIMEOUT, headers=headers)).data)
        except nats.errors.NoRespondersError:
            raise JetStreamError(0, "JetStream is not running, or no stream takes that subject") from None
        except (nats.errors.Error, OSError, msgspec.DecodeError) as error:
            raise JetStreamError(0, str(error).removeprefix("nats: ")) from error
        finally:
            heed_cancellation()
        if not isinstance(answer, dict) or not ({"type", "stream"} & set(answer)):
            raise JetStreamError(0, "something other than JetStream answers")
        if error_found := answer.get("error"):
            raise JetStreamError(error_found.get("err_code", 0), error_found.get("description", ""))
        return answer

    async def insist(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None, *, final: Collection[int] = ()
    ) -> Any:
        """Make a request until it succeeds, or raise the JetStreamError if its code is among the `final` ones."""
        started, pause = time.monotonic(), 0.05
        while True:
            try:
                return await self.attempt(subject, data, headers)
            except JetStreamError as refusal:
                if refusal.code in final:
                    raise
                if refusal.code != NO_STREAM:
                    started = time.monotonic()
                elif time.monotonic() - started > _GONE:
                    raise StateError(
                        f"a stream is gone from JetStream ({subject}); a new start makes it again"
                    ) from None
                if pause > 0.3 or refusal.code:
                    self._warn(f"{subject}: {refusal}; trying again")
            await asyncio.sleep(pause := min(2 * pause, 1))

    async def wait_out(self, trouble: str) -> None:
        self._warn(f"{trouble}; trying again")
        await asyncio.sleep(1)

    async def api(self, what: str, final: Collection[int] = (), /, **body: Any) -> Any:
        return await self.insist(f"$JS.API.{what}", msgspec.json.encode(body) if body else b"", final=final)

    async def publish(self, subject: str, data: bytes) -> int:
        """Return the message's sequence number, once the stream has it."""
        return int((await self.insist(subject, data))["seq"])

    async def last(self, stream: str, subject: str) -> StoredMessage | None:
        return await self._get(stream, last_by_subj=subject)

    async def next(self, stream: str, subject: str, after: int) -> StoredMessage | None:
        return await self._get(stream, next_by_subj=subject, seq=after + 1)

    async def swap(self, stream: str, subject: str, after: int, data: bytes) -> int | None:
        """Compare and set: publish only if the subject's last message is `after`, which is 0 for none. Returns the
        new sequence number, or None if another came first."""
        headers = {"Nats-Expected-Last-Subject-Sequence": str(after)}
        try:
            return int((await self.insist(subject, data, headers, final=[WRONG_SEQUENCE]))["seq"])
        except JetStreamError:
            found = await self.next(stream, subject, after)  # It may be ours, from a try that got no answer.
            return found.sequence if found and found.data == data else None

    async def delete(self, stream: str, sequence: int) -> None:
        with suppress(JetStreamError):
            await self.api(f"STREAM.MSG.DELETE.{stream}", _NOT_THERE, seq=sequence, no_erase=True)

    async def sweep(self, stream: str, subject: str, before: float = math.inf) -> None:
        """Delete the subject's messages one by one. A purge would be quicker, but when a server up to version 2.9.17
        restarts in a cluster, it replays each recent purge as one of the whole stream (nats-server issue 4196)."""
        after = 0
        while (found := await self.next(stream, subject, after)) and found.sequence < before:
            await self.delete(stream, after := found.sequence)

    async def _get(self, stream: str, **which: Any) -> StoredMessage | None:
        try:
            message = (await self.api(f"STREAM.MSG.GET.{stream}", [NO_MESSAGE], **which))["message"]
        except JetStreamError:
            return None
        return StoredMessage(message["seq"], base64.b64decode(message.get("data", "")))


def heed_cancellation() -> None:
    """Raise a cancellation that the NATS client has swallowed, as it does with one that comes while it flushes."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def _advice(error: Exception) -> str:
    """Return advice for an error that trying again will not mend, or else empty text."""
    if "authorization" in str(error).lower():
        return "; check the user name and password"
    if isinstance(error, ssl.SSLError | nats.errors.SecureConnWantedError | nats.errors.SecureConnRequiredError):
        return "; check tls://, --ca-file, --cert-file and the host name"
    return ""
