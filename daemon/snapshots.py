"""Models on a bus, and how a subscriber loads one.

    model = await fetch("mqtt://localhost", stream="default")

The retained topic `model` holds a manifest in JSON. It lists the snapshots by name, and the bytes of each lie in the
retained topics `model/NAME/0`, `model/NAME/1` and so on. A checksum tells when the chunks belong to the manifest.
"""

import asyncio
import hashlib
from contextlib import aclosing
from typing import Any, Literal, TypeAlias

import aiomqtt
import msgspec

from offbeat.daemon.bus.address import resolve
from offbeat.daemon.options import BrokerOptions
from offbeat.online.errors import InputError
from offbeat.storage.models import loads

FORMAT = 1

Name: TypeAlias = Literal["suffix", "automaton"]


class Snapshot(msgspec.Struct, kw_only=True):
    """Describes one published model, so that a subscriber can collect and check its chunks."""

    version: int
    """This is the version of the manifest that first listed the snapshot."""
    events: int
    bytes: int
    sha256: str
    chunks: int = 0
    change: dict[str, Any] | None
    """This says how it differs from the snapshot of the same name before it."""


class Manifest(msgspec.Struct, tag="model", kw_only=True):
    """Lists the models that a stream has published."""

    format: int = FORMAT
    stream: str
    version: int
    time: float
    snapshots: dict[str, Snapshot]


class Assembler:
    """Rebuilds a model from the messages of `offbeat/out/STREAM/model/#`, given in any order and by any client."""

    def __init__(self, name: Name = "suffix") -> None:
        self._name = name
        self._chunks: dict[str, bytes] = {}
        self._loaded = ""
        self.manifest: Manifest | None = None

    def add(self, topic: str, payload: bytes) -> Any:
        """Returns the model when this message completes a new one, and otherwise None. Raises InputError."""
        *_, parent, last = f"/{topic}".split("/")
        if last == "model":
            self.manifest = _manifest(payload) if payload else None
        elif parent == self._name:
            self._chunks[last] = payload
        snapshot = self.manifest.snapshots.get(self._name) if self.manifest else None
        if snapshot is None or snapshot.sha256 == self._loaded or snapshot.chunks > len(self._chunks):
            return None
        packed = b"".join(self._chunks.get(str(number), b"") for number in range(snapshot.chunks))
        if hashlib.sha256(packed).hexdigest() != snapshot.sha256:
            return None
        self._loaded = snapshot.sha256
        return loads(packed)


def _manifest(payload: bytes) -> Manifest:
    try:
        manifest = msgspec.json.decode(payload, type=Manifest)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not a manifest of offbeat's: {error}") from error
    if manifest.format > FORMAT:
        raise InputError("the manifest was written by a newer release of offbeat")
    return manifest


async def fetch(
    broker: str | BrokerOptions,
    *,
    stream: str = "default",
    name: Name = "suffix",
    out: str = "offbeat/out",
    timeout: float | None = 30,
) -> Any:
    """Return the stream's current model. Raises TimeoutError if it publishes none in time, as during warm-up."""
    address, assembler = resolve(BrokerOptions(broker=broker) if isinstance(broker, str) else broker), Assembler(name)
    if address.is_nats:
        from offbeat.daemon.bus.nats_clients import latest

        async with asyncio.timeout(timeout), aclosing(latest(address, f"{out}/{stream}/model")) as messages:
            async for topic, payload in messages:
                if (model := assembler.add(topic, payload)) is not None:
                    return model
    login: Any = {"username": address.username, "password": address.password, "tls_context": address.tls}
    async with asyncio.timeout(timeout), aiomqtt.Client(address.host, address.port, **login) as client:
        await client.subscribe(f"{out}/{stream}/model/#", qos=1)
        while True:
            message = await anext(client.messages)
            if (model := assembler.add(message.topic.value, message.payload)) is not None:
                return model
