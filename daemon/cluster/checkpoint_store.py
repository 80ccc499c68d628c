"""Keeps checkpoints in JetStream, and turns one into a state folder that a worker can open."""

import logging
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offbeat.daemon.cluster import blobs
from offbeat.daemon.cluster.blobs import Blob, compress, decompress
from offbeat.daemon.cluster.history import VocabularyLog
from offbeat.daemon.cluster.ownership import InheritedCheckpoint, Layout, PartitionOwnership, StoredCheckpoint
from offbeat.daemon.cluster.parts import Sequencer
from offbeat.daemon.cluster.pipeline import LABELLED, LogPositions, WorkerDurable, WorkerPipeline
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import StateError
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.regroup import OldWorker, base_of, regroup
from offbeat.online.sharing.vocabulary import VocabularyUpdate
from offbeat.online.state import FORMAT, State
from offbeat.storage.checkpoints import Checkpoint, Checkpoints
from offbeat.storage.files import write_private

log = logging.getLogger(__name__)

_KEPT_FOLDERS = ("versions", "published")


def copy_of(durable: WorkerDurable) -> State:
    """Copy all that a worker needs to go on. Call it on the engine's thread."""
    return {
        "pipeline": durable.pipeline.state(),
        "outbox": {name: queue.peek(sys.maxsize)[1] for name, queue in durable.outbox.items()},
        "archive": durable.archive.after(0)[1],
    }


class CheckpointStore:
    """Stores and fetches one worker's checkpoint, with the model versions and snapshots that go with it."""

    def __init__(self, ownership: PartitionOwnership, folder: Path) -> None:
        streams = ownership.streams
        self._streams, self._js, self._ownership, self._folder = streams, streams.js, ownership, folder
        self._blobs = f"{streams.work}.blob"
        self._tidy = False

    async def store(self, copy: State) -> None:
        """Store a checkpoint, or raise Fenced. What it makes needless is removed only once the seat names it."""
        ownership, keys, worker = self._ownership, self._streams.keys, copy["pipeline"]["worker"]
        before = old.files if (old := ownership.seat.saved) else {}
        prefix = f"{self._blobs}.{ownership.layout.tag}.saved.{ownership.place.worker}"
        files = (
            await self._put_files(f"{self._blobs}.{ownership.layout.tag}.file", before) if ownership.place.leads else {}
        )
        state = await blobs.put(self._js, f"{prefix}.{secrets.token_hex(4)}", await in_thread(lambda: compress(copy)))
        positions = worker["sequencer"]["position"], worker["marks"]["log"]
        await ownership.save(StoredCheckpoint(ownership.place, state, *positions, files, FORMAT))

        # Each of these goes by sequence number, so that it is harmless even from a worker since fenced out.
        for blob in [old.state, *(before[name] for name in set(before) - set(files))] if old else []:
            await blobs.remove(self._js, keys, blob)
        await self._js.sweep(keys, f"{prefix}.>", state.chunks[0])
        if ownership.place.leads:
            await self._forget_earlier_epochs()

    async def seed(self, state: State) -> StoredCheckpoint:
        """Stores what a folder has learned, for all workers to start from."""
        where = f"{self._blobs}.seed.{secrets.token_hex(4)}"
        data = await in_thread(lambda: compress({"pipeline": state, "outbox": {}, "archive": []}))
        return StoredCheckpoint(
            Place(), await blobs.put(self._js, where, data), 0, files=await self._put_files(where, {}), format=FORMAT
        )

    async def fetch(self, recipe: Recipe) -> State:
        """Fills the empty folder with this worker's checkpoint, or with its part of the old workers'."""
        layout, place = self._ownership.layout, self._ownership.place
        if saved := self._ownership.seat.saved:
            copy, files = await self._get_state(saved.state), saved.files
        else:
            copies = [await self._get_state(each.saved.state) for each in layout.heritage]
            migrated = [section for each in copies if (section := each["pipeline"]["engine"].get("migrated"))]
            olds = await in_thread(lambda: list(map(_restored, layout.heritage, copies)))
            known = [old.vocabulary.revision for old in olds] or [0]
            updates = await VocabularyLog(self._streams, layout.identity, min(known)).between(min(known), max(known))
            copy = await in_thread(lambda: _inherit(recipe, place, layout, olds, copies, updates))
            if migrated:  # The old workers may have published more since, so the upgrade is still to be finished.
                woken = [key for section in migrated for key in section.get("woken", [])]
                copy["pipeline"]["engine"]["migrated"] = {"format": migrated[0]["format"], "woken": woken}
            files = next((each.saved.files for each in layout.heritage if each.first == 0 and place.leads), {})
        for name, blob in files.items():
            kind, _, number = name.partition("/")
            if kind in _KEPT_FOLDERS and number.isdecimal() and (data := await self._get(blob)):
                write_private(self._folder / kind / f"{number}.state", (await in_thread(_decompressing(data)))["file"])
        await in_thread(lambda: Checkpoints(self._folder).save(Checkpoint(0, copy["pipeline"])))
        return copy

    async def _put_files(self, prefix: str, stored: dict[str, Blob]) -> dict[str, Blob]:
        """Store the folder's numbered files. Such a file never changes, so one that is already `stored` is skipped."""
        files = {}
        for path in sorted(path for kind in _KEPT_FOLDERS for path in (self._folder / kind).glob("*.state")):
            name = f"{path.parent.name}/{path.stem}"
            if name in stored:
                files[name] = stored[name]
            elif data := await in_thread(_compressing(path)):
                files[name] = await blobs.put(self._js, f"{prefix}.{secrets.token_hex(6)}", data)
        return files

    async def _get(self, blob: Blob) -> bytes | None:
        return await blobs.get(self._js, self._streams.keys, blob)

    async def _get_state(self, blob: Blob) -> State:
        if (data := await self._get(blob)) is None:
            raise StateError(
                f"a checkpoint is missing from the JetStream stream {self._streams.keys}, or is damaged: restore that "
                "stream from a backup, or delete it to start from what a worker's folder has learned"
            )
        return await in_thread(_decompressing(data))

    async def _forget_earlier_epochs(self) -> None:
        layout, keys = self._ownership.layout, self._streams.keys
        if self._tidy or not await self._ownership.all_saved():
            return
        await self._js.sweep(keys, f"{self._blobs}.seed.>")
        for epoch in range(min((each.saved.place.epoch for each in layout.heritage), default=0), layout.epoch):
            for prefix in (self._blobs, self._ownership.key):
                await self._js.sweep(keys, f"{prefix}.{layout.identity}-{epoch}.>")
        self._tidy = True


