"""Two learners test by L-infinity distance: Ron, Singer and Tishby's (Murphy 4.4), and Clark and Thollard's.

The distance between two nodes is the widest gap between their probabilities of going on with any one prefix. A whole
string counts as a prefix that includes the end.
"""

from math import log, sqrt
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, lean, step
from offbeat.online.learners.core.counts import EdgeCounts, frequencies
from offbeat.online.learners.core.merge import PROMOTE, Merging, merge_all
from offbeat.online.learners.core.tree import COUNT, RANK, SYMBOL, TARGET, TOTAL, edge_for, grow, list_edges, rank

Share = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=1, le=2**31)]


class _Levels(NamedTuple):
    chances: Array
    depth: Array
    small: Array
    """Each level's node for all that is too rare to test."""
    tolerance: float
    least: int


class _Safes(NamedTuple):
    chances: Array
    delta: float
    most: int


def apfa(strings: Strings, *, mu: Share = 0.2, least: Count = 50, smoothing: Share = 0.002) -> Pdfa:
    """A levelled, acyclic PDFA, for short strings in which position matters.

    Within a level, nodes seen `least` times merge if they are within `mu / 2`, and the others form one small node.
    `smoothing` is the probability that each state spreads evenly: the paper's gamma_min, times the number of outcomes.
    """
    events = strings.with_ends()
    tree = grow(events)
    depth = rank(tree)
    work = Merging.of(tree.nodes, RANK)
    _run_levels(work, _Levels(_scratch(work), depth, np.zeros(depth.max() + 1, np.int32), mu / 2, least))
    counts, seen = EdgeCounts.merged(work), frequencies(events) > 0
    weight = (1 - smoothing) * counts.count / counts.totals[counts.source]
    return counts.weighted(strings.alphabet, weight, seen / (np.count_nonzero(seen) + 1))


def clark_thollard(strings: Strings, *, delta: Share = 0.05, states: Count = 1000) -> Pdfa:
    """The safe-and-candidate method, as in Balle's talk. `delta` is the chance that a test wrongly finds a difference.

    The largest candidate goes first. It joins the nearest safe state that the test cannot tell from it, and adds its
    suffixes to that state's. Once there are `states` safe ones, each remaining candidate joins the nearest.
    """
    events = strings.with_ends()
    work = Merging.of(grow(events).nodes, COUNT)
    _run_safes(work, _Safes(_scratch(work), delta, states))
    return EdgeCounts.merged(work).smoothed(strings.alphabet, frequencies(events))


def _scratch(work: Merging) -> Array:
    return np.empty((len(work.ours), 2))


@step
def _distance(work: Merging, chances: Array, red: int, blue: int, enough: float) -> float:
    """Exact below `enough`. No prefix is likelier than a shorter one, so the walk stops where both are too unlikely."""
    nodes, ours, theirs = work.nodes, work.ours, work.theirs
    ours[0], theirs[0], chances[0, 0], chances[0, 1] = red, blue, 1.0, 1.0
    at, size, widest = 0, 1, 0.0
    while at < size and widest < enough:
        host, node, p, q = ours[at], theirs[at], chances[at, 0], chances[at, 1]
        at += 1
        if max(p, q) <= widest or not nodes[host, TOTAL] or not nodes[node, TOTAL]:
            continue
        unmatched = nodes[host, TOTAL]
        p, q = p / nodes[host, TOTAL], q / nodes[node, TOTAL]
        for i in range(size, list_edges(nodes, node, theirs, size)):
            edge = theirs[i]
            twin = edge_for(nodes, host, nodes[edge, SYMBOL])
            widest = max(widest, abs(p * nodes[twin, COUNT] - q * nodes[edge, COUNT]))
            if twin:
                unmatched -= nodes[twin, COUNT]
                ours[size], theirs[size] = nodes[twin, TARGET], edge
                chances[size, 0], chances[size, 1] = p * nodes[twin, COUNT], q * nodes[edge, COUNT]
                size += 1
        if p * unmatched > widest:
            for i in range(size, list_edges(nodes, host, ours, size)):
                if not edge_for(nodes, node, nodes[ours[i], SYMBOL]):
                    widest = max(widest, p * nodes[ours[i], COUNT])
    return widest


@step
def _within_level(work: Merging, rule: _Levels) -> tuple[int, int]:
    blue = work.blues[1]
    level = rule.depth[blue]
    if work.nodes[blue, COUNT] < rule.least:
        if not rule.small[level]:
            rule.small[level] = blue
            return blue, PROMOTE
        return blue, rule.small[level]
    for i in range(work.reds[0], 0, -1):
        red = work.reds[i]
        if rule.depth[red] < level:
            break
        if red != rule.small[level] and _distance(work, rule.chances, red, blue, rule.tolerance) < rule.tolerance:
            return blue, red
    return blue, PROMOTE


@step
def _nearest_safe(work: Merging, rule: _Safes) -> tuple[int, int]:
    blue, best, least = work.blues[1], PROMOTE, 2.0
    few = max(work.nodes[blue, TOTAL], 1)
    for i in range(1, work.reds[0] + 1):
        red, bound = work.reds[i], least
        if work.reds[0] < rule.most:
            # Hoeffding's bound, shared among as many prefixes as the candidate has suffixes.
            spread = 1 / few + 1 / max(work.nodes[red, TOTAL], 1)
            bound = min(least, sqrt(spread / 2 * log(2 * few / rule.delta)))
        distance = _distance(work, rule.chances, red, blue, bound)
        if distance < bound:
            best, least = red, distance
    return blue, best


@lean
def _run_levels(work: Merging, rule: _Levels) -> None:
    merge_all(work, _within_level, rule)


@lean
def _run_safes(work: Merging, rule: _Safes) -> None:
    merge_all(work, _nearest_safe, rule)
