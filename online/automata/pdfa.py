"""This module holds probabilistic deterministic automata (PDFAs), which are stored sparsely.

A state lists only the edges that it has seen. The rest of its probability, its `escape`, is shared out as its
`fallback` state shares out all of its own, and a symbol without an edge moves as it would from the fallback:

    P(s | q) = weight(q, s) + escape(q) * P(s | fallback(q))

A state with no fallback gives half of its escape to the end and half to the symbols that it has no edge for, which
count as one "unseen" symbol and lead to that state. With no escape anywhere this is the textbook PDFA.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from offbeat.online.arguments import Expecting
from offbeat.online.automata.fields import NO_STATE as NO_STATE
from offbeat.online.automata.fields import Ints, Reals, require, require_range, require_rows
from offbeat.online.automata.graph import Columns, Distribution, check_edges, check_sampling, find_edge, rows, search
from offbeat.online.automata.minimal import quotient, refine
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, hot, lean
from offbeat.online.symbols import END, MARKS, UNSEEN


@dataclass(frozen=True, eq=False)
class Pfa(Distribution):
    """Deterministic and non-deterministic probabilistic automata share this base class, in which END is an edge too."""

    weight: Reals
    escape: Reals
    fallback: Ints

    deterministic: ClassVar[bool]

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The automaton as `follow` takes it."""
        return self.first, self.symbol, self.target, self.weight, self.escape, self.fallback

    def outcomes(self) -> Array:
        """All that can come next: the symbols that have an edge somewhere, END and UNSEEN."""
        return np.append(np.unique(self.symbol[self.symbol >= 0]), [END, UNSEEN]).astype(np.int32)

    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        count, seed, limit = check_sampling(count, seed, limit)
        cumulative = np.append(0, np.cumsum(self.weight))
        return self._drawn(partial(_draw, self.arrays, cumulative, self.deterministic, seed, limit), count, limit)

    def check(self) -> None:
        states = require_rows(self.first, self.symbol, END, len(self.alphabet) - 1, repeats=not self.deterministic)
        require_range("target", self.target, len(self.symbol), NO_STATE, states - 1)
        require_range("weight", self.weight, len(self.symbol), 0, 1 + 1e-6)
        require_range("escape", self.escape, states, 0, 1 + 1e-6)
        require_range("fallback", self.fallback, states, NO_STATE, states - 1)
        total = self.escape + np.bincount(self.source, self.weight, states)
        require(np.allclose(total, 1), "a state's probabilities do not add up to 1")
        above = np.append(self.fallback, NO_STATE)
        for _ in range(6):
            above = above[above]
        require((above == NO_STATE).all(), "its fallbacks form a cycle, or a chain of over 64 states")


@dataclass(frozen=True, eq=False)
class Pdfa(Pfa):
    """A PDFA has one path for each string. Where a target is NO_STATE, the symbol moves as from the fallback."""

    deterministic = True

    @staticmethod
    def of(states: Sequence[Mapping[str, tuple[float, int]]]) -> "Pdfa":
        """A textbook PDFA from each state's `{symbol: (probability, target)}`. What is left over ends the string.

        >>> Pdfa.of([{"a": (0.5, 0)}]).bits("aa")
        3.0
        """
        with Expecting("a mapping for each state, from a symbol to its probability and target"):
            alphabet = sorted({name for moves in states for name in moves})
            edges = [(q, alphabet.index(name), *move) for q, moves in enumerate(states) for name, move in moves.items()]
            check_edges((edge[3] for edge in edges), alphabet)
            rest = [1 - sum(chance for chance, _ in moves.values()) for moves in states]
            edges += [(q, END, chance, NO_STATE) for q, chance in enumerate(rest) if chance > 1e-12]
            table = np.array(edges)
            source, symbol, _, target = table.T.astype(np.int32)
        first, order = rows(len(states), source, symbol)
        none = np.full(len(states), NO_STATE, np.int32)
        model = Pdfa(alphabet, first, symbol[order], target[order], table[order, 2], np.zeros(len(states)), none)
        model.check()
        return model

    def chances(self, events: Strings) -> Array:
        return self.trace(events)[0]

    def trace(self, events: Strings) -> tuple[Array, Array, Array]:
        """Each symbol's probability, the state that read it, and the state that it led to."""
        return self._trace(self.translate(events), events.first, np.zeros(len(events), np.int32))

    def edges_taken(self, events: Strings) -> Array:
        """Each symbol's edge, in the state that read it or in a fallback, or -1."""
        width = len(self.alphabet) - UNSEEN
        keys = np.append(self.source.astype(np.int64) * width + self.symbol, np.iinfo(np.int64).max)
        symbols, state = self.translate(events), self.trace(events)[1].astype(np.int64)
        edges, pending = np.full(len(symbols), -1), np.arange(len(symbols))
        while len(pending):
            wanted = state[pending] * width + symbols[pending]
            found = np.searchsorted(keys, wanted)
            edges[pending] = np.where(keys[found] == wanted, found, -1)
            state[pending] = self.fallback[state[pending]]
            pending = pending[(edges[pending] < 0) & (state[pending] != NO_STATE)]
        return edges

    def predict(self, prefix: Iterable[object] = ()) -> dict[str, float]:
        path = self.trace(Strings.of([prefix]))[2]
        symbols = self.outcomes()
        chances = self.moves(path[-1:] if len(path) else np.zeros(1, np.int32), symbols)[0][0]
        return dict(zip(map(self.name, symbols.tolist()), chances.tolist(), strict=True))

    def moves(self, states: Array, symbols: Array) -> tuple[Array, Array]:
        """Tables of the probability and the target, with a row for each state and a column for each symbol."""
        starts = np.repeat(states, len(symbols)).astype(np.int32)
        chances, _, after = self._trace(np.tile(symbols, len(states)), np.arange(len(starts) + 1), starts)
        return chances.reshape(len(states), -1), after.reshape(len(states), -1)

    def minimise(self) -> "Pdfa":
        """The same probabilities, with equal states joined and unreachable ones dropped."""
        return self._smallest(self.weight[:, None])[0]

    def _smallest(self, values: Array) -> tuple["Pdfa", Array]:
        """Takes a row of what matters about each edge. Also gives the edges that were kept."""
        colours = map(tuple, values.round(12).tolist())
        classes, _ = refine(self, self.escape.round(12).tolist(), colours, self.fallback)
        every = np.append(self.source, np.arange(self.states)), np.append(self.target, self.fallback)
        small = quotient(self, classes, search(self.states, *every)[0])
        fallback = small.number[self.fallback[small.states]]
        weight, escape = self.weight[small.edges], self.escape[small.states]
        return Pdfa(self.alphabet, *small[:3], weight, escape, fallback), small.edges

    def notes(self) -> tuple[Columns, Columns]:
        chances = self._trace(self.symbol, np.arange(len(self.symbol) + 1), self.source)[0]
        ends = self.moves(np.arange(self.states), np.array([END], np.int32))[0][:, 0]
        fallback = [None if state == NO_STATE else state for state in self.fallback.tolist()]
        states = {"end": ends.tolist(), "escape": self.escape.tolist(), "fallback": fallback}
        return states, {"probability": chances.tolist()}

    def _trace(self, symbols: Array, first: Array, starts: Array) -> tuple[Array, Array, Array]:
        traced = np.empty(len(symbols)), np.empty(len(symbols), np.int32), np.empty(len(symbols), np.int32)
        _trace(self.arrays, symbols, first, starts, *traced)
        return traced


