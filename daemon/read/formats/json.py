"""JSON objects, however they are laid out: one a line, indented, or in arrays of any size.

A kernel finds each object by its brackets and blanks out everything else, so that a broken record costs only itself.
msgspec then decodes the whole block in one call, and builds only the fields that were asked for.
"""

import json
import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Cause, Decoder, Needs, Table, Values
from offbeat.daemon.read.formats.fields import pluck, splits, table_of
from offbeat.daemon.read.limits import MAX_NESTING
from offbeat.online.jit import Array, hot, lean
from offbeat.online.spans import Spans, as_array

_OBJECT, _OTHER, _CUT_OFF, _TOO_DEEP = range(4)
_FAULTS: dict[int, tuple[Cause, str]] = {
    _OTHER: ("syntax", "not a JSON object"),
    _CUT_OFF: ("syntax", "the JSON object is cut off, or lacks a quote or a bracket"),
    _TOO_DEEP: ("nesting", f"nested more than {MAX_NESTING} deep"),
}
_NEWLINE, _SPACE, _QUOTE, _COMMA, _COLON, _BACKSLASH, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'\n ",:\\{}[]'
_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[]}])', re.DOTALL)
_WORDY = np.array([chr(byte).isalnum() for byte in range(256)])


class Json(Decoder):
    by_line = False

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        names = dict.fromkeys(name for path in needs.paths for name, _ in splits(path) if _is_plain(name))
        self._slots = {name: f"field{number}" for number, name in enumerate(names)}
        fields = [(slot, Any, None) for slot in self._slots.values()]
        rename = {slot: name for name, slot in self._slots.items()}
        self._record = msgspec.defstruct("Record", fields, rename=rename, gc=False)
        self._decoder = msgspec.json.Decoder(self._record)

    def decode(self, block: Block) -> Table:
        spans, objects, rest = _objects(block)
        try:
            records = self._decoder.decode_lines(objects.data)
        except ValueError:
            records = [self._one(block, start, end) for start, end in spans.tolist()]
            spans = spans[np.array([record is not None for record in records], np.bool_)]
            records = [record for record in records if record is not None]

        def named(name: str) -> list[Any] | None:
            return list(map(attrgetter(self._slots[name]), records)) if name in self._slots else None

        def field(path: str) -> Values:
            if path == WHOLE:
                return Spans(block.data, *spans.T.copy())
            return pluck(named, path)

        return Table(spans[:, 0], field, lambda: document(block.data[spans[0, 0] : spans[0, 1]]), rest)

    def _one(self, block: Block, start: int, end: int) -> Any:
        try:
            return self._decoder.decode(block.data[start:end])
        except ValueError:
            record = _document_at(block, start, end)
            return None if record is None else self._record(*map(record.get, self._slots))


class Envelopes(Decoder):
    """The base of formats in which one JSON object holds any number of records."""

    by_line = False
    shape: str
    """What an object should be, for the user."""

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        """May take the shape for granted: an error from a missing or mistyped part rejects the object."""
        raise NotImplementedError

    def decode(self, block: Block) -> Table:
        spans, _, rest = _objects(block)
        offsets: list[int] = []
        records: list[dict[str, Any]] = []
        for start, end in spans.tolist():
            if (envelope := _document_at(block, start, end)) is None:
                continue
            try:
                records += list(self.unwrap(envelope))
            except (AttributeError, LookupError, TypeError, ValueError):
                block.reject(start, "syntax", f"not {self.shape}")
            offsets += [start] * (len(records) - len(offsets))
        return table_of(offsets, records, rest)


def document(data: bytes) -> Any:
    """Real input also has NaN, trailing commas and broken characters, which JSON and msgspec forbid."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        value = json.loads(_LAST_COMMA.sub(r"\1", data.decode(errors="replace")), strict=False)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _document_at(block: Block, start: int, end: int) -> Any:
    try:
        return document(block.data[start:end])
    except ValueError as error:
        block.reject(start, "syntax", f"not valid JSON ({getattr(error, 'msg', 'a number is too long')})")
        return None


def _is_plain(name: str) -> bool:
    """Whether msgspec can take this as a field's name."""
    return name.isprintable() and '"' not in name and "\\" not in name