def _decompressing(data: bytes) -> Callable[[], State]:
    return lambda: decompress(data)


def _compressing(path: Path) -> Callable[[], bytes | None]:
    def job() -> bytes | None:
        try:
            return compress({"file": path.read_bytes()})
        except FileNotFoundError:
            return None

    return job


def _restored(inherited: InheritedCheckpoint, copy: State) -> WorkerPipeline:
    """Bring an earlier worker back to life. Its state is taken out of `copy`, so that it is not held twice."""
    old = WorkerPipeline(Recipe.of(copy["pipeline"]), lambda _: None, inherited.saved.place)
    old.restore(copy.pop("pipeline"))
    return old


def _inherit(
    recipe: Recipe,
    place: Place,
    layout: Layout,
    olds: list[WorkerPipeline],
    copies: list[State],
    updates: list[VocabularyUpdate],
) -> State:
    """Make the state of one worker in a new epoch from those of the workers before it."""
    new, start, heritage = WorkerPipeline(recipe, lambda _: None, place), layout.start, layout.heritage
    new.sequencer, outbox, archive = Sequencer(start), dict[str, bytes](), []
    sources = [
        OldWorker(old.engine, np.arange(each.first, each.stop)) for old, each in zip(olds, heritage, strict=True)
    ]
    floors = np.zeros(LABELLED + 1, np.int64)
    for old in olds:
        for update in updates:
            old.engine.teach(update)
    if olds:
        base = base_of(sources)
        regroup(new.engine, sources)
        new.marks = LogPositions(commands=olds[base].marks.commands)
        new.reader.restore(min(olds, key=lambda old: old.sequencer.position).reader.state())
    for at, (old, source, each, copy) in enumerate(zip(olds, sources, heritage, copies, strict=True)):
        partitions = np.append(source.partitions, [LABELLED] * (at == base)).astype(np.int64)
        if not each.foreign:
            floors[partitions] = np.maximum(old.sequencer.position, 0 if old.floors is None else old.floors[partitions])
        if (source.owners(place) == place.worker).any():
            new.repeats.absorb(old.repeats)
        if source.leaves_rest_to(place):
            outbox = {name: outbox.get(name, b"") + copy["outbox"].get(name, b"") for name in outbox | copy["outbox"]}
            archive += copy["archive"]
            new.marks.notes = max(new.marks.notes, old.marks.notes)
    new.floors = floors if floors.max() > start else None
    return {"pipeline": new.state(), "outbox": outbox, "archive": archive}


def set_aside(folder: Path) -> Path:
    """Move a stream's folder that is no worker's cache to where nothing will touch it, and return that place."""
    kept = folder.parent.parent / "before-nats" / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    kept.parent.mkdir(0o700, exist_ok=True)
    return Path(shutil.move(folder, kept))
