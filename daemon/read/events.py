"""From a table of records to a batch of events. Every format comes through here, so all follow the same rules."""

import logging
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from offbeat.daemon.read.block import Block, Cause, Strings, Table
from offbeat.daemon.read.limits import MAX_NAME
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.selectors import Records, Selector, as_list, filled, joined, names, selectors
from offbeat.daemon.read.times import Times
from offbeat.online.batch import ACCEPT, ARRIVAL, DELAYED, FIRST, LAST, NOTHING, REJECT, Batch, Column
from offbeat.online.jit import Array

log = logging.getLogger(__name__)

_YES = ("true", "1", "yes", "y")
_LABELS = {
    **dict.fromkeys((*_YES, "+", "+1", "accept", "accepted", "positive"), ACCEPT),
    **dict.fromkeys(("false", "0", "no", "n", "-", "reject", "rejected", "negative"), REJECT),
    **dict.fromkeys(("-1", "?", "unknown", ""), 0),
}
_BAD_LABEL = 255


class _Sieve:
    """Which records are still good. Each is rejected once, for the first fault found in it."""

    def __init__(self, block: Block, table: Table) -> None:
        self.block, self.offsets = block, table.offsets
        self.good = np.ones(len(table.offsets), np.bool_)

    def drop(self, bad: Array, cause: Cause, detail: str) -> None:
        if bad.any():
            for offset in self.offsets[bad & self.good].tolist():
                self.block.reject(offset, cause, detail)
            self.good &= ~bad

    def short(self, column: Column, what: str, owners: Array | None = None) -> Column:
        """Drop the records with an overlong name in `column`. `owners` gives the record of each of its rows."""
        if max(map(len, column.values), default=0) <= MAX_NAME:
            return column
        bad = _mapped(column, lambda name: len(name) > MAX_NAME).astype(np.bool_)
        self.drop(
            bad if owners is None else self.any_of(owners[bad]), "size", f"the {what} is over {MAX_NAME} characters"
        )
        return Column([name[:MAX_NAME] for name in column.values], column.codes)

    def any_of(self, records: Array) -> Array:
        return np.bincount(records, minlength=len(self.good)) > 0


class Events:
    """Picks events out of tables. `options` has had its preset applied."""

    def __init__(self, options: InputOptions) -> None:
        self._options = options
        self._keys = selectors("--key", options.key or ["key"])
        self._symbols = selectors("--symbol", options.symbol or ["symbol"])
        self._time = Selector("--time", options.time or "time")
        self._label = Selector("--label", options.label or "label")
        self._id = Selector("--id", options.id) if options.id else None
        self._end = Selector("end", "end")
        self._times = Times(options.time_format, options.timezone)
        self._warned = False

    @property
    def paths(self) -> list[str]:
        used = [*self._keys, *self._symbols, self._time, self._label, self._id, self._end]
        return [*(path for selector in used if selector for path in selector.paths), "symbols", "outputs"]

    def batch(self, block: Block, table: Table) -> Batch:
        messages = block.messages_at(table.offsets)
        records = Records(table, block.topics[messages])
        sieve = _Sieve(block, table)
        symbols = sieve.short(joined([part.names(records) for part in self._symbols], " "), "symbol")
        flags = _mapped(self._end.names(records), lambda word: LAST * (word.lower() in _YES))
        strings = outputs = None
        if (bare := symbols.codes == NOTHING).any():
            strings = _strings(table, "symbols", bare, sieve)
            whole = np.zeros_like(bare) if strings is None else strings.lengths >= 0
            sieve.drop(bare & ~whole & (flags == 0), "symbol", _missing("--symbol", self._symbols))
            if strings is not None:
                flags = np.where(whole, self._labels(records, whole, sieve) | LAST, flags)
                outputs = _outputs(table, strings, sieve)
        keys = self._key_column(records, sieve)
        times = self._time_column(records, block.times[messages], sieve)
        if block.file is None and (untimed := np.isnan(times)).any():
            times = np.where(untimed, block.times[messages], times)
            flags = flags | np.where(untimed, ARRIVAL + DELAYED * block.delayed[messages], 0).astype(np.uint8)
        sources = records.topics if block.file is None else Column.constant(block.file, len(records))
        ids = self._id and filled(sieve.short(self._id.names(records), "id"), Column.constant("", len(records)))
        batch = Batch(keys, symbols, times, flags, sources, block.lines_at(table.offsets), ids)
        if strings is not None:
            return _spread(batch, strings, outputs, sieve.good)
        return batch if sieve.good.all() else batch[sieve.good]

    def _key_column(self, records: Records, sieve: _Sieve) -> Column:
        keys = joined([part.names(records) for part in self._keys], "/")
        if self._options.key:
            sieve.drop(keys.codes == NOTHING, "key", _missing("--key", self._keys))
        else:
            keys = filled(keys, records.topics)
        return sieve.short(keys, "key")

    def _time_column(self, records: Records, arrivals: Array, sieve: _Sieve) -> Array:
        if (found := self._time.values(records)) is None:
            return np.full(len(records), np.nan)
        values = as_list(found, len(records))
        times = self._times.read(values, arrivals)
        # The event did happen, and a session with a hole in it would look like a fault. So only the time is lost.
        if (unreadable := np.isinf(times)).any():
            times[unreadable] = np.nan
            if not self._warned:
                self._warned, row = True, int(unreadable.argmax())
                log.warning(
                    "%s: the time %.60r is unreadable or ambiguous, so such events get no time of their own. "
                    "Give its form with --time-format, such as '%%d/%%m/%%Y %%H:%%M:%%S'",
                    sieve.block.where(sieve.offsets[row]),
                    values[row],
                )
        return times

    def _labels(self, records: Records, whole: Array, sieve: _Sieve) -> Array:
        labels = _mapped(self._label.names(records), lambda word: _LABELS.get(word.lower(), _BAD_LABEL))
        sieve.drop(whole & (labels == _BAD_LABEL), "label", "the label is not true or false, 1 or 0, accept or reject")
        return labels


