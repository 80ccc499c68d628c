"""The models that a stream has last published. They are kept on the disk, so that versions go on after a restart."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from offbeat.daemon.snapshots import Manifest, Name, Snapshot
from offbeat.online.automata.compare import compare
from offbeat.online.errors import InputError
from offbeat.storage.models import dumps, loads
from offbeat.storage.numbered_files import NumberedFiles


class Edition(NamedTuple):
    """A manifest, with the bytes of each model that it lists."""

    manifest: Manifest
    packed: dict[str, bytes]


class Published:
    """Holds a stream's latest edition of models, and makes the next when one of them changes."""

    def __init__(self, stream_folder: Path, stream: str) -> None:
        self._files = NumberedFiles(stream_folder / "published")
        self.edition = Edition(Manifest(stream=stream, version=0, time=0, snapshots={}), {})
        for number in self._files.numbers():
            with suppress(InputError):  # Nothing is lost with it: the next edition comes from the engine.
                manifest, packed = self._files.load(number)
                self.edition = Edition(msgspec.convert({**manifest, "stream": stream}, Manifest), packed)

    def update(self, models: dict[Name, Any], events: int) -> None:
        """Makes a new edition if any of the models has changed. Slow: call it off the event loop."""
        old, version = self.edition, self.edition.manifest.version + 1
        snapshots, packed = dict(old.manifest.snapshots), dict(old.packed)
        for name, model in models.items():
            if (data := dumps(model)) != (before := packed.get(name)):
                change = _change(before, model) if before else None
                digest = hashlib.sha256(data).hexdigest()
                snapshots[name] = Snapshot(
                    version=version, events=events, bytes=len(data), sha256=digest, change=change
                )
                packed[name] = data
        if packed != old.packed:
            manifest = Manifest(stream=old.manifest.stream, version=version, time=time.time(), snapshots=snapshots)
            newest = self._files.add(msgspec.to_builtins(manifest), packed)
            self.edition = Edition(manifest, packed)
            for number in set(self._files.numbers()) - {newest}:
                self._files.remove(number)


def _change(packed: bytes, new: Any) -> dict[str, Any] | None:
    """Compare a model with the one before. The result is None if the stream has changed to another kind of learner."""
    old = loads(packed)
    return msgspec.to_builtins(compare(old, new)) if type(old) is type(new) else None
