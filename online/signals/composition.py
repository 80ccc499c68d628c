"""The composition signal judges what a lane holds, in whatever order.

A finished lane's counts are compared with the nearest of the known ones. A difference weighs more the more rigid its
symbol is: one copy of a block too few matters, and one more read does not. While the lane runs, a count past any that
its symbol has reached is evidence at once.
"""

import math

import numpy as np

from offbeat.online.alerts.finding import Severity
from offbeat.online.jit import Array, Record, hot
from offbeat.online.sessions.life import NORMAL
from offbeat.online.sessions.table import STRETCH
from offbeat.online.sessions.tally import counts_in, fold_tallies, unrolled
from offbeat.online.signals.base import Explanation, Kernels, Own, Score, Signal, SignalTable, Situation
from offbeat.online.signals.prototypes import PROTOTYPE, PROTOTYPES, learn_tally, nearest, pool, twin
from offbeat.online.signals.ranges import RANGE, extend, merged, stray
from offbeat.online.signals.relapses import RELAPSES, is_rare, is_relapse
from offbeat.online.state import State
from offbeat.online.symbols import END, MAX_SYMBOLS
from offbeat.online.tables import clear, dump_table, from_columns, load_table
from offbeat.online.tree.trie import Tree

EXCESS, COUNTS = range(2)

_SLACK = 0.5
"""Widens the range of a count, which may have no width."""
_COMMON, _OPTIONAL_WEIGHT = 3, 2.0
"""A symbol that is in fewer than one session in three is optional, and weighs little however rigid its count."""
_RIGID, _RIGID_SESSIONS = 0.05, 10
"""A count with less variance than this, over this many sessions, is always the same."""
_MEAN_OVER = 8192
"""A count's mean and variance are over about this many sessions."""
_UNWEIGHED_SESSIONS = 5000
"""An adopted event weighs nothing for this many sessions, in which the tallies that hold it become known."""

_USAGE = np.dtype(
    [
        ("count", RANGE),
        ("sessions", "f4"),
        ("mean", "f4"),
        ("variance", "f4"),
        ("weight", "f4"),  # of a difference in its count
        ("presence", "f4"),  # the same where one lane has it and the other has not
        ("last", "i8"),  # the number of the last such session
        ("every", "f4"),  # one in how many sessions holds it
        ("adopted", "?"),
    ],
    align=True,
)
"""For each symbol, over the lanes that hold it."""


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    usual = own.usage[step.symbol].count
    own.scores[EXCESS].value = stray(usual, step.count, _SLACK) if step.count > usual.high else 0.0