def _missing(option: str, parts: list[Selector]) -> str:
    return f"no value at {', '.join(part.spec for part in parts)} (see {option})"


def _mapped(column: Column, function: Callable[[str], int]) -> Array:
    """A small number for each row, and 0 for NOTHING."""
    return np.array([*map(function, column.values), 0], np.uint8)[column.codes]


def _strings(table: Table, path: str, wanted: Array, sieve: _Sieve) -> Strings | None:
    """The lists at `path`. A record that has none has length -1."""
    found = table.field(path)
    if found is None:
        return None
    if not isinstance(found, Strings):
        values = as_list(found, len(wanted))
        lists: list[Any] = [
            v if use and type(v) is list else None for v, use in zip(values, wanted.tolist(), strict=True)
        ]
        lengths = np.array([-1 if value is None else len(value) for value in lists], np.int64)
        found = Strings(lengths, names(list(chain.from_iterable(filter(None, lists)))))
    owners = np.repeat(np.arange(len(wanted)), np.maximum(found.lengths, 0))
    sieve.drop(sieve.any_of(owners[found.symbols.codes == NOTHING]), "symbol", f"{path} holds an empty or nested value")
    return Strings(found.lengths, sieve.short(found.symbols, "symbol", owners))


def _outputs(table: Table, strings: Strings, sieve: _Sieve) -> Strings | None:
    outputs = _strings(table, "outputs", strings.lengths >= 0, sieve)
    if outputs is not None:
        uneven = (outputs.lengths >= 0) & (outputs.lengths != strings.lengths)
        sieve.drop(uneven, "symbol", "outputs and symbols differ in length")
    return outputs


def _spread(batch: Batch, strings: Strings, outputs: Strings | None, good: Array) -> Batch:
    """Give each symbol of a good record's string a row. An empty string, like a single event, keeps its one row."""
    counts = np.maximum(strings.lengths, 1) * good
    rows = batch[np.repeat(np.arange(len(batch)), counts)]
    whole, lasts = good & (strings.lengths >= 0), np.cumsum(counts) - 1
    flags = np.where(np.repeat(whole, counts), rows.flags & (ARRIVAL | DELAYED), rows.flags)
    flags[lasts[whole]] = batch.flags[whole]
    flags[(lasts - counts + 1)[whole]] |= FIRST

    def column(lists: Strings) -> Column:
        codes = np.full(len(rows), NOTHING, np.int32)
        codes[np.repeat(lists.lengths > 0, counts)] = lists.symbols.codes[np.repeat(good, np.maximum(lists.lengths, 0))]
        return Column(lists.symbols.values, codes)

    symbols = filled(rows.symbols, column(strings))
    written = None if outputs is None else column(outputs)
    return Batch(rows.keys, symbols, rows.times, flags, rows.sources, rows.lines, rows.ids, rows.raw, written)
