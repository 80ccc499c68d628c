"""Runs the detector's loop over a batch, deals with whatever it stops for, and turns its verdicts into records."""

from collections.abc import Callable, Sequence
from itertools import count, repeat
from typing import Any, Literal
from zlib import crc32

import numpy as np

from offbeat.online.alerts.notices import InputEnded, Lull, SilenceOver
from offbeat.online.batch import FIRST, KEYLESS, LAST, NOTHING, Batch, Column
from offbeat.online.detect import arrays
from offbeat.online.detect.arrays import CUT, Rows
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.findings import KEYLESS_MARK, known
from offbeat.online.detect.rulings import Rulings
from offbeat.online.jit import Array
from offbeat.online.records import EventScore, Output, SessionScore, Where
from offbeat.online.sessions.tally import RECENT
from offbeat.online.settings import Settings
from offbeat.online.signals.step import EVENT_JOB
from offbeat.online.state import State
from offbeat.online.symbols import OTHER, Vocabulary

Scores = Literal["none", "sessions", "events"]

_CROWD, _RARE_END = 500, 0.02
_GOLDEN = (5**0.5 - 1) / 2
_TIDY_EVERY = 1 << 16
"""After each so many rows, names that are no longer used are freed if room is short."""
_MOST_SOURCES = 100_000


