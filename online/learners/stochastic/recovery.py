"""This step improves where a string that has left the known paths rejoins them, and what is predicted until then.

Most symbols lead to one state, wherever they are read. For each symbol that does not, this adds a state that means
"lost, and just saw that symbol". It pools the states that the symbol leads to, and hands the string back to one of
them as soon as two symbols in a row leave little doubt. No edge of an ordinary state leads there.
"""

import numpy as np

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import EdgeCounts, commonest, tally
from offbeat.online.symbols import END

_SURE = 0.9
_WORTH = 0.01
"""The nats an event that falling back on the pools must save. In orderly data it only makes faults look likelier."""


def with_recovery(counts: EdgeCounts, events: Strings, common: Array) -> Pdfa:
    _, before, after = counts.skeleton(events.alphabet, common).trace(events)
    symbols, width, size = events.symbols, len(common), counts.states + 1
    moves = symbols != END
    homes, share = commonest(symbols[moves], after[moves], width)
    vague = np.flatnonzero((share > 0) & (share < _SURE))
    # Symbols that lead to the same states share a pool. A sum of random numbers stands for the set.
    leads = tally(symbols[moves].astype(np.int64) * size + after[moves])[0]
    marks = np.bincount(leads // size, np.random.default_rng(0).random(size)[leads % size], width)
    pool = np.full(width, NO_STATE, np.int64)
    kinds, pool[vague] = np.unique(marks[vague], return_inverse=True)
    homes[vague] = counts.states + pool[vague]

    within = np.append(NO_STATE, pool[symbols[:-1]])
    within[events.first[:-1][events.lengths > 0]] = NO_STATE
    pooled = np.flatnonzero(within != NO_STATE)
    if not len(pooled):
        return counts.smoothed(events.alphabet, common)
    keys, edge, _ = tally(within[pooled] * width + symbols[pooled] % width)
    symbol = np.where(keys % width == width - 1, END, keys % width)
    target, share = commonest(edge, after[pooled], len(keys))
    # As in Kneser-Ney smoothing, a pool counts the states that have seen a symbol, however often each has.
    seen_by = np.bincount(tally(edge * size + before[pooled])[0] // size)
    pools = EdgeCounts(len(kinds), keys // width, symbol, np.where(share < _SURE, homes[symbol], target), seen_by)

    entry = commonest(after[moves], symbols[moves], size)[0][: counts.states]
    weight, base, fallback = _weights(counts, pools, pool[entry], keys, common)
    both = EdgeCounts(
        counts.states + pools.states,
        np.append(counts.source, counts.states + pools.source),
        *(np.append(getattr(counts, name), getattr(pools, name)) for name in ("symbol", "target", "count")),
    )
    fallback = np.append(
        np.where(fallback == NO_STATE, both.states, counts.states + fallback), [both.states] * len(kinds)
    )
    return both.weighted(events.alphabet, np.append(counts.weights(base), weight), common, homes, fallback)


def _weights(
    counts: EdgeCounts, pools: EdgeCounts, fallback: Array, keys: Array, common: Array
) -> tuple[Array, Array, Array]:
    """The pools' weights, each ordinary edge's probability in its state's fallback, and those fallbacks."""
    weight, plain = pools.weights(common[pools.symbol]), common[counts.symbol]
    wanted = fallback[counts.source].astype(np.int64) * len(common) + counts.symbol % len(common)
    edge = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    pool, once = pools.source[edge], counts.count == 1
    # An edge that was seen once must not vouch for itself.
    own = np.maximum(weight[edge] - once / pools.totals[pool], 0)
    escape = 1 - np.bincount(pools.source, weight, pools.states)
    base = np.where(keys[edge] == wanted, own + escape[pool] * plain, plain)
    if np.log(base[once] / plain[once]).sum() > _WORTH * counts.count.sum():
        return weight, base, fallback
    return weight, plain, np.full(counts.states, NO_STATE)
