"""This module groups batches into strings: whole ones as they are, and interleaved events into sessions by key."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from offbeat.online.automata.strings import UNKNOWN, Strings, offsets
from offbeat.online.batch import ACCEPT, ARRIVAL, FIRST, LAST, NOTHING, REJECT, Batch, Column
from offbeat.online.jit import Array
from offbeat.online.symbols import Alphabet, Vocabulary


def gather(
    batches: Iterable[Batch],
    vocabulary: Vocabulary | None = None,
    *,
    complete: bool = False,
    end: Collection[str] = (),
    idle: float = 0.0,
) -> Strings:
    """The strings, in the order of their first events.

    A session ends at a row that says so, at a symbol in `end`, or before a pause of over `idle` seconds unless that
    is 0. One that is still going on when the batches run out is open, unless they are `complete`.
    """
    vocabulary = Alphabet() if vocabulary is None else vocabulary
    rows = _concatenate(batches, vocabulary)
    flags, times = rows.flags, np.where(rows.flags & ARRIVAL, np.nan, rows.times)
    whole = _in_whole_string(flags)
    closing = np.array([*(name in end for name in vocabulary.names), False])
    last = (flags & LAST > 0) | (closing[rows.symbols.codes] & ~whole)

    session = np.where(whole, -1, rows.keys.codes)
    order = np.argsort(session, kind="stable")
    session, last = session[order], last[order]
    gaps = np.diff(times[order], prepend=np.nan)
    same = session[1:] == session[:-1]
    if idle:
        last[:-1] |= same & (gaps[1:] > idle) & (session[1:] >= 0)
        last |= np.append(~same, True)[: len(last)] & (times[order] + idle < np.fmax.reduce(times, initial=-np.inf))
    stops = np.flatnonzero(last | np.append(~same, True)[: len(last)])
    starts = np.append(0, stops[:-1] + 1)[: len(stops)]
    gaps[starts] = np.nan

    real = rows.symbols.codes[order] != NOTHING
    events, verdict = order[real], flags[order[stops]]
    labels = np.select([verdict & ACCEPT > 0, verdict & REJECT > 0], [1, 0], UNKNOWN).astype(np.int8)
    strings = Strings(
        list(vocabulary.names),
        rows.symbols.codes[events],
        offsets(real)[np.append(starts, len(order))],
        last[stops] | complete,
        labels if (labels != UNKNOWN).any() else None,
        None if rows.outputs is None else rows.outputs[events],
        None if np.isnan(gaps).all() else np.maximum(gaps[real], 0),
        rows.keys[order[starts]],
    )
    # A bare end, for a key with no session going on, is not an empty string.
    chosen = np.flatnonzero((strings.lengths > 0) | whole[order[starts]])
    return strings if whole.all() else strings.take(chosen[np.argsort(order[starts[chosen]])])


def _concatenate(batches: Iterable[Batch], vocabulary: Vocabulary) -> Batch:
    """One batch, in which equal keys have equal codes, and the symbols' codes are the vocabulary's ids."""
    keys: dict[str, int] = {}
    outputs: dict[str, int] = {}
    folds: list[tuple[int, int]] = []
    parts = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.uint8), np.zeros(0, np.int32))]
    for batch in batches:
        ids = np.empty(len(batch), np.int32)
        done = 0
        while done < len(batch):
            run = vocabulary.encode(batch.symbols[done:])
            ids[done : done + len(run.ids)] = run.ids
            folds += run.folds
            done += len(run.ids)
        written = np.full(len(batch), NOTHING, np.int32) if batch.outputs is None else _recode(batch.outputs, outputs)
        parts.append((_recode(batch.keys, keys), ids, batch.times, batch.flags, written))
    key, symbol, times, flags, output = map(np.concatenate, zip(*parts, strict=True))
    final = np.append(np.arange(len(vocabulary.names), dtype=np.int32), np.int32(NOTHING))
    for source, target in reversed(folds):
        final[source] = final[target]
    nowhere = Column.constant("", len(flags))
    rows = Batch(Column(list(keys), key), Column(vocabulary.names, final[symbol]), times, flags, nowhere, nowhere.codes)
    return replace(rows, outputs=Column(list(outputs), output)) if outputs else rows


def _recode(column: Column, codes: dict[str, int]) -> Array:
    table = np.array([*(codes.setdefault(text, len(codes)) for text in column.values), NOTHING], np.int32)
    return table.take(column.codes)


def _in_whole_string(flags: Array) -> Array:
    """A row is in one if the nearest boundary before it is a FIRST, not the row after a LAST."""
    boundary = flags & FIRST > 0
    boundary[1:] |= flags[:-1] & LAST > 0
    opens = np.append(False, flags[boundary] & FIRST > 0)
    return opens.take(np.cumsum(boundary))
