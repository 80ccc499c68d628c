"""Runs the detector's loop over a batch, deals with whatever it stops for, and turns its verdicts into records."""

from collections.abc import Callable
from functools import partial
from itertools import count, repeat
from typing import Any, Literal
from zlib import crc32

import numpy as np

from offbeat.online.automata.pdfa import NO_STATE
from offbeat.online.batch import KEYLESS, LAST, NOTHING, Batch
from offbeat.online.detect import layout
from offbeat.online.detect.desk import Desk
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.explain import Finding, known
from offbeat.online.detect.layout import CUT, Rows
from offbeat.online.detect.policy import Ruling
from offbeat.online.jit import Array
from offbeat.online.records import EventScore, Output, SessionScore, Where
from offbeat.online.settings import Settings
from offbeat.online.state import State
from offbeat.online.symbols import Vocabulary

Scores = Literal["none", "sessions", "events"]

_CROWD = 500
_GOLDEN = (5**0.5 - 1) / 2


class Driver:
    def __init__(
        self,
        settings: Settings,
        vocabulary: Vocabulary,
        scores: Scores,
        *,
        on_change: Callable[[], None],
        on_compact: Callable[[], None],
    ) -> None:
        """`on_change` is called when a fold or a drift changes what is normal, `on_compact` at `compact_events`."""
        self._settings, self._vocabulary, self._scores = settings, vocabulary, scores
        self._on_change, self._on_compact = on_change, on_compact
        self.detector = Detector(settings)
        self.desk = Desk(settings, self.detector)
        self._head = self.detector.head
        self.folds: list[list[int]] = []
        self.evicted = self._verdicts = 0
        self._source = ""
        self._closed: list[Array] = []

    def feed(self, batch: Batch, out: Output) -> None:
        seats = self.detector.seat(batch.keys)
        sessions, keys = seats.take(batch.keys.codes), _hashes(batch)
        times, flags = np.array(batch.times, np.float64), np.array(batch.flags, np.uint8) & np.uint8(KEYLESS - 1)
        start = 0
        while start < len(batch):
            ids, folds = self._vocabulary.encode(batch.symbols[start:])
            self.detector.omens.read(self._vocabulary.names)
            for source, target in folds:
                self.folds.append([source, target])
                self.detector.fold(source, target, self.detector.open_rows())
                self._on_change()
            span = slice(start, start + len(ids))
            if self._settings.end:
                ends = [symbol for symbol, name in enumerate(self._vocabulary.names) if name in self._settings.end]
                flags[span][np.isin(ids, ends)] |= LAST
            ids = np.ascontiguousarray(ids, np.int32)
            self._drive(
                Rows(sessions[span], keys[span], ids, times[span], flags[span], np.empty(len(ids))), out, batch, start
            )
            start = span.stop
        if len(batch):
            self._source = batch.origins.text(-1)
        self._unseat(seats)

    def fire_timers(self, out: Output) -> None:
        self._close([], 0, out)

    def close_all(self, out: Output, *, complete: bool) -> None:
        rows = self.detector.open_rows()
        opened = self.detector.watch.sessions["opened"][rows]
        # Each verdict teaches the next. Sessions of one age are alike, so a crowd of them is taken in mixed order.
        order = opened * _GOLDEN % 1 if len(rows) > _CROWD else opened
        self._close(rows[np.argsort(order, kind="stable")], LAST if complete else CUT, out)
        self.desk.end_input(out)

    def state(self) -> State:
        return {
            "detector": self.detector.state(),
            "desk": self.desk.state(),
            "verdicts": self._verdicts,
            "evicted": self.evicted,
            "folds": list(self.folds),
            "source": self._source,
        }

    def restore(self, state: State) -> None:
        self.detector.restore(state["detector"])
        self.desk.restore(state["desk"])
        self._verdicts, self.evicted = state["verdicts"], state["evicted"]
        self.folds, self._source = list(state["folds"]), state["source"]

    def _close(self, sessions: Array | list[int], flag: int, out: Output) -> None:
        rows = Rows.closing(sessions, flag)
        self._drive(rows, out)
        self._unseat(rows.sessions)

    def _unseat(self, seats: Array) -> None:
        """Free rows only between batches: until then, a key that has ended may come again under the same row."""
        self.detector.unseat(np.concatenate([seats, *self._closed]))
        self._closed.clear()

    def _drive(self, rows: Rows, out: Output, batch: Batch | None = None, start: int = 0) -> None:
        detector, head = self.detector, self._head
        head["at"], head["timed"] = 0, False
        told = 0
        while True:
            stop = detector.run(rows)
            if stop in (layout.DONE, layout.VERDICTS_FULL, layout.CROWDED):
                told = self._collect(rows, told, out)
            match stop:
                case layout.DONE:
                    return
                case layout.ALERT:
                    finding = Finding(detector, self._vocabulary.names)
                    if self.desk.rule(finding, partial(self._where, batch, start), out) == Ruling.ADOPT:
                        head["next_state"] = NO_STATE
                        self._on_change()
                case layout.TREE_FULL:
                    detector.counts.grow()
                case layout.CROWDED:
                    self._evict(out)
                case layout.COMPACT:
                    self._on_compact()
                case layout.WAKE:
                    self.desk.wake(out)
                case layout.LULL:
                    self.desk.lull(out)
                case layout.LULL_OVER:
                    self.desk.lull_over(out)

    def _evict(self, out: Output) -> None:
        """Close the stalest hundredth of the sessions, without blame."""
        position = self._head["at"], self._head["timed"]
        stalest = self.detector.open_rows()[: 1 + self._settings.max_sessions // 100]
        self.evicted += len(stalest)
        self._drive(Rows.closing(stalest, CUT), out)
        self._head["at"], self._head["timed"] = position

    def _where(self, batch: Batch | None, start: int) -> Where:
        """The row in hand. For what a timer or the end of input raised, only the source of the row before."""
        head = self._head
        row = start + int(head["at"]) - (head["job"] != layout.EVENT_JOB)
        time = known(head["moment"])
        if batch is None or row < 0:
            return Where(self._source, time=time)
        if not head["own_end"]:
            return Where(batch.origins.text(row), time=time)
        text = batch.raw.text(row) if batch.raw is not None and batch.raw.codes[row] != NOTHING else None
        return Where(batch.origins.text(row), int(batch.lines[row]) or None, time, text)

    def _collect(self, rows: Rows, told: int, out: Output) -> int:
        """Turn the verdicts so far into records, among those of the rows from `told` on. Returns the next row."""
        head, keys = self._head, self.detector.slots.keys_by_row
        verdicts, at = self.detector.watch.verdicts[: head["verdicts"]], int(head["at"])
        head["verdicts"] = 0
        first, self._verdicts = self._verdicts + 1, self._verdicts + len(verdicts)
        if len(verdicts):
            self._closed.append(verdicts["row"].astype(np.int32))
        if self._scores == "none":
            return at
        fields = (_listed(verdicts[name]) for name in ("events", "ended", "bits", "p", "anomalous", "time"))
        owners = map(keys.__getitem__, verdicts["row"].tolist())
        scores: list[EventScore | SessionScore] = list(map(SessionScore, count(first), owners, *fields))
        if self._scores == "events":
            real = told + np.flatnonzero(rows.symbols[told:at] != NOTHING)
            numbers = range(int(head["events"]) - len(real) + 1, int(head["events"]) + 1)
            columns = (column[real].tolist() for column in (rows.sessions, rows.symbols, rows.bits))
            names = self._vocabulary.names
            scores += [
                EventScore(number, keys[row], names[symbol], bits)
                for number, row, symbol, bits in zip(numbers, *columns, strict=True)
            ]
            order = np.argsort(np.concatenate([verdicts["after"] + 0.5, numbers]), kind="stable")
            scores = [scores[i] for i in order.tolist()]
        out.scores += scores
        return at


def _hashes(batch: Batch) -> Array:
    """For each row with a time, a hash of its key that is the same in every process. Only the clock needs it."""
    timed, values = ~np.isnan(batch.times), batch.keys.values
    if not timed.any():
        return np.zeros(len(batch), np.uint32)
    encoded = map(str.encode, values, repeat("utf-8"), repeat("replace"))
    hashes = np.fromiter(map(crc32, encoded, repeat(1)), np.uint32, len(values))
    masked: Array = hashes.take(batch.keys.codes) * timed
    return masked


def _listed(column: Array) -> list[Any]:
    """With None for NaN."""
    unknown = column != column
    listed: list[Any] = (np.where(unknown, None, column) if unknown.any() else column).tolist()  # type: ignore[call-overload]
    return listed
