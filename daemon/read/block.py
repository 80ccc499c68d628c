"""What a decoder takes, a block of bytes, and what it gives, a table of records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array
from offbeat.online.spans import Spans, as_array, as_text

Cause: TypeAlias = Literal["syntax", "size", "nesting", "symbol", "label"]


class Message(NamedTuple):
    """One message from a bus."""

    topic: str
    payload: bytes
    time: float
    """When it arrived."""
    delayed: bool
    """Whether it waited in a backlog."""


class Rejection(NamedTuple):
    """Where a record was skipped, and why."""

    where: str
    cause: str
    """One of the words in Cause."""
    detail: str


@dataclass
class Block:
    """Some messages joined by newlines, or a stretch of a file. A record is known by its offset in `data`."""

    data: bytes
    bounds: Array
    """Message i is `data[bounds[i] : bounds[i + 1] - 1]`. A stretch of a file counts as one message."""
    topics: Column
    times: Array
    """When each message arrived, or when the file was last written."""
    delayed: Array
    """For each message, whether that time says nothing about its events."""
    on_reject: Callable[[Rejection], None]
    file: str | None = None
    line: int = 1
    """In a file, the number of the first line."""
    final: bool = True
    """False if more of the file follows, so that the last record may be incomplete."""
    paused: bool = False
    """True if more may follow, but not soon, so that no complete record should be held back."""
    reported: int = 0
    """Faults before this offset were reported when the block before was read."""
    numbered: bool = False
    """Whether a record's line is the index of its message."""

    @classmethod
    def of(cls, messages: Sequence[Message], on_reject: Callable[[Rejection], None]) -> Self:
        topics, payloads, times, delayed = (list(map(itemgetter(field), messages)) for field in range(4))
        bounds = np.zeros(len(payloads) + 1, np.int64)
        np.add.accumulate(np.fromiter(map(len, payloads), np.int64, len(payloads)) + 1, out=bounds[1:])
        # Counting one topic is far quicker than numbering them all.
        is_one = bool(topics) and topics[0] == topics[-1] and topics.count(topics[0]) == len(topics)
        names = Column.constant(topics[0], len(topics)) if is_one else Column.of(topics)
        data = b"\n".join(payloads)
        return cls(data, bounds, names, np.array(times, np.float64), np.array(delayed, np.bool_), on_reject)

    @property
    def is_stretch(self) -> bool:
        """Whether the block goes on from the one before, as part of a file that is not a recording of messages."""
        return self.file is not None and len(self.times) == 1

    @cached_property
    def newlines(self) -> Array:
        is_newline: Array = as_array(self.data) == ord("\n")
        return is_newline.nonzero()[0]

    @cached_property
    def line_starts(self) -> Array:
        return np.concatenate(([0], self.newlines + 1))

    def lines(self) -> list[str]:
        return as_text(self.data).split("\n")

    def line_spans(self) -> Spans:
        """Every line, without its line end."""
        ends = np.concatenate((self.newlines, [len(self.data)]))
        if b"\r" in self.data:
            ends -= (as_array(self.data)[ends - 1] == ord("\r")) & (ends > self.line_starts)
        return Spans(self.data, self.line_starts, ends)

    def messages(self) -> Iterable[tuple[int, str, bytes]]:
        """Each message's offset, topic and payload."""
        spans = zip(pairwise(self.bounds.tolist()), self.topics.codes.tolist(), strict=True)
        return ((start, self.topics.values[code], self.data[start : end - 1]) for (start, end), code in spans)

    def messages_at(self, offsets: Array) -> Array:
        if len(self.times) == 1:
            return np.zeros(len(offsets), np.int64)
        # Offsets ascend, so it is cheaper to look up each message than each record.
        firsts = offsets.searchsorted(self.bounds)
        return np.arange(len(self.times)).repeat(firsts[1:] - firsts[:-1])

    def lines_at(self, offsets: Array) -> Array:
        if self.file is None:
            return self.messages_at(offsets) if self.numbered else np.zeros(len(offsets), np.int64)
        return np.searchsorted(self.newlines, offsets) + self.line

    def wheres(self, offsets: Array) -> list[str]:
        if self.file is None:
            return [self.topics.text(message) for message in (self.bounds.searchsorted(offsets, "right") - 1).tolist()]
        return [f"{self.file}:{line}" for line in self.lines_at(offsets).tolist()]

    def reject(self, offsets: int | Array, cause: Cause, detail: str) -> None:
        offsets = np.atleast_1d(offsets)
        for where in self.wheres(offsets[offsets >= self.reported]):
            self.on_reject(Rejection(where, cause, detail))


class Coded(NamedTuple):
    """Like a Column, for values of any type."""

    values: list[Any]
    codes: Array


class SymbolLists(NamedTuple):
    """A list of symbols for each record, laid end to end."""

    lengths: Array
    symbols: Column


Values: TypeAlias = Sequence[Any] | Array | Column | Coded | Spans | SymbolLists | None
"""A field's value in each record. None, and in a Column the code NOTHING, mark one that is missing."""

WHOLE = ""
"""The name under which a table gives each record's own text."""
# These names start with a character that no user can type in an option, so they hide no field.
TEXT = "\0text"
"""Where a table has this, it is the free text, with the lines of each event joined."""
PREFIX = "\0prefix"
"""What a wrapper put before a raw line."""
PRODUCER = "\0producer"
"""The part of that prefix which says who wrote the line."""
STAMPED = "\0stamped"
"""A raw line, from where its timestamp would start."""


class Table(NamedTuple):
    """The records of one block, whose fields are made into columns on demand."""

    offsets: Array
    """Where in the block each record starts, ascending."""
    field: Callable[[str], Values]
    """The values at a dotted path, or None if no record has one."""
    sample: Callable[[], Any] = dict
    """A first record, from which to tell the user what fields there are."""
    rest: int | None = None
    """In a block that is not final, where the part that is still to be read starts."""


class Fields(dict[str, Values]):
    """Remembers the fields that `make` gives. Unlike `functools.cache`, it costs next to nothing to set up."""

    def __init__(self, make: Callable[[str], Values]) -> None:
        self._make = make

    def __missing__(self, path: str) -> Values:
        self[path] = values = self._make(path)
        return values


class Needs(NamedTuple):
    """What a decoder is told when it is made."""

    paths: Sequence[str] = ()
    """Every field that its tables will be asked for."""
    leads: Sequence[str] = ()
    """Those that can hold the symbol."""
    records: str | None = None
    """The path of the array that holds the records, if they are not at the top."""
    producers: Sequence[str] = ()
    """Fields in which the lines of one event do not differ."""


class Decoder:
    """Reads one format, from one file or from any number of messages."""

    by_line = True
    """Whether a file must be cut at line ends."""
    binary = False
    headed = False
    """Whether a file starts with lines that are no records."""
    divisible = True
    """Whether a file can be cut into messages that each read on their own."""
    tabular = False
    """Whether the order of a file's records says less than their times do."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs

    def decode(self, block: Block) -> Table:
        raise NotImplementedError

    def heading(self) -> bytes:
        """What must come before any of the file's records, for them to be read on their own."""
        return b""
