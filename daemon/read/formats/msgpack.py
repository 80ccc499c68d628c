"""msgpack maps: alone, one after another, or in an array. A map whose symbol is an array holds columns.

Kernels find where each value lies, so only the distinct values of the wanted fields become Python objects.
"""

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from offbeat.daemon.read.block import Block, Cause, Coded, Decoder, Table, Values
from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.formats.fields import pluck
from offbeat.daemon.read.limits import MAX_NESTING
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.spans import Spans, as_array

_MAP, _ARRAY, _OTHER, _CUT_OFF, _TOO_DEEP = range(5)
_FAULTS: dict[int, tuple[Cause, str]] = {
    _OTHER: ("syntax", "not a msgpack map"),
    _CUT_OFF: ("syntax", "the msgpack data is cut off or damaged"),
    _TOO_DEEP: ("nesting", f"nested more than {MAX_NESTING} deep"),
}
# The columns of the table of all maps' entries.
_RECORD, _NAME, _VALUE, _END, _LENGTH = range(5)
_NUMBERS = {0xCA: ">f4", 0xCB: ">f8", 0xCE: ">u4", 0xCF: ">u8", 0xD3: ">i8"}
_TIME_TAGS = (0xCB, 0xCE, 0xCF, 0xD7, 0xC7)
"""The first bytes of a float, of a whole number of a time's size, and of an extension."""
_LISTS = ("symbols", "outputs")


def _layouts() -> Array:
    """For each first byte: the kind, the width of the length that follows, and the length or size that is fixed."""
    table = np.zeros((256, 3), np.int64)
    table[:, 0] = _OTHER
    for first, kind, count in ((0x80, _MAP, 16), (0x90, _ARRAY, 16), (0xA0, _OTHER, 32)):
        table[first : first + count, 0], table[first : first + count, 2] = kind, range(count)
    table[[0xC4, 0xC5, 0xC6, 0xC7, 0xC8, 0xC9, 0xD9, 0xDA, 0xDB], 1] = [1, 2, 4] * 3
    table[0xC7:0xD9, 2] = [1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17]
    table[0xDC:0xE0, :2] = [(_ARRAY, 2), (_ARRAY, 4), (_MAP, 2), (_MAP, 4)]
    return table


_LAYOUTS = _layouts()


class Msgpack(Decoder):
    """Reads each map as a record, or as columns of records."""

    by_line = False
    binary = True

    def decode(self, block: Block) -> Table:
        maps = _Maps(block, self.needs.leads, self.needs.paths)

        def named(name: str) -> list[Any] | None:
            values = maps.values(name)
            return None if values is None else list(as_list(values, len(maps.offsets)))

        def field(path: str) -> Values:
            return pluck(named, path) if "." in path else maps.values(path)

        return Table(maps.offsets, field, maps.sample, maps.rest)


