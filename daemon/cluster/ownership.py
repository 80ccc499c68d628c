"""Records which worker owns which partitions, in keys that change only by compare-and-set. The last to start wins.

The key `layout` says how many workers there are, and what they start from. Each has a *seat*, which names its holder
and its checkpoint. A worker takes its seat as it starts, so a stale twin can store no further checkpoint. One that
starts with another number of workers, or other options, first seals every seat, and then begins a new epoch from their
checkpoints. So all workers of an epoch read events alike, and no log is applied under other options than it was.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from offbeat.daemon.bus.jetstream import JetStreamError
from offbeat.daemon.cluster.blobs import Blob
from offbeat.daemon.cluster.streams import ClusterStreams
from offbeat.online.errors import SettingError, StateError
from offbeat.online.sharing.partitions import PARTITIONS, Place
from offbeat.online.state import FORMAT

log = logging.getLogger(__name__)

_REPARTITIONED = "a worker with another N or other options has divided the stream anew, so this one stops"
_WAIT_FOR_SEED = 30
"""The other workers give worker 0 this many tenths of a second to bring a trained model."""


class Fenced(StateError):
    """Another worker has taken over."""


class StoredCheckpoint(Struct):
    """A reference to a checkpoint in JetStream, with its worker's positions in the input and in its log."""

    place: Place
    state: Blob
    input: int
    log: int = 0
    files: dict[str, Blob] = {}
    """These are the model versions and the last snapshots, by their path in the stream's folder."""
    format: int = 1
    """Format 1 did not state its number."""


class InheritedCheckpoint(Struct):
    """A checkpoint from before this epoch, from which the workers start that now own its partitions."""

    saved: StoredCheckpoint
    first: int
    stop: int
    """It is the newest state of the partitions from `first` up to this one, which is excluded."""
    foreign: bool = False
    """If this is true, the checkpoint's position is not one in the present input stream."""


class EpochSettings(Struct, frozen=True):
    """The settings that all workers of an epoch have in common."""

    workers: int
    options: str
    """This is a digest of the options for reading and learning."""
    depth: int
    templated: bool

    def check(self, depth: int, templated: bool, where: str) -> None:
        """Raise SettingError if what was learned has another depth or kind of vocabulary, since it cannot be kept."""
        if depth != self.depth:
            raise SettingError(f"{where} has a depth of {depth}: pass --depth {depth}, or use another --name")
        if templated != self.templated:
            kind = "free text" if templated else "symbols"
            raise SettingError(f"{where} was learned from {kind}: use the same input options, or another --name")


class Layout(Struct):
    """The value of the key `layout`, which describes the present epoch."""

    identity: str
    input: str
    terms: EpochSettings
    start: int
    """This epoch's workers read the input from this position."""
    epoch: int = 0
    heritage: list[InheritedCheckpoint] = []
    format: int = FORMAT
    """This covers all that workers keep in JetStream. A worker of an earlier release stops when it sees it rise."""
    last_old_note: int = 0
    """The stream of notes ended here when the format rose."""

    @property
    def tag(self) -> str:
        return f"{self.identity}-{self.epoch}"


class Seat(Struct):
    """The value of one worker's key, which names the process that holds it and its last checkpoint."""

    holder: str = ""
    """This is empty once the seat is sealed."""
    saved: StoredCheckpoint | None = None


