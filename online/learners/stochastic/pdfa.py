"""The default learner needs no tuning. It merges in a few ways, and keeps the shortest description."""

from collections.abc import Iterator
from math import lgamma, log

import numpy as np

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, lean
from offbeat.online.learners.core.counts import EdgeCounts, frequencies
from offbeat.online.learners.core.tree import grow
from offbeat.online.learners.stochastic.evidence import FAR, log_rising, merge_by_evidence
from offbeat.online.learners.stochastic.memory import remember
from offbeat.online.learners.stochastic.recovery import with_recovery
from offbeat.online.symbols import END

_NEAR = 2
_CONTENDER = 1.3
"""Adding memory is the costly part, so it is tried only where the description is within this factor of the best."""
_WORTH_SUFFIXES = 5000
_SUFFIX_MARGIN = 1.04
"""A suffix automaton is far larger and harder to read, so it must describe a sizeable sample clearly better."""
_PIECE = 47
"""A prime, so that the pieces of a periodic string start at every phase."""


def pdfa(strings: Strings, *, suffixes: bool = True) -> Pdfa:
    """Merges by Bayesian evidence, and then adds a memory of far-off choices that matter.

    Where no small automaton fits, as in natural language, it gives the `suffixes` automaton if that is clearly better.
    Like any PDFA, it can only approximate a source whose state cannot be told from the symbols so far.
    """
    events = strings.with_ends()
    common = frequencies(events)
    traced = [EdgeCounts.traced(merged.skeleton(events.alphabet, common), events) for merged in _merges(events, common)]
    nats = [description(counts, common) for counts in traced]
    found = [
        _with_memory(counts, cost, events, common)
        for counts, cost in zip(traced, nats, strict=True)
        if cost <= _CONTENDER * min(nats)
    ]
    counts, cost = min(found, key=lambda pair: pair[1])
    if suffixes and cost > _WORTH_SUFFIXES:
        # A stream never gets here, and so need not load it.
        from offbeat.online.learners.stochastic.pst import suffix_tree

        tree, bits = suffix_tree(events)
        if _SUFFIX_MARGIN * bits * log(2) < min(cost, -np.log(common[events.symbols]).sum()):
            return tree.automaton()
    return with_recovery(counts, events, common)


def _merges(events: Strings, common: Array) -> Iterator[EdgeCounts]:
    # The two simplest automata: one state, and a state for each symbol.
    seen = np.flatnonzero(common[:END])
    yield EdgeCounts(1, np.zeros_like(seen), seen, np.zeros_like(seen), np.ones_like(seen))
    yield EdgeCounts(len(seen) + 1, np.zeros_like(seen), seen, np.arange(len(seen)) + 1, np.ones_like(seen))
    # A short sight suits noisy data, and leaves far dependencies to `remember`, which needs fewer states for them.
    # A strong prior suits states with many ways out, in which two small samples differ by chance.
    # A few long strings share no prefixes to compare, but their pieces do.
    for sample in [events, events.cut(_PIECE)][: 1 + (len(events.symbols) > 2 * _PIECE * len(events))]:
        nodes = grow(sample).nodes
        for depth, strength in [(_NEAR, 1.0), (FAR, 1.0), (_NEAR, 32.0)]:
            yield merge_by_evidence(nodes.copy(), common, depth=depth, strength=strength)


def _with_memory(counts: EdgeCounts, nats: float, events: Strings, common: Array) -> tuple[EdgeCounts, float]:
    """The larger automaton, and the nats that it and the strings then take to write down."""
    if counts.states == 1:
        # Memory would build a whole automaton from it, too cheaply, and one that is harder to read than a merged one.
        return counts, nats
    larger, saved = remember(counts, events, counts.skeleton(events.alphabet, common).trace(events)[1])
    return larger, nats - saved


def description(counts: EdgeCounts, common: Array) -> float:
    """The nats that write down an automaton, and the sample that it has counted."""
    moves = counts.target != NO_STATE
    astray = np.count_nonzero(moves & (counts.target != counts.homes(len(common) - 1)[counts.symbol]))
    usual = np.count_nonzero(moves) - astray
    # Each edge says whether it leads where its symbol usually does, and if not, where.
    graph = lgamma(astray + usual + 2) - lgamma(astray + 1) - lgamma(usual + 1)
    graph += (astray + counts.states) * log(counts.states + 1)
    count, totals = counts.count.astype(np.int64), counts.totals.astype(np.int64)
    return graph + min(
        _log_risings(np.full(len(totals), strength), totals) - _log_risings(strength * common[counts.symbol], count)
        for strength in (0.25, 1.0, 4.0, 16.0, 64.0)
    )


@lean
def _log_risings(bases: Array, counts: Array) -> float:
    total = 0.0
    for i in range(len(bases)):
        total += log_rising(bases[i], counts[i])
    return total
