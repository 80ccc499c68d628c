"""In a hidden Markov model a move does not depend on the symbol, which the state that it enters then emits.

That is an NPFA whose weights factor (Murphy 2.3), and it is stored as one:

    weight(q, s, r) = moves(q, r) * emits(r, s)
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from offbeat.online.arguments import Expecting, require_texts
from offbeat.online.automata.fields import require
from offbeat.online.automata.graph import matches
from offbeat.online.automata.hidden.npfa import Edges, Npfa
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import END


class Matrices(NamedTuple):
    """These are the textbook tables of a hidden Markov model."""

    start: Array
    """The probability that each state emits the first symbol."""
    moves: Array
    """By source and target."""
    emits: Array
    """By state and symbol."""
    stop: Array
    """The probability that the string ends after each state."""


@dataclass(frozen=True, eq=False)
class Hmm(Npfa):
    """A hidden Markov model is stored as an NPFA whose weights factor into a move and an emission."""

    @staticmethod
    def from_matrices(
        alphabet: Sequence[str], start: ArrayLike, moves: ArrayLike, emits: ArrayLike, stop: ArrayLike = 0
    ) -> "Hmm":
        """As in `Matrices`, where a row of `moves` and its `stop` add up to 1. A silent start becomes state 0.

        >>> Hmm.from_matrices("ab", [1], [[0.5]], [[0.5, 0.5]], [0.5]).probability("a")
        0.25
        """
        with Expecting("tables of numbers, and a stop for each state"):
            start, moves, emits = (np.array(table, np.float64) for table in (start, moves, emits))
            size, alphabet, stop = start.size, list(alphabet), np.broadcast_to(np.array(stop, np.float64), start.size)
        require_texts("a symbol", alphabet)
        if not size or len(set(alphabet)) != len(alphabet):
            raise InputError("an HMM needs a state, and an alphabet that lists no symbol twice")
        if (start.shape, moves.shape, emits.shape) != ((size,), (size, size), (size, len(alphabet))):
            raise InputError("start, moves and emits need a row for each state, and emits a column for each symbol")
        stop = np.append(round(max(1 - start.sum(), 0), 12), stop)
        moves, emits = np.vstack([start, moves]), np.vstack([np.zeros(len(alphabet)), emits])
        adds_up = np.allclose(moves.sum(axis=1) + stop, 1) and np.allclose(emits[1:].sum(axis=1), 1)
        if not adds_up or min(moves.min(), emits.min(), stop.min()) < 0:
            raise InputError("each row of emits, and each row of moves with its stop, must be a distribution")
        states = np.arange(size + 1)
        ends = states, np.full(size + 1, END), states, stop
        edges = product(np.pad(moves, [(0, 0), (1, 0)]), emits)
        return Hmm.build(list(alphabet), size + 1, Edges(*map(np.append, edges, ends)))

    @staticmethod
    def from_npfa(model: Npfa) -> "Hmm":
        """The same probabilities, with a state for each pair of a symbol and a state that it leads to."""
        if not isinstance(model, Npfa):
            raise InputError(f"expected an Npfa, not a {type(model).__name__}")
        pairs = model.target.astype(np.int64) * len(model.alphabet) + model.symbol
        distinct = np.unique(pairs[model.symbol != END])
        origin = np.concatenate([[0], distinct // max(len(model.alphabet), 1), [model.states - 1]])
        source, edge = matches(model.source, origin)
        if model.escape[-1]:
            # The last state's escape means something else than the others', so its copies leave everything to it.
            kept = (origin[source] != origin[-1]) | (source == len(origin) - 1)
            source, edge = source[kept], edge[kept]
        target = np.searchsorted(distinct, pairs[edge]) + 1
        return Hmm.build(model.alphabet, len(origin), Edges(source, model.symbol[edge], target, model.weight[edge]))

    def to_npfa(self) -> Npfa:
        return Npfa(*(getattr(self, field.name) for field in fields(self)))

    def matrices(self) -> Matrices:
        """A learned model's rows fall a little short of 1, by what it leaves to unseen symbols."""
        moves, emits = np.zeros((self.states, self.states)), np.zeros((self.states, len(self.alphabet)))
        real = self.symbol != END
        np.add.at(moves, (self.source[real], self.target[real]), self.weight[real])
        np.add.at(emits, (self.target[real], self.symbol[real]), self.weight[real])
        moves[:-1] += self.escape[:-1, None] * moves[-1]
        emits /= np.maximum(emits.sum(axis=1, keepdims=True), 1e-300)
        return Matrices(moves[0], moves, emits, np.array(self.notes()[0]["end"]))

    def check(self) -> None:
        super().check()
        real = (self.symbol != END) & (self.weight > 0)
        source, symbol, target, weight = (c[real] for c in (self.source, self.symbol, self.target, self.weight))

        def sums(other: Array) -> Array:
            group = np.unique(other.astype(np.int64) * self.states + target, return_inverse=True)[1]
            return np.bincount(group, weight)[group]

        require(np.allclose(weight, sums(source) * sums(symbol) / sums(0 * source)), "its weights do not factor")


def product(moves: Array, emits: Array) -> Edges:
    """The edges of an HMM's two matrices."""
    (source, target), (state, symbol) = np.nonzero(moves), np.nonzero(emits)
    move, emit = matches(state, target)
    source, symbol, target = source[move], symbol[emit], target[move]
    return Edges(source, symbol, target, moves[source, target] * emits[target, symbol])