class PartitionOwnership:
    """One worker's claim to its partitions, which lasts until another process takes or seals its seat."""

    layout: Layout
    place: Place
    seat: Seat
    term: int
    """This number is greater than that of any earlier holder of the seat."""
    ends: tuple[int, int]
    """The input and the logs ended here at the start. A server that lost power may have lost what came last."""

    def __init__(self, streams: ClusterStreams, worker: int, terms: EpochSettings) -> None:
        self.streams, self._js, self._worker, self._terms = streams, streams.js, worker, terms
        self.key = f"{streams.work}.key"
        self.seeded = self.lost_input = False

    async def begin(self) -> None:
        worker, workers = self._worker, self._terms.workers
        while True:
            revision, self.layout = await self.agree(None)
            if self.layout.format < FORMAT:
                _, notes = await self.streams.bounds(self.streams.notes)
                await self._swap(
                    f"{self.key}.layout", revision, replace(self.layout, format=FORMAT, last_old_note=notes)
                )
                continue
            self.place = Place(worker, workers, self.layout.epoch)
            sequence, seat = await self._seat(self.layout, worker)
            first, last = await self.streams.bounds(self.streams.input)
            self.ends = last, (await self.streams.bounds(self.streams.log))[1]
            stood = seat.saved.input if seat.saved else self.layout.start
            lost = self.layout.input != self.streams.input or stood > last
            void = (sequence and not seat.holder) or (seat.saved and seat.saved.log > self.ends[1])
            if lost or void or self.layout.terms != self._terms:
                self.lost_input |= lost
                await self._repartition(revision, first if lost else None)
                continue
            self.seat = Seat(secrets.token_hex(8), seat.saved)
            if term := await self._swap(self._seat_key(self.layout, worker), sequence, self.seat):
                self.term = self._sequence = term
                return

    async def save(self, saved: StoredCheckpoint) -> None:
        seat = Seat(self.seat.holder, saved)
        while not (sequence := await self._swap(self._seat_key(self.layout, self.place.worker), self._sequence, seat)):
            # A save that was cancelled may have gone through.
            self._sequence, found = await self._seat(self.layout, self.place.worker)
            self._check_seat(found)
        self.seat, self._sequence = seat, sequence

    def notice(self, subject: str, sequence: int, data: bytes) -> None:
        """Look at a key that has changed, and raise Fenced if this worker has lost its seat."""
        if subject == f"{self.key}.layout" and _decode_layout(data).tag != self.layout.tag:
            raise Fenced(_REPARTITIONED)
        if subject == self._seat_key(self.layout, self.place.worker) and sequence > self.term:
            self._check_seat(msgspec.msgpack.decode(data, type=Seat))

    async def all_saved(self) -> bool:
        """Return whether every worker has a checkpoint in this epoch, so that the earlier epochs are not needed."""
        for worker in range(self.place.workers):
            if not (await self._seat(self.layout, worker))[1].saved:
                return False
        return True

    def consumer(self, layout: Layout) -> str:
        return f"offbeat-{self.streams.name}-{layout.tag}"

    def _check_seat(self, seat: Seat) -> None:
        if not seat.holder:
            raise Fenced(_REPARTITIONED)
        if seat.holder != self.seat.holder:
            raise Fenced(f"another worker {self.place.worker}/{self.place.workers} has started, so this one stops")

    async def agree(self, seed: Callable[[], Awaitable[StoredCheckpoint]] | None) -> tuple[int, Layout]:
        """Return the layout, after its revision. If there is none, `seed` stores what the folder has learned."""
        patience = 0 if seed or self._worker == 0 else _WAIT_FOR_SEED
        while not (stored := await self._js.last(self.streams.keys, f"{self.key}.layout")):
            if (patience := patience - 1) >= 0:
                await asyncio.sleep(0.1)
                continue
            heritage = [InheritedCheckpoint(await seed(), 0, PARTITIONS, foreign=True)] if seed else []
            start, _ = await self.streams.bounds(self.streams.input)
            layout = Layout(secrets.token_hex(6), self.streams.input, self._terms, start, heritage=heritage)
            self.seeded = bool(await self._swap(f"{self.key}.layout", 0, layout) and seed)
        layout = _decode_layout(stored.data)
        self._terms.check(layout.terms.depth, layout.terms.templated, "the stream in JetStream")
        return stored.sequence, layout

    async def _repartition(self, revision: int, restart: int | None) -> None:
        """Begin a new epoch. `restart` is where to read from, if the old positions mean nothing any more."""
        old, heritage, starts = self.layout, [], []
        for worker in range(old.terms.workers):
            saved, partitions = await self._seal(old, worker), Place(worker, old.terms.workers).partitions
            first, stop = int(partitions[0]), int(partitions[-1]) + 1
            starts.append(saved.input if saved else old.start)
            if saved:
                heritage.append(InheritedCheckpoint(saved, first, stop))
            else:
                clipped = (
                    replace(each, first=max(each.first, first), stop=min(each.stop, stop)) for each in old.heritage
                )
                heritage += [each for each in clipped if each.first < each.stop]
        if restart is not None:
            heritage = [replace(each, foreign=True) for each in heritage]
        start = min(starts) if restart is None else restart
        new = Layout(
            old.identity, self.streams.input, self._terms, start, old.epoch + 1, heritage, FORMAT, old.last_old_note
        )
        if await self._swap(f"{self.key}.layout", revision, new):
            change = (
                old.terms.workers,
                new.terms.workers,
                ", with new options" * (old.terms.options != new.terms.options),
            )
            log.info("%s: moved the partitions of %d workers to %d%s", self.streams.name, *change)
            with suppress(JetStreamError):
                await self._js.attempt(f"$JS.API.CONSUMER.DELETE.{old.input}.{self.consumer(old)}", b"")

    async def _seal(self, layout: Layout, worker: int) -> StoredCheckpoint | None:
        while True:
            sequence, seat = await self._seat(layout, worker)
            sealed = sequence and not seat.holder
            if sealed or await self._swap(self._seat_key(layout, worker), sequence, Seat("", seat.saved)):
                return seat.saved

    def _seat_key(self, layout: Layout, worker: int) -> str:
        return f"{self.key}.{layout.tag}.seat.{worker}"

    async def _seat(self, layout: Layout, worker: int) -> tuple[int, Seat]:
        stored = await self._js.last(self.streams.keys, self._seat_key(layout, worker))
        return (stored.sequence, msgspec.msgpack.decode(stored.data, type=Seat)) if stored else (0, Seat())

    async def _swap(self, key: str, after: int, value: Struct) -> int | None:
        return await self._js.swap(self.streams.keys, key, after, msgspec.msgpack.encode(value))


def _decode_layout(data: bytes) -> Layout:
    if msgspec.msgpack.decode(data).get("format") not in range(1, FORMAT + 1):
        raise StateError("the stream's state in JetStream was written by a newer release of offbeat: upgrade")
    return msgspec.msgpack.decode(data, type=Layout)
