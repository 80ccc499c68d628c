"""Every kind of automaton is built on these base classes, which hold states and the edges that read symbols."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from offbeat.online.arguments import require_texts, whole_number
from offbeat.online.automata.fields import NO_STATE, Ints, sources
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean
from offbeat.online.symbols import MARKS, UNSEEN

Columns: TypeAlias = dict[str, list[Any]]
"""Named lists of plain values, all of one length."""

_MOST_DRAWN = 100_000_000
"""A sample may have this many strings, and a string this many symbols. More would take gigabytes."""
_MOST_STATES = 10_000_000
"""An automaton that is written out by hand numbers its states below this, as each takes a row in its arrays."""


@dataclass(frozen=True, eq=False)
class Automaton(ABC):
    """An automaton starts in state 0. State q owns the edges `first[q]:first[q + 1]`, sorted by symbol.

    A new kind fills in the abstract methods and takes a line in KINDS, in kinds.py. It can then be saved,
    scored, sampled, shown and compared.
    """

    alphabet: Sequence[str]
    first: Ints
    symbol: Ints
    target: Ints

    @property
    def states(self) -> int:
        return len(self.first) - 1

    @cached_property
    def source(self) -> Array:
        return sources(self.first)

    @cached_property
    def ids(self) -> dict[str, int]:
        """A live vocabulary can hold a name twice, once for an id that is out of use."""
        used = np.flatnonzero(np.bincount(self.symbol[self.symbol >= 0])).tolist()
        return {self.alphabet[symbol]: symbol for symbol in [*range(len(self.alphabet)), *used]}

    def encode(self, names: Iterable[object]) -> Array:
        return np.array([self.ids.get(str(name), UNSEEN) for name in names], np.int32)

    def translate(self, strings: Strings) -> Array:
        """The strings' symbols in this automaton's numbering. END stays END."""
        table: Array = np.append(self.encode(strings.alphabet), np.int32(-1))
        return table.take(strings.symbols)

    @abstractmethod
    def check(self) -> None:
        """Raises InputError unless every size and index is in order."""

    @abstractmethod
    def score(self, strings: Strings) -> Columns:
        """What the model says of each string: `bits`, `accept` or `outputs`."""

    @abstractmethod
    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        """Random strings, of about `limit` symbols at most."""

    @abstractmethod
    def notes(self) -> tuple[Columns, Columns]:
        """What there is to say about each state and about each edge."""

    def state_names(self) -> Sequence[Sequence[str]] | None:
        """What each state stands for, if that is the same in every model of this kind."""
        return None


@dataclass(frozen=True, eq=False)
class Distribution(Automaton):
    """A distribution is an automaton that gives each string a probability."""

    @abstractmethod
    def chances(self, events: Strings) -> Array:
        """Each event's probability, given those before it in its string."""

    @abstractmethod
    def predict(self, prefix: Iterable[object] = ()) -> dict[str, float]:
        """The probability of each next symbol, with `<end>` and `<unseen>`."""

    def bits(self, string: Iterable[object], *, ended: bool = True) -> float:
        """-log2 of the string's probability, or unless `ended`, of the probability that a string starts so."""
        return float(self.bits_of_each(Strings.of([string], ended=ended))[0])

    def probability(self, string: Iterable[object], *, ended: bool = True) -> float:
        return float(2.0 ** -self.bits(string, ended=ended))

    def score(self, strings: Strings) -> Columns:
        return {"bits": self.bits_of_each(Strings.checked(strings)).tolist()}

    def bits_of_each(self, strings: Strings) -> Array:
        """Unlike `score`, this does not check the strings, so they may hold END as a symbol."""
        events = strings.with_ends()
        with np.errstate(divide="ignore"):
            return events.sums(-np.log2(self.chances(events)))

    def name(self, symbol: int) -> str:
        return self.alphabet[symbol] if symbol >= 0 else MARKS[symbol]

    def _drawn(self, draw: Callable[[Array, Array], None], count: int, limit: int) -> Strings:
        """`draw(lengths, symbols)` runs twice alike, first only to measure. One of `limit` symbols is left open."""
        lengths = np.empty(count, np.int64)
        draw(lengths, np.empty(0, np.int32))
        symbols = np.empty(lengths.sum(), np.int32)
        draw(lengths, symbols)
        symbols[symbols == UNSEEN] = len(self.alphabet)
        return Strings([*self.alphabet, MARKS[UNSEEN]], symbols, offsets(lengths), lengths < limit)


