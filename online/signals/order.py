"""The order signal scores how odd a step is by the suffix tree, which is not quite how improbable it is.

A nightly job in a busy stream is improbable, and not odd. So a step that has been seen in its context costs a bounded
number of bits, and its absence from a longer context counts only where it should have turned up by now.
"""

import math

import numpy as np

from offbeat.online.alerts.finding import Severity
from offbeat.online.jit import Record, hot
from offbeat.online.signals.base import PER_LANE, Explanation, Kernels, Own, Score, Signal, SignalTable, Situation
from offbeat.online.signals.relapses import FEW, RELAPSES, is_rare, is_relapse
from offbeat.online.symbols import END, START
from offbeat.online.tree.trie import NONE, ROOT, Tree, node_at

NEW_EVENT, NEW_PAIR, KNOWN_PAIR, UNLIKELY_RUN, LAST_STEP = range(5)
"""New symbols, new pairs and other steps are calibrated apart, because a stream may have plenty of one only."""

_KNOWN_BITS = 9.0
"""The most that a step costs if it has been seen in its context."""
_PER_MISS = 2.5
"""The most that an absence costs, in bits, for each time that the step should have come and did not.
A pair that has never been seen counts double."""
_RUN_ALLOWANCE, _RUN_STEP = 1.0, 8.0
"""A run grows while its steps are this many bits odder than usual, and no one step adds more than the second."""
_MEAN_OVER = 4096
"""The usual oddity is a mean over about this many events."""
_ALWAYS = 0.8
"""A step is the rule if it is this share of the ways on, repeats aside."""
_CERTAIN = 2000
"""A rule that has held this often, with no exception, is strict on any stream."""
_RULE = 0.9
"""A sentence names the expected symbols until they make up this share."""


@hot
def _oddity(tree: Tree, leaf: int, chances: float, doubted: int) -> tuple[float, int]:
    """The step's score in bits, and the length of its longest known gram: 0 for a new symbol.

    `chances` is the share of a context's counts in which the step could have shown itself. Grams with a count up
    to `doubted` are taken as unseen.
    """
    known = leaf
    while known != ROOT and node_at(tree, known).count <= doubted:
        known = node_at(tree, known).link
    rate = 1.0 if known == ROOT else node_at(tree, known).count / node_at(tree, node_at(tree, known).parent).total
    chance, missed = 1.0, 0.0
    # A context that goes back to the session's start stands for all the longer ones too.
    levels = 2 + tree.head[0].depth - node_at(tree, leaf).length
    while leaf != known:
        context = node_at(tree, node_at(tree, leaf).parent)
        missed = context.total * rate * chances
        if missed > 1:
            chance *= (context.distinct / (context.total + context.distinct)) ** levels
        leaf, levels = node_at(tree, leaf).link, 1
    per_miss = 2 * _PER_MISS if node_at(tree, known).length == 1 else _PER_MISS
    absence = min(-math.log2(chance), per_miss * missed) if chance < 1 else 0.0
    return absence - math.log2(max(rate, 2**-_KNOWN_BITS)), node_at(tree, known).length


@hot
def _relapsed_count(own: Own, step: Record, session: Record, tree: Tree, among: int, trial: int) -> int:
    """The count of the step's shortest rare gram if that has relapsed, or else 0. A rare symbol is not its concern."""
    leaf, count = step.leaf, NONE
    while node_at(tree, leaf).count < FEW:
        node = node_at(tree, leaf)
        if node.link == ROOT:
            return 0
        if is_rare(node.count, node_at(tree, node.parent).total):
            count = node.count
        leaf = node.link
    if count == NONE:
        return 0
    return count * is_relapse(
        own.relapses, (step.before + 3) << 20 | step.symbol + 1, session.born, count, among, trial
    )


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    doubted = _relapsed_count(own, step, session, tree, tree.nodes[ROOT].total, totals.events)
    odd, known = _oddity(tree, step.leaf, 1.0, doubted)
    own.scores[NEW_EVENT].value = own.scores[NEW_PAIR].value = own.scores[KNOWN_PAIR].value = 0.0
    own.scores[min(known, KNOWN_PAIR)].value, step.unseen = odd, known < 2 and not session.resumed
    usual, run = own.usual[0].oddity, own.lanes[step.lane].run if lane.events else 0.0
    own.scores[UNLIKELY_RUN].value = max(0.0, run + min(odd - usual, _RUN_STEP) - _RUN_ALLOWANCE)


