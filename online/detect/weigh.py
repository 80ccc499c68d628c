"""The first half of a job: score it by every signal, and learn nothing.

If the evidence is enough for an alert, the loop returns to the engine before the second half, so that an alert is
explained by the model as it was, and the policy decides whether the event is learned.
"""

import math

from offbeat.online.automata.pdfa import NO_STATE, follow
from offbeat.online.detect.bursts import burst
from offbeat.online.detect.composition import KINDS, RECENT, count_of, excess, nearest, twin
from offbeat.online.detect.layout import (
    AUTOMATON,
    BURST,
    COMBINED,
    COMPOSITION,
    ENDING,
    EXCESS,
    NO_SCORE,
    NOVELTY,
    OMEN,
    ORDER,
    PAIR,
    RUN,
    SIGNALS,
    SILENCE,
    STRETCH,
    TIMING,
    WARM_EVENTS,
    WARM_STRETCHES,
    Norms,
)
from offbeat.online.detect.order import oddity
from offbeat.online.detect.relapses import is_rare, is_relapse, rare_count
from offbeat.online.detect.tails import evidence
from offbeat.online.detect.timing import lateness, place_of, slowness
from offbeat.online.jit import Array, Record, hot, step
from offbeat.online.symbols import END
from offbeat.online.tree.trie import NONE, ROOT, Tree, chance, child
from offbeat.online.tree.window import RARE

_MANY_SIGNALS = 3.0
"""The bits that the strongest signal loses, at the least, for being the strongest. Novelty, order, composition and
time share the budget equally, and each has two signals."""
_ONE_OF_FIVE = math.log2(5 / 2)
"""Except order, which has five."""
_RUN_ALLOWANCE = 1.0
"""A run grows while its steps are this many bits odder than usual."""


@hot
def is_warm(head: Record) -> bool:
    return bool(head.judged >= WARM_STRETCHES or head.events >= WARM_EVENTS)


@hot
def last_symbol(session: Record) -> int:
    return int(session.recent[(session.events - 1) % RECENT])


@hot
def is_endless(head: Record, session: Record) -> bool:
    return bool(session.events >= max(STRETCH, 2 * head.longest) and not session.whole)


@hot
def weigh_step(head: Record, session: Record, tree: Tree, norms: Norms, automaton: tuple[Array, ...]) -> None:
    """Score `head.symbol`, which may be the end, and the gap before it."""
    symbol, scores = head.symbol, head.scores
    leaf = head.leaf = child(tree, session.context, symbol)
    head.surprise = -math.log2(chance(tree, leaf))
    # The sessions that are still open have lent their steps to the counts, but not yet their ends.
    chances = (head.ended + 1) / (head.ended + head.open) if symbol == END else 1.0
    odd, known = oddity(tree, leaf, chances, _doubted(head, session, tree, norms.relapses))
    for signal in range(SIGNALS):
        scores[signal] = NO_SCORE
    if symbol == END:
        scores[ENDING] = odd
        if not session.partial:
            scores[COMPOSITION], head.prototype = _distance(head, session, norms)
    else:
        # New symbols, new pairs and new longer grams are calibrated apart. A stream may have plenty of one only.
        scores[NOVELTY] = scores[PAIR] = scores[ORDER] = 0.0
        scores[NOVELTY if known == 0 else PAIR if known == 1 else ORDER] = odd
        scores[RUN] = max(0.0, session.run + min(odd, head.oddity + 8) - head.oddity - _RUN_ALLOWANCE)
        count = count_of(session, symbol)[1] + 1
        scores[EXCESS] = excess(norms.usage[symbol], count)
        if count == 1 and session.kinds < KINDS:
            scores[BURST] = scores[OMEN] = 0.0
            scores[OMEN if head.ominous else BURST] = burst(
                tree, norms.bursts[symbol], symbol, head.events + head.elsewhere, head.ominous
            )
        if not math.isnan(head.log_gap):
            scores[TIMING] = slowness(norms.steps, last_symbol(session), symbol, head.log_gap)
    head.next_state = NO_STATE
    if session.state != NO_STATE:
        p, head.next_state = follow(automaton, session.state, symbol)
        scores[AUTOMATON] = _misfit(head, p, automaton[4][session.state], tree.nodes[leaf].count)

    head.peak = 0.0
    for signal in range(SIGNALS):
        weight = 0.0
        if scores[signal] > 0:
            weight = evidence(norms.tails[signal], scores[signal]) - (head.length_bits if signal < ENDING else 0.0)
            weight -= _ONE_OF_FIVE if signal in (PAIR, ORDER, RUN, AUTOMATON, ENDING) else 0.0
            if weight > head.peak:
                head.peak, head.signal = weight, signal
        head.weights[signal] = weight
    head.evidence = _combined(head, session, norms.tails) if head.peak > session.peak else 0.0


@hot
def _doubted(head: Record, session: Record, tree: Tree, relapses: Array) -> int:
    """The count of the step in hand, if it is in a relapse, or else 0."""
    count = rare_count(tree, head.leaf)
    if count == NONE:
        return 0
    among, now = head.ended, head.judged
    if head.symbol != END:
        among, now = tree.nodes[ROOT].total, head.events
    return count * is_relapse(relapses, place_of(last_symbol(session), head.symbol)[1], session.born, count, among, now)


@hot
def _distance(head: Record, session: Record, norms: Norms) -> tuple[float, int]:
    support, same = 0, twin(norms.prototypes, session)
    if same >= 0:
        prototype = norms.prototypes[same]
        support, among = prototype.support, head.ended - prototype.first
        rare = is_rare(support, among)
        if not (rare and is_relapse(norms.relapses, prototype.hash, session.born, support, among, head.judged)):
            return 0.0, same
    return nearest(norms.prototypes, norms.usage, session, norms.tails[COMPOSITION].plain, support)


@hot
def _misfit(head: Record, p: float, escape: float, count: int) -> float:
    """The score for a step that the tree finds common, in a state of the automaton that has never had it.

    That is how a dependency on something far back shows itself. The automaton may lag the tree and lacks its long
    memory, so it is not asked about anything rare. The score is how often the step should have come, a state's escape
    being about one over its count. It soon reaches a ceiling, so that all misfits are alike to the calibration, and
    the signal speaks only where the automaton has been reliable.
    """
    if count <= 4 * RARE or not 0 < p <= escape:
        return 0.0
    chances = head.automaton_ends if head.symbol == END else 1.0
    return float(min(chances * 2**-head.surprise / escape, head.alarm + 14))


@step
def weigh_silence(head: Record, session: Record, tails: Array, wait: Record, expiring: bool) -> None:
    """Score a wait as the slow step that it will at best turn out to be."""
    head.signal = SILENCE
    head.peak = evidence(tails[TIMING], lateness(wait, head.log_gap, expiring)) - head.length_bits
    head.evidence = _combined(head, session, tails) if head.peak > 0 else 0.0


@hot
def _combined(head: Record, session: Record, tails: Array) -> float:
    """The peak as evidence about a session. Where sessions run to several stretches, these share the budget."""
    bits = head.peak - _MANY_SIGNALS
    if tails[COMBINED].seen > WARM_STRETCHES:
        bits = min(bits, max(evidence(tails[COMBINED], head.peak), head.peak / 3))
    if head.stretches > 1 and not is_endless(head, session):
        bits -= math.log2(head.stretches)
    return max(float(bits), 0.0)