@dataclass(frozen=True, eq=False)
class SuffixAutomaton(Pdfa):
    """A suffix automaton's states stand for the last few symbols. Each falls back on a shorter suffix of its own."""

    contexts: Sequence[Sequence[int]]
    """Each state's symbols, oldest first. The first may be START."""

    def state_names(self) -> Sequence[Sequence[str]]:
        return [tuple(map(self.name, context)) for context in self.contexts]

    def check(self) -> None:
        super().check()
        require(len(self.contexts) == self.states, "contexts has the wrong size")
        known = all(min(MARKS) <= symbol < len(self.alphabet) for context in self.contexts for symbol in context)
        require(known, "a context has an unknown symbol")


@hot
def follow(automaton: tuple[Array, ...], state: int, wanted: int) -> tuple[float, int]:
    """The probability of a symbol in a state, and the state that it leads to."""
    first, symbol, target, weight, escape, fallback = automaton
    chance, share, after = 0.0, 1.0, NO_STATE
    while True:
        edge = find_edge(first, symbol, state, wanted)
        if edge >= 0:
            chance += share * weight[edge]
            if after == NO_STATE:
                after = target[edge]
        share *= escape[state]
        if fallback[state] == NO_STATE:
            if wanted == END or edge < 0:
                chance += share / 2
            return chance, state if after == NO_STATE else after
        state = fallback[state]


@lean
def _trace(
    automaton: tuple[Array, ...],
    symbols: Array,
    first: Array,
    starts: Array,
    chances: Array,
    before: Array,
    after: Array,
) -> None:
    for string in range(len(starts)):
        state = int(starts[string])
        for i in range(first[string], first[string + 1]):
            before[i] = state
            chances[i], state = follow(automaton, state, symbols[i])
            after[i] = state


@hot
def _pick(automaton: tuple[Array, ...], cumulative: Array, state: int) -> tuple[int, int]:
    """A random symbol, and where the edge that gave it leads."""
    first, symbol, target, _, _, fallback = automaton
    while True:
        low, high = first[state], first[state + 1]
        point = cumulative[low] + np.random.random()
        if point < cumulative[high]:
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if cumulative[middle] <= point else (low, middle)
            return int(symbol[low]), int(target[low])
        if fallback[state] == NO_STATE:
            return END if np.random.random() < 0.5 else UNSEEN, state
        state = fallback[state]


@lean
def _draw(
    automaton: tuple[Array, ...],
    cumulative: Array,
    deterministic: bool,
    seed: int,
    limit: int,
    lengths: Array,
    out: Array,
) -> None:
    np.random.seed(seed)
    at = 0
    for string in range(len(lengths)):
        state, start = 0, at
        while at - start < limit:
            symbol, after = _pick(automaton, cumulative, state)
            if symbol == END:
                break
            state = follow(automaton, state, symbol)[1] if deterministic else after
            if len(out):
                out[at] = symbol
            at += 1
        lengths[string] = at - start