@hot
def _score_end(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if session.partial:
        return
    score, support = own.scores[COUNTS], 0
    score.value, own.nearest[0] = 0.0, twin(own.prototypes, lane)
    if own.nearest[0] >= 0:
        same = own.prototypes[own.nearest[0]]
        support, among = same.support, totals.ended - same.first
        if not (
            is_rare(support, among) and is_relapse(own.relapses, same.hash, session.born, support, among, totals.judged)
        ):
            return
    score.value, own.nearest[0] = nearest(own.prototypes, own.usage, own.counts, lane, score.histogram.plain, support)


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """An endless session has no end, so its counts are learned for each stretch."""
    if step.learned and session.partial and session.stretch == STRETCH - 1:
        for place in range(lane.kinds):
            symbol = lane.symbols[place]
            extend(own.usage[symbol].count, lane.counts[place] + (symbol == step.symbol))


@hot
def _learn_end(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if not totals.learning or session.state != NORMAL:
        return
    for place in range(lane.kinds):
        use = own.usage[lane.symbols[place]]
        extend(use.count, lane.counts[place])
        if not session.partial:
            _learn_weight(use, lane.counts[place], totals.ended + 1)
    if not session.partial:
        score = own.scores[COUNTS]
        learn_tally(own.prototypes, lane, totals.ended + 1, score.histogram, score.value, own.nearest[0])


@hot
def _learn_weight(use: Record, count: int, number: int) -> None:
    """Learn how rigid a symbol is from the `number`th whole, normal session."""
    use.sessions = min(use.sessions + 1, _MEAN_OVER)
    off = count - use.mean
    use.mean += off / use.sessions
    use.variance += (off * (count - use.mean) - use.variance) / use.sessions
    use.every += (number - use.last - use.every) / use.sessions
    use.last, use.weight = number, 2 * math.log2(1 + 1 / (use.variance + 1 / use.sessions))
    if use.adopted and use.sessions < _UNWEIGHED_SESSIONS:
        use.weight = 0
    elif use.every > _COMMON:
        use.weight = min(use.weight, _OPTIONAL_WEIGHT)
    use.presence = min(use.weight, 2 * math.log2(1 + use.every / max(use.every - 1, 1e-9)))


class CompositionSignal(Signal):
    """Finds too many or too few of something."""

    name = "composition"
    scores = (Score("excess", "composition"), Score("counts", "composition", at_end=True))
    tables = {
        "usage": SignalTable(_USAGE, MAX_SYMBOLS),
        "prototypes": SignalTable(PROTOTYPE, PROTOTYPES),
        "relapses": RELAPSES,
    }
    scratch = {"counts": SignalTable(np.dtype("i4"), MAX_SYMBOLS), "nearest": SignalTable(np.dtype("i8"), 1)}
    kernels = Kernels(score_event=_score_event, score_end=_score_end, learn_event=_learn_event, learn_end=_learn_end)

    def explain(self, score: int, at: Situation) -> Explanation:
        if score == EXCESS:
            return Explanation(
                pattern=(at.name(at.symbol),),
                severity=self._severity(at.symbol),
                what="has {seen} of {symbol:name}",
                usually="expected at most {usual}",
                symbols={"symbol": at.symbol},
                figures={"seen": int(at.step["count"]), "usual": round(self.own.usage["count"]["high"][at.symbol])},
                related=[at.symbol],
            )
        prototype, usage = self.own.prototypes[self.own.nearest[0]], self.own.usage
        ours, theirs = counts_in(at.lane), counts_in(prototype)
        rows = [(symbol, ours.get(symbol, 0), theirs.get(symbol, 0)) for symbol in sorted(ours | theirs)]
        symbol, seen, usual = max(
            rows,
            key=lambda row: (
                usage["weight" if row[1] and row[2] else "presence"][row[0]] * math.sqrt(abs(row[1] - row[2]))
            ),
        )
        return Explanation(
            pattern=(at.name(symbol), seen > usual),
            severity=self._severity(symbol) if ours.keys() <= theirs.keys() else Severity.EXTRA,
            what="ended with {seen} of {symbol:name}" if seen else "{symbol:name} is missing",
            usually="expected {usual}",
            symbols={"symbol": symbol},
            figures={"seen": seen, "usual": usual},
            subject=symbol,
            related=[symbol],
            harmless=at.is_provisional(symbol),
            expected=[],
            normal=[*unrolled(prototype, "recent"), END],
            has_culprit=False,
        )

    def _severity(self, symbol: int) -> Severity:
        use = self.own.usage[symbol]
        always = use["sessions"] >= _RIGID_SESSIONS and use["variance"] < _RIGID and use["every"] <= _COMMON
        return Severity.BREACH if always else Severity.EXTRA

    def adopt(self, found: Explanation, at: Situation) -> None:
        if found.adds:
            use = self.own.usage[at.symbol]
            use["adopted"], use["weight"], use["presence"] = True, 0, 0

    def forget_ends(self) -> None:
        self.load(None)

    def fold(self, becomes: Array, changed: Array) -> None:
        fold_tallies(self.own.prototypes, becomes)
        clear(self.own.usage, changed)  # How many of two symbols together a lane holds is not known from each alone.

    def share(self, totals: Record) -> State:
        usage, prototypes = dump_table(self.own.usage[: totals["symbols"]]), dump_table(self.own.prototypes)
        return {"usage": usage, "prototypes": prototypes, "ended": int(totals["ended"])}

    def merge(self, peer: State, totals: Record, now: float) -> None:
        theirs = load_table(np.zeros(PROTOTYPES, PROTOTYPE), peer["prototypes"])
        theirs["first"][peer["prototypes"]["rows"]] += totals["ended"] - peer["ended"]
        pool(self.own.prototypes, theirs, self.own.scores, COUNTS)
        usage, rows = self.own.usage, peer["usage"]["rows"]
        ours = usage[rows]
        usage[rows] = merged(ours, from_columns(peer["usage"]["columns"], _USAGE), "count")
        usage["last"][rows] = np.where(ours["sessions"] > 0, ours["last"], totals["ended"])
