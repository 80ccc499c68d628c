"""In a non-deterministic probabilistic automaton (NPFA), a state may have several edges for one symbol.

The last state is the fallback of all the others, and an escape is one more way to move:

    P(s, r | q) = weight(q, s, r) + escape(q) * P(s, r | last)
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from offbeat.online.arguments import Expecting
from offbeat.online.automata.fields import NO_STATE, require, sources
from offbeat.online.automata.graph import Columns, check_edges, rows
from offbeat.online.automata.pdfa import Pfa
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, lean
from offbeat.online.symbols import END, UNSEEN


class Edges(NamedTuple):
    """These columns list an NPFA's edges in any order. A weight is a probability or a count."""

    source: Array
    symbol: Array
    target: Array
    weight: Array


class _BySymbol(NamedTuple):
    """The edges of symbol s are `first[s - UNSEEN]:first[s - UNSEEN + 1]`. The last state's escape is among them."""

    first: Array
    source: Array
    target: Array
    weight: Array
    escape: Array


@dataclass(frozen=True, eq=False)
class Npfa(Pfa):
    """An NPFA gives a string the sum of the probabilities of all the paths that read it."""

    deterministic = False

    @staticmethod
    def of(edges: Iterable[tuple[int, str, int, float]]) -> "Npfa":
        """A textbook NPFA from (source, symbol, target, probability). What a state has left over ends the string.

        >>> Npfa.of([(0, "a", 0, 0.25), (0, "a", 1, 0.25)]).probability("a")
        0.375
        """
        with Expecting("at least one edge, each a source, a symbol, a target and a probability"):
            listed = list(edges)
            check_edges(
                (state for source, _, target, _ in listed for state in (source, target)), [e[1] for e in listed]
            )
            alphabet, symbol = np.unique([edge[1] for edge in listed], return_inverse=True)
            source, target, weight = (np.array([edge[field] for edge in listed]) for field in (0, 2, 3))
            states = np.arange(max(source.max(), target.max()) + 1)
            rest = (1 - np.bincount(source, weight, len(states))).round(12)
        ends = states, np.full(len(states), END), states, rest
        model = Npfa.build(
            alphabet.tolist(), len(states), Edges(*map(np.append, (source, symbol, target, weight), ends))
        )
        model.check()
        return model

    @classmethod
    def build(cls, alphabet: Sequence[str], states: int, edges: Edges) -> Self:
        """What a state has left over is its escape."""
        used = np.flatnonzero(edges.weight)
        first, order = rows(states, edges.source[used], edges.symbol[used])
        source, symbol, target, weight = (column[used[order]] for column in edges)
        target = np.where(symbol == END, NO_STATE, target).astype(np.int32)
        escape = np.maximum(1 - np.bincount(source, weight, states), 0.0).round(14)
        return cls(alphabet, first, symbol.astype(np.int32), target, weight.astype(float), escape, _fallbacks(states))

    def chances(self, events: Strings) -> Array:
        return self._forward(events)[0]

    def belief(self, prefix: Iterable[object] = ()) -> Array:
        """The probability of being in each state after a prefix."""
        return self._forward(Strings.of([prefix]))[1]

    def predict(self, prefix: Iterable[object] = ()) -> dict[str, float]:
        (first, source, _, weight, escape), belief = self._edges, self.belief(prefix)
        belief[-1] += belief @ escape
        chances = np.bincount(sources(first), belief[source] * weight, len(first))
        return {self.name(symbol): float(chances[symbol - UNSEEN]) for symbol in self.outcomes().tolist()}

    def viterbi(self, string: Iterable[object], *, ended: bool = True) -> list[int]:
        """The likeliest path: the state after each symbol."""
        events = Strings.of([string], ended=ended).with_ends()
        path = self.paths(events)
        if (path == NO_STATE).any():
            raise InputError("the automaton cannot make that string")
        return list(path[events.symbols != END].tolist())

    def paths(self, events: Strings) -> Array:
        """The state after each event on its string's likeliest path, or NO_STATE all along if there is no path."""
        path, best = np.empty(len(events.symbols), np.int32), np.empty(self.states)
        back = np.empty((events.lengths.max(initial=0), self.states), np.int32)
        _viterbi(self._edges, self.translate(events), events.first, best, best.copy(), back, path)
        return path

    def flows(self) -> Array:
        """The probability of each step from state to state, where an end leads back to the start."""
        cells = self.source.astype(np.int64) * self.states + np.maximum(self.target, 0)
        flows = np.bincount(cells, self.weight, self.states**2).reshape(self.states, -1).astype(np.float64)
        np.add.at(flows[-1], [0, -1], self.escape[-1] / 2)
        flows[:-1] += self.escape[:-1, None] * flows[-1]
        return flows

    def notes(self) -> tuple[Columns, Columns]:
        ends = np.bincount(self.source, self.weight * (self.symbol == END), self.states).astype(np.float64)
        ends[-1] += self.escape[-1] / 2
        ends[:-1] += self.escape[:-1] * ends[-1]
        states = {"end": ends.tolist(), "escape": self.escape.tolist()}
        return states, {"probability": self.weight.tolist()}

    def check(self) -> None:
        super().check()
        require(np.array_equal(self.fallback, _fallbacks(self.states)), "its last state is not the fallback")
        require(((self.target == NO_STATE) == (self.symbol == END)).all(), "an edge leads nowhere")

    @cached_property
    def _edges(self) -> _BySymbol:
        last = self.states - 1
        source, symbol = np.append(self.source, [last, last]), np.append(self.symbol, [END, UNSEEN]) - UNSEEN
        target = np.append(np.maximum(self.target, 0), [0, last])
        weight = np.append(self.weight, [self.escape[last] / 2] * 2)
        order = np.argsort(symbol, kind="stable")
        first = offsets(np.bincount(symbol, minlength=len(self.alphabet) - UNSEEN))
        ends = source[order].astype(np.uint32), target[order].astype(np.uint32)
        return _BySymbol(first, *ends, weight[order], np.append(self.escape[:last], 0))

    @cached_property
    def ids(self) -> dict[str, int]:
        """A name with no edge is unseen."""
        return {self.alphabet[symbol]: symbol for symbol in self.outcomes()[:-2].tolist()}

    def _forward(self, events: Strings) -> tuple[Array, Array]:
        chances, belief = np.empty(len(events.symbols)), np.empty(self.states)
        _forward(self._edges, self.translate(events), events.first, belief, np.empty(self.states), chances)
        return chances, belief


