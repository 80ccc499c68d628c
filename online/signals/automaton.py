"""The automaton signal finds a dependency on something further back than the tree can see.

It scores a step that the tree finds common, in a state of the compacted automaton that has never had it. The automaton
may lag the tree and lacks its long memory, so it is not asked about anything rare, or that it has nowhere.
"""

import numpy as np

from offbeat.online.alerts.finding import Severity
from offbeat.online.automata.pdfa import NO_STATE, Pdfa, follow
from offbeat.online.jit import Array, Record, hot, lean
from offbeat.online.sessions.life import NORMAL
from offbeat.online.sessions.table import STRETCH, SessionTable
from offbeat.online.signals.base import PER_LANE, Explanation, Kernels, Own, Score, Signal, SignalTable, Situation
from offbeat.online.signals.order import explain_step
from offbeat.online.symbols import END, MAX_SYMBOLS
from offbeat.online.tree.trie import Tree
from offbeat.online.tree.window import RARE

_CEILING = 14
"""The score stops this many bits past the alarm, so that all misfits are alike to the calibration, and the signal
speaks only where the automaton has been reliable."""
_MOST_STRAYS, _STRAY_SHARE = 8, 0.03
"""An automaton is not used if it has more edges than this that a busy state has had only once or twice. There are
more of those to come, so a step without an edge is no news."""
_LOOK_BACK = 1000
"""An endless session finds its place in a new automaton by this many of its last events."""
_NO_AUTOMATON = (*(np.zeros(0, np.int32),) * 3, np.zeros(0), np.zeros(0), np.zeros(0, np.int32))
_ESCAPE, _FALLBACK = 4, 5


@hot
def _state(own: Own, step: Record, session: Record, lane: Record) -> int:
    if not len(own.automaton[_ESCAPE]):
        return NO_STATE
    return 0 if not (lane.events or session.partial) else own.lanes[step.lane].state - 1 if lane.events else NO_STATE


@hot
def _score(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """The score is how often the step should have come, a state's escape being about one over its count."""
    state, following = _state(own, step, session, lane), NO_STATE
    if state != NO_STATE:
        p, following = follow(own.automaton, state, step.symbol)
        escape, own.scores[0].value = own.automaton[_ESCAPE][state], 0.0
        if tree.nodes[step.leaf].count > 4 * RARE and 0 < p <= escape and own.has_edge[step.symbol]:
            chances = own.usual[0].ended if step.symbol == END else 1.0
            own.scores[0].value = min(chances * 2**-step.surprise / escape, totals.alarm + _CEILING)
    own.following[0] = following


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    own.lanes[step.lane].state = own.following[0] + 1 if session.state == NORMAL else 0


@lean
def _rejoin(
    tree: Tree, automaton: tuple[Array, ...], lanes: Array, rows: Array, partial: Array, states: Array, past: Array
) -> None:
    """Walk each lane's events in the window through a new automaton."""
    for at in range(len(rows)):
        lane = lanes[rows[at]]
        number, found = lane.last, 0
        while number >= tree.head[0].oldest and found < len(past):
            event = tree.window[number % len(tree.window)]
            past[found] = tree.nodes[event.leaf].symbol
            found += 1
            number = number - event.back if event.back else -1
        from_start = found == lane.events and not partial[at]
        if from_start or (partial[at] and found >= STRETCH):
            state = 0 if from_start else max(automaton[_FALLBACK][0], 0)
            for i in range(found - 1, -1, -1):
                state = follow(automaton, state, past[i])[1]
            states[rows[at]].state = state + 1


class AutomatonSignal(Signal):
    """Finds a step that the compacted automaton never has in that state."""

    name = "automaton"
    scores = (Score("automaton", "order"),)
    tables = {
        "usual": SignalTable(
            np.dtype([("ended", "f8")]), 1
        ),  # the share of the sessions that had ended when it was made
        "lanes": SignalTable(np.dtype([("state", "i4")]), PER_LANE),  # plus one, so that 0 is no state
    }
    borrowed = {"automaton": _NO_AUTOMATON, "has_edge": np.zeros(0, np.bool_)}
    scratch = {"following": SignalTable(np.dtype("i8"), 1)}
    kernels = Kernels(score_event=_score, score_end=_score, learn_event=_learn_event)

    def use_automaton(self, automaton: Pdfa | None, totals: Record, table: SessionTable, tree: Tree) -> None:
        rows = table.open_rows()
        lanes, sessions = table.lanes_of(rows), table.arrays.sessions
        self.own.lanes["state"][lanes], self.own.following[0] = 0, NO_STATE
        if automaton is None or _stray_edges(automaton) > _MOST_STRAYS:
            self.own = self.own._replace(automaton=_NO_AUTOMATON)
            return
        has_edge = np.zeros(MAX_SYMBOLS + 1, np.bool_)
        has_edge[automaton.symbol] = True
        self.own = self.own._replace(automaton=automaton.arrays, has_edge=has_edge)
        self.own.usual["ended"] = totals["ended"] / max(totals["ended"] + totals["open"], 1)
        partial, past = np.repeat(sessions["partial"][rows], sessions["lanes"][rows]), np.zeros(_LOOK_BACK, np.int32)
        _rejoin(tree, automaton.arrays, table.arrays.lanes, lanes, partial, self.own.lanes, past)

    def explain(self, score: int, at: Situation) -> Explanation:
        first, symbols, _, weights, *_ = self.own.automaton
        state = self.own.lanes["state"][at.step["lane"]] - 1 if at.past else 0
        edges = np.arange(first[state], first[state + 1])
        edges = edges[np.argsort(-weights[edges], kind="stable")[:3]]
        shares = list(zip(symbols[edges].tolist(), weights[edges].tolist(), strict=True))
        found = explain_step(at, shares, "after a start like this")
        found.severity, found.normal = Severity.BREACH, at.past + [symbol for symbol, _ in shares[:1]]
        return found


def _stray_edges(automaton: Pdfa) -> int:
    weight, escape = automaton.weight, np.repeat(automaton.escape, np.diff(automaton.first))
    return int(np.count_nonzero((weight > 0) & (weight < np.minimum(_STRAY_SHARE, 4 * escape))))