def _objects(block: Block) -> tuple[Array, Array, int]:
    """Each object's start and end, a copy of the data that holds nothing else, and where the unread rest starts."""
    data = as_array(block.data)
    objects = data.copy()
    found = np.empty((len(data) // 2 + 1, 3), np.int64)
    count, rest = _frame(data, block.bounds, block.final, objects, found)
    found = found[:count]
    if found[:, 2].any():
        for fault, (cause, detail) in _FAULTS.items():
            block.reject(found[found[:, 2] == fault, 0], cause, detail)
        found = found[found[:, 2] == _OBJECT]
    return found[:, :2].copy(), objects[:rest], rest


@lean
def _frame(data: Array, bounds: Array, final: bool, objects: Array, found: Array) -> tuple[int, int]:
    count = 0
    for message in range(len(bounds) - 1):
        at, stop = bounds[message], bounds[message + 1] - 1
        line, listed = at, False
        while at < stop:
            byte = data[at]
            if byte <= _SPACE or byte in (_COMMA, _OPEN_LIST, _CLOSE_LIST):
                objects[at] = _SPACE
                at += 1
                if byte == _NEWLINE:
                    line = at
                listed = byte in (_COMMA, _OPEN_LIST) or (listed and byte == _SPACE)
                continue
            if byte == _OPEN:
                end, kind = _object_end(data, at, stop, at - line)
            else:
                end, kind = _other_end(data, at, stop, listed), _OTHER
            if end == stop and kind != _OBJECT and not final:
                return count, at
            found[count, 0], found[count, 1], found[count, 2] = at, end, kind
            count += 1
            if kind != _OBJECT:
                for blank in range(at, end):
                    objects[blank] = _SPACE
            at, listed = end, False
    return count, len(data)


@hot
def _other_end(data: Array, at: int, stop: int, listed: bool) -> int:
    """What is not an object takes the rest of its line, or in an array the rest of its element."""
    while at < stop and data[at] != _NEWLINE and not (listed and data[at] == _COMMA):
        at += 1
    return at


@hot
def _awaits_value(byte: int) -> bool:
    return byte in (_COMMA, _COLON, _OPEN_LIST)


@hot
def _object_end(data: Array, start: int, stop: int, indent: int) -> tuple[int, int]:
    at, depth, deepest, last = start, 0, 0, start
    line = -1
    packed = False
    while at < stop:
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            at += 1
            while at < stop and data[np.uint64(at)] != _QUOTE:
                if data[np.uint64(at)] == _NEWLINE:
                    return at, _CUT_OFF
                at += 2 if data[np.uint64(at)] == _BACKSLASH and at + 1 < stop and data[at + 1] != _NEWLINE else 1
        elif byte in (_OPEN, _OPEN_LIST):
            # A brace that begins a line, no further in than this object's own, starts the next record. Only in
            # an object that is laid out over many lines can it be a value instead.
            if byte == _OPEN and last < line and at - line <= indent and (packed or not _awaits_value(data[last])):
                return line - 1, _CUT_OFF
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE, _CLOSE_LIST):
            depth -= 1
            if depth == 0:
                return at + 1, _TOO_DEEP if deepest > MAX_NESTING else _OBJECT
        elif byte == _NEWLINE:
            if at + 1 < stop and _WORDY[data[at + 1]] and not _awaits_value(data[last]):
                return at, _CUT_OFF
            packed = packed or (line < 0 and last > start)
            line = at + 1
        if byte > _SPACE:
            last = at
        at += 1
    return stop, _TOO_DEEP if deepest > MAX_NESTING else _CUT_OFF