class Driver:
    """Feeds batches to a detector."""

    def __init__(
        self,
        settings: Settings,
        vocabulary: Vocabulary,
        scores: Scores,
        detector: Detector,
        rulings: Rulings,
        *,
        on_change: Callable[[], None],
        on_compact: Callable[[], None],
    ) -> None:
        """`on_change` is called when a fold changes what is normal, and `on_compact` when a compaction is due."""
        self._settings, self._vocabulary, self._scores = settings, vocabulary, scores
        self._detector, self._rulings, self._control = detector, rulings, detector.control
        self._on_change, self._on_compact = on_change, on_compact
        self.evicted = self._records = self._rows = 0
        self._origin = ""
        self._closed: list[Array] = []

    def feed(self, batch: Batch, out: Output) -> None:
        table, names = self._detector.table, self._vocabulary.names
        keys, flags = _keys_and_flags(batch)
        seats = table.rows_for(keys)
        sessions, hashes, times = seats.take(keys.codes), _hashes(keys), np.array(batch.times, np.float64)
        start = 0
        while start < len(batch):
            ids, folds = self._vocabulary.encode(batch.symbols[start : start + _TIDY_EVERY - self._rows % _TIDY_EVERY])
            for source, target in folds:
                self.fold([source], target)
            span, ids = slice(start, start + len(ids)), np.ascontiguousarray(ids, np.int32)
            if self._settings.end:
                flags[span][np.isin(ids, [at for at, name in enumerate(names) if name in self._settings.end])] |= LAST
            levels = self._detector.symbols.levels(names, ids, None if batch.levels is None else batch.levels[span])
            sources = np.zeros(len(ids), np.uint32) if batch.sources is None else self._sources(batch.sources[span])
            rows = Rows(
                sessions[span], hashes[span], sources, ids, levels, times[span], flags[span], np.empty(len(ids))
            )
            self._drive(rows, out, batch, start)
            start, self._rows = span.stop, self._rows + len(ids)
            if self._rows % _TIDY_EVERY == 0:
                self._tidy()
        if len(batch):
            self._origin = batch.origins.text(-1)
        self._free(seats)

    def fold(self, sources: Sequence[int] | Array, target: int) -> None:
        self._detector.fold(sources, target)
        self._on_change()

    def fire_timers(self, out: Output) -> None:
        self._close([], 0, out)

    def close_all(self, out: Output, *, complete: bool) -> None:
        """The input has ended. A key that is silent now has not come back."""
        rows, sessions = self._detector.table.open_rows(), self._detector.table.arrays.sessions
        opened, sessions["silent"][rows] = sessions["opened"][rows], False
        order = opened
        if len(rows) > _CROWD:
            # Each verdict teaches the next. So a crowd is taken in mixed order, as sessions of one age are alike, and
            # those with rare last events come once the usual ends are known.
            lanes, own = self._detector.table.arrays.lanes, sessions["lane"][rows]
            last = lanes["recent"][own, (lanes["events"][own] - 1) % RECENT]
            rare = np.bincount(last)[last] < _RARE_END * len(rows)
            order = (opened * _GOLDEN % 1 + rare) / (1 + rare)
        self._close(rows[np.argsort(order, kind="stable")], LAST if complete else CUT, out)
        self._rulings.tell(InputEnded(), out)

    def dump(self) -> State:
        return {"records": self._records, "rows": self._rows, "evicted": self.evicted, "origin": self._origin}

    def load(self, state: State) -> None:
        self._records, self._rows = state["records"], state["rows"]
        self.evicted, self._origin = state["evicted"], state["origin"]

    def _sources(self, column: Column) -> Array:
        hashes = _hashes(column)
        distinct, rows = np.unique(hashes, return_index=True)
        names = self._detector.source_names
        for source, row in zip(distinct.tolist(), rows.tolist(), strict=True):
            if source and source not in names:
                names[source] = column.text(row)
        return hashes

    def _tidy(self) -> None:
        detector, vocabulary = self._detector, self._vocabulary
        if len(detector.source_names) > _MOST_SOURCES:
            used = set(detector.table.arrays.lanes["source"][detector.table.open_lanes()].tolist())
            detector.source_names = {source: name for source, name in detector.source_names.items() if source in used}
        if vocabulary.full and OTHER in vocabulary.names and detector.totals["learning"]:
            self._free_symbols(vocabulary.names.index(OTHER))

    def _free_symbols(self, other: int) -> None:
        """Whatever has left the window becomes OTHER, and its id is free for a new name."""
        detector, unused = self._detector, np.ones(len(self._vocabulary.names), np.bool_)
        symbols = detector.counts.tree.nodes["symbol"][detector.counts.events(self._settings.window)["leaf"]]
        unused[symbols[symbols >= 0]] = unused[other] = False
        if len(ids := np.flatnonzero(unused)):
            if len(live := np.setdiff1d(ids, detector.symbols.folded_away)):
                self.fold(live, other)
            detector.symbols.note_freed(ids)
            self._vocabulary.forget(ids.tolist())

    def _close(self, sessions: Array | list[int], flag: int, out: Output) -> None:
        rows = Rows.closing(sessions, flag)
        self._drive(rows, out)
        self._free(rows.sessions)

    def _free(self, seats: Array) -> None:
        """Free rows only between batches: until then, a key that has ended may come again under the same row."""
        self._detector.table.free(np.concatenate([seats, *self._closed]))
        self._closed.clear()

    def _drive(self, rows: Rows, out: Output, batch: Batch | None = None, start: int = 0) -> None:
        detector, rulings, told = self._detector, self._rulings, 0
        self._control["at"], self._control["heard"] = 0, False
        while True:
            stop = detector.run(rows)
            if stop in (arrays.DONE, arrays.VERDICTS_FULL, arrays.CROWDED):
                told = self._collect(rows, told, out)
            match stop:
                case arrays.DONE:
                    return
                case arrays.FOUND:
                    rulings.rule(self._vocabulary.names, *self._where(batch, start), out)
                case arrays.TREE_FULL:
                    detector.counts.grow()
                case arrays.LANES_FULL:
                    detector.grow_lanes()
                case arrays.CROWDED:
                    self._evict(out)
                case arrays.COMPACT:
                    self._on_compact()
                case arrays.WAKE:
                    rulings.tell(None, out)
                case arrays.ENDED_TOO_SOON:
                    detector.forget_ends()
                    self._on_change()
                case arrays.LULL:
                    rulings.tell(Lull(float(detector.table.clock["now"] - detector.table.clock["last_event"])), out)
                case arrays.LULL_OVER:
                    rulings.tell(Lull(None), out)
                case arrays.SILENCE_OVER:
                    rulings.tell(SilenceOver(detector.table.slots.keys_by_row[detector.step["row"]]), out)

    def _evict(self, out: Output) -> None:
        """Close the stalest hundredth of the sessions, without blame."""
        position = self._control["at"], self._control["heard"]
        stalest = self._detector.table.open_rows()[: 1 + self._settings.max_sessions // 100]
        self.evicted += len(stalest)
        self._drive(Rows.closing(stalest, CUT), out)
        self._control["at"], self._control["heard"] = position

    def _where(self, batch: Batch | None, start: int) -> tuple[Where, str | None]:
        """The row in hand, and its detail. For what a timer or the end of input raised, only the last row's origin."""
        step = self._detector.step
        row, time = start + int(self._control["at"]) - int(step["job"] != EVENT_JOB), known(step["time"])
        if batch is None or row < 0:
            return Where(self._origin, time=time), None
        if not self._control["own_end"]:
            return Where(batch.origins.text(row), time=time), None
        where = Where(batch.origins.text(row), int(batch.lines[row]) or None, time, _text(batch.raw, row))
        return where, _text(batch.details, row)

    def _collect(self, rows: Rows, told: int, out: Output) -> int:
        """Turn the verdicts so far into records, among those of the rows from `told` on. Returns the next row."""
        control, keys = self._control, self._detector.table.slots.keys_by_row
        verdicts, at = self._detector.arrays.verdicts[: control["verdicts"]], int(control["at"])
        control["verdicts"] = 0
        if len(verdicts):
            self._closed.append(verdicts["row"].astype(np.int32))
            verdicts = verdicts[~verdicts["keyless"]] if verdicts["keyless"].any() else verdicts
        first, self._records = self._records + 1, self._records + len(verdicts)
        if self._scores == "none" or (self._scores == "sessions" and not len(verdicts)):
            return at
        fields = (_listed(verdicts[name]) for name in ("events", "ended", "bits", "p", "anomalous", "time"))
        owners = map(keys.__getitem__, verdicts["row"].tolist())
        scores: list[EventScore | SessionScore] = list(map(SessionScore, count(first), owners, *fields))
        if self._scores == "events":
            real, events = told + np.flatnonzero(rows.symbols[told:at] != NOTHING), int(self._detector.totals["events"])
            numbers = range(events - len(real) + 1, events + 1)
            columns = (column[real].tolist() for column in (rows.sessions, rows.symbols, rows.bits))
            names = self._vocabulary.names
            scores += [
                EventScore(number, keys[row].removeprefix(KEYLESS_MARK), names[symbol], bits)
                for number, row, symbol, bits in zip(numbers, *columns, strict=True)
            ]
            order = np.argsort(np.concatenate([verdicts["after"] + 0.5, numbers]), kind="stable")
            scores = [scores[i] for i in order.tolist()]
        out.scores += scores
        return at


def _keys_and_flags(batch: Batch) -> tuple[Column, Array]:
    """A line with no key is judged as a whole session of one event."""
    keys, flags = batch.keys, np.array(batch.flags, np.uint16)
    if not len(rows := (flags & KEYLESS).nonzero()[0]):
        return keys, flags
    flags[rows[batch.flags[rows] & FIRST == 0]] |= FIRST | LAST
    used, places = np.unique(keys.codes[rows], return_inverse=True)
    codes = keys.codes.copy()
    codes[rows] = len(keys.values) + places
    return Column([*keys.values, *(KEYLESS_MARK + keys.values[code] for code in used.tolist())], codes), flags


def _hashes(column: Column) -> Array:
    """For each row, a hash of its text that is the same in every process, or 0 if it has none."""
    encoded = map(str.encode, column.values, repeat("utf-8"), repeat("replace"))
    hashes = np.zeros(len(column.values) + 1, np.uint32)
    hashes[:-1] = np.fromiter(map(crc32, encoded, repeat(1)), np.uint32, len(column.values))
    return hashes.take(column.codes)


def _text(column: Column | None, row: int) -> str | None:
    return None if column is None or column.codes[row] == NOTHING else column.text(row)


def _listed(column: Array) -> list[Any]:
    """With None for NaN."""
    unknown = column != column
    listed: list[Any] = (np.where(unknown, None, column) if unknown.any() else column).tolist()  # type: ignore[call-overload]
    return listed