@hot
def _score_end(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    # The sessions that are still open have lent their steps to the counts, but not yet their ends.
    chances = (totals.ended + 1) / (totals.ended + totals.open)
    doubted = _relapsed_count(own, step, session, tree, totals.ended, totals.judged)
    own.scores[LAST_STEP].value = _oddity(tree, step.leaf, chances, doubted)[0]


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    # A run starts again after a finding, or it would report the same steps once more.
    own.lanes[step.lane].run = 0 if step.excused or session.since_alert == 0 else own.scores[UNLIKELY_RUN].value
    if step.learned:
        odd = own.scores[NEW_EVENT].value + own.scores[NEW_PAIR].value + own.scores[KNOWN_PAIR].value
        own.usual[0].oddity += (odd - own.usual[0].oddity) / min(totals.events + 1, _MEAN_OVER)


class OrderSignal(Signal):
    """Finds new events, unlikely steps, runs of them, and unlikely ends."""

    name = "order"
    scores = (
        Score("new event", "novelty"),
        Score("new pair", "order"),
        Score("step", "order"),
        Score("run", "order"),
        Score("ending", "order", at_end=True),
    )
    tables = {
        "usual": SignalTable(np.dtype([("oddity", "f8")]), 1),
        "relapses": RELAPSES,
        "lanes": SignalTable(np.dtype([("run", "f4")]), PER_LANE),
    }
    kernels = Kernels(score_event=_score_event, score_end=_score_end, learn_event=_learn_event)

    def explain(self, score: int, at: Situation) -> Explanation:
        expectation = at.expectation
        found = explain_step(at, [(symbol, count / expectation.total) for symbol, count in expectation.usual])
        if score == NEW_EVENT:
            found.what += ", which is new"
            found.pattern, found.related, found.adds = found.pattern[1:], [at.symbol], True
            return found
        found.harmless |= at.settled_past != at.past and expectation.count > 0
        onward = [count for symbol, count in expectation.usual if symbol != at.before]
        if onward and onward[0] >= _ALWAYS * sum(onward):
            found.severity = Severity.BREACH
            found.certain = onward[0] >= _CERTAIN and len(onward) == 1
        if score == UNLIKELY_RUN:
            found.what = f"a run of unlikely steps: {found.what}"
        elif score == LAST_STEP:
            # A session that lacks nothing has merely ended on an unusual event.
            found.kind, found.severity = "composition", Severity.BREACH
            if at.values.get("counts") == 0:
                found.severity = Severity.LOOSE
        elif expectation.missing is not None:
            found.what = f"{{missing:name}} is missing: {found.what}"
            found.symbols["missing"] = expectation.missing
        return found


def explain_step(at: Situation, shares: list[tuple[int, float]], basis: str = "of {total:,} times") -> Explanation:
    """Say what came and what was expected, which `shares` lists with the likeliest first."""
    context = [symbol for symbol in at.expectation.context[-3:] if symbol != START] or at.settled_past[-1:]
    if at.symbol == END:
        what = "ended after {context:names}" if context else "ended with no events"
    elif at.session["keyless"]:
        what, shares = "a line with no key says {symbol:name}", []
    else:
        what = "after {context:names} came {symbol:name}" if context else "began with {symbol:name}"
    # Where no one way on is the rule, it takes several to show that this was none of them.
    others = [(symbol, share) for symbol, share in shares if symbol != at.symbol]
    others = others[: next((i for i in (1, 2) if sum(share for _, share in others[:i]) >= _RULE), 3)]
    return Explanation(
        pattern=(at.name(at.before), at.name(at.symbol)),
        severity=Severity.EXTRA,
        what=what,
        usually=f"expected {{expected:either}} ({{share:percent}} {basis})" if others else "",
        symbols={"context": context, "symbol": at.symbol, "expected": [symbol for symbol, _ in others]},
        figures={"share": sum(share for _, share in others), "total": at.expectation.total},
        related=[at.before, at.symbol, *(symbol for symbol, _ in others)],
        expected=shares,
        harmless=at.is_provisional(at.symbol),
    )