def _fallbacks(states: int) -> Array:
    return np.append(np.full(states - 1, states - 1), NO_STATE).astype(np.int32)


@lean
def _forward(edges: _BySymbol, symbols: Array, first: Array, belief: Array, after: Array, chances: Array) -> None:
    for string in range(len(first) - 1):
        for state in range(len(belief)):
            belief[state] = state == 0
        for i in range(first[string], first[string + 1]):
            escaped = total = 0.0
            for state in range(len(belief)):
                escaped += belief[state] * edges.escape[state]
                after[state] = 0
            belief[-1] += escaped
            for edge in range(edges.first[symbols[i] - UNSEEN], edges.first[symbols[i] - UNSEEN + 1]):
                flow = belief[edges.source[edge]] * edges.weight[edge]
                after[edges.target[edge]] += flow
                total += flow
            chances[i] = total
            for state in range(len(belief)):
                belief[state] = after[state] / total if total else 0.0


@lean
def _viterbi(
    edges: _BySymbol, symbols: Array, first: Array, best: Array, after: Array, back: Array, path: Array
) -> None:
    last = len(best) - 1
    for string in range(len(first) - 1):
        start, winner = first[string], 0
        for state in range(len(best)):
            best[state] = state == 0
        for i in range(start, first[string + 1]):
            escaper, escaped, winner = last, best[last], 0
            for state in range(len(best)):
                after[state] = 0
                if best[state] * edges.escape[state] > escaped:
                    escaper, escaped = state, best[state] * edges.escape[state]
            best[last] = escaped
            for edge in range(edges.first[symbols[i] - UNSEEN], edges.first[symbols[i] - UNSEEN + 1]):
                source, target = np.int64(edges.source[edge]), np.int64(edges.target[edge])
                if best[source] * edges.weight[edge] > after[target]:
                    after[target] = best[source] * edges.weight[edge]
                    back[i - start, target] = escaper if source == last else source
                    if after[target] > after[winner]:
                        winner = target  # type: ignore[assignment]
            for state in range(len(best)):
                best[state] = after[state] / after[winner] if after[state] else 0.0
        possible = best[winner] > 0
        for i in range(first[string + 1] - 1, start - 1, -1):
            path[i] = winner if possible else NO_STATE
            if possible:
                winner = back[i - start, winner]
