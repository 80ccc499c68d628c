"""The recurrence signal finds an event that has been rare, and now turns up in one session after another.

Without it, a fault that is in the history once or twice would be known, and so normal at any rate. The score is the
change test's evidence, less what the event reached in earlier runs that were normal. A warning or an error is
watched for longer and from its first run on, and earlier runs do not excuse it.
"""

import numpy as np

from offbeat.online.alerts.change import HIT_BITS, RUN, run_add_hit, run_bits_at
from offbeat.online.batch import WARNING
from offbeat.online.jit import Array, Record, hot
from offbeat.online.signals.base import Explanation, Kernels, Own, Score, Signal, SignalTable, Situation
from offbeat.online.signals.order import explain_step
from offbeat.online.signals.relapses import FEW
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS
from offbeat.online.tables import clear
from offbeat.online.tree.trie import NONE, ROOT, Tree, find

PLAIN, TROUBLED = range(2)

_FEW_TROUBLES = 32
"""A warning or an error is watched until it has been learned this often."""
_RARE = 1e-3
"""An event that is more than this share of all is not rare, however few times it has come."""
_WEIGHT = 2
"""A score never counts for more than its face value. Doubled, a handful of sightings can reach the threshold."""

_SYMBOL = np.dtype(
    [
        ("run", RUN),
        ("count", "i4"),  # in the tree, at its last sighting
        ("returned", "?"),  # its first run, in which it was new, is over
        ("reached", "f4"),  # the most evidence that was learned in this run
        ("usual", "f4"),  # and in those before
    ],
    align=True,
)


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if step.count != 1:
        return
    own.scores[PLAIN].value = own.scores[TROUBLED].value = 0.0
    at, state, trouble = find(tree, ROOT, step.symbol), own.symbols[step.symbol], step.level >= WARNING
    count, few = 0 if at == NONE else tree.nodes[at].count, _FEW_TROUBLES if trouble else FEW
    # While a run builds up on this worker, each of the others learns its first few sightings too.
    if count >= few * totals.workers:
        return
    rate = max(count, 1) / max(tree.nodes[ROOT].total, 1)
    if run_bits_at(state.run, totals.events) <= 0 or state.run.usual > _RARE:
        if count >= few:
            return
        state.run.bits, state.returned, state.usual = 0, state.run.hits > 0, max(state.usual, state.reached)
    # What the count has grown by since the last sighting here is what the other workers have seen.
    for _ in range(min(max(count - state.count, 1), totals.workers) if state.run.bits > 0 else 1):
        run_add_hit(state.run, totals.events, rate, step.now)
    state.count = count
    if count and state.run.hits > 1 and trouble:
        own.scores[TROUBLED].value = _WEIGHT * max(state.run.bits, 0)
    elif count and state.run.hits > 1 and state.returned:
        own.scores[PLAIN].value = _WEIGHT * max(state.run.bits - max(state.usual - HIT_BITS, 0), 0)


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    if step.learned and step.count == 1:
        state = own.symbols[step.symbol]
        state.reached = max(state.reached, state.run.bits)


class RecurrenceSignal(Signal):
    """Finds a rare event that keeps coming."""

    name = "recurrence"
    scores = (Score("recurring event", "novelty"), Score("recurring trouble", "novelty"))
    tables = {"symbols": SignalTable(_SYMBOL, MAX_SYMBOLS)}
    kernels = Kernels(score_event=_score_event, learn_event=_learn_event)

    def explain(self, score: int, at: Situation) -> Explanation:
        found = explain_step(at, [(symbol, count / at.expectation.total) for symbol, count in at.expectation.usual])
        found.what += ", which was rare and is now in {sessions} sessions"
        found.figures["sessions"] = int(self.own.symbols["run"]["hits"][at.symbol])
        found.pattern, found.related, found.adds = found.pattern[1:], [at.symbol], True
        return found

    def fold(self, becomes: Array, changed: Array) -> None:
        clear(self.own.symbols, changed[becomes[changed] != changed])

    def share(self, totals: Record) -> State:
        rows = np.flatnonzero(self.own.symbols["usual"])
        return {"rows": rows, "usual": self.own.symbols["usual"][rows]}

    def merge(self, peer: State, totals: Record, now: float) -> None:
        np.maximum.at(self.own.symbols["usual"], peer["rows"], peer["usual"])
