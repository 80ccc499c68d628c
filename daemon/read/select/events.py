"""From a table of records to a batch of events. Every format comes through here, so all follow the same rules."""

import re
from functools import cached_property
from operator import methodcaller

import numpy as np

from offbeat.daemon.read.advice import KeylessRecords, Warnings, fields_found
from offbeat.daemon.read.block import Block, Needs, SymbolLists, Table
from offbeat.daemon.read.columns import filled, joined, without_point
from offbeat.daemon.read.formats.traces import FRAME_STARTS, is_frame
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.select.event_times import EventTimes
from offbeat.daemon.read.select.levels import level_paths, record_levels, worst
from offbeat.daemon.read.select.messages import MaskedText, masked_text
from offbeat.daemon.read.select.patterns import compiled
from offbeat.daemon.read.select.selectors import Compound, Records, Selector
from offbeat.daemon.read.select.sieve import Sieve, mapped
from offbeat.daemon.read.select.strings import YES, label_flags, lists_at, outputs_of, spread
from offbeat.online.batch import ARRIVAL, DELAYED, KEYLESS, LAST, NOTHING, Batch, Column
from offbeat.online.jit import Array
from offbeat.online.spans import Spans
from offbeat.online.templates.mask import MARK, Masker

_LONGEST_RAW = 4096
_may_be_frame = methodcaller("startswith", FRAME_STARTS)
_has_digit = re.compile("[0-9]").search


