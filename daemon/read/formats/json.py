"""JSON objects, however they are laid out: one a line, indented, or in arrays of any size.

Kernels find where each value lies, so only the distinct values of the wanted fields become Python objects.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Coded, Decoder, Needs, Table, Values
from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.formats.fields import dig, pluck, splits, table_of
from offbeat.daemon.read.formats.objects import as_json_array, find
from offbeat.online.jit import Array
from offbeat.online.spans import Spans
from offbeat.online.templates.outlines import without_repeats

_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[]}])', re.DOTALL)


class Json(Decoder):
    """Reads each top-level object, or each object in a top-level array, as a record."""

    by_line = False

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._names = list(dict.fromkeys(name for path in needs.paths for name, _ in splits(path)))

    def decode(self, block: Block) -> Table:
        spans, odd, fields, seen, rest = find(block, self._names)
        present = seen.nonzero()[0].tolist()
        columns = {self._names[slot]: _decoded(Spans(block.data, *fields[slot]), odd) for slot in present}
        if np.count_nonzero(odd):
            good = self._read_whole(block, spans, np.flatnonzero(odd), columns)
            spans, columns = (
                spans[good],
                {name: Coded(values, codes[good]) for name, (values, codes) in columns.items()},
            )

        def named(name: str) -> list[Any] | None:
            return list(as_list(columns[name], len(spans))) if name in columns else None

        def field(path: str) -> Values:
            if "." not in path:
                return spans if path == WHOLE else columns.get(path)
            return pluck(named, path) if any(map(path.startswith, columns)) else None

        return Table(spans.starts, field, lambda: document(block.data[spans.starts[0] : spans.ends[0]]), rest)

    def _read_whole(self, block: Block, spans: Spans, rows: Array, columns: dict[str, Coded]) -> Array:
        """Put the values of these rows into `columns` the slow way. Returns which of all the rows are good."""
        good = np.ones(len(spans), np.bool_)
        for row, start, end in zip(rows.tolist(), spans.starts[rows].tolist(), spans.ends[rows].tolist(), strict=True):
            record = _document_at(block, start, end)
            good[row] = record is not None
            for name in filter((record or {}).__contains__, self._names):
                if name not in columns:
                    columns[name] = Coded([None], np.zeros(len(spans), np.int32))
                columns[name].codes[row] = len(columns[name].values)
                columns[name].values.append(record[name])
        return good


def _decoded(spans: Spans, odd: Array) -> Coded:
    """Marks as `odd` each row whose value is not valid JSON."""
    distinct, codes = without_repeats(spans)
    try:
        return Coded(msgspec.json.decode(as_json_array(distinct).data), codes)
    except ValueError:
        values, bad = [None] * len(distinct), np.zeros(len(distinct), np.bool_)
    for code, piece in enumerate(distinct.pieces()):
        try:
            values[code] = msgspec.json.decode(piece or b"null")
        except ValueError:
            bad[code] = True
    odd |= bad[codes]
    return Coded(values, codes)


class Envelopes(Decoder):
    """The base of formats in which one JSON object holds any number of records."""

    by_line = False
    shape: str
    """What an object should be, for the user."""

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        """May take the shape for granted: an error from a missing or mistyped part rejects the object."""
        raise NotImplementedError

    def decode(self, block: Block) -> Table:
        spans, *_, rest = find(block)
        offsets: list[int] = []
        records: list[dict[str, Any]] = []
        for start, end in zip(spans.starts.tolist(), spans.ends.tolist(), strict=True):
            if (envelope := _document_at(block, start, end)) is None:
                continue
            try:
                records += list(self.unwrap(envelope))
            except (AttributeError, LookupError, TypeError, ValueError):
                block.reject(start, "syntax", f"not {self.shape}")
            offsets += [start] * (len(records) - len(offsets))
        return table_of(offsets, records, rest)


class Members(Envelopes):
    """Reads the members of the array that --records names. A field that one lacks is looked up in the outer object."""

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self.shape = f"an object with an array of objects at {needs.records} (see --records)"

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        members = (dig([envelope], self.needs.records or "") or [None])[0]
        if type(members) is not list or not all(type(member) is dict for member in members):
            raise TypeError
        return ({"member": member, "outer": envelope} for member in members)

    def decode(self, block: Block) -> Table:
        table = super().decode(block)
        members, outers = (as_list(table.field(name), len(table.offsets)) for name in ("member", "outer"))

        def field(path: str) -> Values:
            if path == WHOLE:
                return members
            own, shared = dig(members, path), dig(outers, path)
            if own is None or shared is None:
                return own or shared
            return [other if value is None else value for value, other in zip(own, shared, strict=True)]

        return Table(table.offsets, field, lambda: members[0], table.rest)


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
