"""The two logs that all workers must take in one order: that of vocabulary updates, and that of commands."""

import asyncio
import hashlib
import hmac
import zlib

import msgspec
from msgspec import Struct

from offbeat.daemon.cluster import blobs
from offbeat.daemon.cluster.blobs import Blob
from offbeat.daemon.cluster.pipeline import Ordered
from offbeat.daemon.cluster.streams import ClusterStreams
from offbeat.daemon.stream.entries import Control, Rollback
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import InputError, StateError
from offbeat.online.sharing.vocabulary import VocabularyUpdate
from offbeat.online.state import FORMAT


class _Proposal(Struct):
    """Format 1 wrote a bare list. Its workers cannot read this, and so never learn new lines by their old rules."""

    values: list[str]
    format: int = FORMAT


_decode_proposal = msgspec.msgpack.Decoder(_Proposal | list[str]).decode


class VocabularyLog:
    """The agreed list of vocabulary updates. A worker can append to it only if it knows all the updates so far."""

    def __init__(self, streams: ClusterStreams, identity: str, known: int) -> None:
        self._js, self._stream = streams.js, streams.history
        self._subject = f"{streams.work}.history.{identity}.templates"
        self._updates: list[VocabularyUpdate] = []
        self._revision = known
        self._fetching = asyncio.Lock()

    async def between(self, known: int, wanted: int | None) -> list[VocabularyUpdate]:
        """Return the updates after the revision `known`, up to `wanted` or, if that is None, to the newest."""
        async with self._fetching:
            while wanted is None or self._revision < wanted:
                if stored := await self._js.next(self._stream, self._subject, self._revision):
                    found = _decode_proposal(stored.data)
                    found = _Proposal(found, 1) if isinstance(found, list) else found
                    self._updates.append(VocabularyUpdate(stored.sequence, found.values, found.format))
                    self._revision = stored.sequence
                elif wanted is None:
                    break
                else:
                    await self._js.wait_out(f"{self._stream} lacks revision {wanted} of the templates")
        return [each for each in self._updates if known < each.revision <= (wanted or self._revision)]

    async def propose(self, known: int, values: list[str]) -> list[VocabularyUpdate]:
        """Try to append an update. Return what there is to learn, which is that update or those that came first."""
        if not (updates := await self.between(known, None)):
            await self._js.swap(self._stream, self._subject, known, msgspec.msgpack.encode(_Proposal(values)))
        return updates or await self.between(known, None)


class _Body(Struct):
    after: int
    """This was the subject's last message at the time of signing, so a copy that is sent later is out of date."""
    what: Control | None
    model: Blob | None
    revision: int


class Signed(Struct, tag="signed"):
    """A command or a rollback with its signature, as it travels to the workers."""

    body: bytes
    signature: bytes
    sequence: int = 0
    """This is its number on the subject of commands, or 0 if it went straight into a lone worker's log."""


class CommandLog:
    """Sends commands and rollbacks to all workers, signed with HMAC-SHA256 for this stream alone."""

    def __init__(self, streams: ClusterStreams, identity: str, secret: str | None) -> None:
        self._js, self._stream, self._prefix = streams.js, streams.history, f"{streams.work}.history.{identity}"
        self.subject, self.has_secret = f"{self._prefix}.commands", secret is not None
        self._key = (secret or "").encode()

    async def sign(self, what: Control | Rollback, revision: int) -> Signed:
        """Sign a command. If there is a secret, also send it to all workers."""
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
        """Return the command's body. Raises InputError unless it is genuine, and newer than the command at `last`."""
        if not hmac.compare_digest(signed.signature, self._signature(signed.body)):
            raise InputError("it is not signed with this worker's secret")
        body = msgspec.msgpack.decode(signed.body, type=_Body)
        if self.has_secret and not last <= body.after < signed.sequence:
            raise InputError("it repeats an earlier one")
        return body

    async def open(self, signed: Signed, last: int) -> tuple[Ordered, int]:
        """Return a signed command's entry, and the revision of the vocabulary that it needs."""
        body = self.check(signed, last)
        if body.what is not None:
            return Ordered(body.what, signed.sequence), body.revision
        assert body.model is not None
        if (data := await blobs.get(self._js, self._stream, body.model)) is None:
            raise StateError(f"the model of a rollback is missing from the JetStream stream {self._stream}")
        return Ordered(Rollback(await in_thread(lambda: zlib.decompress(data))), signed.sequence), body.revision

    def _signature(self, body: bytes) -> bytes:
        return hmac.digest(self._key, self.subject.encode() + b" " + body, "sha256")
