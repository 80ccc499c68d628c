"""Finds the JSON objects in some bytes, and where their wanted fields lie."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from offbeat.daemon.read.block import Block, Cause
from offbeat.daemon.read.formats.json_scanner import BUCKETS, CUT_OFF, ODD, OTHER, SPREAD, TOO_DEEP, frame, join
from offbeat.daemon.read.limits import MAX_NESTING
from offbeat.online.jit import Array
from offbeat.online.spans import Spans, as_array, windows

_FAULTS: dict[int, tuple[Cause, str]] = {
    OTHER: ("syntax", "not a JSON object"),
    CUT_OFF: ("syntax", "the JSON object is cut off, or lacks a quote or a bracket"),
    TOO_DEEP: ("nesting", f"nested more than {MAX_NESTING} deep"),
}
_is_pair = re.compile(rb"\[\d{10}(?:\.\d+)?,\s*").fullmatch


class Objects(NamedTuple):
    """The JSON objects in a block."""

    spans: Spans
    odd: Array
    """Which may not be valid JSON, or have escapes in their names. Their fields have not been looked for."""
    fields: Array
    """For each wanted name, the starts and then the ends of its values. Both are 0 where there is none."""
    present: Array
    """For each wanted name, False if no object has it."""
    rest: int
    """Where the part that is still to be read starts."""


def find(block: Block, names: Sequence[str] = ()) -> Objects:
    """Whatever is no object is rejected."""
    data, present = as_array(block.data), np.zeros(len(names), np.bool_)
    found = np.empty((len(data) // 2 + 1, 3), np.int64)
    fields = np.zeros((len(names), 2, min(int(np.count_nonzero(data == ord("{"))), len(found)) + 1), np.int64)
    text, sought = (data, windows(block.data, len(data))), (*_index(tuple(names)), present)
    count, rest = frame(text, block.bounds, block.final, sought, found, fields)
    found = found[:count]
    rest -= not block.final and block.data[rest - 1 : rest] == b"["  # The next block must see that it starts an array.
    if np.count_nonzero(found[:, 2]):
        found, rest = _without_times(block, found, rest, names, fields, present)
        for fault, (cause, detail) in _FAULTS.items():
            block.reject(found[found[:, 2] == fault, 0], cause, detail)
        found = found[found[:, 2] <= ODD]
    starts, ends, kinds = found.T.copy()
    return Objects(Spans(block.data, starts, ends), kinds == ODD, fields[:, :, : len(found)], present, rest)


def _without_times(
    block: Block, found: Array, rest: int, names: Sequence[str], fields: Array, present: Array
) -> tuple[Array, int]:
    """In Fluent's pairs, `[time, record]`, the number is no fault but the record's `time`, unless that has its own."""
    keep, rows = np.ones(len(found), np.bool_), np.cumsum(found[:, 2] <= ODD)
    nexts = np.append(found[1:, 0], len(block.data) if block.final else rest)
    for index in np.flatnonzero(found[:, 2] == OTHER).tolist():
        start, end = found[index, :2].tolist()
        if not _is_pair(block.data, max(start - 1, 0), nexts[index]):
            continue
        if index + 1 == len(found):
            keep[index], rest = block.final, rest if block.final else start - 1
        elif found[index + 1, 2] <= ODD:
            keep[index] = False
            if "time" in names and not fields[slot := names.index("time"), 1, rows[index]]:
                fields[slot, :, rows[index]], present[slot] = (start, end), True
    return found[keep], rest


@cache
def _index(names: tuple[str, ...]) -> tuple[Array, ...]:
    """The names' letters and places, and chains of those that share a bucket: each one's next, and each first."""
    wanted, nexts, firsts = Spans.of(names), np.full(len(names), -1), np.full(BUCKETS, -1)
    for slot, name in enumerate(wanted.pieces()):
        bucket = (len(name) * SPREAD + (name or b'"')[0]) % BUCKETS
        nexts[slot], firsts[bucket] = firsts[bucket], slot
    return as_array(wanted.data), wanted.starts, wanted.ends, nexts, firsts


def as_json_array(values: Spans) -> Array:
    """The bytes of an array of the values. An empty one becomes null."""
    out = np.empty(int(np.add.reduce(values.ends - values.starts)) + 5 * len(values) + 2, np.uint8)
    return out[: join(as_array(values.data), values.starts, values.ends, out)]
