"""Spectral learning gives a weighted automaton, which is like an NPFA but may have weights below 0 or above 1.

The forward algorithm then gives only an estimate of each next symbol's probability. To make it a true one, negative
estimates count as 0, a little of the last state's own distribution is added, and the whole is scaled to 1. That state
stands for an average moment, so a string that was predicted badly also takes its bearings from there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from offbeat.online.automata.fields import NO_STATE, Reals, require, require_range, require_rows
from offbeat.online.automata.graph import Columns, Distribution, check_sampling
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, hot, lean
from offbeat.online.symbols import END, UNSEEN

LARGEST = 1e6
"""No weight is larger, and a belief that grows past it has lost touch with the string."""


class _Tables(NamedTuple):
    """The outcomes are the symbols, UNSEEN and END, so that END is also at its own index, -1."""

    operators: Array
    """By symbol, source and target."""
    sums: Array
    """By outcome and source."""
    floor: Array
    belief: Array
    after: Array
    chances: Array


@dataclass(frozen=True, eq=False)
class Wfa(Distribution):
    """In a weighted automaton each state has an edge for END, and then one for each symbol and target."""

    weight: Reals
    escape: Reals
    """Two shares: what is added of the last state's distribution, and what is added for unseen symbols."""

    @staticmethod
    def build(alphabet: Sequence[str], operators: Array, ends: Array, escape: float, unseen: float) -> "Wfa":
        """`operators` go by symbol, source and target."""
        weight = np.column_stack([ends, operators.transpose(1, 0, 2).reshape(len(ends), -1)]).ravel()
        layout = _layout(len(ends), len(alphabet))
        return Wfa(alphabet, *layout, weight.clip(-LARGEST, LARGEST), np.array([escape, unseen]))

    def chances(self, events: Strings) -> Array:
        return self._follow(events)[0]

    def predict(self, prefix: Iterable[object] = ()) -> dict[str, float]:
        chances = self._follow(Strings.of([prefix]))[1].chances
        names = map(self.name, [*range(len(self.alphabet)), UNSEEN, END])
        return dict(zip(names, (chances / chances.sum()).tolist(), strict=True))

    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        count, seed, limit = check_sampling(count, seed, limit)
        return self._drawn(partial(_draw, self._fresh(), seed, limit), count, limit)

    def notes(self) -> tuple[Columns, Columns]:
        return {"end": self.weight[self.symbol == END].tolist()}, {"weight": self.weight.tolist()}

    def check(self) -> None:
        states = require_rows(self.first, self.symbol, END, len(self.alphabet) - 1, repeats=True)
        require_range("weight", self.weight, states * (1 + states * len(self.alphabet)), -LARGEST, LARGEST)
        require_range("escape", self.escape, 2, 1e-30, 1)
        ours = self.first, self.symbol, self.target
        require(all(map(np.array_equal, ours, _layout(states, len(self.alphabet)))), "an edge is missing")

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        rows = self.weight.reshape(self.states, -1)
        operators = rows[:, 1:].reshape(self.states, len(self.alphabet), self.states).transpose(1, 0, 2).copy()
        sums = np.vstack([operators.sum(axis=2), np.zeros(self.states), rows[:, 0]])
        floor = self.escape[0] * np.maximum(sums[:, -1], 1e-12)
        floor[-2:] += self.escape[1] / 2
        return operators, sums, floor

    def _fresh(self) -> _Tables:
        return _Tables(*self._tables, np.empty(self.states), np.empty(self.states), np.empty(len(self.alphabet) + 2))

    def _follow(self, events: Strings) -> tuple[Array, _Tables]:
        symbols, tables, chances = self.translate(events), self._fresh(), np.empty(len(events.symbols))
        symbols[symbols == UNSEEN] = len(self.alphabet)
        _forward(tables, symbols, events.first, chances)
        return chances, tables


def _layout(states: int, symbols: int) -> tuple[Array, Array, Array]:
    symbol = np.append(END, np.repeat(np.arange(symbols), states))
    target = np.append(NO_STATE, np.tile(np.arange(states), symbols))
    first = np.arange(states + 1) * len(symbol)
    return first.astype(np.int32), np.tile(symbol.astype(np.int32), states), np.tile(target.astype(np.int32), states)


@hot
def _settle(model: _Tables, state: int) -> None:
    for other in range(len(model.belief)):
        model.belief[other] = other == state


@hot
def _predict(model: _Tables) -> float:
    """Fills in the chances, and returns their total."""
    total = 0.0
    for outcome in range(len(model.chances)):
        estimate = 0.0
        for state in range(len(model.belief)):
            estimate += model.belief[state] * model.sums[outcome, state]
        model.chances[outcome] = max(estimate, 0.0) + model.floor[outcome]
        total += model.chances[outcome]
    return total


@hot
def _advance(model: _Tables, symbol: int) -> None:
    """Call it right after `_predict`."""
    belief, after, last = model.belief, model.after, len(model.belief) - 1
    if not 0 <= symbol < len(model.operators):
        _settle(model, last)
        return
    if model.chances[symbol] == model.floor[symbol]:
        _settle(model, -1)
    belief[last] += model.floor[symbol] / max(model.sums[symbol, last], 1e-12)
    for target in range(len(after)):
        after[target] = 0
    for state in range(len(belief)):
        share, row = belief[state] / model.chances[symbol], model.operators[symbol, state]
        for target in range(len(after)):
            after[target] += share * row[target]
    size = 0.0
    for state in range(len(belief)):
        belief[state] = after[state]
        size += abs(after[state])
    if not size < LARGEST:
        _settle(model, last)


@lean
def _forward(model: _Tables, symbols: Array, first: Array, chances: Array) -> None:
    for string in range(len(first) - 1):
        _settle(model, 0)
        for i in range(first[string], first[string + 1] + 1):
            total = _predict(model)
            if i < first[string + 1]:
                chances[i] = model.chances[symbols[i]] / total
                _advance(model, symbols[i])


@lean
def _draw(model: _Tables, seed: int, limit: int, lengths: Array, out: Array) -> None:
    np.random.seed(seed)
    at = 0
    for string in range(len(lengths)):
        _settle(model, 0)
        start = at
        while at - start < limit:
            point, symbol = np.random.random() * _predict(model), 0
            while symbol < len(model.chances) - 1 and point >= model.chances[symbol]:
                point, symbol = point - model.chances[symbol], symbol + 1
            if symbol == len(model.chances) - 1:
                break
            _advance(model, symbol)
            if len(out):
                out[at] = symbol
            at += 1
        lengths[string] = at - start
