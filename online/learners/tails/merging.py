"""Murphy's own learner of an NPFA (5.5) clusters the prefix tree's nodes by their k-tails, and folds nothing.

He leaves two questions open, and they are settled so:

1. Does a node belong to a cluster, which is a moving target? Nodes come busiest first, and each is compared with the
   cluster's pooled counts. So the target is at first the best estimate there is, and only gets better. The test allows
   delta plus the sampling error of both sides. Of the clusters that pass, the node joins the nearest.
2. Which arcs leave a cluster? Those of all its nodes, with their counts added up, which is the maximum likelihood
   estimate. A node too rare to test takes its state from its string's likeliest path through the arcs of the others.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from offbeat.online.automata.hidden.npfa import Edges, Npfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import some_events, tally
from offbeat.online.learners.core.tree import COUNT, SYMBOL, TOTAL, PrefixTree, grow
from offbeat.online.learners.hidden.smoothing import npfa_of
from offbeat.online.learners.job import Job
from offbeat.online.symbols import END

_NODES = 3000
_STRINGS = 1000
"""Tails are compared on this many strings, the commonest."""
_ERRORS = 3.0
"""How many standard errors the test allows. It is one of thousands."""
_PIECE = 1000


def tail_merging(
    strings: Strings,
    *,
    job: Job,
    k: Annotated[int, Meta(ge=1, le=16)] = 2,
    delta: Annotated[float, Meta(ge=0, le=1)] = 0.01,
    least: Annotated[int, Meta(ge=1, le=2**31)] = 10,
) -> Npfa:
    """Nodes are alike if no string of up to `k` symbols is more than `delta` likelier from one than from the other.

    Only nodes that `least` strings pass are tested, so it needs many strings that begin alike.
    """
    events = some_events(strings.cut(_PIECE))
    tree = grow(events)
    totals = tree.nodes[:, TOTAL]
    tested = np.argsort(-totals, kind="stable")[: np.clip(np.count_nonzero(totals >= least), 1, _NODES)]
    state = np.full(len(totals), -1)
    state[tested] = _clusters(_tails(tree, tested, k), totals[tested], delta, job)
    states, after = int(state.max()) + 1, state[tree.path]
    known = (after >= 0) | ((events.symbols == END) & (events.before(after) >= 0))
    if known.any():
        guessed = _counted(events, after, known, states).paths(events)
        job.spend(len(after) * (100 + 3 * states))
        after = np.where(after >= 0, after, guessed)
    # A symbol that no tested node has an arc for leads to a state of its own.
    lost = ((after < 0) | (after == states)) & (events.symbols != END)
    extra, which, _ = tally(events.symbols[lost])
    after[lost] = states + which
    return _counted(events, after, np.ones(len(after), np.bool_), states + len(extra))


def _tails(tree: PrefixTree, tested: Array, k: int) -> Array:
    """How often each string follows each tested node."""
    row = np.full(len(tree.nodes), -1)
    row[tested] = np.arange(len(tested))
    below = above = np.arange(1, len(tree.nodes))
    string, found, known = np.zeros(len(below), np.int64), [], 0
    for _ in range(k):
        symbols = tree.nodes[above, SYMBOL] - END
        distinct, string, _ = tally(string * (int(symbols.max(initial=0)) + 1) + symbols)
        above = tree.parent[above]
        found.append(np.stack([row[above], string + known, tree.nodes[below, COUNT]])[:, row[above] >= 0])
        below, above, string, known = below[above > 0], above[above > 0], string[above > 0], known + len(distinct)
    rows, string, count = np.hstack(found)
    commonest = np.argsort(-np.bincount(string, count), kind="stable")[:_STRINGS]
    column = np.full(known, len(commonest))
    column[commonest] = np.arange(len(commonest))
    tails = np.zeros((len(tested), len(commonest) + 1))
    tails[rows, column[string]] = count
    return tails[:, :-1]


def _clusters(tails: Array, totals: Array, delta: float, job: Job) -> Array:
    """The cluster of each row, or -1 for those that there was no time for."""
    cluster, pooled, sizes, count = np.full(len(tails), -1), np.zeros_like(tails), np.zeros((len(tails), 1)), 0
    for node, (tail, total) in enumerate(zip(tails, totals.tolist(), strict=True)):
        gaps = np.abs(pooled[:count] / sizes[:count] - tail / total)
        both, weight = (pooled[:count] + tail) / (sizes[:count] + total), 1 / sizes[:count] + 1 / total
        errors = np.sqrt(both * (1 - both) * weight) + weight / _ERRORS
        distances = np.where(
            (gaps <= delta + _ERRORS * errors).all(axis=1), (gaps**2 / (both + 1e-9)).sum(axis=1), np.inf
        )
        cluster[node] = distances.argmin() if np.isfinite(distances).any() else count
        count = max(count, cluster[node] + 1)
        pooled[cluster[node]] += tail
        sizes[cluster[node]] += total
        if not job.spend(30_000 + 8 * gaps.size):
            break
    return cluster


def _counted(events: Strings, after: Array, chosen: Array, states: int) -> Npfa:
    edges = events.before(after), events.symbols, after, np.ones(len(after))
    return npfa_of(events.alphabet, states, Edges(*(column[chosen] for column in edges)))
