"""Makes one event of the records that hold the pieces of a split line, or the lines of a stack trace.

Programs write side by side, so each producer's lines are followed apart. Nothing is remembered from block to block:
the end of a file's block is read again with the next one, and on a bus each message stands alone.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offbeat.daemon.read.block import PREFIX, PRODUCER, TEXT, WHOLE, Block, Decoder, Fields, Needs, Table, Values
from offbeat.daemon.read.columns import as_column, as_list, as_texts, at_rows, with_texts
from offbeat.daemon.read.formats.fields import dig
from offbeat.daemon.read.formats.text import Text
from offbeat.daemon.read.formats.traces import OPENERS, REACH, Tracer, is_frame
from offbeat.daemon.read.select.selectors import Records, Selector
from offbeat.daemon.read.select.sieve import mapped
from offbeat.online.jit import Array, lean
from offbeat.online.spans import Spans, as_array

MAX_GAP = 100
"""How many records after a line its next piece, or the next line of its trace, may come."""
_MOST_HELD = 8 << 20
"""An event of more bytes than this may be cut in two where a block ends."""
_PRODUCERS = (PRODUCER, "stream", "host", "app", "pid", "_HOSTNAME", "_PID", "CONTAINER_ID", "kubernetes.pod_name")
_PARTIAL_MARKS = {"logtag": "P", "_p": "P", "CONTAINER_PARTIAL_MESSAGE": "true", "_LINE_BREAK": "line-max"}
"""The fields by which the CRI, Fluent Bit, Docker and journald say that the next record goes on with a line."""
_CARRIERS = ("log", "MESSAGE", "message")
"""The fields in which those put the line."""
PATHS = (*_PRODUCERS, *_PARTIAL_MARKS, *_CARRIERS)
"""The fields that a decoder is asked for here."""
_BLANK = np.array([byte <= ord(" ") or byte in b"\xc2#" for byte in range(256)])
"""What starts an indented line: a blank, a no-break space, rsyslog's `#011` for a tab, or a frame of PHP's."""
_NEWLINE, _QUOTE, _COLON = b"\n':"
_OPENERS = np.frombuffer(b"".join(OPENERS), "<u4")


class _Event(NamedTuple):
    """The rows of one event, and its text if that is more than the first row's."""

    rows: list[int]
    text: str | None


