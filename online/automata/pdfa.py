"""Probabilistic deterministic automata, stored sparsely.

A state lists only the edges that it has seen. The rest of its probability, its `escape`, is shared out as its
`fallback` state shares out all of its own, and a symbol without an edge moves as it would from the fallback:

    P(s | q) = weight(q, s) + escape(q) * P(s | fallback(q))

A state with no fallback gives half of its escape to the end and half to the symbols that it has no edge for, which
count as one "unseen" symbol and leave it where it is. With no escape anywhere this is the textbook PDFA.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offbeat.online.automata.fields import NO_STATE as NO_STATE
from offbeat.online.automata.fields import Ints, Reals, require, require_range, require_rows, sources
from offbeat.online.jit import Array, hot, lean
from offbeat.online.symbols import END, MARKS, UNSEEN


@dataclass(frozen=True, eq=False)
class Pdfa:
    """State 0 is the start. State q owns the edges `first[q]:first[q + 1]`, sorted by symbol. END is an edge too."""

    alphabet: Sequence[str]
    first: Ints
    symbol: Ints
    target: Ints
    weight: Reals
    escape: Reals
    fallback: Ints

    @property
    def states(self) -> int:
        return len(self.escape)

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The automaton as `follow` takes it."""
        return self.first, self.symbol, self.target, self.weight, self.escape, self.fallback

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: symbol for symbol, name in enumerate(self.alphabet)}

    def bits(self, string: Iterable[str]) -> float:
        """-log2 of the string's probability, its end included."""
        return float(-np.log2(self._walk(0, [*self._encode(string), END])[0]).sum())

    def predict(self, prefix: Iterable[str] = ()) -> dict[str, float]:
        """The probability of each next symbol, with `<end>` and `<unseen>`."""
        state = self._walk(0, self._encode(prefix))[1]
        names = {**dict(enumerate(self.alphabet)), END: MARKS[END], UNSEEN: MARKS[UNSEEN]}
        return {name: float(self._walk(state, [symbol])[0][0]) for symbol, name in names.items()}

    def check(self) -> None:
        states = require_rows(self.first, self.symbol, END, len(self.alphabet) - 1)
        require_range("target", self.target, len(self.symbol), NO_STATE, states - 1)
        require_range("weight", self.weight, len(self.symbol), 0, 1 + 1e-6)
        require_range("escape", self.escape, states, 0, 1 + 1e-6)
        require_range("fallback", self.fallback, states, NO_STATE, states - 1)
        total = self.escape + np.bincount(sources(self.first), self.weight, states)
        require(np.allclose(total, 1), "a state's probabilities do not add up to 1")
        above = np.append(self.fallback, NO_STATE)
        for _ in range(6):
            above = above[above]
        require((above == NO_STATE).all(), "its fallbacks form a cycle, or a chain of over 64 states")

    def _encode(self, string: Iterable[str]) -> list[int]:
        return [self._ids.get(name, UNSEEN) for name in string]

    def _walk(self, state: int, symbols: list[int]) -> tuple[Array, int]:
        chances = np.empty(len(symbols))
        return chances, _walk(self.arrays, state, np.array(symbols, np.int32), chances)


@dataclass(frozen=True, eq=False)
class SuffixAutomaton(Pdfa):
    """A PDFA whose states stand for the last few symbols. Each falls back on a shorter suffix of its own."""

    contexts: Sequence[Sequence[int]]
    """Each state's symbols, oldest first. The first may be START."""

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
        low, high = first[state], first[state + 1]
        while low < high:
            middle = (low + high) >> 1
            if symbol[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        found = low < first[state + 1] and symbol[low] == wanted
        if found:
            chance += share * weight[low]
            if after == NO_STATE:
                after = target[low]
        share *= escape[state]
        if fallback[state] == NO_STATE:
            if wanted == END or not found:
                chance += share / 2
            return chance, state if after == NO_STATE else after
        state = fallback[state]


@lean
def _walk(automaton: tuple[Array, ...], state: int, symbols: Array, chances: Array) -> int:
    for i in range(len(symbols)):
        chances[i], state = follow(automaton, state, symbols[i])
    return state
