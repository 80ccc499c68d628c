"""This module turns a graph with counts on its edges into a PDFA that gives no string a probability of 0.

Every state falls back on one extra state, which knows how common each symbol is, and sends it to the state that it
most often leads to. So a string that leaves the known paths pays once, and then finds its way back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.graph import numbering, rows, search
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.core.merge import Merging
from offbeat.online.learners.core.tree import COUNT, SYMBOL
from offbeat.online.symbols import END

_DISCOUNTS = 0.0, 0.3, 0.6, 0.8, 0.9
_STRENGTHS = 0.25, 1.0, 4.0, 16.0, 64.0, 512.0


@dataclass(frozen=True, eq=False)
class EdgeCounts:
    """These columns count a graph's edges, in any order. State 0 is the start, and an unknown target is NO_STATE."""

    states: int
    source: Array
    symbol: Array
    target: Array
    count: Array

    @classmethod
    def merged(cls, work: Merging) -> "EdgeCounts":
        edges, source, target = work.edges()
        return cls(len(work.states), source, work.nodes[edges, SYMBOL], target, work.nodes[edges, COUNT])

    @classmethod
    def traced(cls, model: Pdfa, events: Strings) -> "EdgeCounts":
        """What the events do in a model. Each step that they take becomes an edge, and other edges go."""
        return cls.along(events, model.trace(events)[2], model.states)

    @classmethod
    def along(cls, events: Strings, after: Array, states: int) -> "EdgeCounts":
        """From the state after each event, in some deterministic automaton."""
        width = len(events.alphabet) + 1
        keys, edge, count = tally(events.before(after) * width + (events.symbols - END))
        target = np.empty(len(keys), np.int32)
        target[edge] = np.where(events.symbols == END, NO_STATE, after)
        return cls(states, keys // width, keys % width + END, target, count).trimmed()[0]

    @cached_property
    def totals(self) -> Array:
        return np.bincount(self.source, self.count, self.states)

    def trimmed(self) -> tuple["EdgeCounts", Array]:
        """Without unused edges and unreachable states, numbered breadth first. Also gives the states' old numbers."""
        used = self.count > 0
        kept = search(self.states, self.source[used], self.target[used])[0]
        number = numbering(self.states, kept)
        used &= number[self.source] != NO_STATE
        source, target = number[self.source[used]], number[self.target[used]]
        return EdgeCounts(len(kept), source, self.symbol[used], target, self.count[used]), kept

    def homes(self, symbols: int) -> Array:
        """For each symbol, the state that it most often leads to, or NO_STATE. The last is for END."""
        known = self.target != NO_STATE
        return commonest(self.symbol[known], self.target[known], symbols + 1, self.count[known])[0]

    def smoothed(self, alphabet: Sequence[str], common: Array) -> Pdfa:
        return self.weighted(alphabet, self.weights(common[self.symbol]), common)

    def skeleton(self, alphabet: Sequence[str], common: Array) -> Pdfa:
        """A model to follow paths in, whatever its probabilities."""
        return self.weighted(alphabet, np.zeros(len(self.count)), common)

    def weighted(
        self,
        alphabet: Sequence[str],
        weight: Array,
        common: Array,
        homes: Array | None = None,
        fallback: Array | None = None,
    ) -> Pdfa:
        """The PDFA with these weights, and an extra state whose own are `common`, as `frequencies` gives it."""
        homes = self.homes(len(alphabet)) if homes is None else homes
        homes, seen = np.where(homes == NO_STATE, self.states, homes), np.flatnonzero(common)
        extra = np.where(seen == len(alphabet), END, seen)
        source = np.append(self.source, np.full(len(seen), self.states))
        symbol = np.append(self.symbol, extra).astype(np.int32)
        target = np.append(np.where(self.target == NO_STATE, homes[self.symbol], self.target), homes[seen])
        target[symbol == END] = NO_STATE
        weight = np.append(weight, common[seen])
        escape = 1 - np.bincount(source, weight, self.states + 1).astype(np.float64)
        fallback = np.append(np.full(self.states, self.states) if fallback is None else fallback, NO_STATE).astype(
            np.int32
        )
        first, order = rows(self.states + 1, source, symbol)
        return Pdfa(alphabet, first, symbol[order], target[order].astype(np.int32), weight[order], escape, fallback)

    def weights(self, base: Array) -> Array:
        """By Pitman-Yor discounting, as strong as best predicts each event from all the others.

        `base` is the probability that each edge's symbol has in its state's fallback.
        """
        others = self.totals[self.source] - 1
        kinds = np.bincount(self.source, minlength=self.states)[self.source] - (self.count == 1)

        def left_out(setting: tuple[float, float]) -> float:
            discount, strength = setting
            own = np.maximum(self.count - 1 - discount, 0)
            return float(
                (self.count * np.log((own + (strength + discount * kinds) * base) / (others + strength))).sum()
            )

        discount, strength = max(product(_DISCOUNTS, _STRENGTHS), key=left_out)
        return (self.count - discount) / (others + 1 + strength)  # type: ignore[no-any-return]


def some_events(strings: Strings) -> Strings:
    """The strings with their ends, for a learner that cannot do without any."""
    events = strings.with_ends()
    if not len(events.symbols):
        raise InputError("there must be at least one event to learn from")
    return events


def frequencies(events: Strings) -> Array:
    """Each symbol's share of the events, with END last."""
    return shares(np.roll(np.bincount(events.symbols - END, minlength=len(events.alphabet) + 1), END))


def commonest(keys: Array, values: Array, size: int, weights: Array | None = None) -> tuple[Array, Array]:
    """For each key below `size`, its commonest value or -1, and that value's share."""
    span = int(values.max(initial=0)) + 1
    pairs, pair, count = tally(keys.astype(np.int64) * span + values)
    count = count if weights is None else np.bincount(pair, weights)
    order = np.lexsort((-count, pairs // span))
    found, first = np.unique(pairs[order] // span, return_index=True)
    value, share = np.full(size, -1, np.int32), np.zeros(size)
    value[found] = pairs[order[first]] % span
    share[found] = count[order[first]] / np.bincount(pairs // span, count)[found]
    return value, share


def shares(seen: Array) -> Array:
    """A little is left for what was never seen: as much as was seen only once."""
    return seen / (seen.sum() + 1 + np.count_nonzero(seen == 1))  # type: ignore[no-any-return]


def tally(keys: Array) -> tuple[Array, Array, Array]:
    """The distinct keys in order, each key's index among them, and their counts. Small keys need no sort."""
    if not len(keys) or keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True, return_counts=True)
    count = np.bincount(keys)
    distinct = np.flatnonzero(count)
    return distinct, (np.cumsum(count > 0) - 1)[keys], count[distinct]
