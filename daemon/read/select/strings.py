"""Records that hold a whole string: `symbols`, perhaps with a `label` or `outputs`."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from offbeat.daemon.read.block import SymbolLists, Table
from offbeat.daemon.read.columns import as_list, filled, names
from offbeat.daemon.read.select.sieve import Sieve, mapped
from offbeat.online.batch import ACCEPT, ARRIVAL, DELAYED, FIRST, KEYLESS, NOTHING, REJECT, Batch, Column
from offbeat.online.jit import Array

YES = ("true", "1", "yes", "y")
_LABELS = {
    **dict.fromkeys((*YES, "+", "+1", "accept", "accepted", "positive"), ACCEPT),
    **dict.fromkeys(("false", "0", "no", "n", "-", "reject", "rejected", "negative"), REJECT),
    **dict.fromkeys(("-1", "?", "unknown", ""), 0),
}
_BAD_LABEL = 255


def lists_at(table: Table, path: str, wanted: Array, sieve: Sieve) -> SymbolLists | None:
    """The wanted records' lists. A record that has none gets the length -1."""
    found = table.field(path)
    if found is None:
        return None
    if not isinstance(found, SymbolLists):
        values = zip(as_list(found, len(wanted)), wanted.tolist(), strict=True)
        lists: list[Any] = [value if use and type(value) is list else None for value, use in values]
        lengths = np.array([-1 if value is None else len(value) for value in lists], np.int64)
        found = SymbolLists(lengths, names(list(chain.from_iterable(filter(None, lists)))))
        sieve.drop(
            sieve.owning(found.symbols.codes == NOTHING, lengths), "symbol", f"an empty or nested value in {path}"
        )
    return SymbolLists(found.lengths, sieve.short(found.symbols, "a symbol", found.lengths))


def outputs_of(table: Table, strings: SymbolLists, sieve: Sieve) -> SymbolLists | None:
    outputs = lists_at(table, "outputs", strings.lengths >= 0, sieve)
    if outputs is not None:
        uneven = (outputs.lengths >= 0) & (outputs.lengths != strings.lengths)
        sieve.drop(uneven, "symbol", "outputs and symbols differ in length")
    return outputs


def label_flags(labels: Column, whole: Array, sieve: Sieve) -> Array:
    flags = mapped(labels, lambda word: _LABELS.get(word.lower(), _BAD_LABEL))
    sieve.drop(whole & (flags == _BAD_LABEL), "label", "the label is not true or false, 1 or 0, accept or reject")
    return flags


def spread(batch: Batch, strings: SymbolLists, outputs: SymbolLists | None, good: Array) -> Batch:
    """Give each symbol of a good record's string a row. An empty string, like a single event, keeps its one row."""
    counts = np.maximum(strings.lengths, 1) * good
    rows = batch[np.repeat(np.arange(len(batch)), counts)]
    whole, lasts = good & (strings.lengths >= 0), np.cumsum(counts) - 1
    flags = np.where(np.repeat(whole, counts), rows.flags & (ARRIVAL | DELAYED | KEYLESS), rows.flags)
    flags[lasts[whole]] = batch.flags[whole]
    flags[(lasts - counts + 1)[whole]] |= FIRST

    def column(lists: SymbolLists) -> Column:
        codes = np.full(len(rows), NOTHING, np.int32)
        codes[np.repeat(lists.lengths > 0, counts)] = lists.symbols.codes[np.repeat(good, np.maximum(lists.lengths, 0))]
        return Column(lists.symbols.values, codes)

    written = None if outputs is None else column(outputs)
    return replace(rows, symbols=filled(rows.symbols, column(strings)), flags=flags, outputs=written)
