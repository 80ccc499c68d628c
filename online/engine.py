"""The engine: batches of events in; scores, alerts and incidents out.

It is deterministic. The same calls give the same output and the same state, and joining or splitting consecutive
batches changes nothing. That is what lets a journal of inputs stand for the state after a crash.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Literal
from zlib import crc32

import numpy as np

from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.batch import LAST, NOTHING, Batch
from offbeat.online.commands import Accept, Command, Freeze, Mute, Resume
from offbeat.online.detect import clock, layout
from offbeat.online.detect.desk import Desk
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.explain import Finding, known
from offbeat.online.detect.layout import CUT, Rows
from offbeat.online.detect.loop import idle_in_force
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.records import EventScore, Output, SessionScore, Status, Where
from offbeat.online.settings import Settings
from offbeat.online.state import State
from offbeat.online.symbols import Alphabet, Vocabulary
from offbeat.online.tree.pruning import Criterion, to_automaton

_ALERT_OR_CAUSE = re.compile(r"(?:\d+-)?((?:order|novelty|composition|timing|silence)-[0-9a-f]{8})")
_MAX_MUTES = 1000
_CROWD = 500
_GOLDEN = (5**0.5 - 1) / 2
_NO_ROWS = Rows.closing([], 0)


class Engine:
    """Learns one stream, and judges it.

    `scores` says which scores to make: "none", "sessions", or "events" for both.
    """

    def __init__(
        self,
        settings: Settings = Settings(),  # noqa: B008
        vocabulary: Vocabulary | None = None,
        *,
        scores: Literal["none", "sessions", "events"] = "sessions",
    ) -> None:
        self.settings, self.vocabulary, self._scores = settings, vocabulary or Alphabet(), scores
        self._detector = Detector(settings)
        self._desk = Desk(settings, self._detector)
        self._head = self._detector.head
        self._verdicts = self._evicted = 0
        self._folds: list[list[int]] = []
        self._source = ""
        self._closed: list[Array] = []
        self.automaton = None
        self.generation = 0

    def feed(self, batch: Batch, *, trusted: bool = False) -> Output:
        """Score each event, then learn it. `trusted` history is known to be good: all is learned, nothing alerts."""
        out = Output()
        self._head["trusted"] = trusted
        seats = self._detector.seat(batch.keys)
        sessions, keys = seats.take(batch.keys.codes), _hashes(batch)
        times, flags = np.ascontiguousarray(batch.times, np.float64), np.array(batch.flags, np.uint8)
        start = 0
        while start < len(batch):
            ids, folds = self.vocabulary.encode(batch.symbols[start:])
            for source, target in folds:
                self._folds.append([source, target])
                self._detector.fold(source, target, self._detector.open_rows())
            span = slice(start, start + len(ids))
            if self.settings.end:
                ends = [symbol for symbol, name in enumerate(self.vocabulary.names) if name in self.settings.end]
                flags[span][np.isin(ids, ends)] |= LAST
            ids = np.ascontiguousarray(ids, np.int32)
            rows = Rows(sessions[span], keys[span], ids, times[span], flags[span], np.empty(len(ids)))
            self._drive(rows, out, batch, start)
            start = span.stop
        if len(batch):
            self._source = batch.sources.text(-1)
        self._unseat(seats)
        return out

    def tick(self, seconds: float, *, live: bool) -> Output:
        """Let time pass. Unless `live`, offbeat was down, disconnected or behind, and the stream clock stands still."""
        self._desk.ledger.policy.pass_time(seconds)
        if not live:
            self._detector.clock["era"] += 1
            self._detector.clock["adrift"] = True
        clock.tick(self._detector.watch.clock, seconds if live else 0.0)
        self._head["trusted"] = False
        return self._close(_NO_ROWS)

    def finish(self, *, complete: bool, trusted: bool = False) -> Output:
        """Judge every open session. Unless the input was `complete`, they were cut off, and have not ended early."""
        self._head["trusted"] = trusted
        rows = self._detector.open_rows()
        opened = self._detector.watch.sessions["opened"][rows]
        # Each verdict teaches the next. Sessions of one age are alike, so a crowd of them is taken in mixed order.
        order = opened * _GOLDEN % 1 if len(rows) > _CROWD else opened
        out = self._close(Rows.closing(rows[np.argsort(order, kind="stable")], LAST if complete else CUT))
        moment = self._desk.moment()
        self._desk.ledger.origin = moment.now, moment.begun
        self._detector.clock["wall"], self._detector.clock["voters"] = np.nan, 0
        return out

    def command(self, command: Command) -> Output:
        out, policy = Output(), self._desk.ledger.policy
        match command:
            case Accept(alert):
                if not (match := _ALERT_OR_CAUSE.fullmatch(alert)) or match[1] not in (
                    *policy.causes,
                    *policy.accepted,
                ):
                    raise InputError(f"{alert!r} is not the id or cause of a recent alert")
                policy.accepted = list(dict.fromkeys([*policy.accepted, match[1]]))
                self._desk.resolve([match[1]], out)
            case Mute(pattern, seconds):
                if seconds and pattern not in policy.mutes and len(policy.mutes) >= _MAX_MUTES:
                    raise InputError(f"there are {_MAX_MUTES} mutes already: use a wider pattern")
                policy.mutes[pattern] = seconds
                policy.pass_time(0)
            case Freeze() | Resume():
                self._head["learning"] = isinstance(command, Resume)
        return out

    def status(self) -> Status:
        head, ledger, moment = self._head, self._desk.ledger, self._desk.moment()
        rate = self._desk.sessions_a_day(moment)
        return Status(
            warm_up=min(1.0, max(int(head["judged"]) / layout.WARM_STRETCHES, moment.events / layout.WARM_EVENTS)),
            learning=bool(head["learning"]),
            events=moment.events,
            bits=float(head["bits"]),
            sessions=int(head["judged"]),
            open_sessions=moment.open,
            evicted_sessions=self._evicted,
            alerts=ledger.alerts,
            open_incidents=len(ledger.incidents.cases),
            symbols=len(self.vocabulary.names) - len(self._folds),
            overflowed=self.vocabulary.overflowed,
            nodes=self._detector.counts.nodes,
            clock=moment.time,
            idle=None if moment.time is None else idle_in_force(self._detector.watch.head, self._detector.watch.clock),
            false_alerts_per_day=rate and rate * self.settings.false_alarms,
            mutes=dict(ledger.policy.mutes),
            accepted=list(ledger.policy.accepted),
        )

    def snapshot(self) -> Callable[[], Pdfa]:
        """A job that makes the suffix automaton of the tree as it is now. It may run beside the engine."""
        return partial(to_automaton, self._detector.counts.used().copy(), list(self.vocabulary.names), Criterion())

    def compaction(self) -> Callable[[], State] | None:
        return None

    def swap(self, result: State) -> Output:
        return Output()

    def learned(self) -> State:
        """The model alone, for `roll_back`."""
        return {"model": self._detector.learned(), "folds": len(self._folds)}

    def roll_back(self, learned: State) -> None:
        """Go back to an earlier model of this stream. Open sessions, mutes and accepted patterns stay."""
        self._detector.roll_back(learned["model"], self._folds[learned["folds"] :])
        self._desk.ledger.policy.start_afresh()

    def state(self) -> State:
        return {
            "vocabulary": self.vocabulary.state(),
            "detector": self._detector.state(),
            "desk": self._desk.state(),
            "verdicts": self._verdicts,
            "evicted": self._evicted,
            "folds": list(self._folds),
            "source": self._source,
        }

    def restore(self, state: State) -> list[str]:
        """Resume from `state`, on a fresh engine. Returns a note on each changed setting that touches the model."""
        self.vocabulary.restore(state["vocabulary"])
        self._detector.restore(state["detector"])
        self._desk.restore(state["desk"])
        self._verdicts, self._evicted = state["verdicts"], state["evicted"]
        self._folds, self._source = list(state["folds"]), state["source"]
        lost = len(state["detector"]["model"]["tree"]["events"]) - self.settings.window
        return [f"the window is now {self.settings.window:,} events, so the oldest {lost:,} are forgotten"] * (lost > 0)

    def _close(self, rows: Rows) -> Output:
        out = Output()
        self._drive(rows, out)
        self._unseat(rows.sessions)
        return out

    def _unseat(self, seats: Array) -> None:
        """Free rows only between batches: until then, a key that has ended may come again under the same row."""
        self._detector.unseat(np.concatenate([seats, *self._closed]))
        self._closed.clear()

    def _drive(self, rows: Rows, out: Output, batch: Batch | None = None, start: int = 0) -> None:
        """Run the loop over the rows, and deal with whatever it stops for."""
        detector, head = self._detector, self._head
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
                    finding = Finding(detector, self.vocabulary.names)
                    self._desk.rule(finding, partial(self._where, batch, start), out)
                case layout.TREE_FULL:
                    detector.counts.grow()
                case layout.CROWDED:
                    self._evict(out)
                case layout.WAKE:
                    self._desk.wake(out)
                case layout.LULL:
                    self._desk.lull(out)
                case layout.LULL_OVER:
                    self._desk.lull_over(out)

    def _evict(self, out: Output) -> None:
        """Close the stalest hundredth of the sessions, without blame."""
        position = self._head["at"], self._head["timed"]
        stalest = self._detector.open_rows()[: 1 + self.settings.max_sessions // 100]
        self._evicted += len(stalest)
        self._drive(Rows.closing(stalest, CUT), out)
        self._head["at"], self._head["timed"] = position

    def _where(self, batch: Batch | None, start: int) -> Where:
        """The row in hand. For what a timer or the end of input raised, the last row before it."""
        head = self._head
        row = start + int(head["at"]) - (head["job"] != layout.EVENT_JOB)
        time = known(head["moment"])
        if batch is None or row < 0 or (head["job"] != layout.EVENT_JOB and not head["own_end"]):
            return Where(self._source if batch is None or row < 0 else batch.sources.text(row), time=time)
        text = batch.raw.text(row) if batch.raw is not None and batch.raw.codes[row] != NOTHING else None
        return Where(batch.sources.text(row), int(batch.lines[row]) or None, time, text)

    def _collect(self, rows: Rows, told: int, out: Output) -> int:
        """Turn the verdicts so far into records, among those of the rows from `told` on. Returns the next row."""
        head, keys = self._head, self._detector.slots.keys_by_row
        verdicts, at = self._detector.watch.verdicts[: head["verdicts"]], int(head["at"])
        head["verdicts"] = 0
        first, self._verdicts = self._verdicts + 1, self._verdicts + len(verdicts)
        if len(verdicts):
            self._closed.append(verdicts["row"].astype(np.int32))
        if self._scores == "none":
            return at
        scores: list[EventScore | SessionScore] = [
            SessionScore(
                number, keys[row], events, ended, bits, None if p != p else p, odd, None if time != time else time
            )
            for number, (row, _, events, bits, p, time, ended, odd) in enumerate(verdicts.tolist(), first)
        ]
        if self._scores == "events":
            real = told + np.flatnonzero(rows.symbols[told:at] != NOTHING)
            numbers = range(int(head["events"]) - len(real) + 1, int(head["events"]) + 1)
            columns = (column[real].tolist() for column in (rows.sessions, rows.symbols, rows.bits))
            names = self.vocabulary.names
            scores += [
                EventScore(n, keys[row], names[s], bits) for n, row, s, bits in zip(numbers, *columns, strict=True)
            ]
            order = np.argsort(np.concatenate([verdicts["after"] + 0.5, numbers]), kind="stable")
            scores = [scores[i] for i in order.tolist()]
        out.scores += scores
        return at


def _hashes(batch: Batch) -> Array:
    """A hash of each row's key that is the same in every process. Only the clock and its timers use it."""
    values = batch.keys.values
    hashes = np.fromiter((crc32(key.encode(errors="replace")) for key in values), np.uint32, len(values))
    return hashes.take(batch.keys.codes)
