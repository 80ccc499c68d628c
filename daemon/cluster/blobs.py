"""Stores values of any size in JetStream, in messages of the size that the server allows."""

import hashlib
import zlib

import msgspec

from offbeat.daemon.bus.jetstream import JetStream
from offbeat.online.state import State
from offbeat.storage.packing import pack, unpack


class Blob(msgspec.Struct):
    """Refers to a value. It holds the bytes if they are few. Otherwise they are in SUBJECT.0, SUBJECT.1 and so on."""

    sha256: str
    subject: str = ""
    chunks: list[int] = []
    """These are the sequence numbers of the messages that hold the bytes."""
    data: bytes = b""


async def put(js: JetStream, subject: str, data: bytes, *, inline: bool = False) -> Blob:
    digest, size = hashlib.sha256(data).hexdigest(), js.chunk
    if inline and len(data) <= size - 256:
        return Blob(digest, data=data)
    starts = range(0, len(data), size)
    numbers = [await js.publish(f"{subject}.{number}", data[at : at + size]) for number, at in enumerate(starts)]
    return Blob(digest, subject, numbers)


async def get(js: JetStream, stream: str, blob: Blob) -> bytes | None:
    """Return the blob's bytes, or None if they have been replaced, removed or damaged."""
    pieces = [blob.data]
    for number in range(len(blob.chunks)):
        if not (stored := await js.last(stream, f"{blob.subject}.{number}")):
            return None
        pieces.append(stored.data)
    data = b"".join(pieces)
    return data if hashlib.sha256(data).hexdigest() == blob.sha256 else None


async def remove(js: JetStream, stream: str, blob: Blob) -> None:
    for sequence in blob.chunks:
        await js.delete(stream, sequence)


def compress(state: State) -> bytes:
    return zlib.compress(pack(state), 1)


def decompress(data: bytes) -> State:
    return unpack(zlib.decompress(data))
