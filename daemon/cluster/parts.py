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

from offbeat.daemon.read.reader import Message
from offbeat.online.batch import NOTHING, Batch, Column
from offbeat.online.jit import Array
from offbeat.online.state import State

Runs: TypeAlias = Array
"""Sequence numbers, as a row of the first and last of each unbroken run."""
Numbers: TypeAlias = tuple[str, bytes]
Texts: TypeAlias = tuple[list[str], Numbers]


class Part(msgspec.Struct, tag="part", array_like=True):
    first: int
    last: int
    covers: Numbers
    """The runs of messages that it stands for, less `first`."""
    revision: int
    """Of the vocabulary that the symbols are ids in."""
    arrived: float
    sequences: Numbers
    """Of each event's message, less `first`."""
    keys: Texts
    symbols: Numbers
    times: bytes
    flags: bytes
    origins: Texts
    ids: Texts | None
    raw: Texts | None
    messages: list[tuple[int, Message]]
    """The input itself, where the reader has a memory that must be kept up with it."""

    @classmethod
    def of(
        cls, batch: Batch, covers: Runs, revision: int, arrived: float, messages: list[tuple[int, Message]]
    ) -> "Part":
        """The batch's symbol codes are ids, and its `lines` are its messages' sequence numbers."""
        keys, origins = _texts(batch.keys), _texts(batch.origins)
        ids, raw = (None if column is None else _texts(column) for column in (batch.ids, batch.raw))
        times, flags = (
            batch.times.astype("<f8", copy=False).tobytes(),
            batch.flags.astype(np.uint8, copy=False).tobytes(),
        )
        first, last = int(covers[0, 0]), int(covers[-1, 1])
        runs, sequences, symbols = map(_numbers, (covers - first, batch.lines - first, batch.symbols.codes))
        return cls(
            first, last, runs, revision, arrived, sequences, keys, symbols, times, flags, origins, ids, raw, messages
        )

    def batch(self) -> Batch:
        ids, raw = (None if texts is None else _column(texts) for texts in (self.ids, self.raw))
        times, flags = np.frombuffer(self.times, "<f8"), np.frombuffer(self.flags, np.uint8)
        lines = _array(self.sequences, np.int64) + self.first
        symbols = Column((), _array(self.symbols, np.int32))
        return Batch(_column(self.keys), symbols, times, flags, _column(self.origins), lines, ids, raw)


def runs_of(sequences: Array) -> Runs:
    """They must ascend."""
    breaks = np.flatnonzero(np.diff(sequences) != 1)
    return np.column_stack([sequences[np.append(0, breaks + 1)], sequences[np.append(breaks, -1)]])


def _numbers(array: Array) -> Numbers:
    kind = np.min_scalar_type(-2 - int(array.max(initial=0))).newbyteorder("<")
    return kind.str, array.astype(kind).tobytes()


def _array(numbers: Numbers, kind: type) -> Array:
    return np.frombuffer(numbers[1], numbers[0]).astype(kind)


def _texts(column: Column) -> Texts:
    """Only the values that are used."""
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
    def __init__(self, position: int = 0) -> None:
        self.position = self._released = position
        """All input up to here has come."""
        self._heard: Runs = np.array([[0, position]])
        """All that has come. The first run ends at `position`."""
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
        """Without the messages that an earlier part stands for."""
        if not len(batch) or batch.lines[0] > self.furthest:
            return batch
        firsts, lasts = self._heard.T
        fresh = batch.lines > lasts[firsts.searchsorted(batch.lines, "right") - 1]
        return batch if fresh.all() else batch[fresh]

    def release(self) -> tuple[Batch | None, list[Message], float | None]:
        """The events that are next, any messages that came with them, and when the first of them arrived."""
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
        """Call it only after `release`."""
        return {"position": self.position, "held": msgspec.msgpack.encode([part for part, _ in self._held])}

    def restore(self, state: State) -> None:
        self.position = self._released = self._heard[0, 1] = state["position"]
        for part in msgspec.msgpack.decode(state["held"], type=list[Part]):
            self.add(part)


def _merged(pieces: list[Batch]) -> Batch | None:
    """In the order of their messages."""
    if len(pieces) < 2:
        return pieces[0] if pieces else None
    pieces.sort(key=lambda piece: int(piece.lines[0]))
    names = [field.name for field in fields(Batch) if all(getattr(each, field.name) is not None for each in pieces)]
    batch = Batch(**{name: _joined([getattr(each, name) for each in pieces]) for name in names})
    if all(one.lines[-1] < other.lines[0] for one, other in pairwise(pieces)):
        return batch
    return batch[np.argsort(batch.lines, kind="stable")]


def _joined(columns: Sequence[Any]) -> Any:
    if not isinstance(columns[0], Column):
        return np.concatenate(columns)
    values: list[str] = []
    codes = []
    for column in columns:
        codes.append(np.where(column.codes < 0, column.codes, column.codes + len(values)))
        values += column.values
    return Column(values, np.concatenate(codes))