class Multiline(Decoder):
    """Wraps a decoder whose records are lines. `text` says where the line is, and `producers` who wrote it."""

    def __init__(self, inner: Decoder, text: Selector, producers: Sequence[str], *, is_raw: bool) -> None:
        super().__init__(Needs())
        self.by_line, self.binary = inner.by_line, inner.binary
        self._inner, self._text, self._is_raw = inner, text, is_raw
        self._has_only_lines = isinstance(inner, Text) and "log" in text.paths
        # A field inside the line cannot tell who wrote a piece of it.
        self._producers = [path for path in dict.fromkeys([*_PRODUCERS, *producers]) if not path.startswith(_CARRIERS)]
        self._seen = 0
        """How many bytes at the next block's start have had their faults reported."""

    def decode(self, block: Block) -> Table:
        block.reported = self._seen
        table = self._inner.decode(block)
        block.reported, end = 0, len(block.data) if table.rest is None else table.rest
        extents: list[tuple[int, int]] = []
        table = self._whole_lines(block, table, extents)
        if self._is_raw:
            lines = as_texts(table.field("log"), len(table.offsets))
        else:
            lines = Records(table, block.topics[block.messages_at(table.offsets)], self._text).texts
        events, strays = self._traces(block, table, lines)
        keep = _heads(table, events, extents)
        if strays:
            keep[strays] = False
        cut = end if block.final or block.paused else _safe_cut(table.offsets, extents, end)
        self._seen = 0 if block.final else max(end, self._seen) - cut
        if cut < end:
            keep[table.offsets.searchsorted(cut) :] = False
        lines = with_texts(lines, {rows[0]: text for rows, text in events if text is not None})
        texts = {WHOLE: _prefixed(table, lines)} if self._is_raw else {TEXT: lines}
        return _narrowed(table, keep, texts)._replace(rest=cut)

    def _whole_lines(self, block: Block, table: Table, extents: list[tuple[int, int]]) -> Table:
        """The table with each split line in its first record."""
        if (partial := _partial_rows(table)) is None:
            return table
        name, values = next(((name, each) for name in _CARRIERS if (each := table.field(name)) is not None), ("", None))
        lines, producers = as_texts(values, len(partial)), self._producer_codes(block, table)
        order = np.argsort(producers, kind="stable")
        events, rows = [], list[int]()
        for row in order[partial[order] | np.roll(partial[order], 1)].tolist():
            if rows and (producers[row] != producers[rows[0]] or row - rows[0] > MAX_GAP):
                rows = []
            rows.append(row)
            if not partial[row]:
                if len(rows) > 1:
                    events.append(_Event(rows, b"".join(lines[np.array(rows)].pieces()).decode(errors="replace")))
                rows = []
        lines = with_texts(lines, {rows[0]: text or "" for rows, text in events})
        return _narrowed(table, _heads(table, events, extents), {name: lines}) if name else table

    def _traces(self, block: Block, table: Table, lines: Spans) -> tuple[list[_Event], list[int]]:
        """The events that have several lines, and the rows that are blank or are a trace's without its start."""
        # A record that lacks the text is no blank line. It may well be an event by its other fields.
        is_line = (lines.ends > lines.starts) | self._has_only_lines
        if not np.count_nonzero(odd := _may_continue(lines) & is_line):
            return [], []
        rows = np.flatnonzero(is_line)
        producers = self._producer_codes(block, table)
        rows = rows[np.argsort(producers[rows], kind="stable")]
        near = np.pad(odd[rows], REACH + 1)
        places = np.flatnonzero(np.any([near[at : at + len(rows)] for at in range(2 * REACH + 3)], axis=0))
        rows = rows[places]
        breaks = (np.diff(places) > 1) | (np.diff(producers[rows]) != 0) | (np.diff(rows) > MAX_GAP)
        prefixes = table.field(PREFIX)
        bare = (
            prefixes.ends == prefixes.starts
            if isinstance(prefixes, Spans)
            else np.full(len(lines), self._has_only_lines)
        )
        texts = [text.removesuffix("\n").removesuffix("\r") for text in lines[rows].texts()]
        texts = [text.replace("#011", "\t") for text in texts]
        entries = list(zip(rows.tolist(), texts, bare[rows].tolist(), strict=True))
        events, strays = list[_Event](), list[int]()
        for start, stop in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(rows)]):
            events += _follow(entries[start:stop], strays)
        return events, strays

    def _producer_codes(self, block: Block, table: Table) -> Array:
        """A number for each record, which those of one producer in one message share."""
        codes = block.messages_at(table.offsets)
        for path in self._producers:
            if (values := table.field(path)) is not None:
                column = values.column() if isinstance(values, Spans) else as_column(values, len(codes))
                codes = np.unique(codes * (len(column.values) + 1) + column.codes, return_inverse=True)[1]
        return codes


def _follow(entries: list[tuple[int, str, bool]], strays: list[int]) -> Iterator[_Event]:
    """The events of several lines among one producer's. An entry is a row, its line, and whether it came bare."""
    tracer, rows, lines = Tracer(), list[int](), list[str]()
    takes_more = False
    for place, (row, line, is_bare) in enumerate(entries, 1):
        if len(rows) > 1 and tracer.takes_frame(line):
            rows.append(row)
            lines += [line] * takes_more
            continue
        later = [text for other, text, _ in entries[place : place + REACH] if other - row <= MAX_GAP]
        starts = tracer.starts_event(line, later)
        if not starts and len(rows) <= 1:
            takes_more = tracer.takes_more
        if not (starts or takes_more or is_bare or is_frame(line) or not line.strip()):
            starts = (tracer := Tracer()).starts_event(line, later)  # A record that is merely indented is an event.
        if starts:
            if len(rows) > 1:
                yield _Event(rows, "\n".join(lines) if len(lines) > 1 else None)
            rows, lines = [row], [line]
        else:
            (rows or strays).append(row)
            lines += [line] * takes_more
    if len(rows) > 1:
        yield _Event(rows, "\n".join(lines) if len(lines) > 1 else None)


