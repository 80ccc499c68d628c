"""This merges by Bayesian evidence: the busiest candidate goes to the state that best predicts its future.

Each node's next symbol is taken to follow its own distribution, drawn from a Dirichlet prior around the symbols'
overall shares. For a pair of nodes, the evidence is the log odds that they share one. A merge is ruled out if any
one pair below it is clearly different, since many pairs that agree further on would outvote that pair in a sum.
"""

from math import lgamma, log
from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.learners.core.counts import EdgeCounts
from offbeat.online.learners.core.merge import PROMOTE, STOP, Merging, merge_all
from offbeat.online.learners.core.tree import COUNT, SYMBOL, TARGET, TOTAL, edge_for, list_edges

MAX_STATES = 1000
FAR = 64
_NEW_STATE = 4.0
"""What a new state costs, in nats."""
_SAME_SYMBOL = 2.0
"""In real systems, one symbol tends to lead to one state."""


class _EvidenceRule(NamedTuple):
    prior: Array
    strength: float
    depth: int
    veto: float
    effort: Array
    """How many more edges may be compared. Rare candidates come last, and are left unsettled when it runs out."""


def merge_by_evidence(
    nodes: Array, common: Array, *, depth: int, strength: float = 1.0, durations: Array | None = None
) -> EdgeCounts:
    """Looks `depth` symbols ahead. A prior of higher `strength` expects states to have more ways out.

    `durations` has each edge's number of them and their total, in units of the mean.
    """
    work = Merging.of(nodes, COUNT, durations)
    veto = -log(nodes[:, COUNT].sum() + 20.0) - 1
    _run(work, _EvidenceRule(strength * common, strength, depth, veto, np.array([1_000_000 + 20 * len(nodes)])))
    return EdgeCounts.merged(work)


@hot
def log_rising(base: float, count: int) -> float:
    """log(base * (base + 1) * ...), with `count` factors."""
    return log(base) if count == 1 else lgamma(base + count) - lgamma(base)


@step
def _same_rate(sums: Array, one: int, other: int) -> float:
    """The evidence that two edges' exponential durations have one rate, under a broad gamma prior."""
    shape, scale = 0.2, 0.002
    evidence = lgamma(shape) - shape * log(scale)
    count, seconds = shape + sums[one, 0] + sums[other, 0], scale + sums[one, 1] + sums[other, 1]
    evidence += lgamma(count) - count * log(seconds)
    for edge in (one, other):
        evidence -= lgamma(shape + sums[edge, 0]) - (shape + sums[edge, 0]) * log(scale + sums[edge, 1])
    return evidence  # type: ignore[no-any-return]


@hot
def _evidence(work: Merging, rule: _EvidenceRule, red: int, blue: int) -> float:
    nodes, ours, theirs = work.nodes, work.ours, work.theirs
    ours[0], theirs[0] = red, blue
    total, at, size, level_stop, depth = 0.0, 0, 1, 1, 0
    while at < size and depth < rule.depth:
        host, node = ours[at], theirs[at]
        if nodes[host, TOTAL] and nodes[node, TOTAL]:
            pair = log_rising(rule.strength, nodes[node, TOTAL])
            pair -= log_rising(rule.strength + nodes[host, TOTAL], nodes[node, TOTAL])
            for i in range(size, list_edges(nodes, node, theirs, size)):
                edge = theirs[i]
                twin = edge_for(nodes, host, nodes[edge, SYMBOL])
                rule.effort[0] -= 1
                if twin:
                    prior = rule.prior[nodes[edge, SYMBOL]]
                    pair += log_rising(prior + nodes[twin, COUNT], nodes[edge, COUNT])
                    pair -= log_rising(prior, nodes[edge, COUNT])
                    if work.sums.shape[1]:
                        pair += _same_rate(work.sums, twin, edge)
                    ours[size], theirs[size] = nodes[twin, TARGET], edge
                    size += 1
            if pair < rule.veto:
                return -np.inf
            total += pair
        at += 1
        if at == level_stop:
            level_stop, depth = size, depth + 1
    return total


@step
def _decide(work: Merging, rule: _EvidenceRule) -> tuple[int, int]:
    blue, best, most = work.blues[1], PROMOTE, -_NEW_STATE
    if rule.effort[0] < 0:
        return blue, STOP
    for i in range(1, work.reds[0] + 1):
        red = work.reds[i]
        evidence = _evidence(work, rule, red, blue)
        if red and work.nodes[red, SYMBOL] == work.nodes[blue, SYMBOL]:
            evidence += _SAME_SYMBOL
        if evidence > most:
            best, most = red, evidence
    return blue, STOP if best == PROMOTE and work.reds[0] == MAX_STATES else best


@lean
def _run(work: Merging, rule: _EvidenceRule) -> None:
    merge_all(work, _decide, rule)