class _Maps:
    """The maps in a block, and where their entries lie."""

    def __init__(self, block: Block, leads: Sequence[str], paths: Sequence[str]) -> None:
        self._block, self._data = block, as_array(block.data)
        found = np.empty((len(block.data) + 1, 2), np.int64)
        entries = np.empty((len(block.data) // 2 + 2, 5), np.int64)
        stack = np.empty(MAX_NESTING, np.int64)
        count, filled, self.rest = _frame(self._data, block.bounds, block.final, stack, found, entries)
        self._starts, kinds = found[:count, 0], found[:count, 1]
        for fault, (cause, detail) in _FAULTS.items() if kinds.any() else ():
            block.reject(self._starts[kinds == fault], cause, detail)
        self._entries = entries[:filled]
        self._names, self._codes = _decoded(Spans(block.data, *self._entries[:, [_NAME, _VALUE]].T.copy()))
        self._lengths = self._column_lengths(leads, paths)
        self._rows = np.where(self._lengths < 0, kinds == _MAP, self._lengths)
        self.offsets = np.repeat(self._starts, self._rows)

    def _column_lengths(self, leads: Sequence[str], paths: Sequence[str]) -> Array:
        """How long each map's columns are, or -1 for a single record."""
        lengths = np.full(len(self._starts), -1, np.int64)
        for lead in leads:
            if lead not in _LISTS and (entries := self._named(lead)) is not None:
                np.maximum.at(lengths, entries[:, _RECORD], entries[:, _LENGTH])
        for path in paths if (lengths > 0).any() else ():
            if (entries := self._named(path)) is not None:
                own, due = entries[:, _LENGTH], lengths[entries[:, _RECORD]]
                uneven = np.unique(entries[(own >= 0) & (due > 0) & (own != due), _RECORD])
                self._block.reject(self._starts[uneven], "syntax", "the columns differ in length")
                lengths[uneven] = 0
        return lengths

    def _named(self, name: str) -> Array | None:
        codes = [code for code, found in enumerate(self._names) if found == name or (found is None and name == "time")]
        if not codes:
            return None
        return self._entries[self._codes == codes[0] if len(codes) == 1 else np.isin(self._codes, codes)]

    def values(self, name: str) -> Values:
        if (entries := self._named(name)) is None or not len(self.offsets):
            return None
        starts, ends = np.zeros((2, len(self.offsets)), np.int64)
        firsts = np.cumsum(self._rows) - self._rows
        _spread(self._data, entries, self._lengths, firsts, np.empty(MAX_NESTING, np.int64), starts, ends)
        tag = int(self._data[starts[0]])
        if tag in _NUMBERS and ends.all() and (self._data[starts] == tag).all():
            kind = np.dtype(_NUMBERS[tag])
            everywhere: Array = np.ndarray(len(self._data) - kind.itemsize, kind, self._block.data, 1, (1,))
            return everywhere[starts]
        return _decoded(Spans(self._block.data, starts, ends))

    def sample(self) -> dict[Any, Any]:
        return {name: None for name in self._names if isinstance(name, str)}


def _decoded(spans: Spans) -> Coded:
    """An empty span is a missing value."""
    firsts, codes = spans.distinct()
    pieces = [piece or b"\xc0" for piece in spans[firsts].pieces()]
    values = _unpack(b"\xdd" + len(pieces).to_bytes(4) + b"".join(pieces))
    return Coded(list(map(_unpack, pieces)) if values is None else values, codes)


def _unpack(data: bytes) -> Any:
    try:
        return msgpack.unpackb(data, unicode_errors="backslashreplace", timestamp=1, ext_hook=_event_time)
    except (ValueError, OverflowError):
        return None


def _event_time(code: int, data: bytes) -> float | None:
    """Fluent's extension 0 holds seconds and nanoseconds. Any other is no value."""
    return int.from_bytes(data[:4]) + int.from_bytes(data[4:]) / 1e9 if code == 0 and len(data) == 8 else None


@lean
def _frame(data: Array, bounds: Array, final: bool, stack: Array, found: Array, entries: Array) -> tuple[int, int, int]:
    """Find each map, or fault, and the maps' entries. An outer array is stepped into, so it may be of any size."""
    count = filled = 0
    for message in range(len(bounds) - 1):
        at, stop, last = bounds[message], bounds[message + 1] - 1, _MAP
        while at < stop:
            start, before = at, filled
            kind, length, at = _head(data, at, stop)
            if kind == _ARRAY:
                time, time_end, record = _pair(data, at, stop, stack) if length == 2 else (0, 0, 0)
                if record < 0 and not final:
                    return count, filled, start
                if record <= 0:
                    continue
                # The time becomes the map's first entry, under an empty name.
                entries[filled, _RECORD], entries[filled, _NAME], entries[filled, _VALUE] = count, time, time
                entries[filled, _END], entries[filled, _LENGTH] = time_end, -1
                filled += 1
                kind, length, at = _head(data, record, stop)
            for _ in range(length if kind == _MAP else 0):
                value = _skip(data, at, stop, stack)
                end = _skip(data, value, stop, stack) if value > 0 else value
                if end < 0:
                    kind, at, filled = -end, stop, before
                    break
                inner, size, _ = _head(data, value, stop)
                entries[filled, _RECORD], entries[filled, _NAME], entries[filled, _VALUE] = count, at, value
                entries[filled, _END], entries[filled, _LENGTH] = end, size if inner == _ARRAY else -1
                at, filled = end, filled + 1
            if kind == _CUT_OFF and not final:
                return count, filled, start
            # Text reads as a long run of small numbers, which is one fault.
            if kind == _MAP or last == _MAP:
                found[count, 0], found[count, 1] = start, kind
                count += 1
            last = kind
    return count, filled, len(data)


@step
def _pair(data: Array, at: int, stop: int, stack: Array) -> tuple[int, int, int]:
    """Where the time starts and ends in Fluent Bit's [time, record] or [[time, metadata], record], and the record.

    The last is 0 if the array is no such pair, and -1 if it is cut off too early to tell.
    """
    kind, length, inner = _head(data, at, stop)
    time = inner if kind == _ARRAY and length == 2 else at
    kind, _, time_end = _head(data, time, stop)
    if kind != _OTHER or data[time] not in _TIME_TAGS:
        return 0, 0, -1 if kind == _CUT_OFF else 0
    record = _skip(data, at, stop, stack)
    kind = _head(data, record, stop)[0] if record > 0 else -record
    return time, time_end, record if kind == _MAP else -1 if kind == _CUT_OFF else 0


@lean
def _spread(
    data: Array, entries: Array, lengths: Array, firsts: Array, stack: Array, starts: Array, ends: Array
) -> None:
    """Give each row the span of its value. In a map of columns, a value that is no array holds for every row."""
    for entry in range(len(entries)):
        record, at, stop = entries[entry, _RECORD], entries[entry, _VALUE], entries[entry, _END]
        column = lengths[record] >= 0 and entries[entry, _LENGTH] >= 0
        if column:
            at = _head(data, at, stop)[2]
        if column and entries[entry, _LENGTH] != lengths[record]:
            continue
        for row in range(firsts[record], firsts[record] + abs(lengths[record])):
            starts[row], ends[row] = at, stop
            if column:
                kind, _, end = _head(data, at, stop)
                ends[row] = at = end if kind == _OTHER else _skip(data, at, stop, stack)


@hot
def _head(data: Array, at: int, stop: int) -> tuple[int, int, int]:
    """A value's kind, how many items it holds, and where they start or the value ends."""
    if at >= stop:
        return _CUT_OFF, 0, stop
    tag = data[np.uint64(at)]
    kind, end, length = _LAYOUTS[tag, 0], at + 1 + _LAYOUTS[tag, 1], 0
    for byte in range(at + 1, min(end, stop)):
        length = length << 8 | data[byte]
    length += _LAYOUTS[tag, 2]
    if kind == _OTHER:
        end, length = end + length, 0
    return (kind, length, end) if end <= stop else (_CUT_OFF, 0, stop)


@step
def _skip(data: Array, at: int, stop: int, stack: Array) -> int:
    """Where the value at `at` ends, or a fault, negated."""
    depth, left = 0, 1
    while True:
        kind, length, at = _head(data, at, stop)
        left -= 1
        if kind == _CUT_OFF:
            return -_CUT_OFF
        if length:
            if depth == MAX_NESTING - 1:
                return -_TOO_DEEP
            stack[depth] = left
            depth, left = depth + 1, length * 2 if kind == _MAP else length
        while not left:
            if not depth:
                return at
            depth -= 1
            left = stack[depth]
