"""The timing signal finds a step that is far slower or faster than usual, and a wait that has gone on too long.

Both are judged by the logarithm of the gap. The stream's time resolution is added first, so that a gap of 0 and one of
a single tick are alike. Steps are those of the whole session, because a delay shows between two services' lines.
"""

import math

import numpy as np

from offbeat.online.alerts.finding import SILENCE, Severity
from offbeat.online.jit import Array, Record, hot
from offbeat.online.sessions.pauses import ENDING_SHARE
from offbeat.online.signals.base import Explanation, Kernels, Own, Score, Signal, SignalTable, Situation
from offbeat.online.signals.ranges import ENOUGH, RANGE, above, extend, merged, stray
from offbeat.online.signals.step import WAIT_JOB
from offbeat.online.state import State
from offbeat.online.symbols import END, MAX_SYMBOLS
from offbeat.online.tables import clear, dump_table, from_columns
from offbeat.online.tree.trie import NONE, ROOT, Tree, find

_STEPS = 1 << 15
"""Steps share this many places, and the commoner of two keeps one."""
_LOYALTY = 64
"""The most times in a row that a rival must come to take a step's place."""
_SLACK = 0.5
"""Widens the range of a log gap, which may have no width."""
_LOOSE = math.log(1000)
"""A step whose gaps range over this many times keeps no pace, as when it waits for a person."""
_LAST_LOOK = 3
"""At its last look, a wait past all that were seen scores as if it were this many times as far out."""
_SETTLED = 10 * ENOUGH
"""After this many gaps, a range widens only by small steps."""
_PATIENCE_BITS = 10.0
"""A wait is first looked at when it scores this much, which is short of any alert."""

_STEP = np.dtype([("key", "i8"), ("gap", RANGE), ("rivals", "i8")], align=True)
_WAIT = np.dtype([("gap", RANGE), ("ripe", "f8"), ("patience", "f4"), ("stalls", "f4")], align=True)
"""For each symbol: the gap after it, when that was first known, when to start looking at a session that waits
there, and the share of normal sessions that wait too long."""


def _place_of(previous: int, symbol: int) -> tuple[int, int]:
    key = (previous + 1) * 65536 + symbol
    return (key * 0x2545F4914F6CDD1D >> 40) & (_STEPS - 1), key


_place = hot(_place_of)


@hot
def _score(usual: Record, step: Record) -> float:
    """Past the range, the chance of a log gap falls off more like a normal curve than an exponential."""
    log_gap = step.log_gap
    if step.tolerance:  # The gap is taken to be as near the usual one as delivery allows.
        shortest, longest = max(step.gap - step.tolerance, 0), step.gap + step.tolerance
        log_gap = min(max(usual.mean, math.log(shortest + step.resolution)), math.log(longest + step.resolution))
    bits = stray(usual, log_gap, _SLACK)
    return bits * bits / usual.bits if bits > usual.bits else bits


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if not (math.isnan(step.gap) or session.overdue):  # A wait that was too long has been dealt with.
        at, key = _place(step.previous, step.symbol)
        own.scores[0].value = _score(own.steps[at].gap, step) if own.steps[at].key == key else 0.0