def _may_continue(lines: Spans) -> Array:
    """Which lines are blank, are indented, or look as a line in the middle of a trace does."""
    odd = np.empty(len(lines), np.bool_)
    _mark_odd_starts(as_array(lines.data), lines.starts, lines.ends, odd)
    return odd


@lean
def _mark_odd_starts(data: Array, starts: Array, ends: Array, odd: Array) -> None:
    for row in range(len(starts)):
        start = starts[row]
        odd[row] = start == ends[row] or _BLANK[data[start]]
        if start + 4 <= len(data):
            word = data[start] | data[start + 1] << 8 | data[start + 2] << 16 | data[start + 3] << 24
            for opener in _OPENERS:
                odd[row] |= word == opener
        # Ruby's frames are not indented. They end as in ``cart.rb:5:in `save'``.
        end = ends[row] - (ends[row] > start and data[ends[row] - 1] == _NEWLINE)
        if end > start and data[end - 1] == _QUOTE:
            for at in range(start, end - 3):
                odd[row] |= data[at] == _COLON and data[at + 1] == ord("i") and data[at + 2] == ord("n")


def _partial_rows(table: Table) -> Array | None:
    """Which records hold a piece of a line that is not its last, or None if none does."""
    rows = len(table.offsets)
    partial = np.zeros(rows, np.bool_)
    for path, mark in _PARTIAL_MARKS.items():
        if (values := table.field(path)) is not None:
            partial |= mapped(as_column(values, rows), mark.__eq__) > 0
    # In Docker's own files, only a line's last piece ends with a newline. Shippers strip it from every line.
    if table.field("stream") is not None and (values := table.field("log")) is not None:
        lines = as_texts(values, rows)
        if (ended := as_array(lines.data)[lines.ends - 1] == ord("\n")).any():
            partial |= ~ended & (lines.ends > lines.starts)
    return partial if np.count_nonzero(partial) else None


def _heads(table: Table, events: list[_Event], extents: list[tuple[int, int]]) -> Array:
    """Which rows are left once these events have taken theirs. Adds the events' first and last offsets to `extents`."""
    keep = np.ones(len(table.offsets), np.bool_)
    if events:
        keep[[row for rows, _ in events for row in rows[1:]]] = False
    extents += [(int(table.offsets[rows[0]]), int(table.offsets[rows[-1]])) for rows, _ in events]
    return keep


def _safe_cut(offsets: Array, extents: list[tuple[int, int]], end: int) -> int:
    """An offset before which every event is complete. What a line is can depend on the next, hence two gaps."""
    if not len(offsets):
        return end
    cut = int(offsets[max(len(offsets) - 2 * MAX_GAP, 0)])
    for first, last in sorted(extents, reverse=True):
        if first < cut <= last:
            cut = first
    return cut if end - cut <= _MOST_HELD else end


def _narrowed(table: Table, keep: Array, texts: dict[str, Spans]) -> Table:
    """Some of a table's rows, with other values for some fields."""
    count = int(np.count_nonzero(keep))
    rows = slice(count) if count == len(keep) or keep[:count].all() else np.flatnonzero(keep)

    def field(path: str) -> Values:
        name, _, inside = path.partition(".")
        if inside and name in texts:
            return dig(as_list(field(name), count), inside)
        values = texts[path] if path in texts else table.field(path)
        return values if count == len(keep) else at_rows(values, rows)

    return Table(table.offsets[rows], Fields(field).__getitem__, table.sample, table.rest)


def _prefixed(table: Table, lines: Spans) -> Spans:
    """Raw text keeps each event's first prefix, so that patterns and templates see the line as it was written."""
    prefixes, whole = table.field(PREFIX), table.field(WHOLE)
    if not isinstance(prefixes, Spans) or not isinstance(whole, Spans):
        return lines
    rows = np.flatnonzero(lines.starts != prefixes.ends)
    pairs = zip(rows.tolist(), prefixes[rows].texts(), lines[rows].texts(), strict=True)
    return with_texts(whole, {row: prefix.replace(" P ", " F ") + line for row, prefix, line in pairs})
