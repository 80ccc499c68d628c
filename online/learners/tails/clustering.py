"""This learner is Miclet's tail clustering (Murphy 3.4.6).

A tail is a set of strings, each known by its node in the tree of the sample's reversed strings. Shorter strings get
lower numbers, so cutting a tail down to k symbols keeps the numbers below some bound.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from offbeat.online.automata.machines import Nfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, lean
from offbeat.online.learners.core.counts import tally
from offbeat.online.learners.core.tree import RANK, SYMBOL, grow, rank
from offbeat.online.learners.job import Job
from offbeat.online.learners.tails.classes import PrefixAcceptor, accepted

Tail: TypeAlias = frozenset[int]

_CLUSTERS = 200
_COMPARED = 16
"""The local distance looks at this many of a tail's strings, the shortest."""
_LETTERS = 64
"""It looks at this many symbols of each."""


class _Suffixes(NamedTuple):
    """A string is its first symbol and the rest."""

    symbol: Array
    rest: Array
    length: Array


def tail_clustering(
    strings: Strings,
    *,
    job: Job,
    distance: Literal["global", "local"] = "global",
    states: Annotated[int, Meta(ge=1, le=2**31)] = 1,
) -> Nfa:
    """Of the clusters whose tails share a string, it merges the nearest two, until none do or `states` are left.

    Run to its end, it leaves one accepting state. So it suits languages in which a whole suffix tells the state.
    """
    tree = PrefixAcceptor.of(strings)
    suffixes, node, string = _tails(strings)
    classes = _few_classes(tree, node, string)
    busiest = np.argsort(-np.bincount(classes, tree.visits), kind="stable")[:_CLUSTERS]
    held = tally(classes[node] * len(suffixes.length) + string)[0]
    bounds = np.searchsorted(held, np.stack([busiest, busiest + 1]) * len(suffixes.length)).T
    tails = {
        int(name): frozenset((held[low:high] % len(suffixes.length)).tolist())
        for name, (low, high) in zip(busiest, bounds, strict=True)
    }
    measure = _global if distance == "global" else partial(_local, suffixes)
    clusters = _cluster(tails, int(classes.max()) + 1, suffixes.length, measure, states, job)
    return tree.quotient(clusters[classes])


def _tails(strings: Strings) -> tuple[_Suffixes, Array, Array]:
    """All strings of all tails, and each pair of a node of the prefix tree and a string in its tail."""
    strings = accepted(strings)
    # Where no string ends, a tail holds the ways in which they were cut off.
    whole = np.repeat(strings.ended | ~strings.ended.any(), strings.lengths + 1)
    backward = grow(
        replace(strings, symbols=strings.symbols[::-1].copy(), first=strings.first[-1] - strings.first[::-1])
    )
    length = np.sort(rank(backward))
    number = -backward.nodes[:, RANK]
    order = np.argsort(number)
    node = np.insert(grow(strings).path, strings.first[:-1], 0)
    string = number[np.insert(backward.path[::-1], strings.first[1:], 0)]
    return _Suffixes(backward.nodes[order, SYMBOL], number[backward.parent[order]], length), node[whole], string[whole]


def _few_classes(tree: PrefixAcceptor, node: Array, string: Array) -> Array:
    """Equal tails are one from the start. A rare tail joins the busiest one that holds its shortest string."""
    # A sum of random numbers stands for a set.
    marks, numbers = np.zeros(len(tree.parent), np.uint64), np.random.default_rng(0).bit_generator
    node, string = np.divmod(tally(node.astype(np.int64) * (string.max() + 1) + string)[0], string.max() + 1)
    np.add.at(marks, node, numbers.random_raw(string.max() + 1)[string])
    classes = np.unique(marks, return_inverse=True)[1]
    place = np.argsort(np.argsort(-np.bincount(classes, tree.visits), kind="stable"))
    classes, joins = place[classes], np.arange(len(place))
    owner, shortest = np.full(string.max() + 2, len(place)), np.full(len(place), string.max() + 1)
    np.minimum.at(owner, string, classes[node])
    np.minimum.at(shortest, classes[node], string)
    joins[_CLUSTERS:] = np.minimum(joins, owner[shortest])[_CLUSTERS:]
    while (joins[joins] != joins).any():
        joins = joins[joins]
    return tally(joins[classes])[1].astype(np.int64)


def _cluster(
    tails: dict[int, Tail], size: int, lengths: Array, measure: Callable[[Tail, Tail], int], states: int, job: Job
) -> Array:
    """The cluster of each of `size` classes. Among pairs as near, the one with the most in common comes first."""
    clusters, bound = np.arange(size), len(lengths)
    gaps: dict[tuple[int, int], tuple[int, int]] = {}
    pairs = list(combinations(sorted(tails), 2))
    while size > states:
        # k starts at two less than the number of states, which is enough to tell them apart, and falls with it.
        if (fewer := int(np.searchsorted(lengths, max(size - 2, 0), "right"))) < bound:
            tails = {name: frozenset(string for string in tail if string < fewer) for name, tail in tails.items()}
            bound, gaps, pairs = fewer, {}, list(combinations(sorted(tails), 2))
        for one, other in pairs:
            if shared := len(tails[one] & tails[other]):
                gaps[one, other] = measure(tails[one], tails[other]), -shared
            if not job.spend(
                500 + 40 * min(len(tails[one]), len(tails[other])) + 10_000 * (shared and measure != _global)
            ):
                return clusters
        if not gaps:
            break
        kept, gone = min(gaps, key=gaps.__getitem__)
        tails[kept] |= tails.pop(gone)
        clusters[clusters == gone], size = kept, size - 1
        gaps = {pair: gap for pair, gap in gaps.items() if gone not in pair}
        pairs = [(min(kept, other), max(kept, other)) for other in tails if other != kept]
    return clusters


def _global(one: Tail, other: Tail) -> int:
    """How many strings of the smaller tail the other lacks."""
    return min(len(one), len(other)) - len(one & other)


def _local(suffixes: _Suffixes, one: Tail, other: Tail) -> int:
    """The most edits that it takes to turn a string of one tail into each string of the other."""
    edits = np.empty((min(len(one), _COMPARED), min(len(other), _COMPARED)), np.int64)
    _edits(suffixes.symbol, suffixes.rest, _shortest(one), _shortest(other), np.empty(_LETTERS + 1, np.int64), edits)
    return int(max(edits.sum(axis=0).max(), edits.sum(axis=1).max()))


@lru_cache(2 * _CLUSTERS)
def _shortest(tail: Tail) -> Array:
    return np.array(sorted(tail)[:_COMPARED])


@lean
def _edits(symbol: Array, rest: Array, ours: Array, theirs: Array, row: Array, edits: Array) -> None:
    for i in range(len(ours)):
        for j in range(len(theirs)):
            width, other = 0, theirs[j]
            while other and width < _LETTERS:
                width, other = width + 1, rest[other]
            for column in range(width + 1):
                row[column] = column
            one = ours[i]
            while one and row[0] < _LETTERS:
                corner, other = row[0], theirs[j]
                row[0] += 1
                for column in range(1, width + 1):
                    swap, corner = corner + (symbol[one] != symbol[other]), row[column]
                    row[column], other = min(swap, corner + 1, row[column - 1] + 1), rest[other]
                one = rest[one]
            edits[i, j] = row[width]
