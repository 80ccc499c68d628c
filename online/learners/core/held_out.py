"""This module chooses between models by strings that they have not learned from."""

from typing import Generic, TypeVar

import numpy as np

from offbeat.online.automata.graph import Distribution
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array

T = TypeVar("T")

_MOST_EVENTS = 50_000
_PIECES = 40


def parts(size: int, events: int) -> tuple[Array, Array]:
    """Which strings to learn from and which to hold out: a tenth, or a fifth of a few. One alone serves as both."""
    order = np.random.default_rng(0).permutation(size)
    held = max(1, min(max(size // 10, min(size // 5, 200)), size * _MOST_EVENTS // max(events, 1)))
    return np.sort(order[held * (size > 1) :]), np.sort(order[:held])


def piece_length(strings: Strings) -> int:
    """A few long strings must be cut before a fair part of them can be held out."""
    return max(len(strings.symbols) // _PIECES, 32) if len(strings) < _PIECES else len(strings.symbols) + 1


def hold_out(strings: Strings) -> tuple[Strings, Strings]:
    pieces = strings.cut(piece_length(strings))
    learned, judged = parts(len(pieces), len(pieces.symbols) + len(pieces))
    return pieces.take(learned), pieces.take(judged)


class ModelSelection(Generic[T]):
    """A selection's `winner` is the simplest model that is not clearly worse than the best on held-out strings."""

    def __init__(self, held_out: Strings) -> None:
        self._held_out = held_out
        self._events = max(len(held_out.symbols) + int(held_out.ended.sum()), 1)
        self._entries: list[tuple[float, T, Array]] = []
        self.bits: list[float] = []
        """Each entry's, an event."""

    def enter(self, entry: T, model: Distribution, size: float) -> bool:
        """Returns whether it wins, so far."""
        bits = model.bits_of_each(self._held_out)
        self._entries.append((size, entry, bits))
        self.bits.append(float(bits.sum()) / self._events)
        return self.winner is entry

    @property
    def winner(self) -> T:
        best = self._entries[int(np.argmin(self.bits))][2]
        close = [entry for entry in self._entries if self._is_close(entry[2] - best)]
        return min(close, key=lambda entry: entry[0])[1]

    def _is_close(self, gaps: Array) -> bool:
        """Within one standard error, or a gap too small for anyone to mind."""
        return bool(gaps.sum() <= max(gaps.std() * np.sqrt(len(gaps)), 0.0005 * self._events))
