"""Events on their way from the worker that read them to the one that owns their keys.

Routers race, so parts reach a log in any order, and some twice. Each says which input messages it stands for, even if
it holds none of their events. The owner lets events through only in the order of the input, and only once.
"""

from collections.abc import Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any, TypeAlias

import msgspec
import numpy as np

from offbeat.daemon.cluster.format_1 import ECHO
from offbeat.daemon.read.reader import Message
from offbeat.online.batch import NO_LEVEL, NOTHING, Batch, Column
from offbeat.online.jit import Array
from offbeat.online.state import State

Runs: TypeAlias = Array
"""Sequence numbers are held as one row for each unbroken run, with its first and its last."""
Numbers: TypeAlias = tuple[str, bytes]
Texts: TypeAlias = tuple[list[str], Numbers]


class Part(msgspec.Struct, tag="part", array_like=True):
    """One worker's events from some input messages, as columns. It is stored by position, so add fields at the end."""

    first: int
    last: int
    covers: Numbers
    """These are the runs of messages that the part stands for, less `first`."""
    revision: int
    """The symbols are ids in this revision of the vocabulary."""
    arrived: float
    sequences: Numbers
    """This is the sequence number of each event's message, less `first`."""
    keys: Texts
    symbols: Numbers
    times: bytes
    flags: bytes
    origins: Texts
    ids: Texts | None
    raw: Texts | None
    messages: list[tuple[int, Message]]
    """The input itself comes along where the reader has a memory that must be kept up with it."""
    sources: Texts | None = None
    levels: bytes | None = None
    details: Texts | None = None

    @classmethod
    def of(
        cls, batch: Batch, covers: Runs, revision: int, arrived: float, messages: list[tuple[int, Message]]
    ) -> "Part":
        """Make a part of a batch whose symbol codes are ids, and whose `lines` are its messages' sequence numbers."""
        keys, origins = _texts(batch.keys), _texts(batch.origins)
        optional = batch.ids, batch.raw, batch.sources, batch.details
        ids, raw, sources, details = (None if column is None else _texts(column) for column in optional)
        levels = None if batch.levels is None else batch.levels.astype(np.uint8, copy=False).tobytes()
        times, flags = (
            batch.times.astype("<f8", copy=False).tobytes(),
            batch.flags.astype(np.uint8, copy=False).tobytes(),
        )
        first, last = int(covers[0, 0]), int(covers[-1, 1])
        runs, sequences, symbols = map(_numbers, (covers - first, batch.lines - first, batch.symbols.codes))
        columns = sequences, keys, symbols, times, flags, origins, ids, raw
        return cls(first, last, runs, revision, arrived, *columns, messages, sources, levels, details)

    def batch(self) -> Batch:
        optional = self.ids, self.raw, self.sources, self.details
        ids, raw, sources, details = (None if texts is None else _column(texts) for texts in optional)
        levels = None if self.levels is None else np.frombuffer(self.levels, np.uint8)
        times, flags = np.frombuffer(self.times, "<f8"), np.frombuffer(self.flags, np.uint8)
        lines = _array(self.sequences, np.int64) + self.first
        symbols = Column((), _array(self.symbols, np.int32))
        keys, origins = _column(self.keys), _column(self.origins)
        batch = Batch(
            keys, symbols, times, flags, origins, lines, ids, raw, sources=sources, levels=levels, details=details
        )
        return batch[echoes == 0] if (echoes := flags & ECHO).any() else batch


def runs_of(sequences: Array) -> Runs:
    """Return the unbroken runs in ascending sequence numbers."""
    breaks = np.flatnonzero(np.diff(sequences) != 1)
    return np.column_stack([sequences[np.append(0, breaks + 1)], sequences[np.append(breaks, -1)]])


def _numbers(array: Array) -> Numbers:
    kind = np.min_scalar_type(-2 - int(array.max(initial=0))).newbyteorder("<")
    return kind.str, array.astype(kind).tobytes()


def _array(numbers: Numbers, kind: type) -> Array:
    return np.frombuffer(numbers[1], numbers[0]).astype(kind)


def _texts(column: Column) -> Texts:
    """Encode a column with only the values that it uses."""
    codes, used = column.codes.astype(np.intp), np.zeros(len(column.values) + 1, np.bool_)
    used[codes if len(column.values) > 1 else 0] = True
    if used[:-1].all():
        return list(column.values), _numbers(column.codes)
    kept, places = np.flatnonzero(used[:-1]), np.full(len(used), NOTHING, np.int32)
    places[kept] = np.arange(len(kept))
    return list(map(column.values.__getitem__, kept.tolist())), _numbers(places.take(codes))