@hot
def _score_wait(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """Score a wait as the slow step that it will at best turn out to be. A session that is about to be ended gets no
    later chance, so it need only be past every wait that has been seen."""
    wait = own.waits[step.symbol]
    step.patience = min(step.patience, wait.patience or math.inf)
    if wait.gap.seen >= ENOUGH and math.log(max(step.gap - step.tolerance, 0) + step.resolution) > wait.gap.high:
        own.scores[0].value = max(_score(wait.gap, step), _LAST_LOOK * wait.gap.bits if step.last_look else 0.0)
        early = session.seen < wait.ripe + 2 * step.gap
        step.usual_stop = early or wait.stalls > 2**-totals.alarm or _often_last(tree, step.symbol)


@hot
def _often_last(tree: Tree, symbol: int) -> bool:
    context = find(tree, ROOT, symbol)
    end = NONE if context == NONE else find(tree, context, END)
    return bool(end != NONE and tree.nodes[end].count > ENDING_SHARE * tree.nodes[context].total)


@hot
def _learn(usual: Record, log_gap: float, sure: bool) -> None:
    """A gap that only just did not alert stretches the range by a little, so that slow faults cannot creep in."""
    if usual.seen >= _SETTLED and not sure:
        log_gap = min(max(log_gap, usual.low - _SLACK / 4), usual.high + _SLACK / 4)
    extend(usual, log_gap)


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    step.patience = min(step.patience, own.waits[step.symbol].patience or math.inf)
    if not step.learned or math.isnan(step.gap):
        return
    at, key = _place(step.previous, step.symbol)
    entry, wait, sure = own.steps[at], own.waits[step.previous], totals.trusted or step.excused
    if entry.key != key:
        entry.rivals += 1
        if entry.rivals > 0:
            entry.key, entry.rivals, entry.gap.seen, entry.gap.left = key, 0, 0, 0
    if entry.key == key:
        entry.rivals = max(entry.rivals - 1, -_LOYALTY)
        _learn(entry.gap, step.log_gap, sure)
    _learn(wait.gap, step.log_gap, sure)
    wait.stalls -= wait.stalls / wait.gap.seen if wait.gap.seen > 1 else 0
    if wait.gap.seen == ENOUGH:
        wait.ripe = step.now
    if wait.gap.seen >= ENOUGH and wait.gap.left % 8 == 0:
        wait.patience = math.exp(max(wait.gap.high, above(wait.gap, _PATIENCE_BITS, _SLACK)))


@hot
def _learn_wait(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if step.learned:
        wait = own.waits[step.symbol]
        wait.stalls += (1 - wait.stalls) / max(wait.gap.seen, 1)


class TimingSignal(Signal):
    """Finds slow and fast steps, and keys that have fallen silent."""

    name = "timing"
    scores = (Score("gap", "timing"),)
    tables = {"steps": SignalTable(_STEP, _STEPS), "waits": SignalTable(_WAIT, MAX_SYMBOLS)}
    kernels = Kernels(
        score_event=_score_event, score_wait=_score_wait, learn_event=_learn_event, learn_wait=_learn_wait
    )

    def explain(self, score: int, at: Situation) -> Explanation:
        previous, waiting = int(at.step["previous"]), at.step["job"] == WAIT_JOB
        known = self.own.waits[previous] if waiting else self.own.steps[_place_of(previous, at.symbol)[0]]
        seen, usual = float(at.step["gap"]), max(math.exp(known["gap"]["mean"]) - float(at.step["resolution"]), 0.0)
        found = Explanation(
            pattern=(at.name(previous), at.name(at.symbol), seen > usual),
            severity=Severity.SLOW if known["gap"]["high"] - known["gap"]["low"] < _LOOSE else Severity.LOOSE,
            what="{symbol:name} came {seen:duration} after {previous:name}",
            usually="expected about {usual:duration}",
            symbols={"symbol": at.symbol, "previous": previous},
            figures={"seen": round(seen, 3), "usual": round(usual, 3)},
            normal=[*at.past, at.symbol],
            sources=at.both_ends,
        )
        if waiting:
            found.kind, found.pattern, found.has_culprit, found.normal = SILENCE, found.pattern[:2], False, None
            found.what = "silent for {seen:duration} after {previous:name}"
            found.usually, found.related = "expected more in about {usual:duration}", [previous]
        return found

    def fold(self, becomes: Array, changed: Array) -> None:
        keys = self.own.steps["key"]
        gone = changed[becomes[changed] != changed]
        clear(
            self.own.steps,
            np.flatnonzero((keys > 0) & (np.isin(keys % 65536, gone) | np.isin(keys // 65536 - 1, gone))),
        )
        clear(self.own.waits, changed)

    def share(self, totals: Record) -> State:
        return {"steps": dump_table(self.own.steps), "waits": dump_table(self.own.waits[: totals["symbols"]])}

    def merge(self, peer: State, totals: Record, now: float) -> None:
        waits, rows = self.own.waits, peer["waits"]["rows"]
        ours = waits[rows]
        waits[rows] = merged(ours, from_columns(peer["waits"]["columns"], _WAIT), "gap")
        waits["ripe"][rows] = np.where(ours["gap"]["seen"] >= ENOUGH, ours["ripe"], now)
        rows, theirs = peer["steps"]["rows"], from_columns(peer["steps"]["columns"], _STEP)
        ours = self.own.steps[rows]
        same = (ours["key"] == theirs["key"]) | (ours["gap"]["seen"] == 0)
        self.own.steps[rows[same]] = merged(ours[same], theirs[same], "gap")
