"""Checkpoints in JetStream, and the way from them to a state folder that a worker can open."""

import logging
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offbeat.daemon.cluster import blobs
from offbeat.daemon.cluster.blobs import Blob, squeeze, swell
from offbeat.daemon.cluster.history import Syllabus
from offbeat.daemon.cluster.layout import Heritage, Saved, Tenure
from offbeat.daemon.cluster.parts import Sequencer
from offbeat.daemon.cluster.pipeline import LABELLED, Marks, WorkerDurable, WorkerPipeline
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import StateError
from offbeat.online.sharing.agreed import Lesson
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.regroup import Source, base_of, regroup
from offbeat.online.state import State
from offbeat.storage.checkpoints import Checkpoint, Checkpoints
from offbeat.storage.files import write_private

log = logging.getLogger(__name__)

_KEPT_FOLDERS = ("versions", "published")


def copy_of(durable: WorkerDurable) -> State:
    """All that a worker needs to go on. Call it on the stream's thread."""
    return {
        "pipeline": durable.pipeline.state(),
        "outbox": {name: queue.peek(sys.maxsize)[1] for name, queue in durable.outbox.items()},
        "archive": durable.archive.after(0)[1],
    }


class Vault:
    def __init__(self, streams: Streams, tenure: Tenure, folder: Path) -> None:
        self._streams, self._js, self._tenure, self._folder = streams, streams.js, tenure, folder
        self._blobs = f"{streams.work}.blob"
        self._tidy = False

    async def store(self, copy: State) -> None:
        """Raises Fenced. What the checkpoint makes needless is removed only once the seat names it."""
        tenure, keys, worker = self._tenure, self._streams.keys, copy["pipeline"]["worker"]
        before = old.files if (old := tenure.seat.saved) else {}
        shelf = f"{self._blobs}.{tenure.layout.tag}.saved.{tenure.place.worker}"
        files = await self._put_files(f"{self._blobs}.{tenure.layout.tag}.file", before) if tenure.place.leads else {}
        state = await blobs.put(self._js, f"{shelf}.{secrets.token_hex(4)}", await in_thread(lambda: squeeze(copy)))
        await tenure.save(Saved(tenure.place, state, worker["sequencer"]["position"], worker["marks"]["log"], files))

        # Each of these goes by sequence number, so that it is harmless even from a worker since fenced out.
        for blob in [old.state, *(before[name] for name in set(before) - set(files))] if old else []:
            await blobs.remove(self._js, keys, blob)
        await self._js.sweep(keys, f"{shelf}.>", state.chunks[0])
        if tenure.place.leads:
            await self._forget_earlier_epochs()

    async def seed(self, state: State) -> Saved:
        """Stores what a folder has learned, for all workers to start from."""
        where = f"{self._blobs}.seed.{secrets.token_hex(4)}"
        data = await in_thread(lambda: squeeze({"pipeline": state, "outbox": {}, "archive": []}))
        return Saved(Place(), await blobs.put(self._js, where, data), 0, files=await self._put_files(where, {}))

    async def fetch(self, recipe: Recipe) -> State:
        """Fills the empty folder with this worker's checkpoint, or with its part of the old workers'."""
        layout, place = self._tenure.layout, self._tenure.place
        if saved := self._tenure.seat.saved:
            copy, files = await self._get_state(saved.state), saved.files
        else:
            copies = [await self._get_state(each.saved.state) for each in layout.heritage]
            known = [copy["pipeline"]["engine"]["vocabulary"].get("revision", 0) for copy in copies] or [0]
            lessons = await Syllabus(self._streams, layout.identity, min(known)).between(min(known), max(known))
            copy = await in_thread(lambda: _inherit(recipe, place, layout.start, layout.heritage, copies, lessons))
            files = next((each.saved.files for each in layout.heritage if each.first == 0 and place.leads), {})
        for name, blob in files.items():
            kind, _, number = name.partition("/")
            if kind in _KEPT_FOLDERS and number.isdecimal() and (data := await self._get(blob)):
                write_private(self._folder / kind / f"{number}.state", (await in_thread(_swelling(data)))["file"])
        await in_thread(lambda: Checkpoints(self._folder).save(Checkpoint(0, copy["pipeline"])))
        return copy

    async def _put_files(self, prefix: str, stored: dict[str, Blob]) -> dict[str, Blob]:
        """A numbered file never changes, so each is stored once."""
        files = {}
        for path in sorted(path for kind in _KEPT_FOLDERS for path in (self._folder / kind).glob("*.state")):
            name = f"{path.parent.name}/{path.stem}"
            if name in stored:
                files[name] = stored[name]
            elif data := await in_thread(_squeezing(path)):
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
        return await in_thread(_swelling(data))

    async def _forget_earlier_epochs(self) -> None:
        layout, keys = self._tenure.layout, self._streams.keys
        if self._tidy or not await self._tenure.all_saved():
            return
        await self._js.sweep(keys, f"{self._blobs}.seed.>")
        for epoch in range(min((each.saved.place.epoch for each in layout.heritage), default=0), layout.epoch):
            for prefix in (self._blobs, self._tenure.key):
                await self._js.sweep(keys, f"{prefix}.{layout.identity}-{epoch}.>")
        self._tidy = True


def _swelling(data: bytes) -> Callable[[], State]:
    return lambda: swell(data)


def _squeezing(path: Path) -> Callable[[], bytes | None]:
    def job() -> bytes | None:
        try:
            return squeeze({"file": path.read_bytes()})
        except FileNotFoundError:
            return None

    return job


def _inherit(
    recipe: Recipe, place: Place, start: int, heritage: list[Heritage], copies: list[State], lessons: list[Lesson]
) -> State:
    """The state of one worker in a new epoch, which reads the input from `start`."""
    new = WorkerPipeline(recipe, lambda _: None, place)
    new.sequencer, outbox, archive = Sequencer(start), dict[str, bytes](), []
    recipes = (Recipe.of(copy["pipeline"]) for copy in copies)
    olds = [WorkerPipeline(old, lambda _: None, each.saved.place) for old, each in zip(recipes, heritage, strict=True)]
    sources = [Source(old.engine, np.arange(each.first, each.stop)) for old, each in zip(olds, heritage, strict=True)]
    floors = np.zeros(LABELLED + 1, np.int64)
    for old, copy in zip(olds, copies, strict=True):
        old.restore(copy.pop("pipeline"))
        for lesson in lessons:
            old.engine.teach(lesson)
    if olds:
        base = base_of(sources)
        regroup(new.engine, sources)
        new.marks = Marks(commands=olds[base].marks.commands)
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
    """Keeps a stream's folder that is no worker's cache, where nothing will touch it."""
    kept = folder.parent.parent / "before-nats" / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    kept.parent.mkdir(0o700, exist_ok=True)
    return Path(shutil.move(folder, kept))