def _column(texts: Texts) -> Column:
    return Column(texts[0], _array(texts[1], np.int32))


class Sequencer:
    """Holds parts until all the input before them has come, and releases each event once, in the input's order."""

    def __init__(self, position: int = 0) -> None:
        self.position = self._released = position
        """All input up to this sequence number has come."""
        self._heard: Runs = np.array([[0, position]])
        """These runs hold all that has come. The first ends at `position`."""
        self._held: list[tuple[Part, Batch]] = []

    @property
    def furthest(self) -> int:
        return int(self._heard[-1, 1])

    def add(self, part: Part) -> None:
        if part.last <= self.position:
            return
        self._held.append((part, self._unheard(part.batch())))
        runs = np.concatenate([self._heard, _array(part.covers, np.int64).reshape(-1, 2) + part.first])
        runs = runs[np.argsort(runs[:, 0], kind="stable")]
        reached = np.maximum.accumulate(runs[:, 1])
        breaks = np.flatnonzero(runs[1:, 0] > reached[:-1] + 1)
        self._heard = np.column_stack([runs[np.append(0, breaks + 1), 0], reached[np.append(breaks, -1)]])
        self.position = int(self._heard[0, 1])

    def _unheard(self, batch: Batch) -> Batch:
        """Return the batch without the messages that an earlier part stands for."""
        if not len(batch) or batch.lines[0] > self.furthest:
            return batch
        firsts, lasts = self._heard.T
        fresh = batch.lines > lasts[firsts.searchsorted(batch.lines, "right") - 1]
        return batch if fresh.all() else batch[fresh]

    def release(self) -> tuple[Batch | None, list[Message], float | None]:
        """Return the events that are next, any messages that came with them, and when the first of them arrived."""
        span, self._released = [self._released + 1, self.position + 1], self.position
        if span[0] == span[1]:
            return None, [], None
        due = [(part, batch) for part, batch in self._held if part.first < span[1]]
        self._held = [(part, batch) for part, batch in self._held if part.last >= span[1]]
        messages = {number: each for part, _ in due for number, each in part.messages if span[0] <= number < span[1]}
        pieces = [batch[slice(*batch.lines.searchsorted(span))] for _, batch in due]
        batch = _merged([piece for piece in pieces if len(piece)])
        return batch, [messages[number] for number in sorted(messages)], min(part.arrived for part, _ in due)

    def state(self) -> State:
        """Return the position and the held parts. Call it only after `release`."""
        return {"position": self.position, "held": msgspec.msgpack.encode([part for part, _ in self._held])}

    def restore(self, state: State) -> None:
        self.position = self._released = self._heard[0, 1] = state["position"]
        for part in msgspec.msgpack.decode(state["held"], type=list[Part]):
            self.add(part)


def _merged(pieces: list[Batch]) -> Batch | None:
    """Join the pieces in the order of their messages."""
    if len(pieces) < 2:
        return pieces[0] if pieces else None
    pieces.sort(key=lambda piece: int(piece.lines[0]))
    names = [field.name for field in fields(Batch) if any(getattr(each, field.name) is not None for each in pieces)]
    batch = Batch(**{name: _joined([_or_blank(each, name) for each in pieces]) for name in names})
    if all(one.lines[-1] < other.lines[0] for one, other in pairwise(pieces)):
        return batch
    return batch[np.argsort(batch.lines, kind="stable")]


def _or_blank(batch: Batch, name: str) -> Any:
    """Return the batch's column or, if it lacks it, one that says nothing about any row."""
    if (column := getattr(batch, name)) is not None:
        return column
    if name == "levels":
        return np.full(len(batch), NO_LEVEL, np.uint8)
    if name in ("sources", "details"):
        return Column((), np.full(len(batch), NOTHING, np.int32))
    return Column.constant("", len(batch))


def _joined(columns: Sequence[Any]) -> Any:
    if not isinstance(columns[0], Column):
        return np.concatenate(columns)
    values: list[str] = []
    codes = []
    for column in columns:
        codes.append(np.where(column.codes < 0, column.codes, column.codes + len(values)))
        values += column.values
    return Column(values, np.concatenate(codes))