def check_sampling(count: int, seed: int, limit: int) -> tuple[int, int, int]:
    """Returns the arguments of `sample` as ints, or raises SettingError."""
    count, limit = whole_number("count", count, 0, _MOST_DRAWN), whole_number("limit", limit, 0, _MOST_DRAWN)
    return count, whole_number("seed", seed, 0, 2**32 - 1), limit


def check_models(*models: object) -> None:
    """Raises InputError unless each is an automaton."""
    for model in models:
        if not isinstance(model, Automaton):
            raise InputError(f"expected a model, not a {type(model).__name__}")


def check_edges(states: Iterable[object], symbols: Sequence[object]) -> None:
    """Raises InputError unless the states and symbols of an automaton that is written out by hand can be used."""
    require_texts("a symbol", symbols)
    for state in set(states):
        if not isinstance(state, Integral) or not 0 <= int(state) < _MOST_STATES:
            raise InputError(f"a state must be a whole number from 0 to {_MOST_STATES - 1:,}, not {state!r}")


@hot
def find_edge(first: Array, symbol: Array, state: int, wanted: int) -> int:
    """The state's first edge for a symbol, or -1."""
    low, high = first[state], first[state + 1]
    while low < high:
        middle = (low + high) >> 1
        if symbol[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < first[state + 1] and symbol[low] == wanted else -1


def rows(states: int, source: Array, symbol: Array) -> tuple[Array, Array]:
    """The `first` of edges that come in any order, and the order that sorts them."""
    order = np.argsort(source.astype(np.int64) << 32 | (symbol.astype(np.int64) - UNSEEN), kind="stable")
    return offsets(np.bincount(source, minlength=states)).astype(np.int32), order


def search(states: int, source: Array, target: Array, starts: Array | Sequence[int] = (0,)) -> tuple[Array, Array]:
    """The states that can be reached, breadth first and in the edges' order, and each state's distance or -1."""
    real = target != NO_STATE
    first, order = rows(states, source[real], np.zeros(np.count_nonzero(real), np.int32))
    queue, distance = np.empty(states, np.int32), np.full(states, -1, np.int32)
    queue[: len(starts)], distance[np.asarray(starts, np.int64)] = starts, 0
    return queue[: _search(first, target[real][order].astype(np.int32), queue, len(starts), distance)], distance


def matches(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Every pair of an index into `wanted` and an index into `keys` that hold the same value."""
    order = np.argsort(keys, kind="stable")
    low, high = np.searchsorted(keys[order], wanted), np.searchsorted(keys[order], wanted, "right")
    which = np.repeat(np.arange(len(wanted)), high - low)
    return which, order[np.arange(len(which)) + (low - offsets(high - low)[:-1])[which]]


def numbering(states: int, kept: Array) -> Array:
    """Maps the states in `kept` to their places in it, and the others and NO_STATE to NO_STATE."""
    number = np.full(states + 1, NO_STATE, np.int32)
    number[kept] = np.arange(len(kept))
    return number


@lean
def _search(first: Array, target: Array, queue: Array, size: int, distance: Array) -> int:
    done = 0
    while done < size:
        state = queue[done]
        done += 1
        for edge in range(first[state], first[state + 1]):
            if distance[target[edge]] < 0:
                distance[target[edge]] = distance[state] + 1
                queue[size] = target[edge]
                size += 1
    return size