class Events:
    """Picks events out of tables, by options that `presets.resolved` has completed."""

    def __init__(self, options: InputOptions, warnings: Warnings) -> None:
        self._warnings, self._raw_text = warnings, options.raw_text
        self.templated = bool(options.text or (options.format == "text" and not options.symbol))
        self._key = Compound("--key", options.key or ["key?"], "/")
        self.keyless = KeylessRecords(self._key.spec, warnings)
        symbol = options.symbol or ([] if self.templated else ["symbol"])
        self._symbol = Compound("--symbol", symbol, " ") if symbol else None
        self._text = Selector("--text", options.text) if options.text else None
        self._time = EventTimes(options, warnings)
        self._level_paths = level_paths(options.format)
        source = options.source or ("container?" if options.format == "text" else None)
        self._source = Compound("--source", [source], "/") if source else None
        self._label = Selector("--label", options.label or "label?")
        self._id = Selector("--id", options.id) if options.id else None
        self._is_journal = options.preset == "journald" and options.text == "MESSAGE"
        self._format, self._records = options.format, options.records
        self._end = Selector("end", "end")
        self._masker = Masker([compiled("--mask", mask) for mask in options.mask], options.pin)
        self.symbol_spec = " or ".join(part.spec for part in (self._symbol, self._text) if part) or "the line"
        """Where symbols come from, for the user."""

    @cached_property
    def needs(self) -> Needs:
        leads = [path for part in (self._symbol, self._text) if part for path in part.paths]
        parts = (self._key, self._source, self._time, self._label, self._id, self._end)
        others = [path for part in parts if part for path in part.paths]
        producers = [path for part in (self._key, self._source) if part for path in part.paths]
        return Needs(
            [*leads, *others, *self._level_paths, "symbols", "outputs"],
            [*leads, "symbols"] if leads else [],
            self._records,
            producers,
        )

    def batch(self, block: Block, table: Table) -> Batch:
        messages = block.messages_at(table.offsets)
        records, sieve = Records(table, block.topics[messages], self._text), Sieve(block, table)
        keys = self._key.names(records)
        if self._format == "csv":
            keys = without_point(keys)
        symbols, text = self._symbols(records, keys, sieve)
        flags = mapped(self._end.names(records), lambda word: LAST * (word.lower() in YES))
        strings = outputs = None
        if np.count_nonzero(bare := symbols.codes == NOTHING):
            strings = self._strings(table, bare, flags, sieve)
        if strings is not None:
            whole = strings.lengths >= 0
            flags = np.where(whole, label_flags(self._named(self._label, records, sieve), whole, sieve) | LAST, flags)
            outputs = outputs_of(table, strings, sieve)
        sources = self._named(self._source, records, sieve) if self._source else None
        sources = sources if sources is not None and any(sources.values) else None
        keys, flags = self._filled_keys(records, keys, sources, flags, sieve)
        times, flags = _with_arrivals(block, messages, self._time.read(records, block.times[messages], sieve), flags)
        origins = records.topics if block.file is None else Column.constant(block.file, len(records))
        ids = filled(self._named(self._id, records, sieve), Column.constant("", len(records))) if self._id else None
        raw = Column.of(text.rstrip()[:_LONGEST_RAW] for text in records.texts.texts()) if self._raw_text else None
        levels = worst(record_levels(table, self._level_paths), text.levels if text else None)
        extras = {"sources": sources, "details": text.details if text else None}
        batch = Batch(
            keys, symbols, times, flags, origins, block.lines_at(table.offsets), ids, raw, levels=levels, **extras
        )
        if strings is not None:
            return spread(batch, strings, outputs, sieve.good)
        return batch if np.count_nonzero(sieve.good) == len(batch) else batch[sieve.good]

    def _strings(self, table: Table, bare: Array, flags: Array, sieve: Sieve) -> SymbolLists | None:
        """A record that is `bare` of a symbol must hold a whole string, or end its session."""
        strings = None if self.templated else lists_at(table, "symbols", bare, sieve)
        empty = bare & (flags == 0) if strings is None else bare & (flags == 0) & (strings.lengths < 0)
        sieve.drop(
            empty, "symbol", f"no value at {self.symbol_spec} (see {'--text' if self.templated else '--symbol'})"
        )
        return strings

    def _symbols(self, records: Records, keys: Column, sieve: Sieve) -> tuple[Column, MaskedText | None]:
        named = sieve.short(self._symbol.names(records), "the symbol") if self._symbol else None
        if named is not None and not self.templated:
            return named, None
        text = masked_text(self._masker, self._without_keys(records.texts, keys))
        masked = text.lines
        if self._is_journal:
            masked = self._with_withheld(masked, records)
        # Shippers often send a stack trace line by line.
        if any(map(_may_be_frame, masked.values)):
            rows = np.flatnonzero(mapped(masked, _may_be_frame))
            sieve.good[rows[[bool(is_frame(line)) for line in records.texts[rows].texts()]]] = False
        return masked if named is None else joined(named, masked, " "), text

    def _with_withheld(self, masked: Column, records: Records) -> Column:
        """journalctl gives null for a field of 4096 bytes or more, as a crash report often is. It is still an event."""
        if (masked.codes != NOTHING).all():
            return masked
        self._warnings.once("journal", lambda: "an entry has no MESSAGE. journalctl leaves out long ones without --all")
        return filled(masked, Column.constant("(no message)", len(records)))

    def _without_keys(self, texts: Spans, keys: Column) -> Spans:
        """A key that a pattern finds in the text is a value, even if it is spelled like a word."""
        patterns = [part.pattern.regex for part in self._key.parts if part.pattern]
        if not patterns or all(map(_has_digit, filter(None, keys.values))):
            return texts
        lines = texts.texts()
        for row in np.flatnonzero(mapped(keys, lambda key: not _has_digit(key))).tolist():
            for pattern in patterns:
                lines[row] = pattern.sub(_hidden, lines[row], count=1)
        return Spans.of(lines)

    def _filled_keys(
        self, records: Records, keys: Column, sources: Column | None, flags: Array, sieve: Sieve
    ) -> tuple[Column, Array]:
        """A record that lacks a key which the user named is kept as KEYLESS, since a crash seldom names a request."""
        if not self._key.optional:
            lacking = keys.codes == NOTHING
            self.keyless.count(lacking[sieve.good], records.table)
            if np.count_nonzero(lacking):
                flags = flags | lacking * np.uint8(KEYLESS)
                keys = keys if sources is None else filled(keys, sources)
        elif not any(keys.values) and np.count_nonzero(sieve.good):
            self._warnings.keyless(records.table, self._key.spec, self.needs.paths)
        return sieve.short(filled(keys, records.topics), "the key"), flags

    def _named(self, selector: Selector | Compound, records: Records, sieve: Sieve) -> Column:
        column = selector.names(records)
        if not any(column.values) and not selector.optional and sieve.good.any():
            self._warnings.once(
                selector.option, lambda: f"{selector.option}: no value at {selector.spec}.{fields_found(records.table)}"
            )
        return sieve.short(column, selector.spec)


def _with_arrivals(block: Block, messages: Array, times: Array, flags: Array) -> tuple[Array, Array]:
    """Events without a time get their message's. In a file, only a recording has such times."""
    if (block.file and block.delayed.all()) or not np.count_nonzero(untimed := np.isnan(times)):
        return times, flags
    arrivals, delayed = block.times[messages], block.delayed[messages]
    if block.file:
        return np.where(untimed & ~delayed, arrivals, times), flags
    return np.where(untimed, arrivals, times), flags | (untimed * (ARRIVAL + DELAYED * delayed)).astype(np.uint8)


def _hidden(match: re.Match[str]) -> str:
    """The match, with its last group masked, or all of it if it has none."""
    start, end = (at - match.start() for at in match.span(match.lastindex or 0))
    return f"{match[0][:start]}{MARK}{match[0][end:]}" if start >= 0 else match[0]
