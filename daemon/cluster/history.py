"""What all workers must take in one order: the vocabulary's lessons, and commands."""

import asyncio
import hashlib
import hmac
import zlib

import msgspec
from msgspec import Struct

from offbeat.daemon.cluster import blobs
from offbeat.daemon.cluster.blobs import Blob
from offbeat.daemon.cluster.pipeline import Ordered
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.stream.entries import Control, Rollback
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import InputError, StateError
from offbeat.online.sharing.agreed import Lesson


class Syllabus:
    """The key `templates`. Each of its revisions is a lesson, set only by a worker that knew all before it."""

    def __init__(self, streams: Streams, identity: str, known: int) -> None:
        self._js, self._stream = streams.js, streams.history
        self._subject = f"{streams.work}.history.{identity}.templates"
        self._lessons: list[Lesson] = []
        self._revision = known
        self._fetching = asyncio.Lock()

    async def between(self, known: int, wanted: int | None) -> list[Lesson]:
        """The lessons after one revision up to another, or to the newest."""
        async with self._fetching:
            while wanted is None or self._revision < wanted:
                if stored := await self._js.next(self._stream, self._subject, self._revision):
                    self._lessons.append(Lesson(stored.sequence, msgspec.msgpack.decode(stored.data, type=list[str])))
                    self._revision = stored.sequence
                elif wanted is None:
                    break
                else:
                    await self._js.wait_out(f"{self._stream} lacks revision {wanted} of the templates")
        return [each for each in self._lessons if known < each.revision <= (wanted or self._revision)]

    async def propose(self, known: int, values: list[str]) -> list[Lesson]:
        """Returns what there is to learn: this lesson, or those that came first."""
        if not (lessons := await self.between(known, None)):
            await self._js.swap(self._stream, self._subject, known, msgspec.msgpack.encode(values))
        return lessons or await self.between(known, None)


class _Body(Struct):
    after: int
    """The last message on the subject when this was signed. Sent again, it would be out of date."""
    what: Control | None
    model: Blob | None
    revision: int


class Signed(Struct, tag="signed"):
    body: bytes
    signature: bytes
    sequence: int = 0
    """On the subject of commands, or 0 if it went straight into a lone worker's log."""


class Orders:
    """Commands and rollbacks, signed with HMAC-SHA256 for this stream alone."""

    def __init__(self, streams: Streams, identity: str, secret: str | None) -> None:
        self._js, self._stream, self._prefix = streams.js, streams.history, f"{streams.work}.history.{identity}"
        self.subject, self.has_secret = f"{self._prefix}.commands", secret is not None
        self._key = (secret or "").encode()

    async def sign(self, what: Control | Rollback, revision: int) -> Signed:
        """With a secret, it is also sent to all workers."""
        model = None
        if isinstance(what, Rollback):
            data = await in_thread(lambda: zlib.compress(what.learned, 1))
            model = await blobs.put(self._js, f"{self._prefix}.model.{hashlib.sha256(data).hexdigest()}", data)
        while True:
            last = await self._js.last(self._stream, self.subject)
            after = last.sequence if last else 0
            body = msgspec.msgpack.encode(_Body(after, what if isinstance(what, Control) else None, model, revision))
            signed = Signed(body, self._signature(body))
            if not self.has_secret:
                return signed
            if sequence := await self._js.swap(self._stream, self.subject, after, msgspec.msgpack.encode(signed)):
                return Signed(body, signed.signature, sequence)

    def check(self, signed: Signed, last: int) -> _Body:
        """Raises InputError unless it is genuine, and newer than the command at `last`."""
        if not hmac.compare_digest(signed.signature, self._signature(signed.body)):
            raise InputError("it is not signed with this worker's secret")
        body = msgspec.msgpack.decode(signed.body, type=_Body)
        if self.has_secret and not last <= body.after < signed.sequence:
            raise InputError("it repeats an earlier one")
        return body

    async def open(self, signed: Signed, last: int) -> tuple[Ordered, int]:
        """The entry, and the revision of the vocabulary that it needs."""
        body = self.check(signed, last)
        if body.what is not None:
            return Ordered(body.what, signed.sequence), body.revision
        assert body.model is not None
        if (data := await blobs.get(self._js, self._stream, body.model)) is None:
            raise StateError(f"the model of a rollback is missing from the JetStream stream {self._stream}")
        return Ordered(Rollback(await in_thread(lambda: zlib.decompress(data))), signed.sequence), body.revision

    def _signature(self, body: bytes) -> bytes:
        return hmac.digest(self._key, self.subject.encode() + b" " + body, "sha256")
